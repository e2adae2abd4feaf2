"""`kernelcast diff`."""

import contextlib
import copy
import io
import json
import shlex
import shutil
from pathlib import Path

import pytest
from kernels import EXAMPLES

from kernelcast import __version__
from kernelcast.cli import main

NAME = "k<1> [a](b) @all *x* {0}"
ENTRY = """
[[launch]]
name = "{}"
file = "{}"
kernel = "transpose_{}"
grid = [32, 32]
block = [32, 8]
args = ["f32[1024,1024]", "f32[1024,1024]", 1024]
"""


def predicted(line):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(shlex.split(f"predict {line} --gpu rtx-3090 --core-mhz 1395 --json")) == 0
    return json.loads(printed.getvalue())


@pytest.fixture(scope="module")
def forecasts():
    launch = "--grid 32,32 --block 32,8 --arg f32[1024,1024] --arg f32[1024,1024] --arg 1024"
    return [
        predicted(f"{EXAMPLES / 'transpose.cu'} --kernel transpose_{kind} {launch}")
        for kind in ("padded", "tiled")
    ]


@pytest.fixture
def pair(cli, forecasts):
    """The new one has bank conflicts."""
    old, new = copy.deepcopy(forecasts)
    save(old=old, new=new)
    return old, new


def save(**documents):
    for name, document in documents.items():
        Path(f"{name}.json").write_text(json.dumps(document))


def failed(cli, options):
    result = cli.run(f"diff old.json new.json {options} --json")
    assert result.status == 1, result.err
    return [gate for gate in json.loads(result.out)["gates"] if not gate["passed"]]


def test_the_cause_comes_first(cli, pair):
    old, new = pair
    found = cli.json("diff old.json new.json")
    assert found["time_ratio"] == new["time_s"] / old["time_s"] > 1.1
    assert found["energy_ratio"] == new["energy_j"] / old["energy_j"]
    first = [(each["name"], each["new"]) for each in found["changes"][:2]]
    assert first == [("limiter", "shared"), ("shared_load_wavefronts", 1024 * 1024)]
    assert (new["kernelcast_version"], new["spill_bytes"]) == (__version__, 0)
    assert cli.text("diff new.json old.json --fail-over 0").startswith("Faster")
    same = cli.json("diff old.json old.json --fail-over 0")
    assert (same["time_ratio"], same["changes"], same["warnings"]) == (1, [], [])


def test_gates(cli, pair):
    old, new = pair
    slower = 100 * (new["time_s"] / old["time_s"] - 1)
    assert cli.json(f"diff old.json new.json --fail-over {slower + 0.1}")["passed"]
    assert failed(cli, f"--fail-over {slower - 0.1}")[0]["rule"] == "fail-over"
    budgets = "--require spill_bytes==0 --require time_s<=1.01*old.time_s --require registers<=64"
    (gate,) = failed(cli, budgets)
    assert gate["values"] == {"time_s": new["time_s"], "old.time_s": old["time_s"]}


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--require spill_byte==0", "did you mean 'spill_bytes'"),
        ("--require old.regsters>0", "did you mean 'old.registers'"),
        ("--require registers", "not true or false"),
        ("--fail-over nan", "0 or more"),
        ("--markdown old.json", "is an input"),
        ("--markdown r --sarif ./r", "its own file"),
    ],
)
def test_bad_options(cli, pair, options, part):
    assert part in cli.error(f"diff old.json new.json {options}")


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ("", "is empty"),
        ("[1]", "not a saved forecast"),
        ('{"schema_version": 1, "time_s": 1', "not a saved forecast"),
        ('{"schema_version": 1, "cards": []}', "for one card"),
        ('{"schema_version": 2}', "another version"),
        ('{"schema_version": 1, "error": "k.cu(3): oops"}', "failed: k.cu(3): oops"),
    ],
)
def test_bad_files(cli, pair, content, part):
    Path("new.json").write_text(content)
    assert part in cli.error("diff old.json new.json")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_powershell_redirection(cli, pair, encoding):
    expected = cli.json("diff old.json new.json")
    Path("new.json").write_text(json.dumps(pair[1], indent=2), encoding, newline="\r\n")
    assert cli.json("diff old.json new.json") == expected


def test_what_an_earlier_version_did_not_save_passes_no_gate(cli, pair):
    old, new = pair
    for key in ("kernelcast_version", "spill_bytes", "power_limit_w", "energy_by_component_j"):
        del old[key]
    save(old={**old, "power_w": None, "energy_j": None, "compiler": "NVRTC 11.8"})
    found = cli.json("diff old.json new.json")
    assert found["energy_ratio"] is None
    assert found["warnings"][:2] == [
        f"the version of kernelcast differs: not recorded before, {__version__} now",
        f"the compiler differs: NVRTC 11.8 before, {new['compiler']} now",
    ]
    for condition in ("spill_bytes!=old.spill_bytes", "'not old.spill_bytes>0'"):
        assert "old.spill_bytes is unknown" in failed(cli, f"--require {condition}")[0]["text"]


def test_launch_files_match_by_name(cli):
    sides = {
        "old": {"gone": "padded", "worse": "padded", "kept": "naive"},
        "new": {"worse": "tiled", "extra": "padded", "kept": "naive"},
    }
    for side, entries in sides.items():
        texts = (ENTRY.format(n, EXAMPLES / "transpose.cu", kind) for n, kind in entries.items())
        Path("l.toml").write_text("format_version = 1\n" + "".join(texts))
        save(**{side: predicted("l.toml --cache cold")})
    texts = [each["text"] for each in cli.json("diff old.json new.json")["changes"]]
    assert any(x.startswith("extra: added") for x in texts) and not any("kept" in x for x in texts)
    assert any(text.startswith("gone: removed") for text in texts)
    assert any(text.startswith("worse: shared load wavefronts") for text in texts)
    gates = failed(cli, "--require shared_load_wavefronts<=old.shared_load_wavefronts")
    assert [gate["launch"] for gate in gates] == ["worse", "extra"]
    assert cli.json("diff old.json new.json --require spill_bytes==0")["passed"]


def test_reports_are_written_when_a_gate_fails(cli, pair):
    old, new = pair
    Path(".git").mkdir()
    Path("my src").mkdir()
    shutil.copy(EXAMPLES / "transpose.cu", "my src")
    file = "D:\\a\\project\\my src\\transpose.cu"
    finding = {"kind": "bank_conflict", "file": file, "line": 23, "text": NAME, "saves_s": 1e-6}
    save(
        old={"schema_version": 1, "forecast": old, "findings": []},
        new={"schema_version": 1, "forecast": {**new, "kernel": NAME}, "findings": [finding]},
    )
    failed(cli, "--fail-over 1 --markdown r.md --sarif r.sarif")
    markdown = Path("r.md").read_text()
    assert r"k\<1\> \[a\](b) @&#8203;all \*x\* {0}" in markdown and "new finding" in markdown
    (run,) = json.loads(Path("r.sarif").read_text())["runs"]
    gate, found = run["results"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["fail-over", "bank_conflict"]
    assert (gate["level"], found["level"]) == ("error", "warning")
    assert gate["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "new.json"}
    assert found["message"]["text"].startswith(r"k<1> \[a\](b) @all *x* {{0}}")
    assert found["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20src/transpose.cu"},
        "region": {"startLine": 23},
    }


def test_several_cards_are_matched_by_name_and_each_is_gated(cli, forecasts):
    fast, slow = forecasts

    def on(**cards):
        return {"schema_version": 1, "forecasts": [x | {"gpu": gpu} for gpu, x in cards.items()]}

    save(old=on(t4=fast, l4=fast, a10=fast), new=on(a10=fast, l4=slow, t4=fast))
    result = cli.run("diff old.json new.json --fail-over 5 --json --sarif out.sarif")
    found = json.loads(result.out)
    assert result.status == 1 and found["time_ratio"] == slow["time_s"] / fast["time_s"]
    assert [gate["gpu"] for gate in found["gates"] if not gate["passed"]] == ["l4"]
    assert (
        found["cards"]["t4"]["time_ratio"] == 1 and "FAILED on l4" in Path("out.sarif").read_text()
    )
    save(new=on(t4=fast, a10=fast, l4={"reason": "it needs too much shared memory"}))
    assert "l4 has no forecast now: it needs" in cli.text("diff old.json new.json")
    assert cli.run("diff old.json new.json --fail-over 5").status == 1
    save(new=on(h200=fast))
    assert "no card in common" in cli.error("diff old.json new.json")

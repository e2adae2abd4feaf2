"""Sweeps, anchors and gates judge a script by its step, which is the same on every card."""

import json
from pathlib import Path

import pytest
from training_files import GIB, GPU, PREDICT, operator, write

import kernelcast
from kernelcast.support.terminal import duration

LONG_SET_UP = 1 << 34
"""Bytes to load: a hundred times the time of the steps."""


def save(cli, name, **options):
    write(loaded_bytes=options.pop("loaded_bytes", LONG_SET_UP), **options)
    document = cli.json(PREDICT)
    Path(f"{name}.json").write_text(json.dumps(document))
    return document


def gates(**options):
    found = kernelcast.diff("old.json", "new.json", **{"max_slowdown": 0.05, **options})
    return [gate.passed for gate in found.gates]


def test_a_long_set_up_hides_no_slower_step(cli):
    old, new = save(cli, "old"), save(cli, "new", layers=6)
    assert new["time_s"] < 1.05 * old["time_s"]
    document = cli.json("diff old.json new.json")
    assert document["by_step"]
    for ratio, key in (("time_ratio", "time_s"), ("energy_ratio", "energy_j")):
        assert document[ratio] == pytest.approx(new["step"][key] / old["step"][key])
    times = " -> ".join(duration(each["step"]["time_s"]) for each in (old, new))
    assert cli.text("diff old.json new.json").startswith(f"Slower: {times} (+4")
    assert gates() == [False, True]
    conditions = ["step_time_s < 1.6 * old.step_time_s", "step_energy_j <= old.step_energy_j"]
    passed = gates(max_slowdown=None, require=conditions)
    assert passed == [True] * (len(passed) // 2) + [False] * (len(passed) // 2)


def test_more_steps_pass_and_a_slower_set_up_does_not(cli):
    save(cli, "old", loaded_bytes=1 << 24, extra="sync")
    save(cli, "new", loaded_bytes=1 << 24, extra="sync", steps=20)
    assert gates() == [True, True]
    assert "the number of steps differs: 5 before, 20 now" in cli.text("diff old.json new.json")
    save(cli, "new", loaded_bytes=1 << 28, extra="sync")
    assert gates() == [True, False]


def test_work_that_loses_its_forecast_is_no_saving(cli):
    save(cli, "old")
    save(cli, "new", layers=3, extra="sync")
    assert gates() == [True, True, False]
    assert gates(max_slowdown=None, require=["time_s < 1"]).count(False) == 0


def test_work_that_does_not_fit_passes_no_gate_and_heads_no_sweep(cli):
    save(cli, "old")
    save(cli, "new", peak=81 * GIB)
    assert gates() == [True, True, False]
    assert cli.text(f"{PREDICT} --sweep core_mhz=900").startswith("Does not fit: ")
    text = cli.text(f"{PREDICT} --gpu h200 --sweep F=900 --core-mhz F")
    assert text.startswith(f"No value can run on {GPU}\n") and text.count("does not fit") == 1


def test_the_advisors_step_is_not_compared_with_a_whole_run(cli):
    save(cli, "old")
    Path("new.json").write_text(json.dumps(cli.json(f"advise l.toml --gpu {GPU}")))
    with pytest.raises(kernelcast.KernelcastError, match="the same command"):
        gates()


def test_an_anchor_is_the_time_of_a_step(cli):
    step_s = save(cli, "old")["step"]["time_s"]
    anchor = f"--anchor old.json={1.25 * step_s}s"
    write(steps=9)
    own = cli.json(f"{PREDICT} {anchor}")["anchored"]
    assert own["time_s"] == pytest.approx(1.25 * step_s) and not own["warnings"]
    assert cli.text(f"{PREDICT} {anchor}").startswith(f"{duration(1.25 * step_s)} a step anchored")
    cards = cli.json(f"{PREDICT} --gpu a100-sxm4-40gb {anchor}")["forecasts"]
    assert all(1 < x["anchored"]["time_s"] / x["step"]["time_s"] < 1.26 for x in cards)
    total, card = kernelcast.predict("l.toml", GPU), kernelcast.load_gpu(GPU)
    same = kernelcast.anchored(total, card, kernelcast.Anchor.of(total, 1.25 * step_s))
    assert same.time_s == pytest.approx(1.25 * step_s)


def test_a_sweep_shows_the_step_unless_a_value_has_none(cli):
    step_s = save(cli, "old")["step"]["time_s"]
    write(steps="{S}")
    sweep = f"{PREDICT} --set S=1 --anchor old.json={step_s}s --plot s.svg --sweep S="
    assert cli.text(f"{sweep}3,9").startswith(f"{duration(step_s)} a step at S=3 to ")
    stepped, mixed = cli.json(f"{sweep}3,9"), cli.json(f"{sweep}1,9")
    assert (stepped["by_step"], mixed["by_step"]) == (True, False)
    assert stepped["points"][1]["anchored"]["time_s"] == pytest.approx(step_s)
    assert mixed["points"][1]["anchored"]["time_s"] == pytest.approx(mixed["points"][1]["time_s"])


def test_the_slowdown_budget_holds_for_the_step(cli):
    write(loaded_bytes=LONG_SET_UP)
    sweep = f"{PREDICT} --sweep mem_mhz --objective power --max-slowdown 15"
    document = cli.json(sweep)
    best, default = (document[key]["step"]["time_s"] for key in ("best", "default"))
    assert document["by_step"] and default < best <= 1.15 * default
    assert all(x["time_s"] < 1.15 * document["default"]["time_s"] for x in document["points"])
    assert f"default of {duration(default)} and " in " ".join(cli.text(sweep).split())


@pytest.mark.usefixtures("cli")
def test_every_card_finds_the_same_step():
    """The loop waits for the host, and what follows it takes less time on some cards."""
    entries = [operator(x, x, "", n, 64) for n, x in enumerate(("mul", "tanh"))]
    entries.append(operator("exp", "exp", "", 9, 1 << 24))
    header = 'whole_program = true\norder = "12*(mul tanh) exp"\n'
    Path("l.toml").write_text(header + "".join(entries))
    slow, fast = (kernelcast.predict("l.toml", gpu).step for gpu in ("t4", "b200"))
    assert (slow.count, fast.count) == (12, 12)
    assert slow.after_s > 12 * slow.forecast.time_s and fast.after_s < 12 * fast.forecast.time_s

"""`predict --anchor`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import kernelcast
from kernelcast import Anchor, anchored


@pytest.fixture
def saved(cli, saxpy_launch):
    """The option for a measurement half as long again as the forecast."""
    document = cli.json(saxpy_launch)
    Path("a=b.json").write_text(json.dumps(document), encoding="utf-16")
    return f"--anchor a=b.json={1.5e3 * document['time_s']}ms"


@pytest.fixture(scope="module")
def card():
    return kernelcast.load_gpu("rtx-3090")


@pytest.fixture(scope="module")
def forecast_at(saxpy, card):
    return lambda n: kernelcast.predict(saxpy, card, n // 256, 256, [f"f32[{n}]"] * 2 + [2, n])


def test_the_anchors_own_launch_gets_its_measured_time(cli, saxpy_launch, saved):
    document = cli.json(f"{saxpy_launch} {saved}")
    assert document["anchored"]["time_s"] == pytest.approx(1.5 * document["time_s"])
    assert document["anchored"]["warnings"] == []
    first = cli.text(f"{saxpy_launch} {saved}").splitlines()[0]
    assert "anchored" in first and "raw" in first


def test_a_sweep_follows_the_anchor_as_far_as_it_is_alike(cli, saxpy_launch, saved):
    tiny, large = cli.json(f"{saxpy_launch} {saved} --sweep N=256,1<<25")["points"]
    assert large["anchored"]["factor"] == pytest.approx(1.5, rel=0.05)
    assert tiny["anchored"]["factor"] == pytest.approx(1, abs=0.06)
    assert "limiter is dram" in tiny["anchored"]["warnings"][0]


def test_another_architecture_is_warned_of(cli, saxpy_launch, saved):
    line = f"{saxpy_launch} {saved} --gpu t4"
    own, other = (entry["anchored"] for entry in cli.json(line)["forecasts"])
    assert not own["warnings"] and "sm_86" in other["warnings"][-1]
    result = cli.run(line)
    assert "Fastest when anchored: rtx-3090" in result.out
    assert "warning: the anchor's architecture" in result.err


def test_a_sequence_is_anchored_by_its_total(cli, saxpy):
    Path("step.toml").write_text(
        f'format_version = 1\n[[launch]]\nfile = "{saxpy}"\ngrid = 4096\nblock = 256\nrepeat = 3\n'
        'args = ["f32[1<<20]", "f32[1<<20]", 2, "1<<20"]\n'
    )
    line = "predict step.toml --gpu rtx-3090"
    Path("step.json").write_text(json.dumps(cli.json(line)), encoding="utf-8-sig")
    result = cli.json(f"{line} --anchor step.json=50us")["anchored"]
    assert result["time_s"] == pytest.approx(50e-6)


def test_an_unlike_kernel_takes_no_more_than_a_clock_could_explain(forecast_at, card):
    forecast = forecast_at(1 << 24)
    unlike = replace(Anchor.of(forecast, 3 * forecast.time_s), registers=200)
    result = anchored(forecast, card, unlike)
    assert 1.10 < result.factor < 1.14
    assert "check the unit" in result.warnings[0]


def test_a_short_anchor_corrects_only_the_cost_of_launching(forecast_at, card):
    tiny = forecast_at(256)
    anchor = Anchor.of(tiny, tiny.time_s / 2)
    assert anchored(tiny, card, anchor).factor == pytest.approx(0.5)
    assert anchored(forecast_at(1 << 24), card, anchor).factor == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("option", "part"),
    [
        ("a=b.json=1.83", "with a unit"),
        ("a=b.json=0ms", "must be positive"),
        ("none.json=1ms", "cannot read"),
        ("list.json=1ms", "not a saved forecast"),
        ("error.json=1ms", "not a saved forecast"),
    ],
)
def test_bad_anchors(cli, saxpy_launch, saved, option, part):
    Path("list.json").write_text("[1]")
    Path("error.json").write_text('{"schema_version": 1, "error": "no"}')
    assert part in cli.error(f"{saxpy_launch} --anchor {option}")

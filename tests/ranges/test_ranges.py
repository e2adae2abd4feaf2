import math
from dataclasses import replace

import pytest

from kernelcast import load_gpu, predict, shipped_gpus
from kernelcast.gpus.evidence import scores, scores_of
from kernelcast.gpus.view import evidence_note
from kernelcast.ranges.doubts import WIDTHS, profiled_doubts, spread_of
from kernelcast.ranges.draw import Drawing

H100 = load_gpu("h100-sxm")
DRAWING = Drawing(200, 400, "fitted", clock_share=1, work_share=0.5, time_spread=0)


def saxpy_on(saxpy, gpu, n=1 << 24, **more):
    arguments = [f"f32[{n}]", f"f32[{n}]", 2, n]
    return predict(saxpy, gpu, grid=n // 256, block=256, args=arguments, **more)


def width(ends):
    return math.log(ends[1] / ends[0]) / 2


@pytest.mark.parametrize("more", [{}, {"cache": "cold"}, {"power_limit_w": 250}, {"model": "dag"}])
def test_the_doubts_make_up_the_range(saxpy, more):
    forecast = saxpy_on(saxpy, H100, **more)
    factor = math.exp(math.hypot(*forecast.doubts.values()))
    assert forecast.time_range_s == pytest.approx(
        [forecast.time_s / factor, forecast.time_s * factor]
    )
    assert forecast.power_range_w[0] < forecast.power_w < forecast.power_range_w[1]
    assert forecast.energy_range_j[0] < forecast.energy_j < forecast.energy_range_j[1]
    assert ("flush" in forecast.doubts) == ("cache" in more)
    assert ("throttled_scaled" in forecast.doubts) == ("power_limit_w" in more)


def test_less_evidence_widens_the_range(saxpy):
    cards = "h100-sxm", "h100-nvl", "rtx-5090"
    known, kin, unknown = (saxpy_on(saxpy, card).doubts for card in cards)
    assert 5 * known["card"] < kin["card"] == pytest.approx(unknown["card"], rel=0.1)
    assert 5 * kin["architecture"] < unknown["architecture"]


def test_a_profilers_duration_has_no_doubt_of_the_launch(saxpy):
    short = saxpy_on(saxpy, H100, 1 << 10)
    own = profiled_doubts(short)
    assert "launch" in short.doubts.keys() - own.keys()
    assert own["start"] * short.kernel_time_s == pytest.approx(short.doubts["start"] * short.time_s)


def test_repeating_a_launch_does_not_average_its_error_away(saxpy, tmp_path):
    def total(repeat):
        (path := tmp_path / f"{repeat}.toml").write_text(
            f'[[launch]]\nfile = "{saxpy}"\ngrid = 262144\nblock = 256\nrepeat = {repeat}\n'
            'args = ["f32[67108864]", "f32[67108864]", 2, 67108864]\n'
        )
        return predict(path, H100)

    once, often = total(1), total(400)
    for name in ("time_range_s", "power_range_w", "energy_range_j"):
        assert width(getattr(often, name)) == pytest.approx(width(getattr(once, name)), rel=0.1)
    assert width(often.time_range_s) == pytest.approx(spread_of(often.doubts))


def test_calls_of_many_forms_widen_a_workloads_range(tmp_path):
    def doubt(*sizes):
        entries = (
            f'[[launch]]\nname = "n{n}"\nlibrary = "aten::fill_"\nkind = "fill"\nrepeat = 3\n'
            f'writes = [{{ name = "self", buffer = "x{n}", dtype = "f32", shape = [{size}], '
            "strides = [1] }]\n"
            for n, size in enumerate(sizes)
        )
        (path := tmp_path / f"{len(sizes)}.toml").write_text("".join(entries))
        return predict(path, H100).doubts.get("mixed_calls", 0) / WIDTHS["mixed_calls"]

    assert doubt(1 << 28) == 0
    assert doubt(1 << 28, 2 << 28, 1 << 28) == pytest.approx(0.5, abs=0.02)


def test_an_error_in_time_goes_to_power_by_work_and_to_energy_by_rest():
    working, resting = (DRAWING._replace(work_share=x, time_spread=0.4) for x in (1, 0))
    assert resting.power_range_w() == DRAWING.power_range_w()
    assert width(working.power_range_w()) > 2 * width(DRAWING.power_range_w())
    assert working.energy_spread() == DRAWING.energy_spread() < resting.energy_spread() / 2
    assert working._replace(clock_share=0.8).energy_spread() == resting.energy_spread()


def test_the_limit_cuts_the_range_of_power_off():
    free = DRAWING._replace(basis="scaled")
    near = free._replace(power_w=395)
    held = free._replace(power_w=400, clock_share=0.5)
    most = 400 * math.exp(WIDTHS["power_at_limit"])
    assert near.power_range_w() == pytest.approx((free.power_range_w()[0] * 395 / 200, most))
    assert held.power_range_w() == pytest.approx((400 * 400 / most, most))


def test_a_card_with_no_power_figures_has_no_such_ranges(saxpy):
    forecast = saxpy_on(saxpy, replace(H100, power=None))
    assert (forecast.power_range_w, forecast.energy_range_j) == (None, None)


def test_the_cards_that_are_marked_as_validated_are_those_with_scored_kernels():
    scored = {(each.card, each.arch) for each in scores() if each.kind == "kernels"}
    assert scored == {(gpu.id, gpu.arch) for gpu in shipped_gpus() if gpu.validated}


def test_the_text_says_what_was_measured(cli, saxpy_launch):
    score = scores_of(load_gpu("rtx-3090"))["kernels"]
    text = " ".join(cli.text(saxpy_launch).split())
    assert f"median error {score.median_error:.0%} on {score.rows:,} launches" in text
    assert "validated" not in text + cli.text(f"{saxpy_launch} --gpu t4") + cli.text("gpus")


@pytest.mark.parametrize(
    ("changes", "kinds", "said"),
    [
        ({"id": "h100-sxm-measured"}, ["kernels"], "on the shipped file of this card: median"),
        ({"id": "mine"}, ["kernels"], "no error is on record"),
        ({"id": "mine", "validated": False}, ["kernels"], "No measured kernel"),
        ({"id": "mine"}, ["operators"], "No measured operator"),
        ({"validated": False}, ["operators", "kernels"], "library calls. No measured kernel"),
    ],
)
def test_a_score_is_claimed_only_for_its_own_card(changes, kinds, said):
    assert said in evidence_note(replace(H100, **changes), kinds)

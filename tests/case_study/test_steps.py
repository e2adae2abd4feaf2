"""Each step of the case study is what the advisor asks for first, and is forecast to be faster."""

import functools
import itertools
from dataclasses import replace

import pytest
from gpu_check.case_study import FOLDER

import kernelcast
from kernelcast.trace import folds

pytestmark = pytest.mark.usefixtures("newest_nvrtc")  # the one that the case study names

GPU, PEAK_FLOP_PER_S = "a100-sxm4-40gb", 19.5e12
# For each step but the first and the last: the findings that it answers, and words of their remedy.
FIXES = {
    "sgemm_2_shared": ({"reload"}, "shared memory"),
    "sgemm_3_registers": ({"reload"}, "register"),
    "sgemm_4_small_blocks": ({"tail"}, "smaller"),
    "conv_2_shared": ({"reload"}, "shared memory"),
    "conv_3_registers": ({"reload"}, "register"),
    "conv_4_small_blocks": ({"tail"}, "smaller"),
}
SGEMM, CONV = (sorted(FOLDER.glob(f"{problem}_*.toml")) for problem in ("sgemm", "conv"))
PAIRS = [*itertools.pairwise(SGEMM), *itertools.pairwise(CONV)]


@functools.cache
def advice(step):
    """Without the finding that would give up FP32."""
    whole = kernelcast.advise(step, GPU)
    return replace(whole, findings=tuple(x for x in whole.findings if x.kind != "tensor_cores"))


def share_of_peak(forecast):
    return 2 * 4096**3 / forecast.time_s / PEAK_FLOP_PER_S


@pytest.mark.parametrize(("before", "step"), PAIRS, ids=[step.stem for _, step in PAIRS])
def test_a_step_fixes_the_top_finding_and_is_faster(before, step):
    if step.stem in FIXES:
        (kinds, words), findings = FIXES[step.stem], advice(before).findings
        # Savings within a point of each other rank in no certain order.
        least_s = findings[0].saves_s - advice(before).forecast.time_s / 100
        assert any(x.kind in kinds and words in x.remedy and x.saves_s >= least_s for x in findings)
    ratio = advice(step).forecast.time_s / advice(before).forecast.time_s
    # That step only moves the limit from L1 to shared memory, and so prepares the next.
    assert ratio == pytest.approx(1, abs=0.03) if step.stem == "conv_2_shared" else ratio < 1


def test_the_last_steps_have_no_finding():
    assert advice(SGEMM[-1]).findings == advice(CONV[-1]).findings == ()


def test_the_last_sgemm_reaches_85_percent_of_peak():
    assert 0.85 <= share_of_peak(advice(SGEMM[-1]).forecast) <= 1


def test_folding_its_long_loop_prices_it_as_running_every_iteration_does(monkeypatch):
    folded_s = advice(SGEMM[-1]).forecast.time_s
    monkeypatch.setattr(folds, "_KEPT_INSTRUCTIONS", 10**6)
    monkeypatch.setattr(folds, "_LONGEST_RECORD", 10**6)
    assert kernelcast.predict(SGEMM[-1], GPU).time_s == pytest.approx(folded_s, rel=0.02)

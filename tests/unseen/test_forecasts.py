"""Kernels in styles that the examples lack get plausible forecasts and advice that applies."""

import functools
import re

import pytest
from unseen.launches import CARDS, CASES, SOURCES, setting_of

from kernelcast.advice.judging import judge
from kernelcast.gpus import load_gpu
from kernelcast.pipeline.forecasting import forecast_setting
from kernelcast.trace.bounds import STRAY

ADVISED = "a100-sxm4-40gb"


@functools.cache
def judged(name):
    return judge(setting_of(name, ADVISED))


def texts(name, kind):
    return [finding.text for finding in judged(name).findings if finding.kind == kind]


def test_every_kernel_has_a_launch():
    assert set(re.findall(r"__global__ void (\w+)", "".join(SOURCES.values()))) == CASES.keys()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("card", CARDS)
def test_the_forecast_is_physical(card, name):
    case, gpu = CASES[name], load_gpu(card)
    if card == ADVISED:
        forecast = judged(name).forecast
    else:
        forecast = forecast_setting(setting_of(name, card), "sim")
    assert 1 <= forecast.time_s / case.floor_s(gpu) <= case.slack
    assert gpu.power.idle_w < forecast.power_w <= forecast.power_limit_w * 1.001
    gaps = (STRAY, "unknown opcode", "is not computed")
    assert [text for text in forecast.assumptions if any(gap in text for gap in gaps)] == []


@pytest.mark.parametrize("name", CASES)
def test_no_advice_beats_the_launch_cost(name):
    judgement = judged(name)
    most_s = judgement.forecast.time_s - load_gpu(ADVISED).launch_s
    assert [finding for finding in judgement.findings if not finding.saves_s < most_s] == []


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("recursion", "spill", "Turn the recursion into a loop"),
        ("top_k", "spill", "indexed at run time"),
        ("scan_blelloch", "bank_conflict", "after every 32"),
        ("binary_search", "dependency_chain", "side by side"),
        ("grid_normalise", "dependency_chain", "unroll the loop"),
        ("nearest_centre", "atomic_contention", "within the warp"),
        ("group_filter", "atomic_contention", "within the block"),
        ("move_particles", "uncoalesced", "store fields as separate arrays"),
    ],
)
def test_the_remedy_suits_the_cause(name, kind, words):
    (text,) = texts(name, kind)
    assert words in text


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("interpreter", "reload", "does not change"),
        ("heap_scratch", "reload", "does not change"),
        ("binary_search", "reload", "tile"),
        ("checked_log", "spill", "spilled"),
        ("grid_normalise", "barrier_wait", "Remove the barrier"),
    ],
)
def test_advice_that_does_not_apply_is_not_given(name, kind, words):
    assert [text for text in texts(name, kind) if words in text] == []

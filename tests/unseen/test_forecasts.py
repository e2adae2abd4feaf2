"""Kernels in styles that the examples lack: forecasts against what their source fixes."""

import functools
import re
from dataclasses import replace

import pytest
from unseen.launches import CARDS, CASES, FEW, SOURCES, N, setting_of

from kernelcast.advice.judgement import judge
from kernelcast.emulator.notes import STRAY
from kernelcast.forecaster.flush import flushes
from kernelcast.forecaster.stages import forecast_setting
from kernelcast.gpus import adjusted, load_gpu
from kernelcast.power import draw_of

ADVISED = "a100-sxm4-40gb"
GATHERS = {"bfs_step", "find_roots", "embedding", "tree_sums", "binary_search", "hash_insert"}
"""Their data decides what they read."""
READS_TWICE = {"tridiagonal", "layer_norm", "max_pool", "int8_matvec", "grid_normalise"}
READS_MORE = {"radix_scatter", "group_filter", "heap_scratch", "sobel", "recursion"}
"""The rest of the sectors that they write in part, check bits for narrow rows, or deep stacks."""
STREAMS = [
    "swiglu_half",
    "layer_norm",
    "int8_matvec",
    "black_scholes",
]
"""One pass that writes whole sectors, with too little arithmetic to matter."""
LEAST_STREAMING_SHARE = 0.8
"""Of what the card copies at, as these streams are short."""


@functools.cache
def judged(name):
    return judge(setting_of(name, ADVISED))


@functools.cache
def forecast_of(name, card):
    if card == ADVISED:
        return judged(name).forecast
    return forecast_setting(setting_of(name, card), "sim")


def texts(name, kind):
    return [finding.text for finding in judged(name).findings if finding.kind == kind]


def test_every_kernel_has_a_launch():
    assert set(re.findall(r"__global__ void (\w+)", "".join(SOURCES.values()))) == CASES.keys()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("card", CARDS)
def test_the_forecast_keeps_to_the_cards_peaks(card, name):
    forecast = forecast_of(name, card)
    assert forecast.time_s >= CASES[name].floor_s(load_gpu(card))
    # The limit holds for the mean over a cold run and the flush before it.
    gpu, limit_w = adjusted(load_gpu(card), forecast.core_mhz), forecast.power_limit_w
    [flush] = flushes(gpu, forecast.cache)
    joules = forecast.energy_j + min(draw_of(flush, gpu).power_w, limit_w) * flush.time_s
    assert joules / (forecast.time_s + flush.time_s) <= limit_w * 1.001
    assert forecast.power_w <= limit_w * gpu.power.burst_limit_share
    gaps = (STRAY, "unknown opcode", "is not computed")
    assert [text for text in forecast.assumptions if any(gap in text for gap in gaps)] == []


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("card", CARDS)
def test_dram_is_read_for_the_sources_bytes(card, name):
    case, forecast = CASES[name], forecast_of(name, card)
    read_bytes = forecast.counts.dram_read_bytes
    if name in GATHERS | READS_TWICE | READS_MORE:
        assert case.read_bytes <= read_bytes <= forecast.counts.l2_read_bytes
    else:
        assert read_bytes == pytest.approx(case.read_bytes, rel=0.01, abs=4096)


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("card", CARDS)
def test_a_stream_runs_near_the_speed_of_dram(card, name):
    case, gpu = CASES[name], load_gpu(card)
    bytes_per_s = (case.read_bytes + case.written_bytes) / (
        forecast_of(name, card).kernel_time_s - gpu.timing.kernel_start_s
    )
    assert bytes_per_s >= LEAST_STREAMING_SHARE * gpu.dram_mixed_bytes_per_s


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("n_body", "sfu_ops", FEW**2),
        ("n_body", "global_load_sectors", (1 + FEW // 128) * FEW // 2),
        ("binary_search", "global_store_sectors", N // 8),
        ("top_k", "global_store_sectors", 8 * FEW),
        ("move_particles", "global_load_sectors", 6 * N),
        ("strided_view", "global_store_sectors", N // 8),
        ("debug_matvec", "global_load_sectors", 64 * (FEW // 8 + FEW // 32)),
        ("embedding", "global_store_sectors", FEW * 512 // 8),
        ("cub_scan", "global_store_sectors", N // 2),
    ],
)
def test_a_count_is_that_of_the_source(name, count, expected):
    assert getattr(forecast_of(name, ADVISED).counts, count) == expected


@pytest.mark.parametrize("name", CASES)
def test_no_advice_promises_less_time_than_the_bytes_take(name):
    judgement, case = judged(name), CASES[name]
    if name == "move_particles":  # another layout moves only the fields that are used
        case = replace(case, read_bytes=24 * N, written_bytes=16 * N)
    most_s = judgement.forecast.time_s - case.dram_floor_s(load_gpu(ADVISED))
    assert [finding for finding in judgement.findings if not finding.saves_s <= most_s] == []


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

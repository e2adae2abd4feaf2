from dataclasses import replace

import pytest

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, Rates, load_gpu
from kernelcast.timing.baselines.mix import instruction_mix
from kernelcast.timing.baselines.peaks import rewarped, warp_threads
from kernelcast.timing.baselines.roofline import roofline
from kernelcast.timing.baselines.roofline_chart import roofline_chart
from kernelcast.timing.baselines.roofline_plot import roofline_plot

RATES = Rates(fp32=128, fp64=2, int32=64, shared_bytes=128, tensor_fp16_fp32=512)
CARD = Gpu("card", "Card", "sm_86", 10, 1000, 100e9, 4e-6, RATES)
KERNEL = Counts(
    warp_instructions=10_000_000,
    load_store_instructions=1_000_000,
    fp32_ops=32 * 2_000_000,
    fp32_fmas=32 * 4_000_000,
    dram_bytes=1_000_000,
)


def test_equals_the_papers_formula():
    instructions, fmas = 32 * 6e6, 32 * 4e6
    work, peak = instructions + fmas, 2 * 128 * 10 * 1e9
    e_mix = work / (2 * instructions)
    e_instr = 0.6 / (0.6 + 128 / 32 * 0.1 + 128 / 64 * 0.3)
    estimate = roofline(KERNEL, CARD)
    assert estimate.time_s == pytest.approx(work / (peak * e_mix * e_instr))
    assert estimate.assumptions == ()


@pytest.mark.parametrize(
    ("change", "limiter", "time_s"),
    [({"dram_bytes": 10**9}, "dram", 0.01), ({"tensor_fmas": 512 * 10**8}, "tensor", 0.01)],
)
def test_the_longest_roof_limits(change, limiter, time_s):
    estimate = roofline(replace(KERNEL, **change), CARD)
    assert (estimate.limiter, estimate.time_s) == (limiter, pytest.approx(time_s))


def test_the_mix_adds_every_class_and_ignores_dram():
    counts = replace(KERNEL, dram_bytes=10**12, tensor_fmas=512 * 10**8)
    estimate = instruction_mix(counts, CARD)
    assert estimate.time_s == pytest.approx(0.01 + 32e6 * (6 / 128 + 1 / 32 + 3 / 64) / 1e10)
    assert estimate.limiter == "tensor"


def test_unknown_counts_are_named():
    assert "memory roof" in roofline(replace(KERNEL, dram_bytes=None), CARD).assumptions[0]
    assert "instruction counts" in roofline(Counts(dram_read_bytes=100), CARD).assumptions[0]
    assert "rates.sfu" in roofline(replace(KERNEL, sfu_ops=32), CARD).assumptions[0]
    with pytest.raises(KernelcastError, match="dram_bytes, warp_instructions"):
        roofline(Counts(), CARD)
    with pytest.raises(KernelcastError, match="warp_instructions"):
        instruction_mix(Counts(dram_bytes=100), CARD)


def test_the_same_threads_take_the_same_time_in_wider_warps():
    wide = replace(CARD, arch="gfx90a", vendor="amd")
    assert (warp_threads(wide), warp_threads(replace(wide, arch="gfx1030"))) == (64, 32)
    counts = rewarped(KERNEL, 32, wide)
    assert (counts.warp_instructions, counts.fp32_fmas) == (5_000_000, KERNEL.fp32_fmas)
    assert roofline(counts, wide).time_s == pytest.approx(roofline(KERNEL, CARD).time_s)


def test_chart():
    kernels = [("$\\frac$", replace(KERNEL, tensor_fmas=40_000_000), 1e-3), ("copy", Counts(), 1)]
    chart = roofline_chart(load_gpu("v100"), kernels, measured=True)
    (point,) = chart.points
    assert (point.flops_per_byte, point.flops_per_s) == pytest.approx((400, 400e9))
    assert chart.flops_per_s == pytest.approx({"fp32": 14.13e12, "tensor": 113e12}, rel=0.001)
    assert chart.left_out == ("copy",)
    assert roofline_plot(chart, "png").startswith(b"\x89PNG")
    assert b"<svg" in roofline_plot([chart, replace(chart, points=())], "svg")

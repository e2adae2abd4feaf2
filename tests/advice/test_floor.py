"""Where the time goes when no pattern matches, and the floor that the forecast is set beside."""

import numpy as np
import pytest
from kernels import EXAMPLES, launch_of

import kernelcast
from kernelcast.advice.view import verdict
from kernelcast.emulator.execution import execute
from kernelcast.sass import parse_kernel
from kernelcast.toolchain import build

GPU = kernelcast.load_gpu("a100-sxm4-40gb")
SOURCE = """__global__ void stream(float* y, const float* x, int step) {
    int i = blockIdx.x * 256 + threadIdx.x;
    y[i] = 2 * x[i * step];
}
__global__ void horner(float* y, const float* x, int n) {
    float v = x[threadIdx.x], a = 1, b = 2;
#pragma unroll 64
    for (int k = 0; k < n; ++k) a = a * v + 1, b = b * v + 2;
    y[blockIdx.x * 256 + threadIdx.x] = a + b;
}
__global__ void odd(float* y, const float* x, int n) {
    float v = x[threadIdx.x], sum = 0;
    for (int k = 0; k < n; ++k, v += 0.001f)
        sum += erff(v);
    y[blockIdx.x * 256 + threadIdx.x] = sum;
}
"""


@pytest.fixture
def advise(tmp_path):
    (path := tmp_path / "floor.cu").write_text(SOURCE)

    def advise(kernel, grid, n):
        args = ["f32[1<<26]", "f32[1<<28]", n]
        return kernelcast.advise(path, GPU, grid, 256, args, kernel=kernel)

    return advise


def test_the_floor_of_memory_counts_the_bytes_that_are_used(advise):
    dense, strided = advise("stream", 1 << 18, 1), advise("stream", 1 << 18, 4)
    for advice in (dense, strided):
        assert advice.floor.unique_bytes == pytest.approx(2 * 4 << 26, rel=0.01)
        assert advice.floor.memory_s == pytest.approx((8 << 26) / GPU.dram_bytes_per_s, rel=0.12)
    assert dense.floor.is_near and strided.floor.ratio > 2


def test_the_floor_of_arithmetic_is_that_of_the_source_at_the_peak_rate(advise):
    advice, fmas = advise("horner", 8 * GPU.sms, 4096), 2 * 4096 * 256 * 8 * GPU.sms
    peak_per_s = GPU.rates.fp32 * GPU.sms * GPU.core_mhz * 1e6
    assert advice.floor.unit == "fp32"
    assert advice.floor.arithmetic_s == pytest.approx(fmas / peak_per_s, rel=0.01)
    assert advice.findings == () and "little is left" in verdict(advice)


def test_a_cause_with_no_pattern_gets_its_line_and_no_all_clear(advise):
    advice = advise("odd", 8 * GPU.sms, 256)
    first = advice.findings[0]
    assert first == advice.costliest_line and (first.kind, first.line) == ("costliest_line", 14)
    assert "calls `erff`" in first.evidence and "FFMA" in first.evidence
    assert first.saves_s > 0.7 * advice.forecast.time_s and advice.floor.ratio > 2
    assert verdict(advice).startswith("No known pattern explains")


def test_the_advice_alone_takes_k_means_to_within_twice_a_tuned_one():
    def advice(kernel, grid):
        args = ["f32[N,16]", "f32[32,16]", "i32[N]", "f32[32,16]", "i32[32]", "N"]
        given = {"kernel": kernel, "variables": {"N": 1 << 21}}
        return kernelcast.advise(EXAMPLES / "case_study/kmeans.cu", GPU, grid, 256, args, **given)

    remedies = (
        "the block (shared memory) first",
        "Write `t * t`",
        "store fields as separate arrays",
        "fixed point",
        "Pad each row",
        "into shared memory once",
    )
    steps = [advice(f"advised<{step}>", "N/256") for step in range(len(remedies) + 1)]
    for remedy, before, after in zip(remedies, steps, steps[1:], strict=False):
        assert remedy in before.findings[0].remedy
        assert after.forecast.time_s < before.forecast.time_s
    # There `powf` and the loads of the points hide each other.
    assert "the saving is for both" in steps[1].findings[0].evidence
    tuned = advice("tuned", "2*sms")
    assert tuned.floor.ratio < 1.5 and steps[-1].forecast.time_s < 2 * tuned.forecast.time_s


@pytest.mark.parametrize("kernel", ["advised<0>", "advised<6>", "tuned"])
def test_the_k_means_kernels_do_the_same_work(kernel):
    chance = np.random.default_rng(0)
    points, centres = chance.random((1024, 16), np.float32), chance.random((32, 16), np.float32)
    nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
    laid_out = points if kernel == "advised<0>" else np.ascontiguousarray(points.T)
    outputs = np.zeros(1024, np.int32), np.zeros((32, 16), np.float32), np.zeros(32, np.int32)
    binary = build(EXAMPLES / "case_study/kmeans.cu", GPU.arch, kernel)
    launch = launch_of(2, 256, laid_out, centres, *outputs, 1024)
    labels, sums, counts = execute(parse_kernel(binary), launch)[2:5]
    assert (labels == nearest).all() and (counts == np.bincount(nearest, minlength=32)).all()
    assert sums == pytest.approx(np.eye(32)[nearest].T @ points, abs=0.01)

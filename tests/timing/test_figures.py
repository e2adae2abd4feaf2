"""Each figure of `common.toml` reaches a cost or a forecast."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import pytest
from kernels import launch_of

from kernelcast import Buffer, gpus, load_gpu, predict
from kernelcast.forecaster.stages import forecast_setting, prepare
from kernelcast.gpus.reader import read_gpu_file
from kernelcast.power import settled_mhz
from kernelcast.sass.costs import cost_of
from kernelcast.sass.instruction import parse_operation
from kernelcast.toolchain import compile_source

SOURCE = r"""
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__constant__ float weights[384];
__global__ void filter(float* out, float a, int rounds) {
    #pragma unroll 1
    for (int i = 0; i < rounds; i++) {
        #pragma unroll
        for (int k = 0; k < 384; k++) a = a * a + weights[k];
    }
    out[I] = a;
}
__global__ void long_code(float* out, float a, float b) {
    #pragma unroll
    for (int k = 0; k < 1024; k++) a = a * a + b;
    out[I] = a;
}
__global__ void count(volatile int* out, int n) {
    #pragma unroll 1
    for (int i = 0; i < n; i++) *out = i;
}
__global__ void fill(float4* out) { out[I] = {1, 2, 3, 4}; }
__global__ void sines(float* out, float x) {
    float sum = 0;
    #pragma unroll
    for (int k = 0; k < 64; k++) sum += __sinf(x * (I ^ k));
    out[I] = sum;
}
__global__ void rows(float* out, const float* in, int stride) {
    float sum = 0;
    #pragma unroll
    for (int k = 0; k < 16; k++) sum += in[(size_t)I * stride + k] * in[k * 32 + threadIdx.x];
    out[I] = sum;
}
__global__ void copy(float4* out, const float4* in) { out[I] = in[I]; }
__global__ void gather(float* out, const int* index, const float* table) {
    out[I] = table[index[I]];
}
template <class T> __global__ void tally(T* out, int mask) { atomicAdd(out + (I & mask), 1); }
template <class T> __global__ void tally_shared(T* out, int mask) {
    __shared__ T sums[32];
    for (int k = 0; k < 8; k++) atomicAdd(sums + (threadIdx.x & mask), T(k));
    out[I] = sums[0];
}
__global__ void spread(float* out, int stride, int mask) { out[(size_t)I * stride & mask] = 1; }
__constant__ float large[8192];
__global__ void look_up(float* out, int step, int rounds) {
    float sum = 0;
    for (int k = 0; k < rounds; k++) sum += large[(threadIdx.x * step + k * 16) & 8191];
    out[I] = sum;
}
__global__ void walk(float* out, float x, int rounds) {
    for (int k = 0; k < rounds; k++) x = x * x + large[k];
    out[I] = x;
}
__global__ void longer_code(float* out, float a, float b) {
    #pragma unroll
    for (int k = 0; k < 3072; k++) a = a * a + b;
    out[I] = a;
}
__global__ void tiles(float* out, const float* in, int pitch) {
    int at = (blockIdx.x % 512 * 16 + threadIdx.x / 16) * pitch + blockIdx.x / 512 * 16;
    out[at + threadIdx.x % 16] = in[at + threadIdx.x % 16] + in[blockIdx.x];
}
__global__ void barriers(float* out, int n) {
    __shared__ volatile float tile[256];
    #pragma unroll
    for (int k = 0; k < 32; k++) {
        if (threadIdx.x == n + k) tile[k] = 1;
        out[I] += tile[threadIdx.x];
        __syncthreads();
    }
}
__global__ void bulk(float* out) {
    __shared__ alignas(128) float run[256];
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(out), "r"((unsigned)__cvta_generic_to_shared(run)));
    out[256] = 1;
}
"""
SMALL = 'base = "h100-sxm"\ntiming.instruction_cache_bytes = 8192\n'
"""A card whose instruction cache a short kernel outgrows."""
CARD = load_gpu("h100-sxm")
COMMON = read_gpu_file(Path(gpus.__file__).with_name("common.toml")).values
DATA = Buffer("f32", (1 << 26,))
LAUNCHES = [
    ("bulk", 1, 1, DATA),
    ("filter", 1, 32, DATA, 0.5, 2),
    ("long_code", 1, 32, DATA, 0.5, 0.5),
    ("count", 1, 32, DATA, 16),
    ("fill", 4096, 256, DATA),
    ("sines", 1024, 256, DATA, 0.5),
    ("copy", 5000, 256, DATA, DATA),
    ("copy", 1 << 16, 256, DATA, DATA),
    ("rows", 2048, 256, DATA, DATA, 32),
    ("gather", 1 << 16, 256, DATA, Buffer("i32", (1 << 24,)), Buffer("f32", (1 << 24,))),
    ("tally<float>", 1024, 256, DATA, 0),
    ("tally<int>", 1024, 256, Buffer("i32", (1 << 20,)), 1023),
    ("tally<int>", 1 << 15, 1024, Buffer("i32", (1 << 20,)), (1 << 20) - 1),
    ("tally_shared<float>", 1, 256, DATA, 0),
    ("tally_shared<int>", 256, 256, Buffer("i32", (1 << 20,)), 3),
    ("spread", 4096, 256, DATA, 32, (1 << 22) - 1),
    ("spread", 1024, 256, DATA, (1 << 19) + 32, (1 << 23) - 1),
    ("spread", 1024, 256, DATA, (1 << 19) + 32, (1 << 26) - 1),
    ("look_up", 1, 256, DATA, 16, 16),
    ("walk", 1, 256, DATA, 0.5, 256),
    ("barriers", 1024, 256, DATA, 0),
    ("longer_code", 1, 32, DATA, 0.5, 0.5),
    ("longer_code", 4096, 32, DATA, 0.5, 0.5),
    ("tiles", 1 << 18, 256, DATA, DATA, 8192),
]
EXTREMES = {
    "tlb_miss_cycles": 30,
    "instruction_cache_bytes": 16,
    "l1_tags_per_cycle": 1 / 8,
    "launch_code_line_cycles": 5,
    "instruction_prefetch_lines": 1 / 4,
}
COLD = [1, 2, 6, 7, len(LAUNCHES) - 3, len(LAUNCHES) - 1]
TESTED_APART = re.compile(
    r"^libraries|(_s|_mhz)$|\.(burst_limit|block_drift|block_stray|wide_conflict|copy|gpc|group_mma|l2_tile|l2_unfair|tensor_m|tma_row)"
)
"""Below, in `test_tiles.py`, in `test_library_figures.py` and in `test_bursts.py`."""
OPERATIONS = [
    "FFMA R0, R1, R2, R3",
    "IMAD.WIDE R0, R2, R3, R4",
    "HFMA2 R0, R1, R2, R3",
    "UIADD3 UR4, UR5, UR6, URZ",
    "S2R R0, SR_TID.X",
    "LDC R0, c[0x3][R1]",
    "LDS R0, [R1]",
    "TLD.LZ RZ, R0, R1, 0x0, 0x58, 1D, 0x1",
    "HMMA.16816.F32 R4, R8, R12, R4",
    "BRA 0x100",
]


def card_with(folder, key, value):
    (path := folder / "card.toml").write_text(f"{SMALL}{key} = {value}\n")
    return load_gpu(path)


@functools.cache
def traced(number):
    kernel, *launch = LAUNCHES[number]
    return prepare(compile_source(SOURCE, CARD.arch, kernel), launch_of(*launch), CARD)


def outcomes(gpu):
    yield [cost_of(parse_operation(text), gpu) for text in OPERATIONS]
    yield cost_of(parse_operation("DFMA R0, R2, R4, R6"), replace(gpu, rates=load_gpu("l4").rates))
    for number in range(len(LAUNCHES)):
        forecast = forecast_setting(replace(traced(number), gpu=gpu), "sim")
        yield forecast.cycles, forecast.counts, forecast.stalls
    # Some figures show only where another is extreme.
    slow = {name: getattr(gpu.timing, name) * factor for name, factor in EXTREMES.items()}
    card = replace(gpu, timing=replace(gpu.timing, **slow))
    for number in range(len(LAUNCHES)):
        yield forecast_setting(replace(traced(number), gpu=card), "sim").cycles
    for setting in map(traced, COLD):
        trace = replace(setting.trace, launch=replace(setting.trace.launch, cache="cold"))
        forecast = forecast_setting(replace(setting, trace=trace, gpu=gpu), "sim")
        yield forecast.cycles, forecast.counts
        yield forecast_setting(replace(setting, trace=trace, gpu=card), "sim").cycles


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return list(outcomes(card_with(tmp_path_factory.mktemp("card"), "sms", CARD.sms)))


def test_a_file_that_repeats_a_figure_changes_nothing(tmp_path, unchanged):
    key = "timing.l1_ways"
    assert list(outcomes(card_with(tmp_path, key, COMMON[key]))) == unchanged


@pytest.mark.parametrize("key", [key for key in COMMON if not TESTED_APART.search(key)])
def test_another_figure_changes_a_cost_or_a_forecast(tmp_path, unchanged, key):
    value = 0 if key == "timing.memory_burst_cycles" else COMMON[key] / 2 or 64
    changed = outcomes(card_with(tmp_path, key, value))
    assert any(new != old for new, old in zip(changed, unchanged, strict=True))


@pytest.mark.parametrize(("number", "wider"), [(0, True), (4, False)])
def test_a_bulk_copy_widens_the_range_on_any_card(number, wider):
    forecast = forecast_setting(replace(traced(number), gpu=CARD), "sim")
    assert ("asynchronous" in forecast.doubts) == wider


@pytest.mark.parametrize("mode", ["stream", "graph"])
def test_the_gap_between_launches_is_the_cards(tmp_path, mode):
    (tmp_path / "empty.cu").write_text("__global__ void empty() {}")
    (path := tmp_path / "launches.toml").write_text(
        f'mode = "{mode}"\n[[launch]]\nfile = "empty.cu"\ngrid = 1\nblock = 32\nrepeat = 3\n'
    )
    gpu = card_with(tmp_path, f"timing.{mode}_gap_s", 5e-6)
    assert predict(path, gpu).gaps_s == pytest.approx(10e-6)


def test_the_power_limit_stops_at_the_cards_lowest_clock(tmp_path):
    gpu = card_with(tmp_path, "power.lowest_core_mhz", 345)
    assert [settled_mhz(card, lambda _: 1e4) for card in (CARD, gpu)] == [210, 345]

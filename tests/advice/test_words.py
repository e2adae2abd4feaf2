"""Findings point at the user's line, name the array, and speak the source's language."""

import re
import subprocess
from pathlib import Path

import pytest
from twins import PAIRS

import kernelcast
from kernelcast.toolchain.locate import find_compiler

GPU = "rtx-3090"
OF_CUDA = re.compile(r"__\w+|#pragma|threadIdx|float4|\d\.\d+f\b|template|-maxrregcount")
SOURCE = """#include <cmath>
__device__ float squared(float x) {
    return pow(x, 2.0);
}
__global__ void called(float* y, const float* x, int n) {
    float v = x[threadIdx.x], sum = 0;
    for (int k = 0; k < n; ++k) sum += squared(v - k);
    y[blockIdx.x * 256 + threadIdx.x] = sum;
}
__global__ void twice(float* y, const float* x, int n) {
    float zero = n - 64, sum = zero / (threadIdx.x + 1);
    for (int k = 0; k < n; ++k)
        sum += zero / (threadIdx.x + k + 2);
    y[blockIdx.x * 256 + threadIdx.x] = sum;
}
__global__ void serial(float* QUALIFIER results, const float* QUALIFIER samples, int n) {
#pragma unroll 1
    for (int k = 0; k < n; ++k) {
        int i = (k * gridDim.x + blockIdx.x) * 256 + threadIdx.x;
        results[i] = samples[i];
    }
}
#define CUBE(x) powf(x, 3)
__global__ void cubes(float* y, const float* x, int n) {
    float v = x[threadIdx.x], sum = 0;
    for (int k = 0; k < n; ++k, v += 0.01f) sum += CUBE(v);
    y[blockIdx.x * 256 + threadIdx.x] = sum;
}
__global__ void any_power(double* y, const double* x, int n) {
    double v = x[threadIdx.x], sum = 0;
    for (int k = 0; k < n; ++k, v += 0.01) sum += pow(v, x[0]);
    y[blockIdx.x * 256 + threadIdx.x] = sum;
}
#define ANGLE atan2f
__global__ void hidden(float* y, const float* x, int n) {
    float v = x[threadIdx.x], sum = 0;
    for (int k = 0; k < n; ++k, v += 0.01f) sum += ANGLE(v, sum + 1);
    y[blockIdx.x * 256 + threadIdx.x] = sum;
}
__global__ void published(float* y, volatile float* flags, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    y[i] = n;
    __threadfence();
    flags[i] = 1;
    if (flags[i ^ 256] == 1) y[(1 << 23) + i] = y[i ^ 256];
}
__global__ void striding(float* y, const float* x, int n) {
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n << 12; i += 256 * gridDim.x) y[i] = 2 * x[i];
}
"""
TRITON = """import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def rows(out, x, STEP: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i * STEP)
    e = libdevice.pow(v, 2.0)
    e = e / tl.sum(e)
    tl.atomic_add(out + i, e)
"""
NUMBA_SYMBOL = (
    "_ZN8__main__4rootB2v1B4cw51E5ArrayIfLi1E1C7mutable7alignedE5ArrayIfLi1E1C7mutable7alignedE"
)
NUMBA = """from numba import cuda
@cuda.jit
def root(out, values):
    i = cuda.grid(1)
    out[i] = 0.25 * values[i * 16] + 0.1
"""
AS_NUMBA_COMPILES_IT = """
#define ARRAY(x) long x##0, long x##1, long x##2, long x##3, float* x, long x##4, long x##5
#line 3 "{path}"
extern "C" __global__ void {symbol}(ARRAY(a), ARRAY(b)) {{
    int i = blockIdx.x * 256 + threadIdx.x;
    double v = b[i * 16]; for (int k = 0; k < {rounds}; ++k) v = v * v * 0.25 + 0.1; a[i] = v;
}}
"""


def advise(path, kernel, grid=656, **options):
    args = ["f32[1<<24]", "f32[1<<24]", 64]
    return kernelcast.advise(path, GPU, grid, 256, args, kernel=kernel, **options)


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "words.cu").write_text(SOURCE.replace("QUALIFIER", ""))
    return path


def test_library_code_is_charged_to_the_call_in_findings_and_hotspots(source):
    advice = advise(source, "called")
    assert {(x.kind, Path(x.file).name, x.line) for x in advice.findings} == {
        ("costly_maths", "words.cu", 3),
        ("stray_fp64", "words.cu", 3),
    }
    spot = advice.forecast.hotspots[0]
    assert (spot.file, spot.line) == (str(source), 3) and spot.share > 0.9


def test_a_shared_slow_path_is_charged_to_the_line_that_takes_it_most(source):
    first = advise(source, "twice").findings[0]
    assert (first.line, first.other_lines) == (13, ()) and "slow path" in first.evidence


def test_the_fp64_within_sinf_is_not_the_users():
    assert [x.kind for x in PAIRS["angle"].advice(fixed=False).findings] == ["costly_maths"]


def test_a_division_within_another_function_is_not_the_users(source):
    advice = advise(source, "hidden")
    assert [x.kind for x in advice.findings] == ["costliest_line"] and advice.floor.ratio > 2
    assert "calls `atan2f`" in advice.findings[0].evidence


def test_a_power_is_promised_only_what_its_exponent_allows(source):
    assert "`x * x * x`" in advise(source, "cubes").findings[0].remedy
    args = ["f64[1<<20]", "f64[256]", 16]
    [line] = kernelcast.advise(source, GPU, 656, 256, args, kernel="any_power").findings
    assert line.kind == "costliest_line" and "calls `pow`" in line.evidence


def test_a_fence_before_a_flag_is_left_alone(source):
    assert "needless_fence" not in [x.kind for x in advise(source, "published").findings]


def test_a_loop_over_the_grid_is_told_to_launch_more_blocks(source):
    one, many = advise(source, "striding", grid=1), advise(source, "striding", grid=82)
    assert one.findings[0].remedy.startswith("Launch 82 or more")
    gain_s = one.forecast.time_s - many.forecast.time_s
    assert one.findings[0].saves_s == pytest.approx(gain_s, rel=0.05)


def test_restrict_is_suggested_only_where_it_is_missing(source):
    def remedy():
        findings = advise(source, "serial", grid=82).findings
        return next(x.remedy for x in findings if x.kind == "dependency_chain")

    assert "__restrict__" in remedy()
    source.write_text(SOURCE.replace("QUALIFIER", "__restrict__"))
    assert "unroll" in remedy() and "__restrict__" not in remedy()


def test_the_arrays_of_compiled_code_are_named_from_its_source(source):
    cubin = source.with_suffix(".cubin")
    nvcc = [find_compiler("nvcc", 13), "-cubin", "-lineinfo", "-arch=sm_86", "-o", cubin, source]
    subprocess.run(nvcc, check=True)
    assert "`samples`" in advise(cubin, "serial", grid=82).findings[0].evidence
    source.unlink()
    assert "argument 2" in advise(cubin, "serial", grid=82).findings[0].evidence


@pytest.mark.parametrize(
    ("pair", "name"),
    [("indexed", "v"), ("lookup", "weights"), ("emulated", "sums"), ("field", "out")],
)
def test_arrays_are_named_in_every_memory(pair, name):
    assert f"`{name}`" in PAIRS[pair].advice(fixed=False).findings[0].evidence


@pytest.mark.parametrize(
    ("defines", "expected"),
    [
        ({"B": 512, "STEP": 1}, {("needless_fence", 12), ("costly_maths", 10)}),
        ({"B": 512, "STEP": 16}, {("uncoalesced", 9)}),
    ],
)
def test_a_triton_kernel_gets_tritons_words_at_its_own_lines(tmp_path, defines, expected):
    pytest.importorskip("triton")
    (path := tmp_path / "rows.py").write_text(TRITON)
    advice = kernelcast.advise(path, GPU, 512, args=["f32[1<<18]", "f32[1<<22]"], defines=defines)
    assert {(x.kind, x.line) for x in advice.findings} >= expected
    texts = [x.text for x in (*advice.findings, advice.costliest_line, *advice.readings)]
    assert not OF_CUDA.search(" ".join(texts))
    loads = (x.location.line for x in advice.setting.trace.kernel.code if x.op.opcode == "LDG")
    assert set(loads) == {9}


@pytest.mark.parametrize(("rounds", "words"), [(64, "float32(0.25)"), (0, "`values`")])
def test_a_numba_kernel_gets_numbas_words(tmp_path, rounds, words):
    (script := tmp_path / "root.py").write_text(NUMBA)
    text = AS_NUMBA_COMPILES_IT.format(path=script, symbol=NUMBA_SYMBOL, rounds=rounds)
    (tmp_path / "root.cu").write_text(text)
    nvcc = [find_compiler("nvcc", 13), "-ptx", "-lineinfo", "-arch=sm_86", "root.cu"]
    subprocess.run(nvcc, check=True, cwd=tmp_path)
    args = ["f32[1<<20]", "f32[1<<24]"]
    advice = kernelcast.advise(tmp_path / "root.ptx", GPU, 4096, 256, args, patch=True)
    assert words in advice.findings[0].text and advice.findings[0].line == 5
    assert not OF_CUDA.search(advice.findings[0].remedy.replace("cuda.threadIdx", ""))
    assert "Numba" in advice.patch.obstacle

"""`advise --patch`: its diffs apply, keep the results, and are as fast as it says."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kernelcast
from kernelcast.toolchain.locate import find_compiler

GPU = "rtx-3090"
ARGS = ["f32[1<<22]", "f32[1<<22]", 64]
MIXED = """#define HALF 0.5
__global__ void mixed(float* out, const float* in, int n) {
    __shared__ float tile[32][32];
    int x = threadIdx.x & 31, y = threadIdx.x >> 5;
    for (int k = 0; k < 32; k += 8) tile[y + k][x] = in[(y + k) * 32 + x];
    __syncthreads();
    float sum = powf(n * 1000, 2) * 1e-9;  // the square of 0.5 é
#pragma unroll 4
    for (int k = 0; k < 32; ++k)
        sum += HALF /
            powf(tile[x][(y + k) % 32] + 0.25, 2);
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}"""
OTHERS = """#define I (blockIdx.x * 256 + threadIdx.x)
__global__ void aliased(float* out, const float *in, int n) {
    for (int k = 0; k < 4 * n; ++k) out[I] += in[k];
}
__global__ void serial(float* out, const float* in, int n) {
    float sum = 0;
    #pragma unroll 1
    for (int k = 0; k < n; ++k) sum += in[k * 256 * gridDim.x + I];
    out[I] = sum;
}
__global__ void __launch_bounds__(256, 6) capped(float* out, const float* in, int n) {
    float v[48], sum = 0;
#pragma unroll
    for (int k = 0; k < 48; ++k) v[k] = in[k * 256 + threadIdx.x];
#pragma unroll 1
    for (int step = 0; step < n; ++step)
#pragma unroll
        for (int k = 0; k < 48; ++k) v[k] = v[k] * 0.5f + v[(k + 7) % 48] * 0.25f;
#pragma unroll
    for (int k = 0; k < 48; ++k) sum += v[k];
    out[I] = sum;
}
__global__ void flat(float* out, const float* in, int n) {
    __shared__ float tile[32][32];
    for (int k = threadIdx.x; k < 1024; k += 256) tile[0][k] = in[k];
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 32; ++k) sum += tile[threadIdx.x % 32][(threadIdx.x / 32 + k) % 32];
    out[I] = sum;
}
__global__ void precise(float* out, const float* in, int n) {
    float x = in[I];
#pragma unroll
    for (int k = 0; k < 16; ++k) x = (x + 1e7) * 0.999 - 0.999e7;
    out[I] = x;
}
"""
SHARED = """#define I (blockIdx.x * 256 + threadIdx.x)
__global__ void first(float* __restrict__ out, const float* __restrict__ in, int n) {
    __shared__ float tile[32][32];
    for (int k = threadIdx.x; k < 1024; k += 256) tile[k / 32][k % 32] = in[k];
    __syncthreads();
    out[I] = tile[threadIdx.x % 32][n % 32] + tile[threadIdx.x % 32][n % 31];
}
__global__ void second(float* __restrict__ out, const float* __restrict__ in, int n) {
    __shared__ float tile[32][32];
    for (int k = threadIdx.x; k < 1024; k += 256) tile[k / 32][k % 32] = in[k];
    __syncthreads();
    const float* flat = tile[0];
    out[I] = n ? tile[threadIdx.x % 32][n % 32] + tile[threadIdx.x % 32][n % 31] : flat[I % 1024];
}
template <class T> struct Scale {
    __device__ T other(T x) { return x; }
    __device__ T of(T x) { return x * x * 0.9 + 0.1; }
};
__global__ void generic(float* __restrict__ out, const float* __restrict__ in, int n) {
    out[I] = Scale<float>().of(in[I]);
}
__global__ void digits(float* __restrict__ out, const float* __restrict__ in, int n) {
    unsigned half = (I + n) * 0.5;
    float x = in[I] * 0.3 + 0.1;
    out[I] = x * (x + 1e-60) + half % 2;
}
"""
SOFTMAX = """import triton
import triton.language as tl
from triton.language.extra import libdevice


{decorator}@triton.jit
def rows(out, x, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i)
    tl.store(out + i, {value} / tl.sum(v))


def normalise(out, x):
    rows[(len(x),)](out, x{keywords})  # é
"""


def advise(path, kernel=None, grid=656, **options):
    return kernelcast.advise(path, GPU, grid, 256, ARGS, kernel=kernel, **options)


def apply(diff):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, check=True)


@pytest.fixture
def others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "others.cu").write_text(OTHERS)
    return path


def test_the_printed_diff_applies_to_the_files_own_bytes_and_gives_the_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = MIXED.replace("\n", "\r\n").encode("cp1252")
    (header := tmp_path / "my kernels.cuh").write_bytes(content)
    Path("main.cu").write_text('#include "my kernels.cuh"\n')
    launch = f"main.cu --gpu {GPU} --grid 656 --block 256 --patch".split()
    command = [sys.executable, "-m", "kernelcast", "advise", *launch, *(f"--arg={x}" for x in ARGS)]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert header.read_bytes() == content
    assert b"changes would take mixed from" in printed and b"the last bits" in printed
    before_s = kernelcast.predict("main.cu", GPU, 656, 256, ARGS).time_s
    apply(printed)
    text = header.read_bytes().decode("cp1252")
    assert text.count("\r\n") == text.count("\n") == MIXED.count("\n")
    assert "tile[32][32 + 1]" in text and "(float)HALF /" in text and "of 0.5 é" in text
    # As integers, the square would overflow, and after a division it needs its brackets.
    assert "(float(n * 1000) * float(n * 1000))" in text
    assert "((tile[x][(y + k) % 32] + 0.25f) * (tile[x][(y + k) % 32] + 0.25f));" in text
    saved = 1 - kernelcast.predict("main.cu", GPU, 656, 256, ARGS).time_s / before_s
    assert saved > 0.5 and f"save {saved:.0%}".encode() in printed.replace(b"\n# ", b" ")


@pytest.mark.parametrize(
    ("kernel", "grid", "kind", "added"),
    [
        ("aliased", 656, "qualifiers", "float* __restrict__ out, const float * __restrict__ in"),
        ("serial", 82, "unrolling", "+    #pragma unroll "),
        ("capped", 656, "launch_bounds", "void __launch_bounds__(256, 1) capped"),
    ],
)
def test_a_change_that_keeps_every_bit(others, kernel, grid, kind, added):
    patch = advise(others, kernel, grid, patch=True).patch
    assert (patch.changes[0].kind, patch.changes[0].error) == (kind, 0) and added in patch.diff
    apply(patch.diff.encode())
    after = kernelcast.predict(others, GPU, grid, 256, ARGS, kernel=kernel)
    assert after.time_s == pytest.approx(patch.after_s) and patch.after_s < 0.7 * patch.before_s


@pytest.mark.parametrize(("kernel", "kind"), [("flat", "padding"), ("precise", "literals")])
def test_a_faster_kernel_with_other_results_is_refused(others, kernel, kind):
    args = ["f32[1<<18]", "f32[1<<18]:zeros", 64]
    patch = kernelcast.advise(others, GPU, 656, 256, args, kernel=kernel, patch=True).patch
    refused = next(change for change in patch.refused if change.kind == kind)
    assert refused.saves_s > 0.1 * patch.before_s and "results in out differ" in refused.refused
    assert (patch.changes, patch.diff) == ((), "")


@pytest.mark.parametrize(
    ("kernel", "changed"),
    [
        ("first", ["    __shared__ float tile[32][32 + 1];"]),
        ("second", []),
        ("generic", []),
        ("digits", ["    float x = in[I] * 0.3f + 0.1f;"]),
    ],
)
def test_what_the_check_cannot_see_is_left_alone(others, kernel, changed):
    """Another kernel, a path that is not taken, another instance, and values beyond a float."""
    others.write_text(SHARED)
    diff = advise(others, kernel, 4096, patch=True).patch.diff
    assert [line[1:] for line in diff.splitlines()[2:] if line.startswith("+")] == changed


def test_pointers_that_overlap_in_another_instances_launch_are_not_restricted(others):
    others.write_text(OTHERS.replace("__global__ void ali", "template <int N> __global__ void ali"))
    entry = (
        '[[launch]]\nfile = "others.cu"\ngrid = {}\nblock = 256\nname = "{}"\nkernel = '
        '"{}"\nargs = {}\n'
    )
    Path("both.toml").write_text(
        'format_version = 1\n[buffers]\nx = "f32[1<<22]"\ny = "f32[1<<22]"\n'
        + entry.format(656, "apart", "aliased<1>", ["@x", "@y", 64])
        + entry.format(1, "together", "aliased<2>", ["@x", "@x", 1])
    )
    patch = kernelcast.advise("both.toml", GPU, patch=True).patch
    assert patch.kernel == "aliased<1>" and patch.checked
    assert "qualifiers" not in [change.kind for change in (*patch.changes, *patch.refused)]


def test_compiled_code_is_patched_only_if_its_source_still_gives_its_results(others):
    nvcc = [find_compiler("nvcc", 13), "-cubin", "-lineinfo", "-arch=sm_86", others]
    subprocess.run(nvcc, check=True)
    patch = advise("others.cubin", "serial", 82, patch=True).patch
    assert patch.diff.startswith("--- a/others.cu") and "built again" in patch.checked
    others.write_text(OTHERS.replace("sum += in[k * 256 * grid", "sum -= in[k * 256 * grid"))
    patch = advise("others.cubin", "serial", 82, patch=True).patch
    assert "differ" in patch.obstacle and not patch.diff


def test_a_file_that_no_diff_fits_is_named(others):
    others.write_text(OTHERS, encoding="utf-16")
    assert "save it as UTF-8" in advise(others, "serial", 82, patch=True).patch.obstacle


@pytest.mark.parametrize(
    ("decorator", "keywords", "value", "added"),
    [
        (
            "",
            ", B=256, num_warps=32",
            "libdevice.pow(v, 2.0)",
            "(out, x, B=256, num_warps={})  # é",
        ),
        (
            '@triton.autotune([triton.Config({"B": 256}, num_warps=32)], key=[])\n',
            "",
            "v",
            'num_warps=32), triton.Config({{"B": 256}}, num_warps={})]',
        ),
    ],
)
def test_tritons_options_are_set_where_the_script_sets_them(
    tmp_path, monkeypatch, decorator, keywords, value, added
):
    pytest.importorskip("triton")
    monkeypatch.chdir(tmp_path)
    Path("rows.py").write_text(
        SOFTMAX.format(decorator=decorator, keywords=keywords, value=value), "utf-8"
    )
    given = {
        "args": ["f32[1<<20]"] * 2,
        "defines": {"B": 256, "num_warps": 32} if keywords else {},
    }
    patch = kernelcast.advise("rows.py", GPU, 4096, **given, patch=True).patch
    change = patch.changes[-1]
    warps = change.text.partition("=")[2].split()[0]
    apply(patch.diff.encode())
    assert added.format(warps) in Path("rows.py").read_text("utf-8")
    assert ("(v * v) /" in patch.diff) == (value != "v")
    assert change.saves_s > 0 and change.error < 1e-6

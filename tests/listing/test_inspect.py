"""`kernelcast inspect`."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from kernelcast.errors import MissingExtraError
from kernelcast.toolchain import build
from kernelcast.toolchain.locate import find_compiler, find_nvrtc

LOCAL = """
extern "C" __global__ void __launch_bounds__(1024, 2) spills(float* p, int n) {
    float a[40];
#pragma unroll
    for (int i = 0; i < 40; i++) a[i] = p[i * n + threadIdx.x];
    for (int k = 0; k < n; k++)
#pragma unroll
        for (int i = 0; i < 40; i++) a[i] = a[i] * a[(i + 7) % 40] + p[k];
#pragma unroll
    for (int i = 0; i < 40; i++) p[i * n + threadIdx.x] = a[i];
}
extern "C" __global__ void indexes(float* p, int n) {
    float a[64];
    for (int i = 0; i < n; i++) a[i] = p[i];
    p[0] = a[n / 2];
}
"""
FAMILY = """
template <int SIZE> __global__ void tile(float* p) {
    __shared__ float s[SIZE];
    s[threadIdx.x] = p[0]; __syncthreads(); p[1] = s[1];
}
__global__ void scale(float4* p, unsigned n, float a) { if (threadIdx.x < n) p[0].x *= a; }
__global__ void scale(double* p) { p[0] *= 2; }
__global__ void fill_rows(unsigned char* p) { p[0] = VALUE; }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    (folder / "local.cu").write_text(LOCAL)
    (folder / "family.cu").write_text(FAMILY)
    return folder


def test_the_launch_it_prints_runs(cli, folder):
    kernels = cli.json(f"inspect {folder}/family.cu -D VALUE=3 --gpu t4")["kernels"]
    assert [kernel["name"] for kernel in kernels] == ["fill_rows", "scale", "scale"]
    assert kernels[1]["launch"]["args"] == ["f32[4*N]", "N", "1"]
    assert [p["name"] for p in kernels[1]["parameters"]] == ["p", "n", "a"]
    for kernel in kernels:
        forecast = cli.json(kernel["command"].removeprefix("kernelcast"))
        assert (forecast["kernel"], forecast["registers"]) == (kernel["name"], kernel["registers"])


def test_the_text_holds_the_same_command(cli, saxpy):
    text = cli.text(f"inspect {saxpy}")
    printed = text[text.index("kernelcast predict") :].split("\n\n")[0].replace("\\\n", "")
    assert shlex.split(printed) == shlex.split(
        cli.json(f"inspect {saxpy}")["kernels"][0]["command"]
    )
    assert "saxpy(float* y, float const* x, float a, int n)" in text


def test_filters_limits_and_templates(cli, folder):
    line = f"inspect {folder}/family.cu -D VALUE=3 --gpu t4"
    found = cli.json(f"{line} --kernel SCA --limit 1")
    assert (found["total"], found["matched"], len(found["kernels"])) == (3, 2, 1)
    assert found["templates"] == ["tile"]
    assert cli.json(f"{line} --kernel f*rows")["kernels"][0]["name"] == "fill_rows"
    assert cli.json(f"{line} --kernel tile<64>")["kernels"][0]["shared_bytes"] == 256
    assert "--kernel 'tile<...>'" in cli.text(f"{line} --kernel tile")
    assert "matches 'gemm'" in cli.error(f"{line} --kernel gemm")


def test_spills_are_told_from_arrays(cli, folder):
    indexes, spills = cli.json(f"inspect {folder}/local.cu")["kernels"]
    assert (indexes["stack_bytes"], indexes["spill_bytes"]) == (256, 0)
    listing = build(folder / "local.cu", "sm_80", "spills").listing
    widths = [int(bits or 32) // 8 for bits in re.findall(r"\bSTL(?:\.(\d+))?", listing)]
    assert spills["spill_bytes"] == sum(widths) > 0


def test_spills_are_unknown_where_the_compiler_does_not_mark_them(cli, folder):
    try:
        find_nvrtc(11)
    except MissingExtraError:
        pytest.skip("needs the 'cu11' extra")
    kernels = cli.json(f"inspect {folder}/local.cu --cuda 11")["kernels"]
    assert [kernel["spill_bytes"] for kernel in kernels] == [None, None]


def test_a_binary_chooses_a_card_that_runs_it(cli, saxpy):
    Path("saxpy.cubin").write_bytes(build(saxpy, "sm_75").cubin)
    assert cli.json("inspect saxpy.cubin")["kernels"][0]["arch"] == "sm_75"
    assert "built for sm_75" in cli.error("inspect saxpy.cubin --gpu h200")


def test_a_fatbin_is_searched_by_name(cli, folder):
    nvcc = find_compiler("nvcc", 13) or pytest.skip("needs the 'nvcc' extra")
    command = [nvcc, "-fatbin", "-arch=sm_90", "-DVALUE=1", folder / "family.cu", "-o", "a.fatbin"]
    subprocess.run(command, check=True)
    found = cli.json("inspect a.fatbin --kernel rows")
    assert (found["total"], found["kernels"][0]["signature"]) == (3, "fill_rows(unsigned char*)")

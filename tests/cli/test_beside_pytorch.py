"""kernelcast in an environment that PyTorch has set up: its Triton, headers and driver."""

import importlib.metadata
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from kernels import EXAMPLES
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kernelcast import MissingExtraError, packages

PROJECT = tomllib.loads((EXAMPLES.parent / "pyproject.toml").read_text())["project"]
SOFTMAX = f"{EXAMPLES / 'triton_softmax.py'} --gpu h100-sxm --grid 8"
ARGUMENTS = "--arg f32[8,100] --arg f32[8,100] --arg 100"
CUB = """
#include <cstdio>
#include <cub/block/block_reduce.cuh>
__global__ void total(int* out, const int* in) {
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Reduce::TempStorage room;
    int sum = Reduce(room).Sum(in[threadIdx.x]);
    if (threadIdx.x == 0) *out = sum;
}
int main() { total<<<1, 128>>>(nullptr, nullptr); puts("done"); }
"""
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
int cuInit(unsigned flags) { fclose(fopen(getenv("INITIALISED"), "w")); return 100; }
"""
PINS_OF_PYTORCH = {
    "triton": ["3.1.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.10.0"],
    "nvidia-cuda-nvrtc": ["13.0.48", "13.0.88"],
    "nvidia-cuda-runtime": ["13.0.48", "13.0.96"],
    "nvidia-cuda-nvrtc-cu12": ["12.6.77", "12.8.93"],
    "nvidia-cuda-runtime-cu12": ["12.6.77", "12.8.90"],
    "cuda-bindings": ["12.9.4", "13.0.3"],
}


def kernelcast(line, **environment):
    command = [sys.executable, "-m", "kernelcast", *shlex.split(line)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_tests_run_beside_pytorch_and_its_own_triton():
    wanted = [Requirement(each) for each in importlib.metadata.requires("torch")]
    (triton,) = (each for each in wanted if each.name == "triton")
    assert importlib.metadata.version("triton") in triton.specifier


def test_no_requirement_would_replace_a_package_that_pytorch_pins():
    extras = PROJECT["optional-dependencies"].values()
    ours = map(Requirement, [*PROJECT["dependencies"], *(each for it in extras for each in it)])
    pinned = [each for each in ours if canonicalize_name(each.name) in PINS_OF_PYTORCH]
    assert {each.name for each in pinned} == PINS_OF_PYTORCH.keys()
    assert all(v in each.specifier for each in pinned for v in PINS_OF_PYTORCH[each.name])


def test_tensors_of_pytorch_are_forecast():
    import torch

    from kernelcast.triton import predict

    x = torch.empty(4096, 1024, device="meta")
    forecast = predict(EXAMPLES / "triton_softmax.py", "h100-sxm", 4096, [x, x, 1024])
    assert forecast.counts.global_load_sectors == x.numel() * 4 // 32


def test_a_first_forecast_is_silent_and_leaves_the_driver_alone(tmp_path):
    (tmp_path / "driver.c").write_text(DRIVER)
    subprocess.run(["g++", "-xc", "-shared", "-fPIC", "driver.c", "-olibcuda.so.1"], cwd=tmp_path)
    environment = {
        "LD_LIBRARY_PATH": str(tmp_path),
        "INITIALISED": str(mark := tmp_path / "initialised"),
        "KERNELCAST_CACHE": str(tmp_path / "cache"),
    }
    stencil = f"{EXAMPLES / 'stencil.cu'} --gpu t4 --grid 1 --block 8,8"
    for line in (f"{stencil} --arg f32[64] --arg f32[64] --arg 8", f"{SOFTMAX} {ARGUMENTS}"):
        done = kernelcast(f"predict {line}", **environment)
        assert (done.returncode, done.stderr) == (0, "")
    assert not mark.exists()
    start = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    subprocess.run([sys.executable, "-c", start], env=environment, check=True)
    assert mark.exists()


def test_a_program_with_cub_compiles_with_pytorchs_headers(cli):
    Path("program.cu").write_text(CUB)
    line = "predict program.cu --kernel total --gpu a10 --grid 1 --block 128"
    forecast = cli.json(f"{line} --arg i32[1] --arg i32[128]")
    assert forecast["counts"]["global_load_sectors"] == 16
    headers = importlib.metadata.version("nvidia-cuda-runtime").rpartition(".")[0]
    assert forecast["compiler"].startswith("nvcc 13.") and headers not in forecast["compiler"]


@pytest.mark.parametrize("version", ["3.5.1", "3.10.0+git1", "4.0.0"])
def test_a_triton_outside_the_range_is_named(cli, monkeypatch, version):
    monkeypatch.setattr("triton.__version__", version)
    for command in ("predict", "tune --param num_warps=4,8"):
        message = cli.error(f"{command} {SOFTMAX} {ARGUMENTS}")
        assert message.startswith(f"Triton {version} is installed, and kernelcast works with 3.6")
    (triton,) = (each for each in cli.json("doctor")["toolchain"] if each["name"] == "Triton")
    assert version in triton["problem"]


def test_a_cache_folder_is_read_whatever_triton_is_installed(cli, monkeypatch, tmp_path):
    import triton

    import kernelcast.triton as kt

    x, folder = kt.Tensor("f32", (8, 100)), tmp_path / "triton"
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(folder)
        ranking = kt.rank(EXAMPLES / "triton_softmax.py", 8, x, x, 100, gpu="h100-sxm", jobs=1)
    monkeypatch.setattr(triton, "__version__", "3.1.0")
    forecast = cli.json(f"predict {folder} --gpu h100-sxm --grid 8 {ARGUMENTS}")
    assert forecast["time_s"] == ranking.best.time_s


def test_no_hint_asks_for_kernelcast_by_name(cli):
    hints = {each["name"]: each["install"] for each in cli.json("doctor")["extras"]}
    wanted = {name: it for name, it in PROJECT["optional-dependencies"].items() if name != "dev"}
    prefix = [sys.executable, "-m", "pip", "install"]
    assert {name: shlex.split(hint) for name, hint in hints.items()} == {
        name: [*prefix, *requirements] for name, requirements in wanted.items()
    }


def test_an_installed_copy_takes_its_extras_from_its_metadata(monkeypatch, tmp_path):
    def parsed(extras):
        return {name: set(map(Requirement, each)) for name, each in extras.items()}

    monkeypatch.setattr(packages, "__file__", str(tmp_path / "kernelcast" / "packages.py"))
    assert parsed(packages.extras()) == parsed(PROJECT["optional-dependencies"])


def test_a_long_hint_stays_on_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    Path("k.cl").write_text("__kernel void k() {}")
    monkeypatch.setattr("kernelcast.measure.workloads.isolated", lambda call, *args: call(*args))
    printed = cli.run("measure k.cl --device opencl:0 --grid 1 --block 1").err.splitlines()[-1]
    assert len(printed) > 100 and printed == str(MissingExtraError("", "opencl")).splitlines()[-1]


@pytest.mark.parametrize("uv", [True, False])
def test_a_hint_works_where_the_environment_has_no_pip(tmp_path, uv):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "a b"], check=True)
    python = tmp_path / "a b" / "bin" / "python"
    path = f"{Path(sys.executable).parent}:/bin" if uv else "/bin"
    (tmp_path / "packages.py").symlink_to(packages.__file__)
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(tmp_path)}
    script = "from packages import pip_install; print(pip_install('tomli-w>=1.0'))"
    hint = subprocess.check_output([python, "-c", script], env=environment, text=True)
    assert hint.startswith("uv pip") == uv
    subprocess.run(hint, shell=True, env=environment, cwd="/", check=True)
    subprocess.run([python, "-c", "import tomli_w"], check=True)

"""Source as real projects have it: host code, missing headers and a build's flags."""

import json
import shlex
from pathlib import Path

import pytest

from kernelcast.toolchain.locate import find_compiler

EXTENSION = """#include <torch/extension.h>
namespace ops {
__global__ void twice(float* p) {
    p[threadIdx.x * 32] *= 2;
}
torch::Tensor run(torch::Tensor x) {
#if 1
    TORCH_CHECK(x.is_cuda(), "not } on a card");
    twice<<<1, 32>>>(x.data_ptr<float>());
#endif
    return x;
}
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &ops::run); }
"""
SIZED = """#include "size.h"
__global__ void k(float* p) {
    __shared__ TYPE s[SIZE * COPIES];
    s[threadIdx.x] = p[0]; __syncthreads(); p[1] = s[1];
}
"""


@pytest.fixture
def nvcc():
    return find_compiler("nvcc", 13) or pytest.skip("needs the 'nvcc' extra")


@pytest.fixture
def project(cli):
    for folder in ("build", "my include", "src"):
        Path(folder).mkdir()
    Path("my include/size.h").write_text("#define SIZE 32\n")
    Path("src/k.cu").write_text(SIZED)
    Path("build/includes.rsp").write_text('-I"../my include"')
    command = (
        "ccache /opt/nvcc -forward-unknown-to-host-compiler '-DTYPE=unsigned short' -D COPIES=2 "
        "--options-file includes.rsp -O3 --generate-code=arch=compute_52,code=[sm_52] -std=c++17 "
        "-Xcompiler=-fPIC,-Wall -march=native --use_fast_math -MD -MT k.o -MF k.o.d -x cu "
        "-c ../src/k.cu -o k.o"
    )
    entry = {"directory": str(Path("build").absolute()), "file": "../src/k.cu", "command": command}
    Path("build/compile_commands.json").write_text(json.dumps([entry]))
    return entry


def shared_bytes(cli, line):
    return cli.json(f"inspect {line}")["kernels"][0]["shared_bytes"]


def test_flags_come_from_compile_commands_and_the_users_win(cli, project):
    assert "--compile-commands" in cli.error("inspect src/k.cu")
    assert shared_bytes(cli, "src/k.cu --compile-commands build") == 128
    assert shared_bytes(cli, "src/k.cu --compile-commands build -D COPIES=4") == 256
    flags = cli.json(
        "predict src/k.cu --compile-commands build/compile_commands.json --flag=-std=c++20 "
        "--gpu t4 --grid 1 --block 32 --arg f32[2]"
    )["flags"]
    assert {"--use_fast_math", "--std=c++20"} <= set(flags) and "--std=c++17" not in flags


def test_a_header_takes_the_flags_of_a_source_beside_it(cli, project):
    Path("src/k.cuh").write_text(SIZED)
    project["arguments"] = shlex.split(project.pop("command"))
    Path("build/compile_commands.json").write_text(json.dumps([project]))
    assert shared_bytes(cli, "src/k.cuh --compile-commands build") == 128


@pytest.mark.parametrize(
    ("content", "part"),
    [("[]", "has no command for"), ("{", "is not a list"), ('[{"file": 1}]', "is not a list")],
)
def test_bad_compile_commands(cli, saxpy, content, part):
    Path("compile_commands.json").write_text(content)
    assert part in cli.error(f"inspect {saxpy} --compile-commands .")


def test_pre_include(cli, project):
    Path("my include/first.h").write_text("typedef float TYPE;\n#define COPIES 1\n")
    line = "src/k.cu -I 'my include'"
    assert shared_bytes(cli, f"{line} --pre-include 'my include/first.h'") == 128


def test_a_host_only_header_is_explained_and_stubbed(cli):
    Path("ext.cu").write_text(EXTENSION)
    line = "predict ext.cu --gpu t4 --grid 1 --block 32 --arg f32[1024]"
    message = cli.error(line)
    assert "--stub-include torch/extension.h" in message and ".so" in message
    forecast = cli.json(f"{line} --stub-include torch/extension.h")
    assert forecast["kernel"] == "ops::twice"
    assert forecast["hotspots"][0]["line"] in (4, 5)


def test_host_code_in_a_header_is_left_out_too(cli):
    for folder in ("src", "common"):
        Path(folder).mkdir()
    Path("common/all.h").write_text(
        "#pragma once\n#include <mpi.h>\nMPI_Comm world;\nconstexpr int SIZE = 16;\n"
        "inline void start() { MPI_Barrier(world); }\n"
    )
    Path("src/k.cu").write_text(
        '#include "../common/all.h"\n#include "../common/all.h"\n'
        "__global__ void k(int* p) { __shared__ int s[SIZE]; s[*p] = 1; *p = s[2]; }\n"
        "int main() { start(); }\n"
    )
    line = "src/k.cu --stub-include mpi.h"
    assert shared_bytes(cli, line) == shared_bytes(cli, line) == 64
    Path("common/all.h").write_text(Path("common/all.h").read_text().replace("16", "32"))
    assert shared_bytes(cli, line) == 128


def test_a_stub_does_not_hide_an_error_in_a_kernel(cli):
    Path("bad.cu").write_text("#include <mpi.h>\n__global__ void k(int* p) { *p = MPI_SUM; }\n")
    message = cli.error("inspect bad.cu --stub-include mpi.h")
    assert "bad.cu(2)" in message and "--pre-include" in message
    assert "has no '..'" in cli.error("inspect bad.cu --stub-include ../mpi.h")


def test_a_named_nvcc_compiles_in_place_of_nvrtc(cli, saxpy, nvcc):
    found = cli.json(f"inspect {saxpy} --cuda 11 --nvcc {nvcc.parent.parent}")
    assert found["kernels"][0]["compiler"].startswith("nvcc 13.")


def test_a_path_that_is_not_nvcc(cli, saxpy):
    assert "is not nvcc" in cli.error(f"inspect {saxpy} --nvcc missing")

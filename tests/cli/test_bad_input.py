"""Bad input exits 2, with the cause and the fix."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kernels import EXAMPLES

from kernelcast.toolchain import build

ONE_WARP = "--gpu rtx-3090 --grid 1 --block 32"


def test_a_compile_error_shows_the_compilers_lines(cli):
    Path("bad.cu").write_text("__global__ void k(int* x) {\n    x[0] = missing;\n}\n")
    result = cli.run(f"predict bad.cu {ONE_WARP} --arg i32[1]")
    assert (result.status, result.out) == (2, "")
    assert 'bad.cu(2): error: identifier "missing" is undefined' in result.err
    assert "Traceback" not in result.err


def test_no_kernel(cli):
    Path("none.cu").write_text("__device__ int f() { return 1; }\n")
    assert "__global__" in cli.error(f"predict none.cu {ONE_WARP}")


@pytest.mark.parametrize("choice", ["", "--kernel absent"])
def test_several_kernels_are_listed(cli, choice):
    message = cli.error(f"predict {EXAMPLES / 'sgemm.cu'} {ONE_WARP} {choice}")
    assert all(part in message for part in ("sgemm_naive", "sgemm_tiled", "--kernel"))


def test_a_wrong_number_of_arguments_shows_the_signature(cli, saxpy_launch):
    message = cli.error(f"{saxpy_launch} --arg 1")
    assert "saxpy(float* y, float const* x, float a, int n)" in message


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ("--gpu rtx-3091", ["unknown GPU", "rtx-3090"]),
        ("--gpu a100", ["ambiguous", "a100-pcie-40gb", "a100-sxm4-80gb"]),
        ("--block 2048", ["2048", "1024"]),
        ("--block 1,1,128", ["128", "64"]),
        ("--grid 1,70000", ["70000", "65535"]),
        ("--shared 200000", ["200000", "shared"]),
        ("--grid 0", ["--grid", "at least 1"]),
        ("--grid N/3", ["--grid", "cdiv"]),
        ("--grid 1,2,3,4", ["--grid", "4 dimensions"]),
        ("--block 32x8", ["--block", "commas"]),
        ("--grid M", ["--grid", "unknown name 'M'"]),
        ("--shared -1", ["--shared", "at least 0"]),
        ("--set K", ["NAME=VALUE"]),
        ("--set sms=4", ["--sms"]),
        ("--arg float[4]", ["argument 5", "f32"]),
        ("--arg absent.npy", ["argument 5", "absent.npy"]),
        ("--core-mhz 1.7", ["MHz"]),
        ("--cuda 10", ["11", "12 or 13"]),
        ("--model guess", ["guess", "sim", "dag", "latency"]),
        ("--cache hot", ["--cache", "warm", "cold"]),
        ("--gird 4", ["--gird", "kernelcast predict --help"]),
    ],
)
def test_bad_options(cli, saxpy_launch, options, parts):
    message = cli.error(f"{saxpy_launch} {options}").replace(",", "")
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    ("line", "part"),
    [("predict", "FILE"), ("predict k.cu --gpu t4 --block 1", "--grid"), ("perdict", "predict")],
)
def test_usage_errors(cli, line, part):
    assert part in cli.error(line)
    result = cli.run(line)
    assert (result.status, result.out) == (2, "")


def test_a_cubin_for_another_architecture(cli, saxpy):
    Path("k.cubin").write_bytes(build(saxpy, "sm_86").cubin)
    message = cli.error("predict k.cubin --gpu t4 --grid 1 --block 32")
    assert "sm_86" in message and "-arch=sm_75" in message


@pytest.mark.parametrize("kept_bytes", [3, 40, 1500])
def test_a_truncated_cubin(cli, saxpy, kept_bytes):
    Path("k.cubin").write_bytes(build(saxpy, "sm_86").cubin[:kept_bytes])
    assert "truncated" in cli.error(f"predict k.cubin {ONE_WARP}")


@pytest.mark.parametrize("name", ["k.cu", "k.ptx", "k.cubin"])
def test_an_empty_or_absent_file(cli, name):
    assert "does not exist" in cli.error(f"predict {name} {ONE_WARP}")
    Path(name).touch()
    assert "empty" in cli.error(f"predict {name} {ONE_WARP}")


def test_arrays_that_cannot_be_read(cli, saxpy_launch):
    np.save("objects.npy", np.array([{"a": 1}]))
    assert "Python objects" in cli.error(f"{saxpy_launch} --arg objects.npy")
    np.save("short.npy", np.zeros(100))
    for kept_bytes in (200, 20, 0):
        Path("short.npy").write_bytes(Path("short.npy").read_bytes()[:kept_bytes])
        assert "truncated" in cli.error(f"{saxpy_launch} --arg short.npy")


def test_an_endless_loop_is_named_by_its_line(cli):
    Path("spin.cu").write_text(
        "__global__ void spin(volatile int* x, unsigned n) {\n"
        "    for (unsigned i = 0; i != n; i += 2) x[0] = i;\n"
        "}\n"
    )
    assert "spin.cu:2" in cli.error(f"predict spin.cu {ONE_WARP} --arg i32[1] --arg 7")


def test_an_unknown_opcode_is_an_assumption(cli, saxpy_launch, monkeypatch):
    def with_a_new_opcode(*arguments):
        binary = build(*arguments)
        return replace(binary, listing=binary.listing.replace("FFMA", "FNEW"))

    monkeypatch.setattr("kernelcast.workload.launches.build", with_a_new_opcode)
    assert any("FNEW" in text for text in cli.json(saxpy_launch)["assumptions"])


def test_a_lack_of_memory_is_not_taken_for_a_bug(cli, saxpy_launch, monkeypatch):
    monkeypatch.setattr("kernelcast.workload.launches.build", lambda *arguments: bytes(1 << 62))
    result = cli.run(saxpy_launch)
    assert (result.status, result.err) == (2, "error: this machine ran out of memory.\n")


def test_a_bug_is_not_taken_for_bad_input(cli, saxpy_launch, monkeypatch):
    monkeypatch.setattr("kernelcast.workload.launches.build", lambda *arguments: 1 / 0)
    result = cli.run(saxpy_launch)
    assert result.status == 70
    assert "bug in kernelcast: ZeroDivisionError" in result.err

"""`file.py::kernel` on the command line, and what CuPy and numba-cuda emit."""

import hashlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from kernels import EXAMPLES

from kernelcast.toolchain import compile_source

SCRIPT = """
import torch
import a_package_that_is_not_installed
try:
    import triton, triton.language as tl
except ImportError:
    raise SystemExit("no Triton")
from helpers import activate

x = torch.randn(1 << 30, device="cuda")
open("ran", "w").close()

def is_hopper(unused: torch.Tensor = None):
    return torch.cuda.get_device_capability()[0] == 9

configs = []
for warps in (2, 8):
    print("work in a loop", x)
    if is_hopper() == (warps == 8):
        configs.append(triton.Config({"BLOCK": 512}, num_warps=warps))

@triton.autotune(configs, key=[])
@triton.heuristics({"HALF": lambda args: args["x"].dtype == torch.float16})
@triton.jit
def apply(out, ACT: tl.constexpr, x, n, BLOCK: tl.constexpr, HALF: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, activate(tl.load(x + i, i < n), ACT), i < n)

apply[(1,)](x, "relu", x, 1)
if __name__ == "__main__":
    configs = None
"""
HELPERS = """
import triton
import triton.language as tl
raise SystemExit("top-level work")

@triton.jit
def activate(x, ACT: tl.constexpr):
    tl.static_assert(ACT == "relu", "unknown activation")
    return tl.maximum(x, 0)
"""
LAUNCH = "--set n=4096 --grid 'cdiv(n,BLOCK)' --arg 'f16[n]' --arg 'f16[n]'"
# numba-cuda 0.30 names `def scale(out: float32[:, ::1], a: float32)` so, but for a longer tag.
NUMBA_SYMBOL = "_ZN8__main__5scaleB2v1B4cw51E5ArrayIfLi2E1C7mutable7alignedEf"
NUMBA_KERNEL = """
extern "C" __global__ void SYMBOL(long meminfo, long parent, long items, long width, char* data,
                                  long rows, long columns, long down, long across, float a) {
    if (blockIdx.x < rows && threadIdx.x < columns)
        *(float*)(data + blockIdx.x * down + threadIdx.x * across) = a;
}
"""


@pytest.fixture
def script(cli):
    pytest.importorskip("triton")
    Path("model.py").write_text(SCRIPT)
    Path("helpers.py").write_text(HELPERS)


def test_only_what_the_kernel_needs_is_run(cli, script):
    line = f"predict model.py::apply --gpu h100-sxm --gpu a10 -D ACT=relu {LAUNCH}"
    forecasts = {each["gpu"]: each for each in cli.json(line)["forecasts"]}
    assert forecasts["h100-sxm"]["block"] == [256, 1, 1] and forecasts["a10"]["block"] == [64, 1, 1]
    assert forecasts["a10"]["grid"] == [8, 1, 1] and "HALF=True" in forecasts["a10"]["flags"]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("model.py", "no value for the constexpr ACT; give it as in -D ACT=VALUE"),
        ("model.py -D ACT=gelu", r"model.py:27: .*\n.*helpers.py:8: .*\n.*unknown activation"),
        ("model.py::aply", r"no top-level kernel 'aply'; name one of:\n  model.py::apply"),
        ("model.py::is_hopper", "not a Triton kernel"),
        ("model.py::x", "model.py:10: the kernel depends on this line"),
        ("model.py --block 128", "leave out --block"),
        ("model.py --arg 1 --arg 2", "at most 3 --arg"),
        ("absent.py::apply", "does not exist"),
    ],
)
def test_mistakes_are_explained(cli, script, options, message):
    assert re.search(message, cli.error(f"predict {options} --gpu a10 {LAUNCH}"))


def test_the_extra_is_named_when_it_is_missing(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    line = f"predict {EXAMPLES / 'triton_softmax.py'} --gpu a10 --grid 1"
    assert cli.error(line).endswith(f"\n  {sys.executable} -m pip install triton")


def test_a_forecast_leaves_stderr_empty_when_its_process_ends(script):
    line = f"-m kernelcast predict model.py --gpu a10 -D ACT=relu {LAUNCH}"
    done = subprocess.run([sys.executable, *shlex.split(line)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_cuda_still_needs_a_block(cli, saxpy):
    assert "--block is missing" in cli.error(f"predict {saxpy} --gpu a10 --grid 1")


@pytest.mark.parametrize("name", ["softmax", "matmul", "attention"])
def test_the_command_in_each_example_works(cli, script, name):
    docstring = (EXAMPLES / f"triton_{name}.py").read_text().split('"""')[1]
    command = docstring.partition("kernelcast ")[2].replace("\\\n", "")
    text = cli.text(command.replace("examples", shlex.quote(str(EXAMPLES))))
    assert re.search(rf"Where warps wait\n.*triton_{name}.py:\d+", text)


def test_a_numba_array_is_one_argument_and_cupys_checksum_is_skipped(cli):
    cubin = compile_source(NUMBA_KERNEL.replace("SYMBOL", NUMBA_SYMBOL), "sm_86").cubin
    Path("cached.cubin").write_bytes(hashlib.sha1(cubin).hexdigest().encode() + cubin)
    line = "predict cached.cubin --kernel scale --gpu a10 --grid 16 --block 128"
    forecast = cli.json(f"{line} --arg 'f32[10,64]' --arg 2.0")
    assert forecast["kernel"] == "__main__::scale"
    assert forecast["counts"]["global_store_sectors"] == 10 * 64 * 4 // 32
    assert "2 dimensions" in cli.error(f"{line} --arg 'f32[640]' --arg 2.0")

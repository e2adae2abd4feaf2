"""Triton and PyTorch beside kernelcast, on a real card."""

import os
import runpy
import subprocess
import sys
import warnings

import pytest
from kernels import EXAMPLES

import kernelcast.triton as kt

pytestmark = pytest.mark.gpu

N = 2048
FORECAST = f"""
import ctypes, kernelcast, kernelcast.triton as kt
kernelcast.predict({str(EXAMPLES / "stencil.cu")!r}, "t4", 1, (8, 8), ["f32[64]", "f32[64]", 8])
x = kt.Tensor("f32", (4, 64))
kt.predict({str(EXAMPLES / "triton_softmax.py")!r}, "a10", 4, [x, x, 64])
print(ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())))
"""
NOT_INITIALISED = "3\n"


@pytest.fixture(scope="module")
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        (pytest.fail if "KERNELCAST_TEST_DEVICE" in os.environ else pytest.skip)("no card")
    return module


def test_a_forecast_leaves_the_real_driver_uninitialised(torch, tmp_path):
    environment = os.environ | {"KERNELCAST_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", FORECAST], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (NOT_INITIALISED, "")


def test_the_autotuner_runs_its_shortlist_and_gives_the_right_product(torch):
    example = runpy.run_path(str(EXAMPLES / "triton_matmul.py"))["matmul"]
    tuned = kt.autotune(example.configs, ["M", "N", "K"], top=2)(example.fn)
    a, b, c = (torch.randn(N, N, dtype=torch.float16, device="cuda") for _ in range(3))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "kernelcast cannot forecast")
        tuned[lambda meta: ((N // meta["BM"]) * (N // meta["BN"]),)](c, a, b, N, N, N)
    torch.testing.assert_close(c, a @ b, atol=0.1, rtol=0.01)
    timed = [each for each in tuned.configs_timings.values() if each[0] < float("inf")]
    assert len(timed) == 2 < len(example.configs)

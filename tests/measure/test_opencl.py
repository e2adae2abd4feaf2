"""The OpenCL back end and the `measure` command, on a real device."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelcast
from kernelcast.cli import main
from kernelcast.measure import Call, DeviceMemoryError, NoDeviceError, isolated, open_device

KERNELS = Path(__file__).with_name("kernels.cl")
SAXPY = "--kernel saxpy --set N=sms*4096 --grid N/64 --block 64 --arg f32[N] --arg f32[N]"


def run(capsys, options):
    status = main(shlex.split(f"measure {KERNELS} --device opencl:0 --quick --json {options}"))
    return status, json.loads(capsys.readouterr().out)


def test_a_kernel_computes_and_each_launch_is_timed(opencl):
    kernel, x = opencl.compile(KERNELS.read_text(), "saxpy"), np.arange(256, dtype=np.float32)
    y = opencl.put(np.zeros_like(x))
    call = Call(kernel, (4, 1, 1), (64, 1, 1), (y, opencl.put(x), np.float32(2), np.int32(256)))
    each = opencl.wait(opencl.enqueue_timed(call, 2, cold=True), call)
    batch = opencl.wait(opencl.enqueue_batch(call, 3), call)
    assert (len(each), len(batch)) == (2, 1) and min(each + batch) > 0
    np.testing.assert_array_equal(opencl.download(y, np.float32), 10 * x)


def test_the_command_gives_the_documented_keys(opencl, capsys):
    status, result = run(capsys, f"{SAXPY} --arg 2 --arg N")
    assert status == 0 and result["time_s"] >= result["low_s"] > 0 and result["noise"] >= 0
    assert (result["power_w"], result["energy_j"], result["simulated"]) == (None, None, False)
    assert {"core_mhz", "throttled", "schema_version"} <= result.keys()


def test_random_indices_and_local_memory_are_safe(opencl):
    args = ["f32[4096]", "f32[100]", "i32[4096]", "f32[128]"]
    result = kernelcast.measure_launch(KERNELS, opencl, 32, 128, args, kernel="gather", quick=True)
    assert "from 0 to 99" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"kernel": None}, "4 kernels; give --kernel gather or saxpy"),
        ({"args": ["f32[1]"]}, r"saxpy\(float\*, float\*, float, int\)"),
        ({"args": [1, "f32[1]", 1, 1]}, "argument 1: the parameter is a pointer"),
        ({"args": ["f32[1]", "f32[1]", "f32[1]", 1]}, "argument 3: got a buffer"),
        ({"args": ["f32[1]", "f32[1]", 1, 0.5]}, "is an integer"),
        ({"args": ["f32[1]", "f32[1]", 1, 1 << 40]}, "does not fit in int"),
        ({"block": 1 << 20}, "use a smaller block"),
        ({"shared_bytes": 4}, "use a __local parameter"),
        ({"defines": {"y": "?"}}, r"kernels\.cl:1"),
        ({"timeout_s": 0}, "positive number"),
        ({"file": "missing.cl"}, "missing.cl"),
        ({"file": "saxpy.cu"}, "use --device cuda:0"),
        ({"device": "cuda:0"}, "--device opencl:0"),
    ],
)
def test_mistakes_are_explained(opencl, options, part):
    good = {"file": KERNELS, "device": opencl, "grid": 1, "block": 1, "kernel": "saxpy"}
    with pytest.raises(kernelcast.KernelcastError, match=part):
        kernelcast.measure_launch(**{**good, "args": ["f32[1]", "f32[1]", 1, 1], **options})


def test_missing_devices_and_memory_are_explained(opencl):
    with pytest.raises(NoDeviceError, match="no opencl:99; choose one of opencl:0"):
        open_device("opencl:99")
    with pytest.raises(kernelcast.KernelcastError, match="write it as cuda:0"):
        open_device("gpu")
    with pytest.raises(DeviceMemoryError, match="smaller buffers"):
        opencl.allocate(1 << 50)


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--kernel store_at --arg f32[2] --arg 1<<58", "check the kernel's indices"),
        ("--kernel spin --arg f32[2] --timeout 0.2", "spin did not finish within 0.2 s"),
    ],
)
def test_a_kernel_that_faults_or_hangs_ends_only_its_own_process(opencl, capsys, options, part):
    if opencl.info.kind != "cpu":
        pytest.skip("it could freeze a display")
    status, result = run(capsys, f"--grid 1 --block 1 {options}")
    assert status == 2 and part in result["error"]


def test_ctrl_c_ends_the_child(monkeypatch):
    children, start = [], subprocess.Popen

    def remember(*arguments, **options):
        children.append(start(*arguments, **options))
        return children[0]

    monkeypatch.setattr(subprocess, "Popen", remember)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    script = f"import os, signal; os.kill({os.getpid()}, signal.SIGINT); signal.pause()"
    try:
        with pytest.raises(KeyboardInterrupt):
            isolated(exec, script, {})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert children[0].returncode == -signal.SIGKILL


def test_a_missing_extra_names_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    for extra in ("cuda", "opencl"):
        with pytest.raises(kernelcast.MissingExtraError, match=f"'{extra}' extra"):
            open_device(f"{extra}:0")

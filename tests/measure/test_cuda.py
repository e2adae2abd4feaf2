"""The CUDA back end's logic, against a simulated driver."""

import ctypes
import ctypes.util
import dataclasses
import inspect
import math
import struct

import numpy as np
import pynvml
import pytest
import stand_in
from cuda.bindings import driver as real
from kernels import EXAMPLES
from stand_in import COLD_PENALTY, Api, Nvml, open_stand_in

import kernelcast
from kernelcast.bench.suite import SuiteTarget
from kernelcast.bench.workspace import Workspace
from kernelcast.errors import LaunchError
from kernelcast.launch import Buffer, Launch, Scalar, Struct, TensorMap
from kernelcast.measure import (
    QUICK,
    Call,
    DeviceError,
    DeviceLostError,
    DeviceMemoryError,
    NoDeviceError,
    measure_call,
    measure_kernel,
    open_device,
    staged,
)
from kernelcast.toolchain import compile_source

ONE = (1, 1, 1)
SOURCE = """
struct Span { short step; float* data; double scale; };
struct alignas(64) Map { char opaque[128]; };
__global__ void __launch_bounds__(256) work(float* out, float factor, Span span) {
    __shared__ float tile[1024];
    tile[threadIdx.x] = factor;
    __syncthreads();
    out[0] = tile[span.step] * span.scale;
}
__global__ void empty() {}
__global__ void mapped(const __grid_constant__ Map map) {}
"""
WITHOUT_DRIVER = pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="has a driver")


def empty_call(device):
    return Call(device.compile(SOURCE, "empty"), ONE, ONE)


def work_launch(block=32, shared_bytes=0):
    span = Struct((Scalar("i16", 3), Buffer("f32", (8,)), Scalar("f64", 0.5)))
    return Launch((2, 3, 4), (block, 1, 1), (Buffer("f32", (64,)), 2, span), shared_bytes)


def test_the_card_is_described_in_base_units_and_matched_to_nvml_by_uuid(device):
    info = device.info
    assert (info.name, info.arch, info.sms) == ("NVIDIA GeForce RTX 3090", "sm_86", 82)
    assert (info.core_mhz, info.mem_mhz, info.power_limit_w) == (1695, 9751, 350)
    assert info.driver == "0.0 (CUDA 13.0)" and info.simulated


def test_times_leave_out_the_hosts_delays(device, card):
    card.duration_s = lambda launched: stand_in.HOST_CALL_S / 10
    call = empty_call(device)
    assert device.wait(device.enqueue_timed(call, 100), call) == pytest.approx([3e-6] * 100)
    assert device.wait(device.enqueue_batch(call, 100), call) == pytest.approx([3e-4])


def test_a_cold_launch_follows_an_untimed_eviction_of_more_than_l2(device, card):
    result = measure_call(device, empty_call(device), QUICK, "cold")
    assert result.time_s == pytest.approx(COLD_PENALTY * 1e-3)
    eviction = card.launched[-2]
    assert eviction.name == "evict" and eviction.parameters[1] == struct.pack("<I", 0)
    assert eviction.grid[0] * eviction.block[0] * 16 >= 2 * device.info.l2_bytes


def test_a_clean_flush_reads(device, card):
    measure_call(device, dataclasses.replace(empty_call(device), clean_flush=True), QUICK, "cold")
    eviction = next(each for each in card.launched if each.name == "evict")
    assert eviction.parameters[1] == struct.pack("<I", 1)


def test_parameters_reach_the_driver_as_raw_bytes(device, card, api):
    with staged(device, device.compile(SOURCE, "work"), work_launch()) as call:
        device.run(call)
        out, inner = sorted(api.memory)
    launched = card.launched[-1]
    assert (launched.grid, launched.block) == ((2, 3, 4), (32, 1, 1))
    assert launched.parameters == [
        struct.pack("<Q", out),
        struct.pack("<f", 2),
        struct.pack("<h6xQd", 3, inner, 0.5),
    ]
    assert not api.memory


def test_a_tensor_map_is_encoded_innermost_first_with_strides_in_bytes(device, card, api):
    given = TensorMap(Buffer("f16", (256, 512)), (128, 64), swizzle_bytes=128)
    with staged(device, device.compile(SOURCE, "mapped"), Launch(ONE, ONE, (given,))) as call:
        device.run(call)
        (tensor,) = api.memory
    assert api.maps == [(2, tensor, [512, 256], [1024], [64, 128], [1, 1], 128)]
    assert card.launched[-1].parameters == [(1).to_bytes(128, "little")]


def test_every_tensor_map_is_aligned_wherever_the_heap_stands(device, api):
    memory, ballast = device.allocate(64), []
    for size in range(64):
        ballast.append(ctypes.create_string_buffer(129 + size))
        device.tensor_map(memory, 4, (16,), (1,), (4,), 0)
    assert len(api.maps) == 64
    with pytest.raises(DeviceError, match="invalid value' from cuTensorMapEncodeTiled"):
        device.tensor_map(memory, 4, (16,), (1,), (3,), 0)


def test_an_older_driver_gets_code_that_it_can_load(card, api, tmp_path):
    """CUDA 11 stands for 12, whose wheels cannot be installed beside it."""
    api.version = 11080
    launch = (EXAMPLES / "stencil.cu", 1, (8, 8), ["f32[64]", "f32[64]", 8])
    (file := tmp_path / "one.toml").write_text(
        f'[[launch]]\nfile = "{launch[0]}"\ngrid = 1\nblock = "8,8"\nargs = {launch[3]}'
    )
    with open_stand_in(card, api) as device:
        for given in (launch, (file,)):
            result = kernelcast.measure_launch(given[0], device, *given[1:], quick=True)
            assert result.time_s == pytest.approx(1e-3) and "--cuda 11" in result.notes[-1]
        suite = Workspace(device, SuiteTarget(device.info, 1 << 20))
        assert suite.kernel("latency", "chase_l1").binary.compiler == "NVRTC 11.8"
        with pytest.raises(DeviceError, match="update the NVIDIA driver"):
            device.load(compile_source(SOURCE, "sm_86", "empty"))


def test_large_shared_memory_is_opted_into(device, card):
    kernel = device.compile(SOURCE, "work")
    measure_kernel(device, kernel, work_launch(shared_bytes=90_000), QUICK)
    assert card.launched[-1].shared_bytes == 90_000
    with pytest.raises(LaunchError, match="104,096 bytes of shared memory"):
        measure_kernel(device, kernel, work_launch(shared_bytes=100_000), QUICK)


def test_launches_that_the_card_would_refuse_are_explained(device):
    kernel = device.compile(SOURCE, "work")
    with pytest.raises(LaunchError, match="512 threads is over the limit of 256"):
        measure_kernel(device, kernel, work_launch(block=512), QUICK)
    with pytest.raises(LaunchError, match=r"argument 2 of work has 8 bytes, but .* has 4"):
        device.run(Call(kernel, ONE, ONE, (device.allocate(4), np.float64(1), bytes(24))))
    with pytest.raises(LaunchError, match=r"multiple of the cluster|no clusters"):
        measure_kernel(device, empty_call(device).kernel, Launch(ONE, ONE, cluster=(2, 1, 1)))


def test_data_makes_the_round_trip(device):
    memory = device.put(np.arange(6, dtype=np.int32))
    device.upload(memory, np.int32([9]), offset_bytes=8)
    assert device.download(memory, np.int32).tolist() == [0, 1, 9, 3, 4, 5]
    assert device.allocate(0).size_bytes == 0
    with pytest.raises(LaunchError, match="do not fit"):
        device.upload(memory, np.zeros(7, np.int32))


def test_too_little_memory_leaves_the_device_usable(device, api):
    with pytest.raises(DeviceMemoryError, match="32,768 MiB, with 24,576 free"):
        device.allocate(32 << 30)
    api.refusals["cuMemAlloc"] = "OUT_OF_MEMORY"
    with pytest.raises(DeviceMemoryError, match="smaller buffers"):
        device.allocate(1)
    assert device.run(empty_call(device)) == pytest.approx(1e-3)


def test_closing_releases_everything(device, api, nvml):
    measure_call(device, empty_call(device), cache="cold")
    device.close()
    assert (api.held, api.memory, nvml.sessions) == ({}, {}, 0)
    with pytest.raises(DeviceError, match="closed"):
        device.allocate(1)


def test_a_fault_names_the_kernel_and_releases_the_context(device, card, api):
    card.fault = "work"
    with pytest.raises(DeviceLostError, match=r"work faulted \(illegal address\)"):
        measure_kernel(device, device.compile(SOURCE, "work"), work_launch())
    with pytest.raises(DeviceLostError, match="new process"):
        device.allocate(1)
    device.close()
    assert "context" not in api.held


def test_a_hang_times_out_and_nothing_waits_for_it(device, card, nvml):
    card.duration_s = lambda launched: math.inf
    with pytest.raises(DeviceLostError, match="work did not finish within 30 s"):
        measure_kernel(device, device.compile(SOURCE, "work"), work_launch())
    device.close()
    assert card.time_s < 31 and nvml.sessions == 0


@pytest.mark.parametrize("during", ["cuEventRecord", "cuEventQuery", "cuGraphLaunch"])
def test_ctrl_c_releases_the_device(card, api, during, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Api, f"_{during}", interrupt)
    with pytest.raises(KeyboardInterrupt), open_stand_in(card, api) as device:
        measure_kernel(device, device.compile(SOURCE, "work"), work_launch())
    assert (api.held, api.memory) == ({}, {})


def test_missing_devices_are_explained(card, api, nvml, monkeypatch):
    with pytest.raises(NoDeviceError, match=r"no cuda:1; choose one of cuda:0 \(NVIDIA"):
        open_stand_in(card, index=1)
    api.refusals["cuDevicePrimaryCtxRetain"] = "DEVICE_UNAVAILABLE"
    with pytest.raises(NoDeviceError, match="another process"):
        open_stand_in(card, api, nvml)
    assert nvml.sessions == 0
    api.refusals["cuInit"] = "NO_DEVICE"
    with pytest.raises(NoDeviceError, match="CUDA_VISIBLE_DEVICES"):
        open_stand_in(card, api)
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    with pytest.raises(DeviceError, match="unset it"):
        open_stand_in(card)


@WITHOUT_DRIVER
def test_no_driver_is_explained():
    with pytest.raises(NoDeviceError, match="no NVIDIA driver"):
        open_device("cuda:0")


@WITHOUT_DRIVER
def test_the_real_bindings_accept_every_call(card, api):
    """They convert a call's arguments before they look for the driver, which then is missing."""
    nvml = Nvml(card, unsupported=["instant", "nvmlDeviceGetCurrentClocksEventReasons"])
    with open_stand_in(card, api, nvml) as device:
        measure_kernel(device, device.compile(SOURCE, "work"), work_launch(shared_bytes=90_000))
        device.download(memory := device.allocate(64), np.uint8)
        device.tensor_map(memory, 4, (4, 4), (4, 1), (4, 4), 0)
        kernel = empty_call(device).kernel
        device.info = dataclasses.replace(device.info, arch="sm_90")
        device.run(Call(kernel, (2, 1, 1), ONE, cluster=(2, 1, 1)))
    assert set(api.calls) == {name[1:] for name in vars(Api) if name.startswith("_cu")}
    for name, arguments in api.calls.items():
        with pytest.raises(RuntimeError, match=r"(?i)libcuda|driver"):
            getattr(real, name)(*arguments)
    assert set(nvml.calls) == {name[1:] for name in vars(Nvml) if name.startswith("_nvml")}
    for name, arguments in nvml.calls.items():
        inspect.signature(getattr(pynvml, name)).bind(*arguments)
        assert name in ("nvmlInit", "nvmlShutdown") or "Get" in name


def test_an_array_is_uploaded_in_its_pointers_type(device, monkeypatch):
    uploaded, upload = [], device.upload
    monkeypatch.setattr(
        device, "upload", lambda to, data: uploaded.append(data) or upload(to, data)
    )
    span = Struct((3, np.array([5, 6]), 1))
    launch = Launch(ONE, ONE, (np.array([0.5, 2]), 2, span))
    with staged(device, device.compile(SOURCE, "work"), launch) as call:
        assert struct.unpack("@hQd", call.arguments[2])[::2] == (3, 1.0)
    assert [each.tobytes() for each in uploaded] == [
        struct.pack("2f", 0.5, 2),
        struct.pack("2f", 5, 6),
    ]

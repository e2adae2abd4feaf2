"""A simulated CUDA driver and NVML, behind the real back end. Its times are made up.

It runs no kernel. It keeps a clock of its own, charges the host for every call, and returns the
real driver's status codes for the misuses that NVIDIA documents.
"""

import ctypes
import dataclasses
import functools
import itertools
import json
import math
import os
import pathlib
import types
import uuid
from collections import deque

import pynvml
from cuda.bindings import driver as real

from kernelcast.measure.cuda.device import open_cuda
from kernelcast.measure.cuda.tensor_maps import ENCODE_TILED
from kernelcast.measure.device import Clock
from kernelcast.support.files import write_whole
from kernelcast.toolchain.cubin import Cubin

OK = real.CUresult.CUDA_SUCCESS
UUID = uuid.UUID(int=0x1234567890)
HOST_CALL_S = 30e-6
COLD_PENALTY = 1.5
CUDA_13_ABI = 8
"""Of a cubin for Hopper or an earlier card. Older compilers write 7."""
IDLE_W, LOAD_W = 30.0, 250.0
ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 82,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 101376,
    "TOTAL_CONSTANT_MEMORY": 65536,
    "COMPUTE_CAPABILITY_MAJOR": 8,
    "COMPUTE_CAPABILITY_MINOR": 6,
    "WARP_SIZE": 32,
    "MAX_THREADS_PER_MULTIPROCESSOR": 1536,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 102400,
    "L2_CACHE_SIZE": 6 << 20,
    "CLOCK_RATE": 1695000,
    "MEMORY_CLOCK_RATE": 9751000,
    "GLOBAL_MEMORY_BUS_WIDTH": 384,
}


def failure(name, *results):
    return (getattr(real.CUresult, f"CUDA_ERROR_{name}"), *results)


@dataclasses.dataclass
class Launched:
    name: str
    grid: tuple
    block: tuple
    shared_bytes: int
    parameters: list


class Card(Clock):
    """One in-order queue, which advances with the host's clock."""

    def __init__(self, duration_s=lambda launched: 1e-3):
        self.duration_s = duration_s
        self.time_s = self.free_s = self.worked_s = 0.0
        self.queue, self.launched = deque(), []
        self.cold = False
        self.fault = None
        """The name of a kernel that makes an illegal access."""
        self.faulted = False
        self.throttle_bits = lambda time_s: 0
        self.neighbour_share = 0
        self.sm_share = 1

    def now_s(self):
        return self.time_s

    def sleep(self, seconds):
        self.advance()
        self.time_s += seconds

    def submit(self, work):
        self.queue.append((self.time_s, work))

    def advance(self):
        while self.queue and not self.faulted:
            queued_s, work = self.queue[0]
            self.free_s = max(self.free_s, queued_s)
            if isinstance(work, Launched) and work.name == "gate":
                address, ticket = (int.from_bytes(raw, "little") for raw in work.parameters)
                if ctypes.c_uint32.from_address(address).value < ticket:
                    self.free_s = max(self.free_s, self.time_s)
                    return
            elif isinstance(work, Launched):
                self._run(work)
            else:
                work.time_s = self.free_s
            self.queue.popleft()

    def _run(self, work):
        self.launched.append(work)
        self.faulted = work.name == self.fault
        spent_s = 5e-5 if work.name == "evict" else self.duration_s(work)
        spent_s *= COLD_PENALTY if self.cold else 1
        spent_s *= 2 if self.throttle_bits(self.free_s) & ~3 else 1
        self.cold = work.name == "evict"
        self.free_s += spent_s
        self.worked_s += spent_s

    def is_working(self):
        return self.free_s > self.time_s

    def energy_j(self):
        worked_s = self.worked_s - max(self.free_s - self.time_s, 0)
        return IDLE_W * self.time_s + (LOAD_W - IDLE_W) * worked_s


class Api:
    """Stands in for `cuda.bindings.driver`, whose enumerations it uses."""

    def __init__(self, card, attributes=None, memory_bytes=24 << 30):
        self.card, self.memory_bytes = card, memory_bytes
        self.attributes = ATTRIBUTES | (attributes or {})
        self.held, self.memory, self.calls = {}, {}, {}
        self.refusals, self.maps, self.version = {}, [], 13000
        self.capture = None
        self._handles = itertools.count(1)

    def __getattr__(self, name):
        if not name.startswith("cu") or name.startswith("cuuint"):
            return getattr(real, name)
        return functools.partial(self._call, name)

    def _call(self, name, *arguments):
        self.calls[name] = arguments
        self.card.advance()
        self.card.time_s += HOST_CALL_S
        self.card.advance()
        if name in self.refusals:
            return failure(self.refusals[name], None)[: 1 if name == "cuInit" else 2]
        if self.card.faulted and name not in ("cuDevicePrimaryCtxRelease", "cuCtxPopCurrent"):
            return failure("ILLEGAL_ADDRESS")
        return getattr(type(self), f"_{name}")(self, *arguments)

    def _hold(self, thing):
        self.held[handle := next(self._handles)] = thing
        return OK, handle

    def _drop(self, handle):
        del self.held[handle]
        return (OK,)

    _cuStreamDestroy = _cuEventDestroy = _cuGraphDestroy = _cuGraphExecDestroy = _drop
    _cuModuleUnload = _cuMemFreeHost = _drop

    def _cuInit(self, flags):
        return (OK,)

    def _cuDriverGetVersion(self):
        return OK, self.version

    def _cuDeviceGetCount(self):
        return OK, 1

    def _cuDeviceGet(self, index):
        return OK, real.CUdevice(index)

    def _cuDeviceGetName(self, length, card):
        return OK, b"NVIDIA GeForce RTX 3090\0".ljust(length, b"?")

    def _cuDeviceGetUuid(self, card):
        return OK, types.SimpleNamespace(bytes=UUID.bytes)

    def _cuDeviceTotalMem(self, card):
        return OK, self.memory_bytes

    def _cuDeviceGetAttribute(self, attribute, card):
        return OK, self.attributes[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuDevicePrimaryCtxRetain(self, card):
        self.held["context"] = card
        return OK, real.CUcontext(1)

    def _cuDevicePrimaryCtxRelease(self, card):
        return self._drop("context")

    def _cuCtxPushCurrent(self, context):
        self.held["current"] = context
        return (OK,)

    def _cuCtxPopCurrent(self):
        return OK, self.held.pop("current")

    def _cuStreamCreate(self, flags):
        return self._hold("stream")

    def _cuStreamQuery(self, stream):
        return failure("NOT_READY") if self.card.queue or self.card.is_working() else (OK,)

    def _cuStreamSynchronize(self, stream):
        assert not self.card.queue and math.isfinite(self.card.free_s), "it would wait for ever"
        self.card.time_s = max(self.card.time_s, self.card.free_s)
        return (OK,)

    def _cuMemHostAlloc(self, size, flags):
        assert flags & real.CU_MEMHOSTALLOC_DEVICEMAP
        pinned = ctypes.create_string_buffer(b"\xff" * size, size)
        self.held[ctypes.addressof(pinned)] = self.pinned = pinned
        return OK, ctypes.addressof(pinned)

    def _cuMemHostGetDevicePointer(self, host, flags):
        return OK, real.CUdeviceptr(host)

    def _cuMemGetInfo(self):
        return OK, self.memory_bytes - sum(map(len, self.memory.values())), self.memory_bytes

    def _cuMemAlloc(self, size):
        if not size:
            return failure("INVALID_VALUE", None)
        self.memory[address := next(self._handles) << 40] = self._reserve(size)
        return OK, real.CUdeviceptr(address)

    def _reserve(self, size):
        return bytearray(size)

    def _cuMemFree(self, pointer):
        self._cuStreamSynchronize(None)
        del self.memory[int(pointer)]
        return (OK,)

    def _span(self, pointer, size):
        number, offset = divmod(int(pointer), 1 << 40)
        return memoryview(self.memory[number << 40])[offset : offset + size]

    def _cuMemcpyHtoDAsync(self, target, host, size, stream):
        self._span(target, size)[:] = ctypes.string_at(host, size)
        return (OK,)

    def _cuMemcpyDtoHAsync(self, host, source, size, stream):
        ctypes.memmove(host, bytes(self._span(source, size)), size)
        return (OK,)

    def _cuModuleLoadData(self, image):
        if image[8] == CUDA_13_ABI and self.version < 13000:
            return failure("INVALID_IMAGE", None)
        return self._hold(image)

    def _cuModuleGetFunction(self, module, symbol):
        return OK, Function(_described(self.held[module], symbol.decode()))

    def _cuFuncGetAttribute(self, attribute, function):
        binary = function.binary
        return OK, {
            "MAX_THREADS_PER_BLOCK": binary.max_threads or 1024,
            "SHARED_SIZE_BYTES": binary.shared_bytes,
            "MAX_DYNAMIC_SHARED_SIZE_BYTES": function.dynamic_bytes,
        }[attribute.name.removeprefix("CU_FUNC_ATTRIBUTE_")]

    def _cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        function.dynamic_bytes = value
        return (OK,)

    def _cuGetProcAddress(self, symbol, version, flags):
        assert (symbol, version) == (b"cuTensorMapEncodeTiled", 12000)
        self._entry = ENCODE_TILED(self._encode_tiled)
        return OK, ctypes.cast(self._entry, ctypes.c_void_p).value, None

    def _encode_tiled(self, target, kind, rank, address, shape, strides, box, steps, *choices):
        """The map holds only its number in `maps`."""
        width = 1 << [0, 1, 2, None, 3][kind]
        swizzle_bytes = (0, 32, 64, 128)[choices[1]]
        if (
            target % 64
            or address % 16
            or any(stride % 16 for stride in strides[: rank - 1])
            or max(box[:rank]) > 256
            or box[0] * width % 16
            or 0 < swizzle_bytes < box[0] * width
        ):
            return real.CUresult.CUDA_ERROR_INVALID_VALUE
        lists = shape[:rank], strides[: rank - 1], box[:rank], steps[:rank]
        self.maps.append((width, address, *lists, swizzle_bytes))
        ctypes.memmove(target, len(self.maps).to_bytes(128, "little"), 128)
        return OK

    def _cuLaunchKernel(self, function, *arguments):
        *shape, shared_bytes, _, pointers, extra = arguments
        if shared_bytes > function.dynamic_bytes or extra:
            return failure("INVALID_VALUE")
        values = [
            ctypes.string_at(ctypes.c_void_p.from_address(pointers + 8 * n).value, each.size)
            for n, each in enumerate(function.binary.parameters)
        ]
        name, grid, block = function.binary.name, tuple(shape[:3]), tuple(shape[3:])
        submit = self.card.submit if self.capture is None else self.capture.append
        submit(Launched(name, grid, block, shared_bytes, values))
        return (OK,)

    def _cuLaunchKernelEx(self, config, function, pointers, extra):
        (attribute,) = config.attrs
        assert attribute.id.name == "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION"
        shape = [
            getattr(config, f"{part}Dim{axis}") for part in ("grid", "block") for axis in "XYZ"
        ]
        return self._cuLaunchKernel(function, *shape, config.sharedMemBytes, None, pointers, extra)

    def _cuEventCreate(self, flags):
        return self._hold(types.SimpleNamespace(time_s=None))

    def _cuEventRecord(self, event, stream):
        self.held[event].time_s = math.inf
        self.card.submit(self.held[event])
        return (OK,)

    def _cuEventQuery(self, event):
        return (OK,) if self.held[event].time_s <= self.card.time_s else failure("NOT_READY")

    def _cuEventElapsedTime(self, start, end):
        if self.held[end].time_s > self.card.time_s:
            return failure("NOT_READY", None)
        return OK, 1000 * (self.held[end].time_s - self.held[start].time_s)

    def _cuStreamBeginCapture(self, stream, mode):
        self.capture = []
        return (OK,)

    def _cuStreamEndCapture(self, stream):
        captured, self.capture = self.capture, None
        return self._hold(captured)

    def _cuGraphInstantiate(self, graph, flags):
        return self._hold(list(self.held[graph]))

    def _cuGraphLaunch(self, graph, stream):
        for launched in self.held[graph]:
            self.card.submit(launched)
        return (OK,)


class Function:
    def __init__(self, binary):
        self.binary, self.dynamic_bytes = binary, (48 << 10) - binary.shared_bytes

    def __int__(self):
        return id(self)


@functools.cache
def _described(cubin, symbol):
    return Cubin(cubin, "a module").describe(symbol)


class Nvml:
    """Stands in for `pynvml`, whose constants, structures and errors it uses."""

    def __init__(self, card, unsupported=()):
        self.card, self.unsupported = card, set(unsupported)
        self.sessions, self.calls = 0, {}
        self._counter = (-1, 0)

    def __getattr__(self, name):
        if not name.startswith("nvml"):
            return getattr(pynvml, name)

        def call(*arguments):
            self.calls[name] = arguments
            if name in self.unsupported:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            self.card.advance()
            return getattr(type(self), f"_{name}")(self, *arguments)

        return call

    def _nvmlInit(self):
        self.sessions += 1

    def _nvmlShutdown(self):
        self.sessions -= 1

    def _nvmlSystemGetDriverVersion(self):
        return "0.0"

    def _nvmlDeviceGetHandleByUUID(self, text):
        if text != "GPU-00000000-0000-0000-0000-001234567890":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return "card"

    def _nvmlDeviceGetCurrentClocksEventReasons(self, handle):
        return self.card.throttle_bits(self.card.time_s)

    _nvmlDeviceGetCurrentClocksThrottleReasons = _nvmlDeviceGetCurrentClocksEventReasons

    def _nvmlDeviceGetClockInfo(self, handle, clock):
        core_mhz = 900 if self.card.throttle_bits(self.card.time_s) & ~3 else 1800
        return {pynvml.NVML_CLOCK_SM: core_mhz, pynvml.NVML_CLOCK_MEM: 9751}[clock]

    def _nvmlDeviceGetTemperature(self, handle, sensor):
        return 55

    def _nvmlDeviceGetEnforcedPowerLimit(self, handle):
        return 350_000

    def _nvmlDeviceGetFieldValues(self, handle, fields):
        assert fields == [pynvml.NVML_FI_DEV_POWER_INSTANT]
        values = (pynvml.c_nvmlFieldValue_t * 1)()
        if "instant" in self.unsupported:
            values[0].nvmlReturn = pynvml.NVML_ERROR_NOT_SUPPORTED
        values[0].valueType = pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
        values[0].value.uiVal = int(1000 * (LOAD_W if self.card.is_working() else IDLE_W))
        return values

    def _nvmlDeviceGetPowerUsage(self, handle):
        """A one-second average, for a load that has been steady since it began."""
        return int(1000 * (IDLE_W + (LOAD_W - IDLE_W) * min(self.card.worked_s, 1)))

    def _nvmlDeviceGetTotalEnergyConsumption(self, handle):
        if (step := int(self.card.time_s / 0.1)) != self._counter[0]:
            watts = LOAD_W if self.card.is_working() else IDLE_W
            since_s = self.card.time_s - 0.1 * step
            self._counter = step, int(1000 * (1e4 + self.card.energy_j() - watts * since_s))
        return self._counter[1]

    def _nvmlDeviceGetUtilizationRates(self, handle):
        recent = self.card.worked_s and self.card.time_s - self.card.free_s < 1
        return pynvml.c_nvmlUtilization_t(gpu=100 if recent else self.card.neighbour_share)

    def _nvmlDeviceGetComputeRunningProcesses(self, handle):
        return ["this one"] + ["another"] * bool(self.card.neighbour_share)


class GreenApi(Api):
    """With green contexts, which come in steps of 2 SMs, and of at least 4, as on sm_86."""

    def _resource(self, sms):
        resource = real.CUdevResource()
        resource.sm.smCount = sms
        return resource

    def _cuDeviceGetDevResource(self, card, kind):
        assert kind.name == "CU_DEV_RESOURCE_TYPE_SM"
        return OK, self._resource(self.attributes["MULTIPROCESSOR_COUNT"])

    def _cuDevSmResourceSplitByCount(self, groups, whole, flags, least):
        if (sms := max(least + least % 2, 4)) > whole.sm.smCount:
            return failure("INVALID_RESOURCE_CONFIGURATION", None, None, None)
        return OK, [self._resource(sms)], 1, self._resource(whole.sm.smCount - sms)

    def _cuDevResourceGenerateDesc(self, resources, count):
        return OK, real.CUdevResourceDesc(sum(each.sm.smCount for each in resources[:count]))

    def _cuGreenCtxCreate(self, description, card, flags):
        assert flags == real.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
        return self._hold(int(description))

    def _cuGreenCtxGetDevResource(self, green, kind):
        return OK, self._resource(self.held[green])

    def _cuCtxFromGreenCtx(self, green):
        return OK, real.CUcontext(1000 + self.held[green])

    def _cuGreenCtxDestroy(self, green):
        assert "stream" not in self.held.values() and "current" not in self.held
        return self._drop(green)

    def _cuStreamCreate(self, flags):
        """A stream belongs to the context that is current."""
        if (context := int(self.held["current"])) > 1000:
            self.card.sm_share = (context - 1000) / self.attributes["MULTIPROCESSOR_COUNT"]
        return super()._cuStreamCreate(flags)


class LockingNvml(Nvml):
    """Keeps its locks in the file that STAND_IN_LOCKS names, so that all processes share them."""

    def __init__(self, card=None):
        super().__init__(card or Card())

    def _change(self, clock, mhz):
        if clock in os.environ.get("STAND_IN_FORBIDDEN", ""):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        held = {name: value for name, value in (locks() | {clock: mhz}).items() if value}
        write_whole(pathlib.Path(os.environ["STAND_IN_LOCKS"]), json.dumps(held).encode())

    def _nvmlDeviceSetGpuLockedClocks(self, handle, least, most):
        self._change("core", most)

    def _nvmlDeviceSetMemoryLockedClocks(self, handle, least, most):
        self._change("memory", most)

    def _nvmlDeviceResetGpuLockedClocks(self, handle):
        self._change("core", None)

    def _nvmlDeviceResetMemoryLockedClocks(self, handle):
        self._change("memory", None)

    def _nvmlDeviceGetSupportedMemoryClocks(self, handle):
        return [9751, 5001, 810]

    def _nvmlDeviceGetSupportedGraphicsClocks(self, handle, mem_mhz):
        return list(range(2100, 209, -15))

    def _nvmlDeviceGetClockInfo(self, handle, clock):
        """Under load it holds no more than 1800 MHz, whatever is locked."""
        name = "core" if clock == pynvml.NVML_CLOCK_SM else "memory"
        return min(locks().get(name, math.inf), super()._nvmlDeviceGetClockInfo(handle, clock))


def locks():
    path = pathlib.Path(os.environ.get("STAND_IN_LOCKS", ""))
    return json.loads(path.read_text()) if path.is_file() else {}


def open_stand_in(card, api=None, nvml=None, index=0, sms=None):
    device = open_cuda(index, api or GreenApi(card), nvml or Nvml(card), card, sms)
    device.info = dataclasses.replace(device.info, simulated=True)
    return device


def open_by_name(name, sms=None):
    """A launch takes 0.1 ms a block on the whole card at 1800 MHz, and `stencil` faults."""
    slowdown = max(1800 / locks().get("core", 1800), 1)
    card = Card(lambda launched: 1e-4 * math.prod(launched.grid) * slowdown / card.sm_share)
    card.fault = "stencil"
    return open_stand_in(card, nvml=LockingNvml(card), sms=sms)


def open_capped_when_whole(name, sms=None):
    card = Card()
    card.throttle_bits = lambda time_s: (
        pynvml.nvmlClocksEventReasonSwPowerCap * (card.sm_share == 1)
    )
    return open_stand_in(card, sms=sms)


def open_with_mishap(kernel, mishap, name, sms=None):
    card = Card()
    device = open_stand_in(card, sms=sms)
    load = device.load
    device.load = lambda binary: mishap() if binary.name == kernel else load(binary)
    return device


def raise_unexpected():
    raise AttributeError("no such knob")


def crash():
    os.abort()

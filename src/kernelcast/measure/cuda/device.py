"""A CUDA card as a `Device`."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError
from kernelcast.measure.cuda.driver import Driver
from kernelcast.measure.cuda.facts import card_name, card_uuid, describe
from kernelcast.measure.cuda.green import green_context
from kernelcast.measure.cuda.launcher import Launcher
from kernelcast.measure.cuda.stream import Stream
from kernelcast.measure.cuda.tensor_maps import encode_tiled
from kernelcast.measure.device import Call, Clock, Device, LoadedKernel, Memory, Pending
from kernelcast.measure.errors import (
    DeviceError,
    DeviceLostError,
    DeviceMemoryError,
    NoDeviceError,
)
from kernelcast.measure.nvml import open_nvml
from kernelcast.toolchain import BuildOptions, KernelBinary, compile_source

_NO_OPTIONS = BuildOptions()
_HELPERS = Path(__file__).with_name("helpers.cu")
_EVICTED_L2S = 4
"""L2 is hashed and not strictly LRU, so reading its size once would leave some lines."""
_EVICT_THREADS, _EVICT_BYTES_PER_THREAD = 256, 16
_DRAIN_S = 2.0


def open_cuda(
    index: int,
    api: Any = None,
    nvml: Any = None,
    clock: Clock | None = None,
    sms: int | None = None,
) -> Device:
    """`api` and `nvml` stand in for `cuda.bindings.driver` and `pynvml`."""
    if os.environ.get("CUDA_LAUNCH_BLOCKING", "0") not in ("", "0"):
        raise DeviceError("CUDA_LAUNCH_BLOCKING would put the host's delays in each time; unset it")
    driver = Driver(api)
    driver.start()
    if index >= (count := driver("cuDeviceGetCount")):
        cards = [f"cuda:{n} ({card_name(driver, driver('cuDeviceGet', n))})" for n in range(count)]
        fix = f"choose one of {', '.join(cards)}" if cards else "check CUDA_VISIBLE_DEVICES"
        raise NoDeviceError(f"there is no cuda:{index}; {fix}")
    return CudaDevice(driver, index, nvml, clock, sms)


class CudaDevice(Device):
    def __init__(
        self, driver: Driver, index: int, nvml: Any, clock: Clock | None, sms: int | None = None
    ) -> None:
        self._driver = driver
        self._modules: dict[bytes, Any] = {}
        self._memories: set[Memory] = set()
        self._eviction: Call | None = None
        self._closed = False
        card = driver("cuDeviceGet", index)
        with contextlib.ExitStack() as opening:
            sensor = open_nvml(card_uuid(driver, card), nvml=nvml)
            opening.callback(sensor.close)
            super().__init__(describe(driver, card, index, sensor), sensor, clock)
            self._cleanup = opening.enter_context(contextlib.ExitStack())
            # The primary context, so that memory can be shared with other libraries.
            context = driver("cuDevicePrimaryCtxRetain", card)
            self._cleanup.callback(driver.release, "cuDevicePrimaryCtxRelease", card)
            if sms is not None and sms < self.info.sms:
                context, granted = green_context(driver, card, sms, self._cleanup)
                self.info = replace(self.info, sms=granted)
            driver("cuCtxPushCurrent", context)
            self._cleanup.callback(driver.release, "cuCtxPopCurrent")
            self._stream = Stream(driver, self.info, self._helper("gate"), self._cleanup)
            opening.pop_all()

    def compile(
        self, source: str, kernel: str | None = None, options: BuildOptions = _NO_OPTIONS
    ) -> LoadedKernel:
        options = self.info.runnable(options)
        return self.load(compile_source(source, self.info.arch or "", kernel, options))

    def load(self, binary: KernelBinary) -> LoadedKernel:
        driver = self._usable()
        if binary.cubin not in self._modules:
            self._modules[binary.cubin] = module = driver("cuModuleLoadData", binary.cubin)
            self._cleanup.callback(driver.release, "cuModuleUnload", module)
        handle = driver("cuModuleGetFunction", self._modules[binary.cubin], binary.symbol.encode())
        most = driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        return LoadedKernel(binary.name, handle, driver("cuFuncGetAttribute", most, handle), binary)

    def allocate(self, size_bytes: int) -> Memory:
        driver = self._usable()
        free_bytes, _ = driver("cuMemGetInfo")
        if size_bytes > free_bytes:
            raise DeviceMemoryError(
                f"{self.info.id} cannot allocate {size_bytes / 2**20:,.0f} MiB, with "
                f"{free_bytes / 2**20:,.0f} free; use smaller buffers, or end other programs on it"
            )
        pointer = driver("cuMemAlloc", max(size_bytes, 1))
        self._memories.add(memory := Memory(size_bytes, pointer, int(pointer)))
        return memory

    def free(self, memory: Memory) -> None:
        # cuMemFree would wait for a kernel that may never end.
        if memory in self._memories and self._drained():
            self._memories.remove(memory)
            self._driver.release("cuMemFree", memory.handle)

    def _write(self, memory: Memory, data: NDArray[np.uint8], offset_bytes: int) -> None:
        driver, stream = self._usable(), self._stream.handle
        target = int(memory.handle) + offset_bytes
        driver("cuMemcpyHtoDAsync", target, data.ctypes.data, data.size, stream)
        driver("cuStreamSynchronize", stream)

    def _read(self, memory: Memory, into: NDArray[np.uint8]) -> None:
        driver, stream = self._usable(), self._stream.handle
        driver("cuMemcpyDtoHAsync", into.ctypes.data, memory.handle, into.size, stream)
        driver("cuStreamSynchronize", stream)

    def tensor_map(
        self,
        memory: Memory,
        element_bytes: int,
        shape: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle_bytes: int,
    ) -> bytes:
        layout = (element_bytes, shape, strides, box, swizzle_bytes)
        return encode_tiled(self._usable(), int(memory.handle), *layout)

    def enqueue_timed(self, call: Call, count: int, cold: bool = False) -> Pending:
        eviction = self._evict(call.clean_flush) if cold else None
        return self._stream.time_each(self._launcher(call), count, eviction)

    def enqueue_batch(self, call: Call, count: int) -> Pending:
        return self._stream.time_batch(self._launcher(call), count)

    def close(self) -> None:
        if self._closed:
            return
        # CUDA cannot stop a running kernel. The driver does that when the process ends.
        if self._drained():
            for memory in list(self._memories):
                self.free(memory)
            self._cleanup.close()
        self._closed = True
        self.sensor.close()

    def _usable(self) -> Driver:
        if self._closed:
            raise DeviceError(f"{self.info.id} has been closed; open it again")
        if self.lost or self._driver.faulted:
            raise DeviceLostError(
                f"an earlier kernel faulted or hangs on {self.info.id}; start a new process"
            )
        return self._driver

    def _launcher(self, call: Call) -> Launcher:
        launcher = Launcher(self._usable(), self.info, call)
        self._driver.kernel = call.kernel.name
        return launcher

    def _drained(self) -> bool:
        """Whether nothing runs any more, after a short wait."""
        end_s = self.clock.now_s() + (0 if self.lost else _DRAIN_S)
        with contextlib.suppress(KernelcastError):
            while not self._driver.is_done("cuStreamQuery", self._stream.handle):
                if self.clock.now_s() >= end_s:
                    self.lost = True
                    return False
                self.clock.sleep(1e-3)
        return True

    def _helper(self, name: str) -> LoadedKernel:
        return self.compile(_HELPERS.read_text(), name)

    def _evict(self, by_reading: bool) -> Launcher:
        if self._eviction is None:
            block_bytes = _EVICT_THREADS * _EVICT_BYTES_PER_THREAD
            blocks = -(-_EVICTED_L2S * (self.info.l2_bytes or 1) // block_bytes)
            memory, block = self.allocate(blocks * block_bytes), (_EVICT_THREADS, 1, 1)
            self._eviction = Call(self._helper("evict"), (blocks, 1, 1), block, (memory,))
        arguments = *self._eviction.arguments, np.uint32(by_reading)
        return Launcher(self._driver, self.info, replace(self._eviction, arguments=arguments))

"""The interface that every back end gives: compile, move data, launch, and read sensors.

Names follow CUDA. On OpenCL a block is a work-group, an SM a compute unit, shared memory is
local memory, and `grid` counts work-groups, not work-items.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernelcast.errors import LaunchError
from kernelcast.launch import Dim3
from kernelcast.measure.errors import DeviceError, DeviceLostError
from kernelcast.measure.sensor import Sensor
from kernelcast.toolchain import BuildOptions, KernelBinary

TIMEOUT_S = 30.0
"""A launch that runs longer is taken to hang."""
MOST_QUEUED = 128
"""The most launches in one `enqueue_*` call."""

_NO_OPTIONS = BuildOptions()


@dataclass(frozen=True)
class DeviceInfo:
    """What the driver says of a device. None stands for what it does not say."""

    id: str
    """As given to `open_device`: `cuda:0`."""
    backend: Literal["cuda", "opencl"]
    name: str
    vendor: str
    driver: str
    kind: Literal["gpu", "cpu", "other"]
    sms: int
    memory_bytes: int
    largest_allocation_bytes: int
    threads_per_block: int
    shared_per_block_bytes: int
    """With the opt-in to large blocks, which a launch makes by itself."""
    constant_bytes: int
    fp16: bool
    fp64: bool
    arch: str | None = None
    """`sm_90`; None on OpenCL."""
    uuid: str | None = None
    warp_threads: int | None = None
    threads_per_sm: int | None = None
    shared_per_sm_bytes: int | None = None
    l2_bytes: int | None = None
    """On OpenCL, the global-memory cache, whichever level the driver means by that."""
    cache_line_bytes: int | None = None
    core_mhz: float | None = None
    """The rated clock. A `Measurement` has the observed one."""
    mem_mhz: float | None = None
    bus_bits: int | None = None
    power_limit_w: float | None = None
    simulated: bool = False
    """True for a stand-in, whose times are not measurements."""
    cuda: int | None = None
    """The major version of CUDA that the driver serves."""

    def runnable(self, options: BuildOptions) -> BuildOptions:
        """`options` with a compiler no newer than the driver, which would refuse its code."""
        return replace(options, cuda=min(options.cuda, self.cuda or options.cuda))


@dataclass(frozen=True, eq=False)
class Memory:
    """An allocation on a device."""

    size_bytes: int
    handle: Any = field(repr=False)
    address: int | None = None
    """The device pointer on CUDA. OpenCL has none."""


@dataclass(frozen=True, eq=False)
class LoadedKernel:
    name: str
    handle: Any = field(repr=False)
    threads_per_block: int
    """The largest block that this kernel can be launched with."""
    binary: KernelBinary | None = None
    """The code that runs, with its listing. None on OpenCL."""
    parameter_types: tuple[str | None, ...] = ()
    """On OpenCL, each parameter's type where the driver tells it: `float*`, `local float*`."""


@dataclass(frozen=True)
class Local:
    """The argument for an OpenCL `__local` pointer."""

    size_bytes: int


DeviceArgument: TypeAlias = Memory | Local | np.generic | bytes
"""A NumPy scalar (`np.int32(5)`) and `bytes` are passed as they are, so their size must match."""


@dataclass(frozen=True, eq=False)
class Call:
    """A launch whose kernel and buffers are on the device."""

    kernel: LoadedKernel
    grid: Dim3
    block: Dim3
    arguments: tuple[DeviceArgument, ...] = ()
    shared_bytes: int = 0
    """Dynamic shared memory, on CUDA."""
    cluster: Dim3 = (1, 1, 1)
    """In blocks, on CUDA."""
    clean_flush: bool = False
    """On CUDA, whether a cold launch finds no dirty line in L2, as under a profiler."""


class Pending(ABC):
    """Work in the device's queue."""

    @abstractmethod
    def poll(self) -> list[float] | None:
        """Its times in seconds by device events, or None while it runs. Never blocks."""


class Clock:
    """The host's time, which a stand-in device replaces with its own."""

    def now_s(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Device(ABC):
    """An open device with one in-order queue. Use it in a `with`, from one thread."""

    def __init__(self, info: DeviceInfo, sensor: Sensor, clock: Clock | None = None) -> None:
        self.info, self.sensor, self.clock = info, sensor, clock or Clock()
        self.lost = False
        """Set once a kernel is known to hang, after which nothing may wait for the device."""
        self.found_idle = False
        """Whether the last look for other users of the device found none at work."""

    @abstractmethod
    def compile(
        self, source: str, kernel: str | None = None, options: BuildOptions = _NO_OPTIONS
    ) -> LoadedKernel:
        """Build and load one kernel of CUDA or PTX text, or of OpenCL C on an OpenCL device."""

    def load(self, binary: KernelBinary) -> LoadedKernel:
        """Load a kernel that `kernelcast.toolchain` built for `info.arch`."""
        raise DeviceError(f"{self.info.id} cannot run CUDA code; use --device cuda:0 or a .cl file")

    @abstractmethod
    def allocate(self, size_bytes: int) -> Memory:
        """Memory of undefined contents, which lasts until `free` or `close`."""

    @abstractmethod
    def free(self, memory: Memory) -> None: ...

    @abstractmethod
    def _write(self, memory: Memory, data: NDArray[np.uint8], offset_bytes: int) -> None: ...

    @abstractmethod
    def _read(self, memory: Memory, into: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def enqueue_timed(self, call: Call, count: int, cold: bool = False) -> Pending:
        """Queue launches that are timed one by one. `cold` empties L2 before each."""

    @abstractmethod
    def enqueue_batch(self, call: Call, count: int) -> Pending:
        """Queue launches back to back, with one time for them all."""

    @abstractmethod
    def close(self) -> None:
        """Release the device with all its memory and kernels. A hung kernel does not block this."""

    def tensor_map(
        self,
        memory: Memory,
        element_bytes: int,
        shape: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle_bytes: int,
    ) -> bytes:
        """A descriptor for TMA copies. Dimensions run from the outermost, strides in elements."""
        raise DeviceError(f"{self.info.id} has no tensor maps; they need CUDA on sm_90 or later")

    def upload(self, memory: Memory, array: NDArray[Any], offset_bytes: int = 0) -> None:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        _check_span(memory, offset_bytes, data.size)
        if data.size:
            self._write(memory, data, offset_bytes)

    def download(self, memory: Memory, dtype: DTypeLike, count: int | None = None) -> NDArray[Any]:
        """The first `count` elements, or all."""
        whole = memory.size_bytes // np.dtype(dtype).itemsize
        array = np.empty(whole if count is None else count, dtype)
        _check_span(memory, 0, array.nbytes)
        if array.size:
            self._read(memory, array.view(np.uint8))
        return array

    def put(self, array: NDArray[Any]) -> Memory:
        """A new allocation that holds `array`."""
        memory = self.allocate(array.nbytes)
        self.upload(memory, array)
        return memory

    def run(self, call: Call, timeout_s: float = TIMEOUT_S) -> float:
        """Launch once and wait. Returns the seconds between device events."""
        return self.wait(self.enqueue_timed(call, 1), call, timeout_s)[0]

    def wait(self, pending: Pending, call: Call, timeout_s: float = TIMEOUT_S) -> list[float]:
        """Polls, since a blocking call could be neither interrupted nor timed out."""
        start_s = self.clock.now_s()
        while (times_s := pending.poll()) is None:
            waited_s = self.clock.now_s() - start_s
            if waited_s > timeout_s:
                raise self.hung(call, timeout_s)
            self.clock.sleep(min(max(waited_s / 8, 5e-5), 5e-3))
        return times_s

    def hung(self, call: Call, timeout_s: float) -> DeviceLostError:
        self.lost = True
        return DeviceLostError(
            f"{call.kernel.name} did not finish within {timeout_s:.3g} s on {self.info.id}; "
            "look for an endless loop, or raise --timeout if it is only slow"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _check_span(memory: Memory, offset_bytes: int, size_bytes: int) -> None:
    if offset_bytes < 0 or offset_bytes + size_bytes > memory.size_bytes:
        raise LaunchError(
            f"{size_bytes:,} bytes at offset {offset_bytes:,} do not fit an allocation of "
            f"{memory.size_bytes:,}"
        )

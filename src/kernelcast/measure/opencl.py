"""The OpenCL back end, through PyOpenCL."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import CompileError, KernelcastError, LaunchError, MissingExtraError
from kernelcast.measure.device import Call, Device, DeviceInfo, LoadedKernel, Local, Memory, Pending
from kernelcast.measure.errors import (
    DeviceError,
    DeviceLostError,
    DeviceMemoryError,
    NoDeviceError,
)
from kernelcast.measure.hwmon import open_hwmon
from kernelcast.measure.nvml import open_nvml
from kernelcast.measure.sensor import Sensor
from kernelcast.toolchain import BuildOptions

_SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
_AMD, _NVIDIA = 0x1002, 0x10DE
_NO_OPTIONS = BuildOptions()
_UNKNOWN_CACHE_BYTES = 64 << 20
_EVICT = """
// Reads, so that it leaves no dirty line for the next kernel to write back.
__kernel void evict(__global uint4* data) {
    uint4 value = data[get_global_id(0)];
    if (value.x + value.y + value.z + value.w == 1) data[0] = value;
}
"""


def open_opencl(index: int, sms: int | None = None) -> Device:
    # The loader in PyOpenCL's wheel may not look where the system keeps its drivers.
    if "OCL_ICD_VENDORS" not in os.environ and any(_SYSTEM_VENDORS.glob("*.icd")):
        os.environ["OCL_ICD_VENDORS"] = str(_SYSTEM_VENDORS)
    try:
        import pyopencl as cl
    except ImportError as error:
        raise MissingExtraError("Measuring on OpenCL", "opencl") from error
    devices = []
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    if not devices:
        raise NoDeviceError(
            "no OpenCL device was found; install your card's OpenCL driver or, for the CPU, "
            "PoCL (apt-get install pocl-opencl-icd)"
        )
    if index >= len(devices):
        listed = ", ".join(f"opencl:{n} ({each.name.strip()})" for n, each in enumerate(devices))
        raise NoDeviceError(f"there is no opencl:{index}; choose one of {listed}")
    return OpenClDevice(cl, _part_of(cl, devices[index], sms), f"opencl:{index}")


def _part_of(cl: Any, device: Any, sms: int | None) -> Any:
    """A sub-device of `sms` compute units."""
    if sms is None or sms >= device.max_compute_units:
        return device
    kinds = cl.device_partition_property
    for request in ([kinds.BY_COUNTS, sms, kinds.BY_COUNTS_LIST_END], [kinds.EQUALLY, sms]):
        with contextlib.suppress(cl.Error, IndexError):
            return device.create_sub_devices(request)[0]
    raise DeviceError(
        f"the driver of {device.name.strip()} makes no sub-device of that size, and most GPU "
        "drivers make none; on an NVIDIA card, use --device cuda:0"
    )


class OpenClDevice(Device):
    def __init__(self, cl: Any, device: Any, name: str) -> None:
        sensor = _sensor(cl, device)
        super().__init__(_describe(cl, device, name, sensor), sensor)
        self._cl, self._device = cl, device
        self._memories: set[Memory] = set()
        self._programs: dict[tuple[str, tuple[str, ...]], Any] = {}
        self._eviction: Call | None = None
        with self._checked("open the device"):
            self._context = cl.Context([device])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            # By default the queue is on the context's device, which on PoCL is the whole parent.
            self._queue = cl.CommandQueue(self._context, device, properties=profiling)

    def compile(
        self, source: str, kernel: str | None = None, options: BuildOptions = _NO_OPTIONS
    ) -> LoadedKernel:
        program = self._program(source, options)
        names = sorted(filter(None, program.kernel_names.split(";")))
        if not names:
            raise KernelcastError("the source has no kernel; it needs a __kernel function")
        if kernel is None and len(names) == 1:
            kernel = names[0]
        if kernel is None or kernel not in names:
            problem = f"no kernel '{kernel}'" if kernel else f"{len(names)} kernels"
            raise KernelcastError(f"the source has {problem}; give --kernel {' or '.join(names)}")
        with self._checked(f"load {kernel}"):
            handle = self._cl.Kernel(program, kernel)
            most = self._cl.kernel_work_group_info.WORK_GROUP_SIZE
            threads = handle.get_work_group_info(most, self._device)
        types = tuple(self._parameter_type(handle, n) for n in range(handle.num_args))
        return LoadedKernel(kernel, handle, threads, parameter_types=types)

    def allocate(self, size_bytes: int) -> Memory:
        # Drivers allocate on first use, when running out would look like a fault.
        free = self.info.memory_bytes - sum(memory.size_bytes for memory in self._memories)
        if size_bytes > (most := min(free, self.info.largest_allocation_bytes)):
            raise DeviceMemoryError(
                f"{self.info.id} cannot allocate {size_bytes / 2**20:,.0f} MiB, only "
                f"{most / 2**20:,.0f}; use smaller buffers"
            )
        with self._checked(f"allocate {size_bytes:,} bytes"):
            flags = self._cl.mem_flags.READ_WRITE
            memory = Memory(size_bytes, self._cl.Buffer(self._context, flags, max(size_bytes, 1)))
        self._memories.add(memory)
        return memory

    def free(self, memory: Memory) -> None:
        if memory in self._memories:
            self._memories.remove(memory)
            with contextlib.suppress(self._cl.Error):
                memory.handle.release()

    def _write(self, memory: Memory, data: NDArray[np.uint8], offset_bytes: int) -> None:
        with self._checked("copy to the device"):
            self._cl.enqueue_copy(self._queue, memory.handle, data, dst_offset=offset_bytes)

    def _read(self, memory: Memory, into: NDArray[np.uint8]) -> None:
        with self._checked("copy from the device"):
            self._cl.enqueue_copy(self._queue, into, memory.handle)

    def enqueue_timed(self, call: Call, count: int, cold: bool = False) -> Pending:
        eviction = self._evicting_call() if cold else None
        self._set_arguments(call)
        events = []
        with self._checked(f"launch {call.kernel.name}"):
            for _ in range(count):
                if eviction:
                    self._launch(eviction)
                events.append(self._launch(call))
            self._queue.flush()
        return _Events(self, call, [(event, event) for event in events])

    def enqueue_batch(self, call: Call, count: int) -> Pending:
        self._set_arguments(call)
        with self._checked(f"launch {call.kernel.name}"):
            events = [self._launch(call) for _ in range(count)]
            self._queue.flush()
        return _Events(self, call, [(events[0], events[-1])])

    def close(self) -> None:
        for memory in list(self._memories):
            self.free(memory)
        self._programs.clear()
        self._queue = self._context = self._eviction = None
        self.sensor.close()

    def _program(self, source: str, options: BuildOptions) -> Any:
        flags = (
            "-cl-kernel-arg-info",
            *(f"-D{name}={value}" for name, value in options.defines.items()),
            *(word for folder in options.include_dirs for word in ("-I", _quoted(folder))),
            *options.flags,
        )
        if (source, flags) not in self._programs:
            with self._checked("compile"), warnings.catch_warnings():
                warnings.simplefilter("ignore", self._cl.CompilerWarning)
                try:
                    # A program from PyOpenCL's cache of binaries has no parameter types.
                    built = self._cl.Program(self._context, source).build(flags, cache_dir=False)
                except self._cl.Error as error:
                    raise CompileError(f"OpenCL rejected the source:\n{_log(error)}") from None
            self._programs[source, flags] = built
        return self._programs[source, flags]

    def _parameter_type(self, handle: Any, index: int) -> str | None:
        asked, spaces = self._cl.kernel_arg_info, self._cl.kernel_arg_address_qualifier
        try:
            is_local = handle.get_arg_info(index, asked.ADDRESS_QUALIFIER) == spaces.LOCAL
            return f"{'local ' * is_local}{handle.get_arg_info(index, asked.TYPE_NAME)}"
        except self._cl.Error:
            return None

    def _set_arguments(self, call: Call) -> None:
        kernel, wanted = call.kernel, len(call.kernel.parameter_types)
        if len(call.arguments) != wanted:
            raise LaunchError(f"{kernel.name} takes {wanted} arguments, not {len(call.arguments)}")
        if call.shared_bytes:
            raise LaunchError("OpenCL has no dynamic shared memory; use a __local parameter")
        if (threads := int(np.prod(call.block))) > kernel.threads_per_block:
            raise LaunchError(
                f"a block of {threads} threads is over the limit of {kernel.threads_per_block} "
                f"for {kernel.name} on {self.info.id}; use a smaller block"
            )
        local_bytes = sum(each.size_bytes for each in call.arguments if isinstance(each, Local))
        if local_bytes > self.info.shared_per_block_bytes:
            raise LaunchError(
                f"a block needs {local_bytes:,} bytes of local memory, but {self.info.id} allows "
                f"{self.info.shared_per_block_bytes:,}; use less"
            )
        for index, argument in enumerate(call.arguments):
            with self._checked(f"pass argument {index + 1} of {kernel.name}"):
                if isinstance(argument, Local):
                    kernel.handle.set_arg(index, self._cl.LocalMemory(argument.size_bytes))
                else:
                    value = argument.handle if isinstance(argument, Memory) else argument
                    kernel.handle.set_arg(index, value)

    def _launch(self, call: Call) -> Any:
        items = tuple(blocks * size for blocks, size in zip(call.grid, call.block, strict=True))
        return self._cl.enqueue_nd_range_kernel(self._queue, call.kernel.handle, items, call.block)

    def _evicting_call(self) -> Call:
        if self._eviction is None:
            kernel = self.compile(_EVICT)
            threads = min(256, kernel.threads_per_block)
            wanted = 2 * max(self.info.l2_bytes or 0, _UNKNOWN_CACHE_BYTES)
            blocks = min(wanted, self.info.largest_allocation_bytes) // (16 * threads)
            memory = self.allocate(blocks * threads * 16)
            with self._checked("fill a buffer"):
                self._cl.enqueue_fill_buffer(
                    self._queue, memory.handle, np.uint32(2), 0, memory.size_bytes
                )
            self._eviction = Call(kernel, (blocks, 1, 1), (threads, 1, 1), (memory,))
            self._set_arguments(self._eviction)
        return self._eviction

    @contextlib.contextmanager
    def _checked(self, action: str) -> Iterator[None]:
        if self.lost:
            raise DeviceLostError(f"cannot {action}: an earlier kernel faulted or hangs")
        try:
            yield
        except self._cl.MemoryError as error:
            raise DeviceMemoryError(
                f"{self.info.id} has too little memory to {action}; use smaller buffers"
            ) from error
        except self._cl.Error as error:
            raise DeviceError(f"{self.info.id} could not {action}: {error}") from error


class _Events(Pending):
    """Spans, each from the start of one event to the end of another."""

    def __init__(self, device: OpenClDevice, call: Call, spans: list[tuple[Any, Any]]) -> None:
        self._device, self._call, self._spans = device, call, spans

    def poll(self) -> list[float] | None:
        with self._device._checked(f"run {self._call.kernel.name}"):
            status = self._spans[-1][1].command_execution_status
            if status < 0:
                self._device.lost = True
                raise DeviceLostError(
                    f"{self._call.kernel.name} faulted on {self._device.info.id} (OpenCL status "
                    f"{status}); check its indices against the sizes of its buffers"
                )
            if status > 0:
                return None
            return [(last.profile.end - first.profile.start) * 1e-9 for first, last in self._spans]


def _describe(cl: Any, device: Any, name: str, sensor: Sensor) -> DeviceInfo:
    extensions = device.extensions.split()
    is_gpu, is_cpu = (device.type & kind for kind in (cl.device_type.GPU, cl.device_type.CPU))
    warp_threads = None
    if "cl_nv_device_attribute_query" in extensions:
        warp_threads = device.warp_size_nv
    elif is_gpu and "cl_amd_device_attribute_query" in extensions:
        warp_threads = device.wavefront_width_amd
    return DeviceInfo(
        id=name,
        backend="opencl",
        name=device.name.strip(),
        vendor=device.vendor.strip(),
        driver=f"{device.platform.name.strip()} {device.driver_version.strip()}",
        kind="gpu" if is_gpu else "cpu" if is_cpu else "other",
        sms=device.max_compute_units,
        memory_bytes=device.global_mem_size,
        largest_allocation_bytes=device.max_mem_alloc_size,
        threads_per_block=device.max_work_group_size,
        shared_per_block_bytes=device.local_mem_size,
        constant_bytes=device.max_constant_buffer_size,
        fp16="cl_khr_fp16" in extensions,
        fp64="cl_khr_fp64" in extensions,
        warp_threads=warp_threads,
        l2_bytes=device.global_mem_cache_size or None,
        cache_line_bytes=device.global_mem_cacheline_size or None,
        core_mhz=device.max_clock_frequency or None,
        power_limit_w=sensor.power_limit_w(),
    )


def _sensor(cl: Any, device: Any) -> Sensor:
    """Sensors are found by PCI address, which vendor extensions give."""
    if device.type & cl.device_type.GPU:
        with contextlib.suppress(cl.Error, AttributeError):
            if device.vendor_id == _AMD:
                place = device.topology_amd
                return open_hwmon(place.bus & 0xFF, place.device, place.function)
            if device.vendor_id == _NVIDIA:
                domain, bus = device.pci_domain_id_nv, device.pci_bus_id_nv
                slot = device.pci_slot_id_nv
                return open_nvml(pci_address=f"{domain:08x}:{bus:02x}:{slot >> 3:02x}.{slot & 7}")
    return Sensor()


def _quoted(folder: Path) -> str:
    text = str(folder.absolute())
    return f'"{text}"' if " " in text else text


def _log(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if line.strip()]
    return "\n".join([line for line in lines if "error" in line] or lines)

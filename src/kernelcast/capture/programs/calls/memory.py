"""Allocations and variables. Only managed and pinned memory exists in the program itself."""

from kernelcast.capture.device.memory import Allocation, Kind
from kernelcast.capture.device.properties import memory_bytes
from kernelcast.capture.programs.calls.table import Int, Stream, call
from kernelcast.capture.programs.process import CallError, Process, Status

_PITCH_ALIGNMENT = 512
_MEMORY_TYPES = {"pinned": 1, "device": 2, "managed": 3}
_MOST_HOST_BYTES = 1 << 40


def allocate(process: Process, size_bytes: int, kind: Kind = "device") -> Allocation:
    device, gpu = process.device, process.gpu
    room = memory_bytes(gpu) - device.space.used_bytes if kind == "device" else _MOST_HOST_BYTES
    if size_bytes > room:
        device.note(
            f"an allocation of {size_bytes:,} bytes failed, as {gpu.name} has no room for it"
        )
        if kind == "device":
            device.recording.refused_bytes = device.space.used_bytes + size_bytes
        raise CallError(Status.OUT_OF_MEMORY)
    allocation = device.allocate(size_bytes, kind)
    device.recording.hold(device.space.used_bytes)
    if kind != "device":
        process.shared.map(allocation)
    return allocation


def _give(process: Process, answer: int, size_bytes: int, kind: Kind) -> None:
    if not answer:
        raise CallError
    process.host.put(answer, "Q", allocate(process, size_bytes, kind).address if size_bytes else 0)


@call("""
    cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync cuMemAlloc cuMemAllocAsync
    cuMemAllocFromPoolAsync
""")
def device_memory(process: Process, answer: int, size_bytes: int) -> None:
    _give(process, answer, size_bytes, "device")


@call("cudaMallocManaged cuMemAllocManaged")
def managed_memory(process: Process, answer: int, size_bytes: int) -> None:
    _give(process, answer, size_bytes, "managed")


@call("cudaMallocHost cudaHostAlloc cuMemAllocHost cuMemHostAlloc")
def pinned_memory(process: Process, answer: int, size_bytes: int) -> None:
    _give(process, answer, size_bytes, "pinned")


@call("cudaMallocPitch cuMemAllocPitch")
def pitched_memory(process: Process, answer: int, pitch: int, width: int, height: int) -> None:
    process.host.put(pitch, "Q", padded := width + -width % _PITCH_ALIGNMENT)
    _give(process, answer, padded * height, "device")


def _starting_at(process: Process, address: int) -> Allocation:
    if not (allocation := process.device.space.find(address)) or allocation.address != address:
        raise CallError
    return allocation


@call("cudaFree cudaFreeHost cuMemFree cuMemFreeHost")
def free(process: Process, address: int) -> None:
    """It waits for the card."""
    if address:
        if (allocation := _starting_at(process, address)).kind != "device":
            process.shared.remove(allocation)
            process.host.peer.call("munmap", address, allocation.size_bytes)
        process.device.free(allocation)
        process.shared.wait()


@call("cudaDeviceReset cudaThreadExit")
def reset(process: Process) -> None:
    """Variables start afresh and the card has its room again. Old memory may still be freed."""
    process.shared.wait()
    process.device.space.discount_all()
    for module in process.modules.values():
        module.variables = {k: v for k, v in module.variables.items() if v.kind == "managed"}


@call("cudaFreeAsync cuMemFreeAsync")
def free_in_turn(process: Process, address: int, stream: Stream) -> None:
    """A graph keeps its allocations."""
    if stream not in process.streams.capturing:
        free(process, address)


@call("cudaHostRegister cuMemHostRegister")
def register(process: Process, address: int, size_bytes: int) -> None:
    process.shared.add(process.device.space.add(Allocation(address, size_bytes, "pinned")))


@call("cudaHostUnregister cuMemHostUnregister")
def unregister(process: Process, address: int) -> None:
    process.shared.before_copy(allocation := _starting_at(process, address))
    process.shared.remove(allocation)
    process.device.free(allocation)


@call("cudaHostGetDevicePointer cuMemHostGetDevicePointer")
def device_pointer(process: Process, answer: int, address: int) -> None:
    process.host.put(answer, "Q", address)


@call("cudaPointerGetAttributes")
def pointer_attributes(process: Process, answer: int, address: int) -> None:
    if allocation := process.device.space.find(address):
        on_host = address * (allocation.kind != "device")
        process.host.put(answer, "2i2Q", _MEMORY_TYPES[allocation.kind], 0, address, on_host)
    else:
        process.host.put(answer, "2i2Q", 0, -2, 0, address)


@call("cuPointerGetAttribute")
def pointer_attribute(process: Process, answer: int, which: Int, address: int) -> None:
    if not (found := process.device.space.find(address)):
        raise CallError
    by_attribute = {
        2: ("i", 1 if found.kind == "pinned" else 2),
        3: ("Q", address),
        4: ("Q", address),
        8: ("i", found.kind == "managed"),
        9: ("i", 0),
        11: ("Q", found.address),
        12: ("Q", found.size_bytes),
    }
    if which not in by_attribute:
        raise CallError
    process.host.put(answer, *by_attribute[which])


@call("cuMemGetAddressRange")
def address_range(process: Process, start: int, size: int, address: int) -> None:
    if not (allocation := process.device.space.find(address)):
        raise CallError(Status.NOT_FOUND)
    process.host.put(start, "Q", allocation.address)
    process.host.put(size, "Q", allocation.size_bytes)


@call("managed_variable")
def managed_variable(process: Process, host_pointer: int) -> None:
    """The program reaches it through this pointer."""
    module, name = process.registered(host_pointer, Status.INVALID_SYMBOL)
    if allocation := process.device.variable(module, name, "managed"):
        process.shared.map(allocation)
        process.host.put(host_pointer, "Q", allocation.address)


@call("cudaGetSymbolAddress")
def symbol_address(process: Process, answer: int, symbol: int) -> None:
    process.host.put(answer, "Q", process.variable(symbol).address)


@call("cudaGetSymbolSize")
def symbol_size(process: Process, answer: int, symbol: int) -> None:
    process.host.put(answer, "Q", process.variable(symbol).size_bytes)


@call("""
    cudaMemPrefetchAsync cudaMemAdvise cudaMemPrefetchBatchAsync cudaStreamAttachMemAsync
    cudaMemPoolSetAttribute cudaMemPoolSetAccess cudaMemPoolTrimTo cudaMemPoolDestroy
    cudaDeviceSetMemPool cudaDeviceGraphMemTrim cuMemPrefetchAsync cuMemAdvise
    cuStreamAttachMemAsync cuMemPoolSetAttribute cuMemPoolTrimTo cuMemPoolDestroy
""")
def no_effect(process: Process) -> None:
    pass

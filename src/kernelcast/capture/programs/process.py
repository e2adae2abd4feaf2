"""What the stand-in knows of one process."""

import enum
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelcast.capture.channel import Peer
from kernelcast.capture.device.code import ELF_MARK, FATBIN_MARK, DeviceKernel, Module
from kernelcast.capture.device.device import Device
from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.device.recording import RecordedOperator
from kernelcast.capture.programs.graphs import Streams
from kernelcast.capture.programs.host import Host, SharedMemory

_WRAPPER_MARK = b"\xb1\x43\x62\x46"


class Status(enum.IntEnum):
    """As `cudaError_t`. The driver's numbers are the same, where it has them."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_CONFIGURATION = 9
    INVALID_SYMBOL = 13
    INVALID_FUNCTION = 98
    INVALID_DEVICE = 101
    FILE_NOT_FOUND = 301
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    OUT_OF_RESOURCES = 701
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    INVALID_CLUSTER_SIZE = 912


class CallError(Exception):
    """The call fails, as it would on a card."""

    def __init__(self, status: Status = Status.INVALID_VALUE) -> None:
        self.status = status


@dataclass(frozen=True)
class CudaArray:
    """Its texels lie row after row. An extent of 0 is a dimension that it lacks."""

    allocation: Allocation
    format: tuple[int, ...]
    """A `cudaChannelFormatDesc`."""
    extents: tuple[int, int, int]
    flags: int

    @property
    def texel_bytes(self) -> int:
        return sum(self.format[:4]) // 8


class Process:
    def __init__(self, peer: Peer, device: Device, stand_in_folder: Path) -> None:
        self.device, self.host, self.stand_in_folder = device, Host(peer), stand_in_folder
        self.gpu, self.recording = device.gpu, device.recording
        self.shared, self.streams = SharedMemory(self.host, device), Streams(self.new_handle)
        self.modules: dict[int, Module] = {}
        self.kernels: dict[int, DeviceKernel] = {}
        self.arrays: dict[int, CudaArray] = {}
        self.descriptors: dict[int, set[Allocation]] = {}
        """A library's, with the buffers that calls may write through them."""
        self.objects: dict[int, object] = {}
        """The handles and descriptors of cuBLAS and cuDNN."""
        self.operators: dict[Hashable, RecordedOperator] = {}
        """One for all the calls that are alike."""
        self.unplaced: dict[Hashable, Allocation] = {}
        """Buffers with no address, for operands that lie in no one allocation."""
        self.limits: dict[int, int] = {}
        self.ranges: dict[int, str] = {}
        self.pushed_ranges: dict[int, list[str]] = {}
        """By thread."""
        self.allowed: set[Hashable] = set()
        """The launches that have been found acceptable."""
        self._used_streams: set[int] = set()
        self.thread, self.per_thread = 0, False
        """Of the call being answered: its thread, and whether that has its own default stream."""
        self.called = ""
        self.words: Sequence[int] = ()
        """Its plain name and its arguments."""
        self._handles = 1 << 12

    def new_handle(self) -> int:
        self._handles += 16
        return self._handles

    def use_stream(self, stream: int) -> None:
        if not self.streams.replaying and self.recording.in_range:
            self._used_streams.add(stream)
        if len(self._used_streams) > 1:
            self.recording.note("launches on different streams are put one after another")

    def kernel(self, handle: int) -> DeviceKernel:
        """By its host function, or by a handle from the driver."""
        if handle not in self.kernels:
            module, symbol = self.registered(handle, Status.INVALID_FUNCTION)
            self.kernels[handle] = module.kernel(symbol)
        return self.kernels[handle]

    def variable(self, symbol: int) -> Allocation:
        if (managed := self.device.space.find(symbol)) and managed.kind == "managed":
            return managed
        if found := self.device.variable(*self.registered(symbol, Status.INVALID_SYMBOL)):
            return found
        raise CallError(Status.INVALID_SYMBOL)

    def registered(self, host_address: int, failure: Status) -> tuple[Module, str]:
        if not (entry := self.host.peer.call("kernelcast_registered", host_address)):
            raise CallError(failure)
        image, name = self.host.get(entry, "2Q")
        if image not in self.modules:
            self.modules[image] = self.device.load(self.image_at(image))
        return self.modules[image], self.host.text(name).decode()

    def image_at(self, address: int) -> bytes:
        """A fatbin, a cubin or PTX. Each tells its own size."""
        host, [mark] = self.host, self.host.get(address, "4s")
        if mark == _WRAPPER_MARK:
            return self.image_at(host.get(address, "2Q")[1])
        if mark == FATBIN_MARK:
            size = sum(host.get(address + 6, "<HQ"))
        elif mark == ELF_MARK:
            programs, sections, *sizes = host.get(address + 32, "<2Q6x4H")
            size = max(programs + sizes[0] * sizes[1], sections + sizes[2] * sizes[3])
        else:
            return host.text(address)
        return host.peer.pull([(address, size)])[0]

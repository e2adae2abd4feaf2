"""The contents of global, constant and shared memory."""

import math
import struct

import numpy as np

from kernelcast.launch import Launch
from kernelcast.sass.kernel import Kernel
from kernelcast.trace.arguments import CONSTANTS, PARAMETERS, REGION_BITS, Allocation, Arguments
from kernelcast.trace.values import FLOAT_DATA, INTEGER_DATA, KNOWN, Array, Taint, stand_in

SHARED_WINDOW = 0x7F0000 << REGION_BITS
LOCAL_WINDOW = 0x7E0000 << REGION_BITS
"""Where generic addresses reach shared and local memory."""
GRID_BARRIER = 1 << 30
"""The workspace that the driver gives a cooperative launch."""
HEAP = 1 << 31
"""Where the memory from `malloc` starts. Neither lies in an allocation."""
_RECURSION_BYTES = 1 << 14
_ELSEWHERE = Allocation("memory reached through an unknown pointer", 1 << 28, "i32")


class Bytes:
    """Bytes with a taint each. Accesses are aligned, and of at most four bytes."""

    def __init__(self, size: int, contents: Array | None = None, taint: int = KNOWN) -> None:
        padded = -(-max(size, 1) // 32) * 32
        self.data = np.zeros(padded, np.uint8)
        if contents is not None:
            self.data[: contents.size] = contents
        self.taints = np.full(padded, taint, np.uint8) if taint else None

    def read(self, offset: Array, size: int) -> tuple[Array, Taint]:
        index = offset // size
        value = self.data.view(f"u{size}").take(index, mode="wrap").astype(np.uint32)
        if self.taints is None:
            return value, KNOWN
        marks = self.taints.view(f"u{size}").take(index, mode="wrap").astype(np.uint32)
        if not marks.any():
            return value, KNOWN
        marks |= marks >> 16
        return value, ((marks | marks >> 8) & 3).astype(np.uint8)

    def write(self, offset: Array, size: int, value: Array, taint: Taint, lanes: Array) -> None:
        def chosen(values: Taint) -> Array:
            return np.broadcast_to(values, lanes.shape)[lanes]

        index = chosen(offset) % self.data.size // size
        self.data.view(f"u{size}")[index] = chosen(value)
        if self.taints is None and np.any(taint):
            self.taints = np.zeros(self.data.size, np.uint8)
        if self.taints is not None:
            self.taints.view(f"u{size}")[index] = chosen(taint).astype(np.uint32) * 0x01010101


class GlobalMemory:
    """The launch's allocations. Those of unknown contents read as stand-ins, and keep no stores."""

    def __init__(self, arguments: Arguments) -> None:
        self.allocations = (_ELSEWHERE, *arguments.allocations)
        self.sizes = np.array([allocation.size_bytes for allocation in self.allocations])
        self.symbols = arguments.symbols
        self._contents: dict[int, Bytes] = {}

    def contents(self, region: int) -> Bytes | None:
        allocation = self.allocations[region]
        if allocation.contents is not None and region not in self._contents:
            self._contents[region] = Bytes(allocation.size_bytes, allocation.contents)
        return self._contents.get(region)

    def regions(self, address: Array) -> Array:
        """The allocation nearest to each address, or 0."""
        region = address + (1 << REGION_BITS - 1) >> REGION_BITS
        return np.where((region > 0) & (region < len(self.allocations)), region, 0)

    def confine(self, address: Array, taint: Taint) -> Array:
        """Wrap the addresses that were computed from stand-ins into their allocations."""
        region = self.regions(address)
        base, size = region << REGION_BITS, self.sizes[region]
        span = np.where(size >= 1024, size & -128, np.maximum(size & -16, 16))
        return np.where(taint != 0, base + (address - base) % span, address)

    def read(self, address: Array, size: int, lanes: Array) -> tuple[Array, Taint]:
        parts = [
            (self._read(r, address, size), within) for r, within in self._split(address, lanes)
        ]
        value, taint = parts[0][0]
        for (other, other_taint), within in parts[1:]:
            value, taint = np.where(within, other, value), np.where(within, other_taint, taint)
        return value, taint

    def write(self, address: Array, size: int, value: Array, taint: Taint, lanes: Array) -> None:
        for region, within in self._split(address, lanes):
            if (contents := self.contents(region)) is not None:
                offset = address - (region << REGION_BITS)
                inside = (offset >= 0) & (offset < self.sizes[region])
                contents.write(offset, size, value, taint, within & inside)

    def _read(self, region: int, address: Array, size: int) -> tuple[Array, Taint]:
        if (contents := self.contents(region)) is not None:
            return contents.read((address - (region << REGION_BITS)) % contents.data.size, size)
        word, taint = stand_in(address, self.allocations[region].dtype)
        if size < 4:
            word = word >> (address & 3).astype(np.uint32) * 8 & (1 << 8 * size) - 1
        return word, taint

    def _split(self, address: Array, lanes: Array) -> list[tuple[int, Array]]:
        first, last = self.regions(np.array([address.min(), address.max()])).tolist()
        if first == last != 0:
            return [(first, lanes)]
        regions = self.regions(address)
        if (only := int(regions.max())) == regions.min():
            return [(only, lanes)]
        used = np.flatnonzero(np.bincount(np.broadcast_to(regions, lanes.shape)[lanes]))
        return [(int(region), lanes & (regions == region)) for region in used] or [(only, lanes)]


class ConstantMemory:
    """The constant banks, with bank 0 filled as the driver fills it."""

    def __init__(self, kernel: Kernel, launch: Launch, arguments: Arguments) -> None:
        binary = kernel.binary
        banks = {bank: bytearray(data) for bank, data in binary.constant_banks.items()}
        banks[0] = _driver_constants(kernel, launch, arguments) + arguments.parameters
        for constant, contents in arguments.constants:
            banks[constant.bank][constant.offset : constant.offset + constant.size] = contents
        for entry in binary.relocations:
            if entry.offset + 8 <= len(banks.get(entry.bank, b"")):
                address = arguments.symbols.get(entry.symbol, 0) + entry.addend
                struct.pack_into("<q", banks[entry.bank], entry.offset, address)
        self._banks = {
            bank: Bytes(len(data), np.frombuffer(data, np.uint8)) for bank, data in banks.items()
        }
        given = {(each.bank, each.offset, each.size) for each, _ in arguments.constants}
        for bank, offset, size in set(binary.host_filled_constants) - given:
            at = np.arange(offset & -4, offset + size, 4)[None, :]
            self._banks[bank].write(at, 4, stand_in(at, "f32")[0], FLOAT_DATA, at >= 0)
        self._words: dict[tuple[int, int], tuple[Array, Taint]] = {}

    def read(self, bank: int, offset: Array, size: int) -> tuple[Array, Taint]:
        if bank not in self._banks:
            return stand_in(offset, "i32")[0], INTEGER_DATA
        contents = self._banks[bank]
        return contents.read(offset % contents.data.size, size)

    def word(self, bank: int, offset: int) -> tuple[Array, Taint]:
        if (found := self._words.get((bank, offset))) is None:
            value, taint = self.read(bank, np.full((1, 1), offset), 4)
            found = self._words[bank, offset] = value, int(np.max(taint))
        return found


def stack_top(kernel: Kernel) -> int:
    """The size of a thread's local memory, with room for recursion where there is any."""
    room = _RECURSION_BYTES if kernel.binary.recursive else 0
    return -(-kernel.binary.stack_bytes // 16) * 16 + room


def _driver_constants(kernel: Kernel, launch: Launch, arguments: Arguments) -> bytearray:
    """Each entry has its offset up to sm_89, on sm_90 and from sm_100 on."""
    clusters = [blocks // size for blocks, size in zip(launch.grid, launch.cluster, strict=True)]
    parameters = arguments.symbols.get(PARAMETERS, 0)
    entries = (
        ((0x0, 0x0, 0x360), "<3I", launch.block),
        ((0xC, 0xC, 0x370), "<3I", launch.grid),
        ((0x18, 0x18, None), "<Q", [SHARED_WINDOW]),
        ((0x20, 0x20, 0x2F8), "<Q", [LOCAL_WINDOW]),
        ((0x28, 0x28, 0x37C), "<I", [stack_top(kernel)]),
        ((0x2C, 0x2C, 0x2AC), "<I", [launch.shared_bytes]),
        ((0x40, None, None), "<Q", [max(parameters - kernel.binary.parameter_base, 0)]),
        ((0x8C, 0x44, 0x254), "<2I", divmod(GRID_BARRIER, 1 << 32)),
        ((0x50, 0xD0, 0x120), "<Q", [arguments.symbols.get(CONSTANTS, 0)]),
        ((None, 0x198, 0x348), "<Q", [parameters]),
        ((None, 0x140, 0x36C), "<I", [math.prod(launch.cluster) > 1]),
        ((None, 0x144, 0x2A0), "<3I", launch.cluster),
        ((None, 0x150, 0x2B0), "<3f", [(1 + 2**-22) / size for size in launch.cluster]),
        ((None, 0x15C, 0x2C0), "<3I", clusters),
        ((None, 0x188, 0x2CC), "<I", [math.prod(launch.cluster)]),
    )
    bank = bytearray(max(kernel.binary.parameter_base, 0x380))
    for offsets, layout, values in entries:
        if (offset := offsets[(kernel.sm >= 90) + (kernel.sm >= 100)]) is not None:
            struct.pack_into(layout, bank, offset, *values)
    return bank[: kernel.binary.parameter_base]

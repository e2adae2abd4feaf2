"""A launch's arguments, with the pointers and tensor maps among their bytes recognised."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelcast.capture.code import DeviceKernel
from kernelcast.capture.memory import FollowedAllocation, FollowedMemory
from kernelcast.launch import ELEMENT_BYTES, Dim3

MAP_BYTES = 128
_MAP = struct.Struct("<8sQ")
_MAP_MARK = b"kc-map\0\1"
_MAP_TYPES = ("u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f64", "bf16", *["f32"] * 3)
_MAP_SWIZZLES = (0, 32, 64, 128)


@dataclass(frozen=True)
class DeviceAddress:
    allocation: FollowedAllocation
    offset_bytes: int
    contents: bytes | int | None = None
    """Of the whole allocation, as the launch finds it."""


@dataclass(frozen=True)
class TiledMap:
    """Dimensions run from the outermost, and strides are in elements."""

    pointer: DeviceAddress
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle_bytes: int


@dataclass(frozen=True)
class Value:
    """A parameter or a variable."""

    raw: bytes
    references: tuple[tuple[int, DeviceAddress | TiledMap], ...] = ()
    """By offset. A map in eight bytes is a pointer to one in device memory."""


@dataclass(frozen=True)
class Recorded:
    kernel: DeviceKernel
    grid: Dim3
    block: Dim3
    cluster: Dim3
    shared_bytes: int
    arguments: tuple[Value, ...]
    variables: tuple[tuple[str, Value], ...]


class TensorMaps:
    """Those that the program has encoded. Its 128 bytes hold only a mark and a number."""

    def __init__(self, memory: FollowedMemory) -> None:
        self._memory = memory
        self._numbers: dict[TiledMap, int] = {}
        self._maps: list[TiledMap] = []

    def encode(self, numbers: Sequence[int]) -> bytes | str:
        """The map's bytes, or what it has that a forecast cannot take."""
        kind, rank, address, swizzle, irregular = numbers[:5]
        shape, box, strides_bytes = (tuple(numbers[at : at + rank]) for at in (5, 10, 15))
        if irregular:
            return "interleaving or element strides"
        if kind >= len(_MAP_TYPES) or swizzle >= len(_MAP_SWIZZLES):
            return "packed elements or a swizzle of wider atoms"
        if not (allocation := self._memory.find(address)):
            return "an address that is in no allocation"
        dtype = _MAP_TYPES[kind]
        allocation.dtype = allocation.dtype or dtype
        strides = (1, *(stride // ELEMENT_BYTES[dtype] for stride in strides_bytes[1:]))
        pointer = DeviceAddress(allocation, address - allocation.address)
        made = TiledMap(
            pointer, dtype, shape[::-1], strides[::-1], box[::-1], _MAP_SWIZZLES[swizzle]
        )
        if made not in self._numbers:
            self._numbers[made] = len(self._maps)
            self._maps.append(made)
        return _MAP.pack(_MAP_MARK, self._numbers[made]).ljust(MAP_BYTES, b"\0")

    def among(self, raw: bytes) -> dict[int, TiledMap]:
        found, offset = {}, raw.find(_MAP_MARK)
        while 0 <= offset <= len(raw) - MAP_BYTES:
            if (number := _MAP.unpack_from(raw, offset)[1]) < len(self._maps):
                found[offset] = self._maps[number]
            offset = raw.find(_MAP_MARK, offset + MAP_BYTES)
        return found

    def at(self, pointer: DeviceAddress) -> TiledMap | None:
        if not isinstance(contents := pointer.allocation.contents, bytes):
            return None
        return self.among(contents[pointer.offset_bytes : pointer.offset_bytes + MAP_BYTES]).get(0)


def with_contents(
    reference: DeviceAddress | TiledMap, contents: bytes | int | None
) -> DeviceAddress | TiledMap:
    if isinstance(reference, DeviceAddress):
        return replace(reference, contents=contents)
    return replace(reference, pointer=replace(reference.pointer, contents=contents))


def target(reference: DeviceAddress | TiledMap) -> DeviceAddress:
    return reference if isinstance(reference, DeviceAddress) else reference.pointer

"""A launch, with the pointers, tensor maps and textures among its bytes recognised."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from kernelcast.capture.device.code import DeviceKernel
from kernelcast.capture.device.contents import Rows
from kernelcast.capture.device.memory import Allocation
from kernelcast.launch import Dim3
from kernelcast.launch_files import Caller

MAP_BYTES = 128
_MAP = struct.Struct("<8sQ")
_MAP_MARK = b"kc-map\0\1"


class Shape(NamedTuple):
    grid: Dim3
    block: Dim3
    cluster: Dim3 = (1, 1, 1)
    shared_bytes: int = 0


@dataclass(frozen=True)
class DeviceAddress:
    allocation: Allocation
    offset_bytes: int = 0


@dataclass(frozen=True)
class TiledMap:
    """Dimensions run from the outermost, and strides are in elements."""

    allocation: Allocation
    offset_bytes: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle_bytes: int


@dataclass(frozen=True)
class TextureView:
    """As a `Texture`. Its rows count from the start of the allocation."""

    allocation: Allocation
    rows: Rows
    dtype: str
    shape: tuple[int, ...]
    channels: int
    linear: bool
    edge: Literal["clamp", "border", "wrap"]
    normalized: bool
    unit_range: bool


@dataclass(frozen=True)
class Opaque:
    """A handle that the emulator cannot use, such as a surface's. It is passed on as a number."""

    allocation: Allocation
    writable: bool


Reference: TypeAlias = DeviceAddress | TiledMap | TextureView
Held: TypeAlias = Allocation | TextureView
"""What a launch file can give the contents of."""


@dataclass(frozen=True)
class Value:
    """A parameter or a `__constant__` variable."""

    raw: bytes
    references: tuple[tuple[int, Reference], ...] = ()
    """By offset. A map in eight bytes is a pointer to one in device memory."""


@dataclass(frozen=True)
class Call:
    kernel: DeviceKernel
    shape: Shape
    arguments: tuple[Value, ...]
    constants: tuple[tuple[str, Value], ...]
    homes: tuple[tuple[str, Allocation], ...]
    placed: tuple[Allocation, ...]
    """Those that pointers in memory lead to."""


@dataclass
class Uses:
    """What a call may do with the allocations that it reaches. The dictionaries are sets."""

    reached: dict[Allocation, None] = field(default_factory=dict)
    read: set[Allocation] = field(default_factory=set)
    written: set[Allocation] = field(default_factory=set)
    promised: set[Allocation] = field(default_factory=set)
    """Reached through a pointer to `const`, from which the address of a store may derive."""
    spoiled: set[Allocation] = field(default_factory=set)
    """Written in a way that the emulator does not follow."""
    steering: dict[Held, None] = field(default_factory=dict)
    divided: dict[Allocation, None] = field(default_factory=dict)
    stores_pointers: bool = False


@dataclass(frozen=True)
class Recorded:
    call: Call
    contents: tuple[tuple[Held, str], ...]
    """What steers it, as a launch file spells that."""
    triton: tuple[str, ...] | None = None
    caller: Caller | None = None
    """These two are as in `KernelEntry`."""


class Handles:
    """The tensor maps and texture objects that a program has made."""

    def __init__(self) -> None:
        self.objects: dict[int, TextureView | Opaque] = {}
        self._numbers: dict[TiledMap, int] = {}
        self._maps: list[TiledMap] = []

    def encoded(self, made: TiledMap) -> bytes:
        """A map's bytes hold only a mark and a number."""
        made.allocation.dtype = made.allocation.dtype or made.dtype
        if made not in self._numbers:
            self._numbers[made] = len(self._maps)
            self._maps.append(made)
        return _MAP.pack(_MAP_MARK, self._numbers[made]).ljust(MAP_BYTES, b"\0")

    def maps_among(self, raw: bytes) -> dict[int, TiledMap]:
        found, offset = {}, raw.find(_MAP_MARK)
        while 0 <= offset <= len(raw) - MAP_BYTES:
            if (number := _MAP.unpack_from(raw, offset)[1]) < len(self._maps):
                found[offset] = self._maps[number]
            offset = raw.find(_MAP_MARK, offset + MAP_BYTES)
        return found


def words_in(raw: bytes) -> Sequence[int]:
    return struct.unpack_from(f"<{len(raw) // 8}Q", raw)


def value_of(raw: bytes, references: Mapping[int, Reference]) -> Value:
    """With zeros where the references lie, as addresses differ from run to run."""
    blank = bytearray(raw)
    for offset, reference in references.items():
        size = min(MAP_BYTES if isinstance(reference, TiledMap) else 8, len(raw) - offset)
        blank[offset : offset + size] = bytes(size)
    return Value(bytes(blank), tuple(sorted(references.items(), key=lambda pair: pair[0])))

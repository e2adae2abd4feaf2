"""Reads the attribute lists in a cubin's `.nv.info` and `.nv.compat` sections."""

import enum
import struct
from collections.abc import Iterator

_SIZED = 4


class Attribute(enum.IntEnum):
    MAX_THREADS = 0x05
    PARAMETER_BANK = 0x0A
    REQUIRED_THREADS = 0x10
    FRAME_SIZE = 0x11
    MIN_STACK_SIZE = 0x12
    PARAMETER = 0x17
    REGISTERS = 0x2F
    BLOCKS_PER_CLUSTER = 0x3D
    LARGE_PARAMETER = 0x45
    BARRIERS = 0x4C
    ANNOTATIONS = 0x55


class Attributes:
    """Each record is a format byte, a code, and either a 16-bit value or a size and a payload."""

    def __init__(self, section: bytes) -> None:
        self._values: dict[int, list[tuple[int, ...]]] = {}
        start = 0
        while start < len(section):
            form, code, number = struct.unpack_from("<BBH", section, start)
            start += 4
            words: tuple[int, ...] = (number,)
            if form == _SIZED:
                words = struct.unpack_from(f"<{number // 4}I", section, start)
                start += number
            self._values.setdefault(code, []).append(words)

    def first(self, code: int) -> tuple[int, ...] | None:
        return next(iter(self._values.get(code, ())), None)

    def every(self, code: int) -> list[tuple[int, ...]]:
        return self._values.get(code, [])

    def per_function(self, code: int) -> dict[int, int]:
        """The values of an attribute of the whole cubin, by symbol index."""
        return {words[0]: words[1] for words in self._values.get(code, ())}

    def shape(self, code: int) -> tuple[int, int, int] | None:
        words = self.first(code)
        return (words[0], words[1], words[2]) if words else None

    def parameters(self) -> Iterator[tuple[int, int, int]]:
        """The ordinal, offset and size of each."""
        for _, place, packed in self._values.get(Attribute.PARAMETER, ()):
            yield place & 0xFFFF, place >> 16, packed >> 18
        for _, place, packed in self._values.get(Attribute.LARGE_PARAMETER, ()):
            yield place & 0xFFFF, place >> 16, packed & 0xFFFF

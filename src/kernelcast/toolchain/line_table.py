"""The source files that a cubin's line information names, as DWARF 2 to 4 lists them."""

import io
from collections.abc import Iterator
from pathlib import PurePath

from kernelcast.toolchain.elf import Elf

_OPCODE_BASE_AT = {2: 14, 3: 14, 4: 15}
"""In a unit's header, by its version."""


def source_sizes(cubin: bytes) -> dict[str, int]:
    """By path, the bytes that each file had at the build, where the compiler kept that."""
    table, start, sizes = Elf(cubin).content(".debug_line"), 0, dict[str, int]()
    while start + 4 <= len(table):
        stop = start + 4 + int.from_bytes(table[start : start + 4], "little")
        sizes.update((path, size) for path, size in _files(table[start:stop]) if size)
        start = stop
    return sizes


def _files(unit: bytes) -> Iterator[tuple[str, int]]:
    at = _OPCODE_BASE_AT.get(int.from_bytes(unit[4:6], "little"), len(unit))
    if at >= len(unit):
        return
    rest = io.BytesIO(unit[at + unit[at] :])
    folders = ["", *iter(lambda: _text(rest), "")]
    for name in iter(lambda: _text(rest), ""):
        folder, _, size = (_number(rest) for _ in range(3))
        if folder < len(folders):
            yield str(PurePath(folders[folder], name)), size


def _text(rest: io.BytesIO) -> str:
    return b"".join(iter(lambda: rest.read(1).strip(b"\0"), b"")).decode(errors="replace")


def _number(rest: io.BytesIO) -> int:
    """In LEB128."""
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(rest.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value

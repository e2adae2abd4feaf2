"""What the models ask about an entry's tensors and settings."""

import math
from collections.abc import Iterable

from kernelcast.errors import LaunchError
from kernelcast.launch_files import LibraryEntry, Operand

SECTOR_BYTES, _VECTOR_BYTES = 32, 16


def count(operand: Operand) -> int:
    return math.prod(operand.shape)


def distinct(operands: Iterable[Operand]) -> list[Operand]:
    """`x * x` reads its tensor once."""
    return list({(x.buffer, x.offset, x.shape, x.strides): x for x in operands}.values())


def touched_bytes(operand: Operand) -> int:
    """Of the sectors that hold any of its elements."""
    run_bytes, runs = operand.element_bytes, 1
    for step, size in sorted(zip(operand.strides, operand.shape, strict=True)):
        if (step_bytes := step * operand.element_bytes) <= max(run_bytes, SECTOR_BYTES):
            run_bytes += (size - 1) * step_bytes
        else:
            runs *= size
    return runs * -(-run_bytes // SECTOR_BYTES) * SECTOR_BYTES


def all_bytes(operands: Iterable[Operand]) -> int:
    return sum(map(touched_bytes, distinct(operands)))


def aligned_bytes(operand: Operand) -> int:
    """The widest vector, up to 16 bytes, with which each of its rows starts."""
    steps = (x for x, size in zip(operand.strides, operand.shape, strict=True) if min(x, size) > 1)
    return math.gcd(_VECTOR_BYTES, math.gcd(operand.offset, *steps) * operand.element_bytes)


def named(operands: Iterable[Operand], *names: str) -> Operand | None:
    """The first that has one of the names."""
    return next((each for each in operands if each.name in names), None)


def needed(operands: Iterable[Operand], name: str, least_axes: int = 0) -> Operand:
    if not (found := named(operands, name)) or len(found.shape) < least_axes:
        axes = f" with {least_axes} axes or more" * bool(least_axes)
        raise LaunchError(f"an operator of its kind needs a tensor named '{name}'{axes}")
    return found


def own_name(entry: LibraryEntry) -> str:
    """Without its namespace."""
    return entry.library.split("::")[-1]


def is_backward(entry: LibraryEntry) -> bool:
    return "backward" in entry.library.lower()


def setting(entry: LibraryEntry, name: str) -> object:
    return dict(entry.settings).get(name)


def sizes(entry: LibraryEntry, name: str, axes: int, default: int = 1) -> tuple[int, ...]:
    """A setting that is one positive number, or one for each axis."""
    given = setting(entry, name) or default
    values = given if isinstance(given, tuple) else (given,)
    if not all(type(each) is int and each > 0 for each in values):
        raise LaunchError(f"settings.{name}: expected whole numbers from 1, not {given!r}")
    return values * axes if len(values) == 1 else values


def axis_of(entry: LibraryEntry, operand: Operand) -> int | None:
    """The setting `dim`, if the tensor has that axis."""
    axis = dict(entry.settings).get("dim", -1)
    return axis if type(axis) is int and -len(operand.shape) <= axis < len(operand.shape) else None

"""Records a library's call as an operator, from the tensors that it reads and writes."""

import math
import struct
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.device.recording import RecordedOperator
from kernelcast.capture.programs.calls.handles import UndescribedError, require
from kernelcast.capture.programs.calls.libraries import run_unseen, spoil
from kernelcast.capture.programs.process import Process
from kernelcast.launch import ELEMENT_BYTES
from kernelcast.launch_files import CopyEntry, LibraryEntry, Operand
from kernelcast.launch_files.operators import OPERAND_BYTES, OperatorKind


@dataclass(frozen=True)
class Tensor:
    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    place: Literal["card", "table", "host"] = "card"
    """A table at the address holds a pointer for each index of the first dimension."""

    @property
    def extent(self) -> int:
        """From its first element to its last."""
        return 1 + sum(abs(s) * (n - 1) for n, s in zip(self.shape, self.strides, strict=True))


Tensors: TypeAlias = Mapping[str, Tensor | None]
"""By their operands' names. None is one that the call does without."""


def is_zero(process: Process, scalar: int, size_bytes: int) -> bool:
    """One on the card is taken not to be."""
    require(scalar, "a scaling factor is null")
    holder = process.device.space.find(scalar)
    if holder and holder.kind == "device":
        return False
    return not any(process.host.get(scalar, f"{size_bytes}B"))


def record(
    process: Process, stream: int, kind: OperatorKind, reads: Tensors, writes: Tensors,
    **settings: object,
) -> None:  # fmt: skip
    """Settings that are None are left out. Pointers are followed when the work is done."""
    read, written = ({k: v for k, v in each.items() if v} for each in (reads, writes))
    if not all(math.prod(each.shape) for each in (*read.values(), *written.values())):
        return
    given = tuple((key, value) for key, value in settings.items() if value is not None)
    entry = LibraryEntry("", process.called, settings=given, kind=kind)
    addresses = (*process.words, *(each.address for each in written.values()))

    def work() -> None:
        process.use_stream(stream)
        try:
            _run(process, entry, read, written)
        except UndescribedError:
            buffers = set(filter(None, map(process.device.space.find, addresses)))
            run_unseen(process, entry.library, buffers)

    process.streams.submit(stream, work)


@dataclass(frozen=True)
class _Placed:
    operand: Operand
    buffer: Allocation
    holders: frozenset[Allocation]
    """Where its elements really are."""


def _run(
    process: Process, entry: LibraryEntry, reads: dict[str, Tensor], writes: dict[str, Tensor]
) -> None:
    read, written = (tuple(_placed(process, *x) for x in each.items()) for each in (reads, writes))
    if (key := (entry, read, written)) not in process.operators:
        operands = (tuple(each.operand for each in side) for side in (read, written))
        process.operators[key] = RecordedOperator(
            replace(entry, reads=next(operands), writes=next(operands)),
            {each.operand.buffer: each.buffer for each in read + written},
        )
    for each in read:
        for holder in each.holders:
            process.device.before_use(holder)
    process.recording.add_operator(process.operators[key], process.streams.replaying)
    spoil(process, (holder for each in written for holder in each.holders))
    for each in written:
        if not each.holders:
            process.recording.add_copy(CopyEntry("to_host", each.buffer.size_bytes))
            process.shared.wait()
            process.recording.add_wait()
            process.device.count_unknown_read()


def _placed(process: Process, name: str, tensor: Tensor) -> _Placed:
    if tensor.place == "table":
        return _gathered(process, name, tensor)
    if tensor.place == "host":
        return _unplaced(process, name, tensor, frozenset())
    size = OPERAND_BYTES[tensor.dtype]
    steps = zip(tensor.shape, tensor.strides, strict=True)
    start = tensor.address + size * sum(min(step, 0) * (count - 1) for count, step in steps)
    holder = _holder(process, start, tensor.extent * size)
    offset, misplaced = divmod(start - holder.address, size)
    if misplaced:
        raise UndescribedError
    if tensor.dtype in ELEMENT_BYTES:
        holder.dtype = holder.dtype or tensor.dtype
    strides = tuple(map(abs, tensor.strides))
    operand = Operand(name, str(holder.address), tensor.dtype, tensor.shape, strides, offset)
    return _Placed(operand, holder, frozenset([holder]))


def _holder(process: Process, address: int, size_bytes: int) -> Allocation:
    found = process.device.space.find(address)
    if not found or address + size_bytes > found.address + found.size_bytes:
        raise UndescribedError
    return found


def _gathered(process: Process, name: str, tensor: Tensor) -> _Placed:
    """The items are spaced evenly: over their part of one allocation, or else back to back."""
    count, size = tensor.shape[0], OPERAND_BYTES[tensor.dtype]
    table = _holder(process, tensor.address, 8 * count)
    contents, span = process.device.contents(table), (tensor.address - table.address, 8 * count)
    if any(contents.unknown.part(*span)):
        raise UndescribedError
    pointers, item = set(struct.unpack(f"{count}Q", contents.data.part(*span))), tensor.strides[1:]
    extent = replace(tensor, strides=(0, *item)).extent
    holders = frozenset(_holder(process, each, extent * size) for each in pointers)
    if len(holders) > 1:
        return _unplaced(process, name, replace(tensor, strides=(extent, *item)), holders)
    step = (max(pointers) - min(pointers)) // size // max(count - 1, 1)
    return _placed(process, name, Tensor(min(pointers), tensor.dtype, tensor.shape, (step, *item)))


def _unplaced(
    process: Process, name: str, tensor: Tensor, holders: frozenset[Allocation]
) -> _Placed:
    size_bytes = tensor.extent * OPERAND_BYTES[tensor.dtype]
    key: Hashable = holders, size_bytes
    buffer = process.unplaced.setdefault(key, Allocation(0, size_bytes))
    return _Placed(Operand(name, name, tensor.dtype, tensor.shape, tensor.strides), buffer, holders)

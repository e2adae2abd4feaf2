"""Which call wrote the data that each call reads. Copies name no buffer, so they are left out."""

import bisect
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelcast.forecaster.edits import Call, Kernel, Work
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.launch_files.operators import OPERAND_BYTES

_CAPTURED_NAME = re.compile(r"b\d+")
_ONLY_FOR_ITS_SHAPE = {"aten::nll_loss_backward": "self"}


@dataclass(eq=False, slots=True)
class Value:
    """What one call leaves in a tensor, or what was there before the first call."""

    operand: Operand
    writer: int | None
    readers: list[int] = field(default_factory=list)
    changed_by: int | None = None
    """The call that changes it in place."""
    outlasts: bool = False
    """Whether a next run of the calls would read it."""


class Read(NamedTuple):
    operand: Operand
    values: tuple[Value, ...]
    """Several where calls have each written a part."""


_Held = tuple[int, int, Value]
_Spans = list[tuple[Operand, int, int]]


class Dataflow:
    def __init__(self, calls: Sequence[Call]) -> None:
        self.reads: list[tuple[Read, ...]] = []
        self.writes: list[tuple[Value, ...]] = []
        """These two are by call."""
        self._held: dict[str, list[_Held]] = defaultdict(list)
        self._inputs: set[str] = set()
        spans: dict[int, list[_Spans]] = {}
        for place, (work, _, _) in enumerate(calls):
            if id(work) not in spans:
                spans[id(work)] = [[(x, *x.span_bytes) for x in own] for own in tensors_of(work)]
            reads, writes = spans[id(work)]
            self.reads.append(tuple([self._read(place, *each) for each in reads]))
            self.writes.append(tuple([self._write(place, *each) for each in writes]))
        for buffer in self._inputs:
            for _, _, value in self._held[buffer]:
                value.outlasts = True

    def producers(self, place: int) -> set[int]:
        values = (value for read in self.reads[place] for value in read.values)
        return {each.writer for each in values if each.writer is not None}

    def _read(self, place: int, operand: Operand, start: int, stop: int) -> Read:
        held = self._held[operand.buffer]
        if not (found := held[_overlap(held, start, stop)]):
            found = held[_overlap(held, start, stop)] = [(start, stop, Value(operand, None))]
            self._inputs.add(operand.buffer)
        for _, _, value in found:
            value.readers.append(place)
        return Read(operand, tuple([value for _, _, value in found]))

    def _write(self, place: int, operand: Operand, start: int, stop: int) -> Value:
        held, value = self._held[operand.buffer], Value(operand, place)
        covered = held[own := _overlap(held, start, stop)]
        for _, _, old in covered:
            is_new = operand.name == "result" and old.readers[-1:] != [place]
            if not is_new and old.changed_by is None:
                old.changed_by = place
        before = [(x, start, old) for x, _, old in covered[:1] if x < start]
        after = [(stop, x, old) for _, x, old in covered[-1:] if x > stop]
        held[own] = [*before, (start, stop, value), *after]
        return value


def _overlap(held: list[_Held], start: int, stop: int) -> slice:
    first = bisect.bisect(held, start, key=lambda each: each[1])
    return slice(first, bisect.bisect_left(held, stop, first, key=lambda each: each[0]))


def tensors_of(work: Work) -> tuple[Sequence[Operand], Sequence[Operand]]:
    """Those that it reads, and those that it writes. A kernel's are named for its parameters."""
    if isinstance(work, LibraryEntry):
        unread = _ONLY_FOR_ITS_SHAPE.get(work.library)
        return [each for each in work.reads if each.name != unread], work.writes
    if not isinstance(work, Kernel):
        return (), ()
    trace, reads, writes = work.step.trace.trace, [], []
    spans = zip(work.step.regions, work.step.shifts_bytes, work.step.footprint, strict=True)
    for region, shift, (buffer, start, stop) in spans:
        own = trace.allocations[region]
        dtype = own.dtype if own.dtype in OPERAND_BYTES else "u8"
        size = OPERAND_BYTES[dtype]
        if stop - start >= size:
            shape = ((stop - start) // size,)
            operand = Operand(own.name, str(buffer), dtype, shape, (1,), (start + shift) // size)
            reads += [operand] * (region in trace.read)
            writes += [operand] * (region in (trace.stored or trace.written))
    return reads, writes


def described(operand: Operand, work: Work) -> str:
    """With the name that its user knows it by, if there is one."""
    text = f"{operand.dtype}[{', '.join(map(str, operand.shape))}]"
    if operand.buffer.isidentifier() and not _CAPTURED_NAME.fullmatch(operand.buffer):
        return f"'{operand.buffer}' ({text})"
    if not isinstance(work, Kernel):
        return text
    return f"'{operand.name}' ({text})" if " " not in operand.name else f"{operand.name} ({text})"

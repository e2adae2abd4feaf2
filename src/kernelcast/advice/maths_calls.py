"""Finds the maths library's functions in compiled code, where they are mostly inlined.

Each is known by one telling instruction, and is taken to be the code around that in the flow of
values on its line. So no source is needed, and every language's calls are found alike. The source
only tells them from those that another function makes, as `atan2f` divides.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelcast.advice.dataflow import Dataflow
from kernelcast.advice.source_text import SourceText
from kernelcast.sass.opcodes import Unit
from kernelcast.sass.routines import Routine
from kernelcast.support.arrays import Array
from kernelcast.trace import Trace

_RECIPROCAL = re.compile(r"I2F\S*\.RP\b")
_RECIPROCAL_SIZE, _STEPS_TO_RECIPROCAL = 9, 7
"""An integer division starts with its divisor's reciprocal, which may be made outside the loop."""
_LEAD = 6
_OWN_UNITS = (*(unit for unit in Unit if unit <= Unit.SFU), Unit.UNIFORM, Unit.BRANCH)


class _Signature(NamedTuple):
    mark: str
    size: int
    """The inline instructions that an ordinary argument runs, as CUDA 13 compiles them."""
    routine: str = "^$"


_SIGNATURES = {
    "pow": _Signature(r"FFMA.* 0\.(?:12022458|01249298)", 78),
    "double pow": _Signature(r"CALL.*__internal_accurate_pow", 24, "accurate_pow"),
    "sine": _Signature(r"FSETP.* 105615\b", 24),
    "double sine": _Signature(r"CALL.*trig_reduction_slowpathd", 6, "trig_reduction"),
    "log": _Signature(r"FFMA.* 0\.14084610", 26),
    "tanh": _Signature(r"FMUL.* 2\.88539004", 16),
    "exp": _Signature(r"FFMA\.RM.* 12582913\b", 8),
    "division": _Signature(r"FCHK", 8, r"div_rn_\w*f32"),
    "reciprocal": _Signature(r"ISETP\.GT\.U32.* 0x1ffffff,", 8, r"rcp_rn_\w*f32"),
    "sqrt": _Signature(r"ISETP\.GT\.U32.* 0x727fffff,", 8, r"_sqrt_rn_\w*f32"),
    "double division": _Signature(r"FSETP.* 6\.58276836", 14, r"div_(?:rn_)?f64"),
    "integer division": _Signature(
        r"IMAD\.HI\.U32 R\d+, R[\w.]+, U?R[\w.]+, RZ$|CALL.*_(?:div|rem)_[su]\d\d",
        12,
        r"_(?:div|rem)_[su]\d\d",
    ),
}
_SPELLINGS = {
    "pow": "pow",
    "sine": "sin|cos|sincos|tan",
    "log": "log|log2|log10",
    **{name: name for name in ("tanh", "exp", "sqrt")},
}
_UNSIGNED_SIZE = 7
"""Of a division of unsigned integers, which has no signs to mend."""


def spelled(function: str, names: Iterable[str]) -> list[str]:
    """Those of the library's names that stand for a function."""
    pattern = _SPELLINGS.get(function.removeprefix("double "), "")
    return [name for name in names if re.fullmatch(f"(?:{pattern})f?", name)]


@dataclass(frozen=True)
class Calls:
    """Of one function. The arrays mark instructions."""

    function: str
    marks: Array
    """One for each call."""
    inline: Array
    apart: Array
    """Its routine, or its slow path, as far as that is executed."""
    slow_calls: float
    """By warps: how many of the calls go there."""

    @property
    def instructions(self) -> Array:
        return np.asarray(self.inline | self.apart)


def maths_calls(
    trace: Trace, dataflow: Dataflow, routines: list[Routine], source: SourceText
) -> Iterator[Calls]:
    code, runs = trace.kernel.code, trace.totals.executions
    units = np.array([each.op.unit for each in code])
    in_double = (units == Unit.FP64) | np.array(["F64" in each.op.modifiers for each in code])
    free = (runs > 0) & np.isin(units, _OWN_UNITS) & np.array([not i.op.space for i in code])
    free &= np.array([i.op.opcode not in ("BAR", "EXIT", "VOTE", "REDUX") for i in code])
    for routine in routines:
        free[list(routine.instructions)] = False
    for function, signature in _SIGNATURES.items():
        marks = _matching(trace, free, re.compile(signature.mark))
        marks, size = [i for i in marks if _is_the_users(source, function, i)], signature.size
        if function == "integer division":
            marks = [i for i in marks if code[i].targets or _reciprocal(dataflow, i) is not None]
        apart, slow_calls = np.zeros_like(free), 0.0
        for routine in (each for each in routines if re.search(signature.routine, each.name)):
            apart[list(routine.instructions)] = True
            slow_calls += runs[routine.instructions[0]]
        for mark in marks if function == "sine" else ():
            if path := _reduction(trace, dataflow, mark):
                apart[path], slow_calls = True, slow_calls + runs[path[0]]
        if not marks:
            continue
        free &= ~apart
        own = free & ~(in_double & (not function.startswith("double")))
        starts = []
        if function == "integer division":
            own &= units != Unit.FP32
            starts = list(filter(None, {_reciprocal(dataflow, mark) for mark in marks}))
            is_plain = not any(re.search(signature.routine, each.name) for each in routines)
            if is_plain and all("U32" in code[each].op.modifiers for each in starts):
                size = _UNSIGNED_SIZE
        inline = _grown(trace, dataflow, own, marks, size)
        inline |= _grown(trace, dataflow, own, starts, _RECIPROCAL_SIZE)
        free &= ~inline
        marked = np.isin(np.arange(len(code)), marks)
        yield Calls(function, marked, inline, apart & (runs > 0), slow_calls)


def _is_the_users(source: SourceText, function: str, mark: int) -> bool:
    if not (names := source.maths_at(mark)):
        return True
    if function.removeprefix("double ") in _SPELLINGS:
        return bool(spelled(function, names))
    return bool(re.search("[/%]", source.expanded_at(mark)))


def _matching(trace: Trace, among: Array, pattern: re.Pattern[str]) -> list[int]:
    code = trace.kernel.code
    return [i for i in np.flatnonzero(among).tolist() if pattern.search(code[i].op.text)]


def _reciprocal(dataflow: Dataflow, index: int) -> int | None:
    return dataflow.ancestor(
        index, lambda op: bool(_RECIPROCAL.search(op.text)), _STEPS_TO_RECIPROCAL
    )


def _grown(trace: Trace, dataflow: Dataflow, free: Array, marks: list[int], size: int) -> Array:
    """The nearest `size` instructions for each mark, which are then no longer `free`."""
    code, runs, found = trace.kernel.code, trace.totals.executions, np.zeros_like(free)
    found[marks], free[marks] = True, False

    def take(mark: int, index: int) -> bool:
        as_often = runs[mark] / 2 < runs[index] <= 1.01 * runs[mark]
        if taken := bool(free[index] and as_often and code[index].location == code[mark].location):
            found[index], free[index] = True, False
        return taken

    for mark in marks:
        own = [mark]
        for index in own:
            producers = dataflow.producers[index]
            # The parts of a call may have nothing in common but its arguments.
            beside = (
                x for each in producers for x in dataflow.consumers[each] if abs(x - mark) < size
            )
            for near in (*dataflow.consumers[index], *producers, *beside):
                own += [near] * (len(own) < size and take(mark, near))
        # Jumps, and what brings a warp's lanes together after them, have no values.
        if any(code[index].op.opcode in ("BRA", "CALL") for index in own):
            for near in range(max(min(own) - _LEAD, 0), min(max(own) + size, len(code))):
                if code[near].op.unit is Unit.BRANCH and not code[near].op.reads:
                    take(mark, near)
    return found


def _reduction(trace: Trace, dataflow: Dataflow, mark: int) -> list[int]:
    """The instructions that reduce a large angle: the side of the mark's branch that has FP64."""
    code, flow = trace.kernel.code, trace.kernel.flow
    ends = {block.stop - 1: number for number, block in enumerate(flow.blocks)}
    forks = [ends[each] for each in dataflow.consumers[mark] if each in ends]
    if not forks or len(sides := flow.blocks[forks[0]].successors) != 2:
        return []
    if not all(trace.totals.executions[flow.blocks[side].start] for side in sides):
        return []

    def reached(start: int) -> set[int]:
        seen, pending = {forks[0]}, [start]
        while pending:
            if (number := pending.pop()) not in seen:
                seen.add(number)
                pending += flow.blocks[number].successors
        return seen

    first, second = map(reached, sides)
    for side, own in zip(sides, (first - second, second - first), strict=True):
        blocks = (flow.blocks[n] for n in sorted(own, key=lambda n: n != side))
        path = [index for block in blocks for index in range(block.start, block.stop)]
        if any("F64" in code[index].op.modifiers for index in path):
            return path
    return []

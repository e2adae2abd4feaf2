"""What the user calls the array that an instruction reaches."""

import re

import numpy as np

from kernelcast.advice.source_text import SourceText
from kernelcast.emulator.access_costs import FIRST_LINE, LINES, SECTOR_BITS
from kernelcast.sass.opcodes import LOADS, Space
from kernelcast.support.arrays import Array
from kernelcast.timing.memory.placement import LINE_REGION_BITS
from kernelcast.toolchain.names import demangle, without_static_prefix
from kernelcast.trace import Trace
from kernelcast.workload.numba_arrays import python_parameter

_NUMBERED = re.compile(r"argument (\d+)")


def regions_of(trace: Trace) -> Array:
    """By instruction: the allocation that a global access reaches, or else 0."""
    timeline, found = trace.timeline, np.zeros(len(trace.kernel.code), np.int64)
    reaching = timeline.patterns[..., LINES] > 0
    first = (timeline.patterns[..., FIRST_LINE] * reaching).max(1)[timeline.access_pattern]
    made = reaching.sum(1).astype(bool)[timeline.access_pattern]
    entries = timeline.lines[first[made]]
    found[timeline.access_instruction[made]] = entries >> SECTOR_BITS + LINE_REGION_BITS
    known = (found > 0) & (found < len(trace.allocations)) & (trace.totals.space == Space.GLOBAL)
    return np.asarray(found * known)


def array_name(trace: Trace, source: SourceText, index: int, region: int) -> str | None:
    """A name of the code's is in backquotes."""
    op, space, binary = trace.kernel.code[index].op, trace.totals.space[index], trace.kernel.binary
    if space == Space.CONSTANT:
        place = op.sources[-1]
        held = [each for each in binary.constants if each.bank == place.bank]
        named = [each for each in held if f"{_plain(each.name)}[" in source.at(index)]
        there = [each for each in held if 0 <= place.value - each.offset < each.size]
        name = next(
            (_plain(each.name) for each in [x for x in there if x in named] or named or there), None
        )
    elif space in (Space.SHARED, Space.LOCAL):
        names = source.arrays_at(index, space == Space.SHARED, stored=op.opcode not in LOADS)
        name = "` or `".join(names)
    else:
        return _allocation_name(trace, source, region) if region else None
    return name and f"`{name}`"


def _allocation_name(trace: Trace, source: SourceText, region: int) -> str:
    """Compiled code has no names for its parameters, so they come from its source."""

    def declared(found: re.Match[str]) -> str:
        number = int(found[1]) - 1
        if source.language == "numba":
            number = python_parameter(trace.kernel.binary.symbol, number)
        name = source.parameter_name(number)
        return f"`{name}`" if name else f"argument {number + 1}"

    name = trace.allocations[region].name
    return _NUMBERED.sub(declared, name) if " " in name else f"`{_plain(name)}`"


def _plain(symbol: str) -> str:
    return demangle(without_static_prefix(symbol)).name.rpartition("::")[2]

"""The compiler's own subroutines, such as the slow path of division.

They come from no line of the source, and a listing gives them the kernel's closing brace.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kernelcast.sass.flow import Flow
from kernelcast.sass.instruction import Instruction

_NAME = re.compile(r"(?:^|\$)(__(?:cuda|internal|nv)_[a-z]\w+)$")


@dataclass(frozen=True)
class Routine:
    name: str
    instructions: tuple[int, ...]
    callers: tuple[int, ...]
    """The most deeply nested first."""


def routines(code: Sequence[Instruction], flow: Flow) -> list[Routine]:
    """Each after those that call it."""
    calls: dict[int, list[int]] = {}
    for number in flow.rank:
        block = flow.blocks[number]
        op = code[block.stop - 1].op
        if block.calls and op.opcode == "CALL" and _NAME.search(op.sources[-1].text):
            calls.setdefault(block.calls[0], []).append(number)
    found = []
    for entry in sorted(calls, key=lambda entry: -len(flow.reached(entry, into_calls=True))):
        body = (flow.blocks[number] for number in sorted(flow.reached(entry, into_calls=False)))
        calls[entry].sort(key=lambda n: -sum(n in loop.body for loop in flow.loops.values()))
        callers = tuple(flow.blocks[number].stop - 1 for number in calls[entry])
        name = _NAME.findall(code[callers[0]].op.sources[-1].text)[0]
        found.append(Routine(name, tuple(i for b in body for i in range(b.start, b.stop)), callers))
    return found


def at_calling_lines(code: tuple[Instruction, ...], flow: Flow) -> tuple[Instruction, ...]:
    """With each routine on the line of its most deeply nested call."""
    placed = list(code)
    for routine in routines(code, flow):
        for index in routine.instructions:
            placed[index] = code[index]._replace(location=placed[routine.callers[0]].location)
    return tuple(placed)

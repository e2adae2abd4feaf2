"""Calls that the trace does not follow: which function they reach, and what it returns."""

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.trace.arguments import RUNTIME_FUNCTIONS
from kernelcast.trace.machine import Machine
from kernelcast.trace.memory import HEAP
from kernelcast.trace.values import INTEGER_DATA, KNOWN, Array, to_words

_RESULT = 4
"""R4 and R5 hold a function's first argument, and then its result."""
_HEAP_BYTES = 1 << 32


def callee(machine: Machine, op: Operation, lanes: Array) -> str | None:
    """The driver's function, or None for one of the kernel's own behind a pointer."""
    target = op.sources[0]
    if target.text in RUNTIME_FUNCTIONS:
        return target.text
    if "REL" in op.modifiers:
        return None
    address = machine.read(target)
    names = (name for name, own in RUNTIME_FUNCTIONS.items() if (lanes & (address == own)).any())
    return next(names, None)


def set_result(machine: Machine, name: str | None, lanes: Array) -> None:
    """`malloc` gives each thread its own piece of the heap. Other results are unknown."""
    words, taint = machine.values[_RESULT : _RESULT + 2], INTEGER_DATA
    if name == "malloc":
        size = words[0].astype(np.int64) + 15 & -16
        first = machine.blocks[machine.block_of_row] * machine.program.launch.threads_per_block
        words, taint = to_words(HEAP + (first + machine.thread) * size % _HEAP_BYTES, 2), KNOWN
    for register, word in enumerate(words, _RESULT):
        machine.set(register, word, taint, lanes)

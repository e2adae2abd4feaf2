"""Where the values of a traced kernel come from, and what they are for."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.sass.opcodes import ATOMICS, STORES, Space
from kernelcast.sass.operands import Kind
from kernelcast.support.arrays import Array
from kernelcast.trace import Trace

_DATA = (Space.GLOBAL, Space.SHARED, Space.LOCAL, Space.GENERIC)


def is_move(op: Operation) -> bool:
    return op.opcode in ("MOV", "UMOV", "CS2R", "R2UR") or "MOV" in op.modifiers


class Dataflow:
    """Among the instructions that are executed. Arrays are by instruction."""

    def __init__(self, trace: Trace) -> None:
        self._flow, self._ops = trace.kernel.flow, [each.op for each in trace.kernel.code]
        self._executed = trace.totals.executions > 0
        blocks = self._flow.blocks
        live = [n for n, block in enumerate(blocks) if self._executed[block.start]]
        self._following = self._flow.following(live)

    @functools.cached_property
    def producers(self) -> dict[int, list[int]]:
        """For each register that an instruction reads, its last writer in the order of the code."""
        writer: dict[int, int] = {}
        found = {}
        for index in np.flatnonzero(self._executed).tolist():
            op = self._ops[index]
            read = op.reads | op.writes * (op.guard is not None)
            found[index] = [writer[bit] for bit in _bits(read) if bit in writer]
            writer |= dict.fromkeys(_bits(op.writes), index)
        return found

    @functools.cached_property
    def consumers(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {index: [] for index in self.producers}
        for index, producers in self.producers.items():
            for producer in producers:
                found[producer].append(index)
        return found

    def ancestor(self, index: int, wanted: Callable[[Operation], bool], steps: int) -> int | None:
        """The nearest such instruction among those that feed this one."""
        level = {index}
        for _ in range(steps):
            level = {producer for each in level for producer in self.producers[each]}
            if found := [each for each in level if wanted(self._ops[each])]:
                return max(found)
        return None

    @functools.cached_property
    def from_data(self) -> Array:
        """Which instructions read a value that was computed from loaded data."""
        return self.fed_by(np.array([op.space in _DATA for op in self._ops]))

    def fed_by(self, origins: Array) -> Array:
        """Which instructions read the results of these, or what is computed from them."""
        found = np.zeros(len(self._ops), bool)

        def through(index: int, marked: int) -> int:
            op = self._ops[index]
            found[index] |= bool(op.reads & marked)
            if origins[index] or op.reads & marked:
                return marked | op.writes
            return marked if op.guard else marked & ~op.writes

        self._settle(through, self._following, 1)
        return found

    @functools.cached_property
    def for_results(self) -> Array:
        """Which instructions compute a value that is stored, and not only an address or a count."""
        found = np.zeros(len(self._ops), bool)
        preceding: dict[int, set[int]] = {number: set() for number in self._following}
        for number, successors in self._following.items():
            for successor in successors:
                preceding[successor].add(number)

        def through(index: int, needed: int) -> int:
            op = self._ops[index]
            wanted, needed = op.writes & needed, needed if op.guard else needed & ~op.writes
            if op.opcode in STORES or op.opcode in ATOMICS:
                for source in op.sources:
                    needed |= source.registers * (source.kind is Kind.REGISTER)
            elif wanted and not op.space:
                found[index], needed = True, needed | op.reads
            return needed

        self._settle(through, preceding, -1)
        return found

    def _settle(
        self, through: Callable[[int, int], int], onward: dict[int, set[int]], direction: int
    ) -> None:
        """Passes sets of registers through the blocks until none grows."""
        entering, pending = dict.fromkeys(onward, 0), dict.fromkeys(sorted(onward)[::-direction])
        while pending:
            block = self._flow.blocks[number := pending.popitem()[0]]
            registers = entering[number]
            for index in range(block.start, block.stop)[::direction]:
                registers = through(index, registers)
            for other in onward[number]:
                if registers & ~entering[other]:
                    entering[other] |= registers
                    pending[other] = None


def _bits(registers: int) -> Iterator[int]:
    while registers:
        yield (bit := registers.bit_length() - 1)
        registers ^= 1 << bit

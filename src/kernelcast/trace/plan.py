"""What the runner does in each basic block, worked out once for a kernel."""

import enum
import functools
import re
from dataclasses import dataclass

from kernelcast.sass import opcodes
from kernelcast.sass.flow import Ending, Loop
from kernelcast.sass.instruction import Operation
from kernelcast.sass.opcodes import Space
from kernelcast.sass.operands import NONE, Kind
from kernelcast.trace.folds import LoopFacts
from kernelcast.trace.periodic import periodic_conditions
from kernelcast.trace.slices import Slicer, address_registers

_SLOW_PATH = re.compile(r"__cuda_sm\w*(slowpath|mediumpath|_full)")
_IDLE = ("BRA", "BSYNC", "BREAK", "NOP", "EXIT", "MEMBAR", "ERRBAR", "CGAERRBAR")
"""A debug build puts fences before its `EXIT`."""


ASYNCHRONOUS = (
    opcodes.BULK_COPIES | opcodes.MBARRIER | opcodes.TENSOR_MEMORY_MMA | opcodes.REMOTE_STORES
)


class Purpose(enum.Enum):
    SCOUT = enum.auto()
    """Two threads from each of many blocks: how much they do, and where they reach."""
    SAMPLE = enum.auto()
    """Whole blocks: every branch and address."""
    EXECUTE = enum.auto()
    """Whole blocks and every result, with no loop skipped."""


def is_recorded(op: Operation) -> bool:
    """Whether each execution leaves an access in the timeline."""
    if op.space is Space.CONSTANT:
        return op.sources[-1].register != NONE
    return bool(op.space) or op.opcode == "BAR" or op.opcode in ASYNCHRONOUS


def halves(op: Operation) -> bool:
    """Whether it shifts right by one bit."""
    return op.opcode == "SHF" and "R" in op.modifiers and op.sources[1].value == 1


def _may_draw(op: Operation) -> bool:
    """Whether it adds an integer to global memory and returns what was there."""
    if op.opcode not in ("ATOM", "ATOMG") or not op.writes or op.sources[1].text == "RZ":
        return False
    adds = "ADD" in op.modifiers or "INC" in op.modifiers
    return adds and not any(m.lstrip("B").startswith("F") for m in op.modifiers)


@dataclass(frozen=True)
class LoopPlan:
    facts: LoopFacts
    erratic: bool
    """An exit depends on floats or on memory, so steady counters do not tell when it comes."""
    counts_in_memory: bool
    """An exit depends on memory that the loop itself changes."""
    watches_global: bool
    pipelined: bool
    """It waits on mbarriers, so other warps must make the same trips."""
    around_pipeline: bool
    """It does so in an inner loop, as a persistent kernel's loop over tiles does."""


class TracePlan:
    def __init__(self, slicer: Slicer, purpose: Purpose, data_given: bool) -> None:
        self.kernel, self.purpose, self._slicer = slicer.kernel, purpose, slicer
        code, flow = self.kernel.code, self.kernel.flow
        if purpose is Purpose.SCOUT:
            watched = [
                i
                for i, x in enumerate(code)
                if x.op.space in (Space.GLOBAL, Space.GENERIC) or x.op.opcode in opcodes.BULK_COPIES
            ]
            followed = [Space.LOCAL]
        else:
            watched = [i for i, x in enumerate(code) if is_recorded(x.op)]
            followed = [Space.LOCAL, Space.SHARED, *[Space.GLOBAL] * data_given]
        roots = {
            i: code[i].op.reads
            if code[i].op.opcode in ASYNCHRONOUS
            else address_registers(code[i].op)
            for i in watched
        }
        exact = purpose is Purpose.EXECUTE
        self.slice = slicer.everything() if exact else slicer.program(roots, followed)
        chosen = self.slice.needed.union(watched)
        self.instructions = [
            [
                (index, code[index], index in self.slice.needed)
                for index in range(block.start, block.stop - (block.ending is not Ending.FALL))
                if index in chosen
            ]
            for block in flow.blocks
        ]
        self.loops_around = [
            [header for header, loop in flow.loops.items() if number in loop.body]
            for number in range(len(flow.blocks))
        ]
        self.reads_shared = any(
            code[i].op.space in (Space.SHARED, Space.GENERIC) and code[i].op.writes
            for i in self.slice.needed
        )
        self.asynchronous = any(instruction.op.opcode in ASYNCHRONOUS for instruction in code)
        self.loop = functools.cache(self._loop)
        self.polls = functools.cache(self._polls)
        self.recurses = functools.cache(self._recurses)
        self.periodic = functools.cache(self._periodic)
        self._queues = {} if exact else {h: found for h in flow.loops if (found := self._draws(h))}
        # The compiler may copy a loop's first draw ahead of it.
        places = {code[i].location for found in self._queues.values() for i in found}
        self.draws = frozenset(
            i for i in self.slice.needed if code[i].location in places and _may_draw(code[i].op)
        )
        """The atomics with which a persistent kernel takes its next piece of work."""

    def data_sets_trips(self) -> bool:
        """Whether what is loaded may end a loop or a recursion, so that any block could be long."""
        ways_out = [i for loop in self.kernel.flow.loops.values() for i in self._ways_out(loop)]
        spaces = {self.kernel.code[i].op.space for i in self._slicer.before(ways_out).needed}
        return self.kernel.binary.recursive or bool(spaces - {Space.NONE, Space.CONSTANT})

    def is_cold(self, number: int) -> bool:
        """Whether a block leads straight to a failed assertion, a trap or a `printf`."""
        ending, last = self._leads_to(number)
        return ending in (Ending.EXTERNAL, Ending.TRAP) and last.guard is None

    def only_exits(self, number: int) -> bool:
        """Whether a block does nothing but jump on to the end, as a debug build's `return` does."""
        code, blocks = self.kernel.code, self.kernel.flow.blocks
        while not self.loops_around[number]:
            block = blocks[number]
            idle = all(x.op.opcode in _IDLE for x in code[block.start : block.stop])
            if not idle or len(block.successors) + (block.ending is Ending.EXIT) != 1:
                return False
            if block.ending is Ending.EXIT:
                return True
            (number,) = block.successors
        return False

    def is_slow_path(self, number: int) -> bool:
        """Whether it leads to the routine for the special cases of a division or a square root.

        So does the trap with which ptxas guards the release of tensor memory.
        """
        ending, last = self._leads_to(number)
        rare = _SLOW_PATH.search(last.text) or "guardrail_trap" in last.text
        return ending is Ending.CALL and bool(rare)

    def _recurses(self, number: int) -> bool:
        """Whether a block can lead, within its function, to a call that can lead back to itself."""
        blocks = self.kernel.flow.blocks
        return any(
            block in self._reached(callee, into_calls=True)
            for block in self._reached(number, into_calls=False)
            if blocks[block].ending is Ending.CALL
            for callee in blocks[block].targets
        )

    def _reached(self, number: int, into_calls: bool) -> set[int]:
        blocks, seen, pending = self.kernel.flow.blocks, set[int](), [number]
        while pending:
            if (block := pending.pop()) not in seen:
                seen.add(block)
                pending += blocks[block].successors + blocks[block].targets * into_calls
        return seen

    def _leads_to(self, number: int) -> tuple[Ending, Operation]:
        blocks = self.kernel.flow.blocks
        while blocks[number].ending is Ending.FALL:
            number = blocks[number].successors[0]
        return blocks[number].ending, self.kernel.code[blocks[number].stop - 1].op

    def _polls(self, header: int) -> bool:
        """Whether the loop waits for another thread: a lock, a flag or a compare-and-swap."""
        ops = [self.kernel.code[index].op for index in self.loop(header).facts.exits]
        if any(op.space is Space.SHARED for op in ops) and any(
            x.op.opcode == "ATOMS" and "ARRIVE" in x.op.modifiers for x in self.kernel.code
        ):
            return True
        return any(
            op.opcode in opcodes.ATOMICS or "STRONG" in op.modifiers or "SR_CLOCK" in op.text
            for op in ops
        )

    def _periodic(self, header: int) -> frozenset[int]:
        code, flow = self.kernel.code, self.kernel.flow
        loop, body = flow.loops[header], []
        for number in sorted(loop.body, key=flow.rank.__getitem__):
            body += [(index, instruction.op) for index, instruction, _ in self.instructions[number]]
            if (block := flow.blocks[number]).ending is not Ending.FALL:
                body.append((block.stop - 1, code[block.stop - 1].op))
        facts = self.loop(header).facts
        found = periodic_conditions(body, facts.live, facts.inner_bounds)
        return found.difference(self._ways_out(loop))

    def _draws(self, header: int) -> list[int]:
        """The atomic additions whose results end the loop, directly or through shared memory."""
        code, loop = self.kernel.code, self.kernel.flow.loops[header]
        inside = [i for number in loop.body for i, _, needed in self.instructions[number] if needed]
        if not (adding := [index for index in inside if _may_draw(code[index].op)]):
            return []
        ways_out = self._ways_out(loop)
        deciding = self._slicer.exits(loop, ways_out).needed
        if any(code[index].op.opcode == "LDS" for index in deciding):
            stores = [index for index in inside if code[index].op.opcode == "STS"]
            deciding = self._slicer.exits(loop, ways_out + stores).needed
        return [index for index in adding if index in deciding]

    def _loop(self, header: int) -> LoopPlan:
        code, flow = self.kernel.code, self.kernel.flow
        loop = flow.loops[header]
        exits = self._slicer.exits(loop, self._ways_out(loop)).needed
        inner = [x for x in flow.loops.values() if x.header in loop.body - {header}]
        inner_exits = frozenset().union(
            *(self._slicer.exits(x, self._ways_out(x)).needed for x in inner)
        )
        bounds = self._slicer.exits(loop, [index for x in inner for index in self._ways_out(x)])
        ops = [code[index].op for index in exits]
        read = {op.space for op in ops} - {Space.NONE, Space.CONSTANT, Space.LOCAL}
        if header in self._queues and all(op.opcode not in ("LD", "LDG") for op in ops):
            read = set()
        written = {
            instruction.op.space
            for block in loop.body
            for _, instruction, needed in self.instructions[block]
            if needed and instruction.op.opcode in opcodes.STORES | opcodes.ATOMICS
        }
        pairs = frozenset(
            operand.register
            for block in loop.body
            for _, instruction, _ in self.instructions[block]
            for operand in instruction.op.sources
            if operand.width == 2 and operand.kind in (Kind.REGISTER, Kind.MEMORY)
        )
        return LoopPlan(
            LoopFacts(
                header, self.slice.live[header], exits, inner_exits, bounds.live[header], pairs
            ),
            erratic=bool(read) or any(op.opcode in ("FSETP", "DSETP", "HSETP2") for op in ops),
            counts_in_memory=bool(read & written),
            watches_global=bool(read - {Space.SHARED}),
            pipelined=self._waits(loop),
            around_pipeline=any(self._waits(x) and not self._retries(x) for x in inner),
        )

    def _waits(self, loop: Loop) -> bool:
        return any(self.kernel.flow.blocks[number].ending is Ending.WAIT for number in loop.body)

    def _retries(self, loop: Loop) -> bool:
        """Whether the loop only repeats a wait until it succeeds."""
        deciding = self._slicer.exits(loop, self._ways_out(loop)).needed
        return any("PHASECHK" in self.kernel.code[index].op.modifiers for index in deciding)

    def _ways_out(self, loop: Loop) -> list[int]:
        blocks = self.kernel.flow.blocks
        return [
            blocks[number].stop - 1
            for number in loop.body
            if blocks[number].ending is Ending.EXIT
            or any(s not in loop.body and not self.is_cold(s) for s in blocks[number].successors)
        ]

"""Runs a machine through a kernel.

Lanes at the same basic block run together, whichever warp or block they belong to. The block
that comes first in the flow's order goes first, so lanes that diverged meet again where their
paths join, as they do at the compiler's `BSYNC`.
"""

import numpy as np

from kernelcast.errors import TraceError
from kernelcast.sass import opcodes
from kernelcast.sass.flow import Ending
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.operands import NONE, Kind, Operand
from kernelcast.trace import runtime_calls, textures
from kernelcast.trace.access_costs import AMOUNT, LANES, TARGET
from kernelcast.trace.accesses import Accesses
from kernelcast.trace.barriers import Barriers
from kernelcast.trace.branches import ending_recursion, taken_lanes
from kernelcast.trace.bulk import BulkCopies
from kernelcast.trace.execution import execute
from kernelcast.trace.loops import Loops
from kernelcast.trace.machine import Machine
from kernelcast.trace.mbarriers import Mbarriers
from kernelcast.trace.notes import Notes
from kernelcast.trace.plan import Purpose, TracePlan, halves
from kernelcast.trace.queues import Queues
from kernelcast.trace.remote_stores import store_remotely
from kernelcast.trace.tensor_memory import record_product
from kernelcast.trace.timeline import Recorder, Timeline
from kernelcast.trace.values import INTEGER_DATA, KNOWN, TRUE, Array, signed, tainted

_DEEPEST_CALL = 256


class Runner:
    def __init__(self, machine: Machine, plan: TracePlan, notes: Notes, most_effort: float) -> None:
        self.machine, self.plan, self.notes = machine, plan, notes
        self.recorder = Recorder(machine.shape)
        self._exact = plan.purpose is Purpose.EXECUTE
        self.accesses = Accesses(machine, self.recorder, notes, self._exact)
        self.loops = Loops(self.accesses, plan, most_effort)
        self.queues = Queues(machine, notes)
        self._code, self._flow = plan.kernel.code, plan.kernel.flow
        self._ready: dict[int, Array] = {}
        self._spinning: dict[int, Array] = {}
        self._barriers = Barriers(machine)
        self._mbarriers = Mbarriers(machine, self.recorder)
        self._bulk = BulkCopies(self.accesses, self._mbarriers, self._exact or plan.reads_shared)
        self._depth = np.zeros(machine.shape, np.int32)
        self._call_sites: list[Array] = []
        self._guarded: dict[str, tuple[Array, Array, Array]] = {}

    def run(self) -> Timeline:
        machine, flow, loops = self.machine, self._flow, self.loops
        unit = 1 + machine.thread.size / 4096
        self._go(-1, 0, machine.alive)
        with np.errstate(all="ignore"):
            while self._ready or self._wake():
                number = min(self._ready, key=flow.rank.__getitem__)
                lanes = self._ready.pop(number)
                loops.effort += unit * (len(self.plan.instructions[number]) + 3)
                if loops.effort > loops.most_effort:
                    raise loops.endless(number)
                if number not in flow.loops or loops.begin_iteration(number, lanes):
                    self._step(number, lanes)
                else:
                    self._spinning[number] = lanes | self._spinning.get(number, False)
        return self.recorder.finish(machine.blocks, machine.warps)

    def _step(self, number: int, lanes: Array) -> None:
        block = self._flow.blocks[number]
        self.recorder.step(number, lanes)
        self.loops.instructions += block.stop - block.start
        around = self.plan.loops_around[number]
        for index, instruction, needed in self.plan.instructions[number]:
            op = instruction.op
            active = lanes if op.guard is None else self._guard(index, op.guard, lanes)
            doubt = KNOWN if op.guard is None or not needed else self.machine.taint(op.guard)
            if op.space:
                self._access(index, instruction, active, needed)
            elif op.opcode in opcodes.BULK_COPIES:
                self._bulk.run(index, instruction, active)
            elif op.opcode in opcodes.MBARRIER:
                self._mbarriers.run(index, instruction, active)
            elif op.opcode in opcodes.REMOTE_STORES:
                store_remotely(self.accesses, self._mbarriers, index, instruction, active)
            elif op.opcode in opcodes.TENSOR_MEMORY_MMA:
                record_product(self.accesses, index, instruction, active)
            else:
                if around and op.opcode in ("ISETP", "UISETP"):
                    self.loops.note_comparison(index, instruction, active, around)
                elif around and halves(op):
                    self.loops.note_halving(index, instruction, active, around)
                execute(self.machine, instruction, active, self.notes, self._exact)
            if doubt is not KNOWN and index not in self.plan.slice.confined:
                self.machine.mark(op.destinations, doubt, lanes)
        if block.ending is Ending.FALL:
            self._go(number, number + 1, lanes)
        else:
            self._transfer(number, lanes)

    def _access(self, index: int, instruction: Instruction, lanes: Array, needed: bool) -> None:
        if index in self.loops.watched:
            self.loops.note_outcome(index, lanes)
        if instruction.op.opcode in opcodes.FETCHES:
            return textures.fetch(self.accesses, index, instruction, lanes, needed)
        drawn = index in self.plan.draws and self.queues.draw(instruction, lanes)
        self.accesses.run(index, instruction, lanes, needed and not drawn)

    def _guard(self, index: int, guard: Operand, lanes: Array) -> Array:
        """The lanes that a predicated instruction runs in; the same array for the same inputs."""
        machine, instruction = self.machine, self._code[index]
        taint = machine.taint(guard) & INTEGER_DATA
        if tainted(taint, lanes) and (instruction.op.space or index in self.plan.slice.confined):
            if instruction.op.space:
                self.notes.guess(
                    "an access depends on integers that were not given; assumed to happen",
                    instruction,
                )
            return lanes & np.where(taint, True, machine.read(guard))
        value = TRUE if guard.register == NONE else machine.values[guard.register]
        last = self._guarded.get(guard.text)
        if last is None or last[0] is not lanes or last[1] is not value:
            test = machine.read(guard)
            last = self._guarded[guard.text] = lanes, value, lanes if test.all() else lanes & test
        return last[2]

    def _transfer(self, number: int, lanes: Array) -> None:
        machine, block = self.machine, self._flow.blocks[number]
        instruction = self._code[block.stop - 1]
        test = taken_lanes(machine, self.plan, number, lanes, self.loops.visits, self.notes)
        if self.plan.kernel.binary.recursive:
            test = ending_recursion(
                machine, self.plan, number, lanes, self._depth, test, self.notes
            )
        taken = lanes if test is TRUE else lanes & test
        if block.stop - 1 in self.loops.watched:
            self.loops.note_outcome(block.stop - 1, taken)
        count, total = np.count_nonzero(taken), np.count_nonzero(lanes)
        if block.ending is Ending.BARRIER and machine.whole_warps:
            pattern, columns = self.recorder.new_pattern()
            columns[:, TARGET], columns[:, AMOUNT] = self._barriers.operands(instruction)
            columns[:, LANES] = taken.sum(1)
            self.recorder.access(block.stop - 1, pattern)
        if block.ending is Ending.WAIT and not count and machine.whole_warps:
            self._mbarriers.new_pattern(block.stop - 1, taken)
        if count < total:
            self._go(number, number + 1, lanes ^ taken if count else lanes)
        if not count:
            return
        lanes = lanes if count == total else taken
        match block.ending:
            case Ending.BRANCH:
                self._go(number, block.targets[0], lanes)
            case Ending.SWITCH:
                self._switch(number, instruction, lanes)
            case Ending.CALL:
                self._call(number, instruction, lanes)
            case Ending.RETURN:
                self._return(lanes)
            case Ending.EXTERNAL:
                self._call_outside(number, instruction, lanes)
            case Ending.BARRIER:
                alone = not (self._ready or self._spinning or self._mbarriers.waiting)
                if self._barriers.arrive(instruction, number + 1, lanes, alone):
                    self._go(number, number + 1, lanes)
            case Ending.WAIT:
                if self._mbarriers.wait(block.stop - 1, instruction, number + 1, lanes):
                    self._go(number, number + 1, lanes)
            case Ending.TRAP:
                self._fault("the kernel traps here", instruction, lanes)
            case _:
                machine.alive = machine.alive & ~lanes

    def _call_outside(self, number: int, instruction: Instruction, lanes: Array) -> None:
        callee = runtime_calls.callee(self.machine, instruction.op, lanes)
        if callee == "__assertfail":
            return self._fault("this assertion fails", instruction, lanes)
        if self._exact and callee != "vprintf":
            raise TraceError(f"{instruction.where}: cannot follow `{instruction.op.text}`")
        self.notes.add("a call to printf, malloc or through a pointer is not timed", instruction)
        runtime_calls.set_result(self.machine, callee, lanes)
        self._go(number, number + 1, lanes)

    def _fault(self, what: str, instruction: Instruction, lanes: Array) -> None:
        """An error, unless a guess may have led the lanes here; then they only stop."""
        if self.plan.purpose is not Purpose.SCOUT and not self.notes.guessed_data:
            raise TraceError(f"{instruction.where}: {what} with these arguments; check them")
        self.machine.alive = self.machine.alive & ~lanes

    def _go(self, source: int, target: int, lanes: Array) -> None:
        if (loop := self._flow.loops.get(target)) and source not in loop.body:
            self.loops.enter(target)
        if (there := self._ready.get(target)) is not None:
            lanes = lanes | there
        if lanes is not (alive := self.machine.alive) and not self._ready.keys() - {target}:
            lanes = alive if np.count_nonzero(lanes) == np.count_nonzero(alive) else lanes
        self._ready[target] = lanes

    def _switch(self, number: int, instruction: Instruction, lanes: Array) -> None:
        block, sources = self._flow.blocks[number], instruction.op.sources
        offset = sum(int(o.value) for o in sources if o.kind is Kind.IMMEDIATE)
        register = next(o for o in sources if o.kind is Kind.REGISTER)
        if tainted(self.machine.taint(register), lanes):
            self.notes.guess("a switch on data that was not given; assumed random", instruction)
        address = signed(self.machine.read(register)) + offset + instruction.address + 16
        for target in dict.fromkeys(block.targets):
            going = lanes & (address == self._code[self._flow.blocks[target].start].address)
            if going.any():
                self._go(number, target, going)
                lanes = lanes ^ going
        if lanes.any():
            if not block.targets:
                raise TraceError(f"{instruction.where}: cannot follow an indirect branch")
            self.notes.guess("a jump table could not be read; assumed its last case", instruction)
            self._go(number, block.targets[-1], lanes)

    def _call(self, number: int, instruction: Instruction, lanes: Array) -> None:
        blocks, pointer = self._flow.blocks, instruction.op.sources[0]._replace(width=1)
        if pointer.kind is not Kind.REGISTER:
            return self._enter(number, blocks[number].targets[0], instruction, lanes)
        offset, known = self.machine.read(pointer), self.machine.taint(pointer) == KNOWN
        for target in blocks[number].targets:
            going = lanes & known & (offset == self._code[blocks[target].start].address)
            if going.any():
                self._enter(number, target, instruction, going)
                lanes = lanes ^ going
        if lanes.any():
            self._call_outside(number, instruction, lanes)

    def _enter(self, number: int, target: int, instruction: Instruction, lanes: Array) -> None:
        for depth in np.flatnonzero(np.bincount(self._depth[lanes])):
            if depth == _DEEPEST_CALL:
                raise TraceError(
                    f"{instruction.where}: calls nest more than {_DEEPEST_CALL} deep. If the depth "
                    "depends on a buffer, pass its contents as a .npy file"
                )
            if depth == len(self._call_sites):
                self._call_sites.append(np.zeros(lanes.shape, np.int32))
            self._call_sites[depth][lanes & (self._depth == depth)] = number
        self._depth += lanes
        self._go(-1, target, lanes)

    def _return(self, lanes: Array) -> None:
        self._depth -= lanes
        for depth, sites in enumerate(self._call_sites):
            leaving = lanes & (self._depth == depth)
            for site in np.flatnonzero(np.bincount(sites[leaving])):
                self._go(int(site), int(site) + 1, leaving & (sites == site))

    def _wake(self) -> bool:
        """No lane can run: complete barriers, or let waiting loops look again."""
        held = [*self._spinning.values(), *(entry.lanes for entry in self._mbarriers.waiting)]
        released = self._barriers.release(held) + self._mbarriers.release()
        if not released and not self._spinning:
            released = self._break_deadlock()
        for resume, lanes in released:
            self._go(resume - 1, resume, lanes)
        spinning, self._spinning = self._spinning, {}
        for header, lanes in spinning.items():
            self._go(header, self.loops.resume(header, lanes), lanes)
        return bool(self._ready)

    def _break_deadlock(self) -> list[tuple[int, Array]]:
        """An error, unless a guess or a skipped loop may have brought it about."""
        certain = not self.recorder.folds and not self.notes.guessed_data
        if self._mbarriers.waiting:
            if certain and self._mbarriers.stuck:
                raise TraceError(
                    f"{self._mbarriers.waiting[0].instruction.where}: this mbarrier can never "
                    "complete; check its count of arrivals, the bytes that it expects against the "
                    "tensor maps' boxes, and the cluster's size"
                )
            return self._mbarriers.release(outcome=not certain)
        if certain and self._barriers.waiting:
            raise TraceError(
                f"{self._barriers.waiting[0].instruction.where}: this barrier can never "
                "complete, as too few threads reach it; check its count and the block size"
            )
        return self._barriers.release((), force=True)

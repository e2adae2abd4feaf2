"""mbarriers. The trace counts their arrivals and bytes, and numbers their phases in each block.

The timeline then says which phase each signal belongs to and which one each wait needs, so the
simulation has only to time them. The scout's threads wait for nothing.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kernelcast.sass.instruction import Instruction, Operation
from kernelcast.sass.operands import Kind
from kernelcast.trace.access_costs import LANES, TARGET
from kernelcast.trace.machine import Machine
from kernelcast.trace.spaces import OFFSET_MASK
from kernelcast.trace.timeline import Recorder
from kernelcast.trace.values import FALSE, KNOWN, TRUE, ZERO, Array

NO_PHASE = -1
_MOST_FAILURES = 3
"""A wait may be only a peek, so it fails a few times before the barrier counts as stuck."""


@dataclass
class _State:
    expected: int
    pending: int
    phase: int
    """The number of the phase under way, unique in its block."""
    bytes_due: int = 0
    parity: int = 0
    completed: int = NO_PHASE


@dataclass
class _Wait:
    instruction: Instruction
    resume: int
    lanes: Array
    needs: dict[int, tuple[_State | None, int]]
    """By row: the barrier, and the parity of the phase that must be over."""
    pattern: Array


class Mbarriers:
    def __init__(self, machine: Machine, recorder: Recorder) -> None:
        self.machine, self.recorder = machine, recorder
        self.waiting: list[_Wait] = []
        self._states: dict[tuple[int, int], _State] = {}
        self._phases: Counter[int] = Counter()
        self._failures = 0

    @property
    def stuck(self) -> bool:
        return self._failures >= _MOST_FAILURES

    def run(self, index: int, instruction: Instruction, lanes: Array) -> None:
        """Initialise a barrier, or arrive on it."""
        machine, op = self.machine, instruction.op
        if not machine.whole_warps:
            return
        pattern = self.new_pattern(index, lanes)
        registers = [operand for operand in op.sources if operand.kind is Kind.REGISTER]
        value = machine.read(registers[-1]._replace(width=1)) if registers else ZERO
        parities = np.zeros((machine.shape[0], 1), np.uint32)
        for row, address, threads, total in self._by_address(op, lanes, value):
            slot = row // machine.warps
            if "EXCH" in op.modifiers:
                count = 0x100000 - (total // threads >> 1 & 0xFFFFF)
                self._states[slot, address & OFFSET_MASK] = _State(
                    count, count, self._new_phase(slot)
                )
            elif state := self.find(slot, address):
                parities[row] = state.parity << 31
                arrivals, more_bytes = _effect(op, threads, total)
                state.expected -= arrivals * ("OPTOUT" in op.modifiers)
                self.signal(pattern[row], slot, address, arrivals, more_bytes)
        for destination in op.destinations:
            machine.write(destination, [ZERO, parities], KNOWN, lanes)

    def new_pattern(self, index: int, lanes: Array) -> Array:
        number, pattern = self.recorder.new_pattern()
        pattern[:, TARGET], pattern[:, LANES] = NO_PHASE, lanes.sum(1)
        self.recorder.access(index, number)
        return pattern

    def find(self, slot: int, address: int) -> _State | None:
        return self._states.get((self.machine.peer(slot, address >> 24), address & OFFSET_MASK))

    def signal(self, row: Array, slot: int, address: int, arrivals: int, more_bytes: int) -> None:
        """`row` is the pattern's row for the warp that signals, from the block `slot`."""
        if (state := self.find(slot, address)) is None:
            return
        home = self.machine.peer(slot, address >> 24)
        if home == slot:
            row[TARGET] = state.phase
        self._failures = 0
        state.pending -= arrivals
        state.bytes_due += more_bytes
        if state.pending <= 0 and state.bytes_due == 0:
            state.completed, state.phase = state.phase, self._new_phase(home)
            state.parity ^= 1
            state.pending = max(state.pending + state.expected, 1)

    def wait(self, index: int, instruction: Instruction, resume: int, lanes: Array) -> bool:
        """Whether `lanes` go straight on."""
        machine, op = self.machine, instruction.op
        if machine.whole_warps:
            parity = machine.read(op.sources[-1]._replace(width=1)) >> 31
            needs = {
                row: (self.find(row // machine.warps, address), int(total > 0))
                for row, address, _, total in self._by_address(op, lanes, parity)
            }
            entry = _Wait(instruction, resume, lanes, needs, self.new_pattern(index, lanes))
            if not all(map(_is_over, needs.values())):
                self.waiting.append(entry)
                return False
            self._finish(entry, list(needs), TRUE)
        else:
            machine.write(op.destinations[0], TRUE, KNOWN, lanes)
        return True

    def release(self, outcome: bool | None = None) -> list[tuple[int, Array]]:
        """The lanes whose phases are over, by basic block; or all lanes, with `outcome`."""
        self._failures += outcome is False
        released = []
        for entry in self.waiting:
            rows = [
                row for row, need in entry.needs.items() if outcome is not None or _is_over(need)
            ]
            if rows:
                going = self._finish(entry, rows, FALSE if outcome is False else TRUE)
                released.append((entry.resume, going))
        self.waiting = [entry for entry in self.waiting if entry.needs]
        return released

    def _finish(self, entry: _Wait, rows: list[int], result: Array) -> Array:
        for row in rows:
            state, _ = entry.needs.pop(row)
            entry.pattern[row, TARGET] = state.completed if state else NO_PHASE
        going = entry.lanes
        if entry.needs:
            going = going & np.isin(np.arange(going.shape[0]), rows)[:, None]
            entry.lanes = entry.lanes ^ going
        self.machine.write(entry.instruction.op.destinations[0], result, KNOWN, going)
        return going

    def _new_phase(self, slot: int) -> int:
        self._phases[slot] += 1
        return self._phases[slot] - 1

    def _by_address(self, op: Operation, lanes: Array, value: Array) -> list[tuple[int, ...]]:
        """(row, address, how many lanes, the sum of their values) for each barrier named."""
        place = next(operand for operand in op.sources if operand.kind is Kind.MEMORY)
        address, found = self.machine.address(place), list[tuple[int, ...]]()
        rows = np.arange(lanes.shape[0])
        address = np.broadcast_to(address, lanes.shape)
        while lanes.any():
            first = address[rows, lanes.argmax(1)]
            alike = lanes & (address == first[:, None])
            table = np.stack([rows, first, alike.sum(1), (value * alike).sum(1, dtype=np.int64)], 1)
            found += map(tuple, table[table[:, 2] > 0].tolist())
            lanes = lanes ^ alike
        return found


def _is_over(need: tuple[_State | None, int]) -> bool:
    state, parity = need
    return state is None or state.parity != parity


def _effect(op: Operation, threads: int, total: int) -> tuple[int, int]:
    """Arrivals and expected bytes. `A1TR`, the default, is one arrival and a register's bytes."""
    if op.opcode == "ARRIVES":
        return threads * ("ARVCNT" in op.modifiers), 0
    if op.opcode == "UTCBAR":
        return 1, 0
    if "ARRIVE" not in op.modifiers:
        return 0, 0
    form = next((m for m in op.modifiers if len(m) == 4 and m[0] + m[2] == "AT"), "A1TR")
    # `T1` holds the phase open for a later `ARRIVES`; the trace's copies are done by then.
    return {"1": threads, "R": total}.get(form[1], 0), {"R": total, "X": -total}.get(form[3], 0)

"""Loads, stores and atomics: records what each costs, and moves the data where it is needed."""

import numpy as np

from kernelcast.sass import opcodes
from kernelcast.sass.instruction import Instruction, Operation
from kernelcast.sass.opcodes import Space
from kernelcast.sass.operands import NONE, Kind, Operand
from kernelcast.sass.signatures import access_bytes, matrix_count
from kernelcast.trace import atomics, spaces
from kernelcast.trace.access_costs import AMOUNT, LANES, SPACE, WAVEFRONTS
from kernelcast.trace.machine import Machine
from kernelcast.trace.meanings import View
from kernelcast.trace.meanings.lanes import LANES as LANE_NUMBERS
from kernelcast.trace.meanings.lanes import from_lane, transpose_matrix
from kernelcast.trace.notes import Notes
from kernelcast.trace.timeline import Recorder
from kernelcast.trace.values import (
    INTEGER_DATA,
    KNOWN,
    ZERO,
    Array,
    Taint,
    constant,
    join,
    signed,
    tainted,
    to_words,
)

_ON_CHIP = (Space.SHARED, Space.LOCAL)
REMOTE = "an access to another block's shared memory; timed as one to the block's own"
_SCATTERED = "an address depends on data that was not given; assumed random within its buffer"


class Accesses:
    """Runs one machine's memory instructions."""

    def __init__(self, machine: Machine, recorder: Recorder, notes: Notes, exact: bool) -> None:
        self.machine, self.recorder, self.notes, self.exact = machine, recorder, notes, exact
        self.origins: dict[int, Array] = {}
        """For the scout: each row's first global address by instruction, or -1."""
        self.known_reads = 0
        """Loads so far that brought in data which the user gave."""
        self._clustered = machine.whole_warps and machine.program.launch.cluster != (1, 1, 1)
        self._measured: dict[tuple[object, ...], tuple[int, Array, Array, Array]] = {}
        """Patterns by the identity of their inputs, which are kept so that no `id` is reused."""

    def run(self, index: int, instruction: Instruction, lanes: Array, needed: bool) -> None:
        op, machine = instruction.op, self.machine
        if op.space is Space.CONSTANT:
            return self._constant(index, op, lanes, needed)
        place = op.sources[op.opcode == "LDGSTS"]
        size, taint = access_bytes(op.opcode, op.modifiers), machine.taint(place)
        if guessed := taint is not KNOWN and tainted(taint, lanes):
            self.notes.guess(_SCATTERED, instruction)
        if not needed and op.space in _ON_CHIP:
            return self._record_on_chip(index, op, place, size, lanes)
        address = machine.address(place)
        if op.opcode == "LDGSTS":
            return self._copy(index, op, address, taint, lanes, needed)
        parts = spaces.resolve(address, lanes) if op.space is Space.GENERIC else [(op.space, lanes)]
        for number, (space, part) in enumerate(parts):
            at = address if space is Space.GLOBAL else address & spaces.OFFSET_MASK
            if guessed and space is Space.GLOBAL:
                at = machine.program.memory.confine(address, taint)
            elif op.space is Space.GENERIC and space is Space.SHARED and self._clustered:
                at = spaces.in_cluster(machine, address)
                if (part & (at >> 32 != 0)).any():
                    self.notes.add(REMOTE, instruction)
            if number == 0:
                self._record(index, op, space, at, size, part)
            if needed and part.any():
                self._move(op, space, at, size, taint, part)

    def note_origin(self, index: int, address: Array, lanes: Array) -> None:
        known = self.origins.get(index, np.int64(-1))
        self.origins[index] = np.where((known < 0) & lanes, address, known)

    def _record_on_chip(
        self, index: int, op: Operation, place: Operand, size: int, lanes: Array
    ) -> None:
        """Unrolled code reaches from one base at many offsets, which only rotate the banks."""
        values = self.machine.values
        base = ZERO if place.register == NONE else values[place.register]
        shared = op.space is Space.SHARED
        offset = int(place.value) & 3 if shared else place.value
        uniform = ZERO if shared or place.uniform == NONE else values[place.uniform]
        key = (id(base), id(lanes), id(uniform), offset, op.opcode, op.modifiers, place.suffix)
        if found := self._measured.get(key):
            return self.recorder.access(index, found[0])
        if len(self._measured) > 512:
            self._measured.clear()
        address = self.machine.address(place) & spaces.OFFSET_MASK
        number, _ = self._record(index, op, op.space, address, size, lanes)
        self._measured[key] = number, base, lanes, uniform

    def _record(
        self, index: int, op: Operation, space: Space, address: Array, size: int, lanes: Array
    ) -> tuple[int, Array]:
        if not self.machine.whole_warps:
            if space is Space.GLOBAL:
                self.note_origin(index, address, lanes)
            return 0, ZERO
        number, pattern = self.recorder.new_pattern()
        merging = 2 if space is Space.SHARED and op.opcode in ("LD", "LDS") else 1
        if op.opcode in ("LDSM", "STSM"):
            lanes = lanes & (8 * matrix_count(op.modifiers) > LANE_NUMBERS)
        elif op.opcode in opcodes.ATOMICS and "POPC" not in op.modifiers:
            merging = 0
        self.recorder.measure(pattern, space, address, lanes, size, merging)
        if space is Space.SHARED and index not in self.recorder.conflicts:
            self.recorder.note_conflict(index, pattern, address, lanes, size)
        self.recorder.access(index, number)
        return number, pattern

    def _move(
        self, op: Operation, space: Space, address: Array, size: int, taint: Taint, lanes: Array
    ) -> None:
        machine = self.machine
        if op.opcode in ("LDSM", "STSM"):
            return self._matrices(op, address, taint, lanes)
        if op.opcode in opcodes.ATOMICS:
            return self._atomic(op, space, address, size, lanes)
        loading = op.opcode in opcodes.LOADS
        operands = [
            o for o in (op.destinations if loading else op.sources) if o.kind is Kind.REGISTER
        ]
        words = [
            operand.register + i if operand.register != NONE else NONE
            for operand in (
                operands[1::-1] if size == 32 and loading else operands[: -(-size // 16)]
            )
            for i in range(operand.width)
        ]
        for i, register in enumerate(words):
            at = address + 4 * i if i else address
            if not loading:
                value = ZERO if register == NONE else machine.values[register]
                marks = KNOWN if register == NONE else machine.taints[register]
                spaces.store(machine, space, at, min(size, 4), value, marks | taint, lanes)
            elif register != NONE:
                value, marks = spaces.load(machine, space, at, min(size, 4), lanes)
                self.known_reads += space is Space.GLOBAL and not tainted(marks, lanes)
                machine.set(register, _extended(op, value), marks | taint, lanes)

    def _constant(self, index: int, op: Operation, lanes: Array, needed: bool) -> None:
        machine, source = self.machine, op.sources[-1]
        if needed:
            load_constant(machine, op, lanes)
        if machine.whole_warps and source.register != NONE:
            offset = np.sort(np.where(lanes, machine.constant_offset(source), -1), 1)
            number, pattern = self.recorder.new_pattern()
            pattern[:, SPACE], pattern[:, LANES] = Space.CONSTANT, lanes.sum(1)
            pattern[:, WAVEFRONTS] = np.count_nonzero(np.diff(offset, prepend=-1), 1)
            pattern[:, AMOUNT] = offset[:, -1]
            self.recorder.access(index, number)

    def _copy(
        self, index: int, op: Operation, source: Array, taint: Taint, lanes: Array, needed: bool
    ) -> None:
        """`LDGSTS`. With `.ZFILL`, the source address's low bits count the bytes to leave zero."""
        machine, size = self.machine, access_bytes(op.opcode, op.modifiers)
        unread = source & size - 1
        source = machine.program.memory.confine(source - unread, taint)
        reading = (
            lanes & machine.read(op.sources[-1]) if op.sources[-1].kind is Kind.PREDICATE else lanes
        )
        target = machine.address(op.sources[0]) & spaces.OFFSET_MASK
        _, pattern = self._record(index, op, Space.GLOBAL, source, size, reading)
        if machine.whole_warps:
            written = np.zeros_like(pattern)
            self.recorder.measure(written, Space.SHARED, target, lanes, size, 1)
            pattern[:, AMOUNT] = written[:, WAVEFRONTS]
        for offset in range(0, size if needed else 0, 4):
            value, marks = spaces.load(machine, Space.GLOBAL, source + offset, 4, reading)
            kept = np.where(reading, np.clip(size - unread - offset, 0, 4), 0)
            value = value & ((1 << 8 * kept) - 1).astype(np.uint32)
            spaces.store(machine, Space.SHARED, target + offset, 4, value, marks * reading, lanes)

    def _matrices(self, op: Operation, address: Array, taint: Taint, lanes: Array) -> None:
        """`LDSM` and `STSM`: lane 8m + r names row r of matrix m, which lanes 4r to 4r + 3 hold."""
        machine, lane = self.machine, LANE_NUMBERS[:, : lanes.shape[1]]
        transposed = "MT88" in op.modifiers
        operand = op.destinations[0] if op.opcode == "LDSM" else op.sources[1]
        for matrix in range(operand.width):
            at = from_lane(address, 8 * matrix + (lane >> 2), lanes.shape) + (lane & 3) * 4
            if op.opcode == "LDSM":
                value, marks = spaces.load(machine, Space.SHARED, at, 4, lanes)
                value = transpose_matrix(op, lanes, value) if transposed else value
                machine.set(operand.register + matrix, value, marks | taint, lanes)
            else:
                value = machine.read(operand, View.WORDS)[matrix]
                value = transpose_matrix(op, lanes, value) if transposed else value
                spaces.store(machine, Space.SHARED, at, 4, value, machine.taint(operand), lanes)

    def _atomic(self, op: Operation, space: Space, address: Array, size: int, lanes: Array) -> None:
        machine = self.machine
        if "CAST" in op.modifiers and not self.exact:
            # A retry loop: warps rarely collide, but the lanes of one warp always do.
            spaces.store(machine, space, address, 4, ZERO, INTEGER_DATA, lanes)
            return self._succeed(op, atomics.first_at_each_address(address, lanes), lanes)
        if "ARRIVE" in op.modifiers and not self.exact:
            # An Ampere mbarrier. Its phase is left unknown, so that waits on it succeed at once.
            spaces.store(machine, space, address + 4, 4, ZERO, INTEGER_DATA, lanes)
            for destination in op.destinations:
                machine.write(destination, [ZERO, ZERO], INTEGER_DATA, lanes)
            return None
        data = [operand for operand in op.sources if operand.kind is Kind.REGISTER]
        operands = [machine.read(operand) for operand in data] or [constant(1)]
        words = [
            spaces.load(machine, space, address + i, 4, lanes) for i in range(0, min(size, 8), 4)
        ]
        taint = words[0][1] | (machine.taint(data[-1]) if data else KNOWN)
        before = words[0][0] if len(words) == 1 else join(words[0][0], words[1][0])
        place = spaces.shared_offset(machine, address) if space is Space.SHARED else address
        flat = [np.broadcast_to(x, lanes.shape)[lanes] for x in (place, before, *operands)]
        found, final = np.zeros((2, *lanes.shape), before.dtype)
        if np.all(taint) and "ADD" not in op.modifiers:
            found[lanes] = final[lanes] = flat[1]
        else:
            found[lanes], final[lanes] = atomics.apply_in_order(op, flat[0], flat[1], flat[2:])
        for i, word in enumerate(to_words(final, len(words))):
            spaces.store(machine, space, address + 4 * i, 4, word, taint, lanes)
        if "CAST" in op.modifiers:
            return self._succeed(op, found == operands[0], lanes)
        for destination in op.destinations:
            if destination.kind is Kind.REGISTER:
                machine.write(destination._replace(width=len(words)), found, taint, lanes)
            else:
                machine.write(destination, lanes, KNOWN, lanes)

    def _succeed(self, op: Operation, success: Array, lanes: Array) -> None:
        for destination in op.destinations:
            self.machine.write(destination, success, KNOWN, lanes)


def load_constant(machine: Machine, op: Operation, lanes: Array) -> None:
    """`LDC`, `ULDC` and `LDCU`."""
    source, size = op.sources[-1], access_bytes(op.opcode, op.modifiers)
    words = machine.read(source, View.WORDS)
    if size < 4:
        value, _ = machine.program.constants.read(
            source.bank, machine.constant_offset(source), size
        )
        words = [_extended(op, value)]
    machine.write(op.destinations[0], words, machine.taint(source._replace(width=1)), lanes)


def _extended(op: Operation, value: Array) -> Array:
    spare = 24 if "S8" in op.modifiers else 16 if "S16" in op.modifiers else 0
    return (signed(value << spare) >> spare).view(np.uint32) if spare else value

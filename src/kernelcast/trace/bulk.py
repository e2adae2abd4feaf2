"""TMA: bulk copies between global and shared memory, of a run of bytes or of a tensor's box."""

from typing import NamedTuple

import numpy as np

from kernelcast.sass.instruction import Instruction, Operation
from kernelcast.sass.opcodes import BULK_COPIES, LOADS
from kernelcast.sass.operands import Kind, Operand
from kernelcast.trace import tensor_maps
from kernelcast.trace.access_costs import WAVEFRONTS
from kernelcast.trace.accesses import Accesses
from kernelcast.trace.arguments import REGION_BITS
from kernelcast.trace.mbarriers import Mbarriers
from kernelcast.trace.spaces import OFFSET_MASK
from kernelcast.trace.tensor_maps import Layout
from kernelcast.trace.values import Array, signed

_ASSUMED_BOX_BYTES = 16384


class _Operands(NamedTuple):
    """Each is an array with one entry for each row."""

    shared: Array
    barrier: Array
    source: Array
    """The global address, or that of the tensor map."""
    corner: list[Array]
    size_bytes: Array
    receivers: Array
    """The ranks that a multicast reaches, as bits; else 0."""


def is_bulk_load(op: Operation) -> bool:
    return op.opcode == "UTMALDG" or op.modifiers[:2] == ("S", "G")


def reads_memory(op: Operation) -> bool:
    """Whether a memory instruction of any kind only reads the space that it is recorded in."""
    return op.opcode in LOADS or (op.opcode in BULK_COPIES and is_bulk_load(op))


class BulkCopies:
    def __init__(self, accesses: Accesses, mbarriers: Mbarriers, moves_data: bool) -> None:
        self.accesses, self.mbarriers, self.moves_data = accesses, mbarriers, moves_data
        self.machine = accesses.machine
        self._layouts: dict[int, Layout | None] = {}

    def run(self, index: int, instruction: Instruction, lanes: Array) -> None:
        machine, op = self.machine, instruction.op
        given, active = self._operands(op), np.asarray(lanes.any(1))
        if not machine.whole_warps:
            return self.accesses.note_origin(
                index, self._origins(op, given, active)[:, None], lanes
            )
        pattern, loading = self.mbarriers.new_pattern(index, lanes), is_bulk_load(op)
        pieces = {}
        for row in np.flatnonzero(active).tolist():
            slot, barrier = row // machine.warps, int(given.barrier[row])
            layout, corner = self._copy(instruction, given, row)
            address, inside = layout.rows(corner)
            first, last = layout.span(corner)
            pieces[row] = address[inside] + first, last - first
            pattern[row, WAVEFRONTS] = layout.box_bytes // 128
            mask = int(given.receivers[row])
            for rank in [r for r in range(16) if mask >> r & 1] or [int(given.shared[row]) >> 24]:
                if self.moves_data and (layout.address >> REGION_BITS or loading):
                    home = machine.peer(slot, rank) * machine.shared_bytes
                    self._move(op, layout, corner, home, int(given.shared[row]) & OFFSET_MASK)
                if loading:
                    there = barrier & OFFSET_MASK | rank << 24
                    self.mbarriers.signal(pattern[row], slot, there, 0, -layout.box_bytes)
        self.accesses.recorder.list_runs(pattern, pieces)

    def _operands(self, op: Operation) -> _Operands:
        machine = self.machine
        rows = np.zeros(machine.shape[0], np.int64)

        def word(operand: Operand, offset: int) -> Array:
            number = operand.uniform if operand.kind is Kind.MEMORY else operand.register
            value: Array = rows + signed(machine.values[number + offset])[:, 0]
            return value

        near, far = op.sources[1::-1] if op.modifiers[:1] == ("G",) else op.sources[:2]
        extra = next((word(o, 0) for o in op.sources[2:] if o.kind is Kind.REGISTER), rows)
        loading, tensor = is_bulk_load(op), op.opcode.startswith("UTMA")
        corner = [word(near, i) for i in range(1 + loading, near.uniform_width)] if tensor else []
        # A tensor copy has its multicast mask in either half of the word, by compiler version.
        mask = np.where(tensor & (extra >> 16 == 0), extra, extra >> 16)
        receivers = mask & 0xFFFF * ("MULTICAST" in op.modifiers)
        source = word(far, 0) & 0xFFFFFFFF | word(far, 1) << 32
        barrier = word(near, 1) if loading else rows
        return _Operands(word(near, 0), barrier, source, corner, (extra & 0xFFFF) * 16, receivers)

    def _copy(
        self, instruction: Instruction, given: _Operands, row: int
    ) -> tuple[Layout, list[int]]:
        """Any copy as a box of some tensor."""
        source, corner = int(given.source[row]), [int(axis[row]) for axis in given.corner]
        if corner and (layout := self._layout(source)) and len(layout.shape) == len(corner):
            return layout, corner
        size = int(given.size_bytes[row])
        if corner:
            self.accesses.notes.guess(
                "a tensor map was not given; assumed one contiguous box, of the bytes that its "
                "barrier expects. Pass the map as an argument for its true traffic",
                instruction,
            )
            state = self.mbarriers.find(row // self.machine.warps, int(given.barrier[row]))
            size = (
                max(state.bytes_due, 0)
                if state and is_bulk_load(instruction.op)
                else _ASSUMED_BOX_BYTES
            )
            source = int(_made_up_address(given)[row])
        return Layout(source, 1, 0, (size,), (size,), (1,)), [0]

    def _origins(self, op: Operation, given: _Operands, active: Array) -> Array:
        if not given.corner:
            return given.source
        origin = _made_up_address(given)
        for source in np.unique(given.source[active]).tolist()[:64]:
            if layout := self._layout(source):
                offsets = (c * s for c, s in zip(given.corner, layout.strides_bytes, strict=False))
                origin = np.where(given.source == source, sum(offsets, layout.address), origin)
        return origin

    def _layout(self, address: int) -> Layout | None:
        if address not in self._layouts:
            memory = self.machine.program.memory
            region = int(memory.regions(np.array(address)))
            contents, offset = memory.contents(region), address - (region << REGION_BITS)
            raw = (
                contents.data[offset : offset + tensor_maps.MAP_BYTES] if contents else np.zeros(0)
            )
            self._layouts[address] = tensor_maps.decode(raw.tobytes())
        return self._layouts[address]

    def _move(
        self, op: Operation, layout: Layout, corner: list[int], home: int, start: int
    ) -> None:
        machine, memory = self.machine, self.machine.program.memory
        rows, inside = layout.rows(corner)
        first, last = layout.span(corner)
        row_bytes = layout.box[0] * layout.element_bytes
        size = next(size for size in (4, 2, 1) if (first | last | int(rows[0])) % size == 0)
        column = np.arange(0, row_bytes, size)[None, :]
        address, valid = (
            rows[:, None] + column,
            inside[:, None] & (column >= first) & (column < last),
        )
        offset = start + np.arange(rows.size)[:, None] * row_bytes + column
        offset = home + tensor_maps.swizzled(offset, layout.swizzle_bytes) % machine.shared_bytes
        if not valid.size:
            return
        if is_bulk_load(op):
            value, taint = memory.read(address, size, valid)
            machine.shared.write(offset, size, value * valid, taint * valid, valid | True)
        elif "RED" not in op.opcode:
            memory.write(address, size, *machine.shared.read(offset, size), valid)


def _made_up_address(given: _Operands) -> Array:
    """In no allocation, and the same for the same corner, so that blocks still share boxes."""
    mixed = sum(
        (axis * (0x9E3779B1 >> 3 * i) for i, axis in enumerate(given.corner)), given.source & 0x180
    )
    address: Array = (mixed * 0x2545F491 >> 7 & 0x3FFFFF) << 16
    return address

"""TMA: bulk copies of a run of bytes or of a tensor's box. They complete at once."""

from kernelcast.binding.tensor_maps import (
    ADDRESS,
    BOX,
    ELEMENT,
    MAGIC,
    RANK,
    SHAPE,
    STRIDES,
    SWIZZLE,
)
from kernelcast.emulator.access_costs import AMOUNT, SPACE, WAVEFRONTS, list_run
from kernelcast.emulator.core.arithmetic import lowest_bit
from kernelcast.emulator.core.linear import allow_nodes
from kernelcast.emulator.core.mbarriers import find_mbarrier, signal_one
from kernelcast.emulator.core.memory import (
    overwrite,
    peek_bytes,
    read,
    region_of,
    unknown_marks,
    write,
)
from kernelcast.emulator.core.nodes import hold, require, scaled, symbol_of
from kernelcast.emulator.core.reach import (
    begin_pattern,
    count_pattern,
    note_origin,
    note_region,
    pattern_of,
)
from kernelcast.emulator.core.rows import lane_marks, marked_lanes, note, row_marks
from kernelcast.emulator.core.state import (
    ADDRESSES,
    ARGUMENTS,
    CHANNELS,
    CONTROL,
    INTEGER_DATA,
    MOST,
    MOVES_DATA,
    OFFSET_MASK,
    PAIRED,
    WRITES,
    Note,
    State,
    Step,
)
from kernelcast.emulator.core.transfers import forget_node, shared_place
from kernelcast.sass.opcodes import Space
from kernelcast.support.native import fill, helper, subroutine

NEAR, BARRIER, FAR, RECEIVERS, BYTES, CORNER = range(ARGUMENTS, ARGUMENTS + 6)
"""A copy's operands: its shared address, the mbarrier, the global address or that of the tensor
map, the ranks of a multicast, the size of a plain copy, and up to five coordinates."""
_ASSUMED_BOX_BYTES = 16384


@subroutine
def _lay_out(m: State, step: Step, warp: int, lane: int) -> None:
    """Describe any copy as a box of some tensor, in `m.tensor`."""
    tensor, far, size = m.tensor, m.file[FAR, lane], m.file[BYTES, lane]
    if step.extra:
        number, unknown = region_of(far, m.core[0].regions), 0
        for word in range(tensor.size):
            tensor[word], marks = read(m, number, far + 4 * word, 4)
            unknown |= marks
        m.regions[number].steers = 1
        if not unknown and tensor[0] == MAGIC and tensor[RANK] == step.extra:
            return
        note(m, step.instruction, Note.NO_MAP.value)
        # In no allocation, and the same for the same corner, so that blocks still share boxes.
        far, size, slot = far & 0x180, _ASSUMED_BOX_BYTES, m.warps[warp].slot
        for axis in range(step.extra):
            far += m.file[CORNER + axis, lane] * (0x9E3779B1 >> 3 * axis)
        far = (far * 0x2545F491 >> 7 & 0x3FFFFF) << 16
        number = -1 if step.flags & WRITES else find_mbarrier(m, slot, m.file[BARRIER, lane])
        if number >= 0:
            size = max(m.mbarriers[slot, number].bytes_due, 0)
    tensor[0], tensor[RANK], tensor[ELEMENT], tensor[SWIZZLE] = 0, 1, 1, 0
    tensor[ADDRESS], tensor[ADDRESS + 1] = far & 0xFFFFFFFF, far >> 32
    tensor[SHAPE] = tensor[BOX] = size
    tensor[STRIDES], tensor[STRIDES + 1] = 1, 0


@helper
def _corner(m: State, axis: int, lane: int) -> int:
    return int(m.file[CORNER + axis, lane]) if m.tensor[0] else 0


@helper
def _stride(m: State, axis: int) -> int:
    return int(m.tensor[STRIDES + 2 * axis] | m.tensor[STRIDES + 2 * axis + 1] << 32)


@subroutine
def _follow_box(m: State, step: Step, lane: int, copies: bool) -> int:
    """A box that moves must keep its alignment, and be clipped as it is here. Returns its node."""
    tensor, claim, node = m.tensor, (ADDRESSES, int(step.instruction)), 0
    for row in (NEAR, BARRIER, RECEIVERS, BYTES):
        hold(m, (CONTROL, int(step.instruction)), row, 1 << lane)
    hold(m, claim, FAR, (step.extra > 0 or copies) << lane)
    allow_nodes(m, True)
    for channel in range(CHANNELS):
        if not m.core[0].channels >> channel & 1:
            continue
        moved = 0 if step.extra else symbol_of(m, channel, FAR, lane)
        for axis in range(step.extra * (tensor[0] != 0)):
            symbol, at = symbol_of(m, channel, CORNER + axis, lane), _corner(m, axis, lane)
            room = tensor[SHAPE + axis] - tensor[BOX + axis] - at
            free = at >= 0 and room >= 0 and not copies
            require(m, channel, claim, symbol, (-at * free, room * free, 0))
            moved = scaled(m, channel, symbol, _stride(m, axis), moved)
        require(m, channel, claim, moved, (~MOST, MOST, 31))
        node = node if channel else max(moved, 0)
    return node


@subroutine
def _move_row(m: State, step: Step, slot: int, near: int, far: int, span: tuple[int, int]) -> None:
    """One row of the box, of which the bytes in `span` are inside the tensor."""
    core, tensor, number = m.core[0], m.tensor, region_of(far, m.core[0].regions)
    first, last = span
    size, pieces = 1 << min(lowest_bit(first | last | far), 2), max(tensor[SWIZZLE] >> 4, 1)
    for word in range(tensor[BOX] * tensor[ELEMENT] // size):
        offset, inside = near + word * size, first <= word * size < last
        at = shared_place(m, slot, offset ^ (offset >> 7 & pieces - 1) << 4, size)
        if not step.flags & WRITES:
            value, marks = read(m, number, far + word * size, size) if inside else (0, 0)
            marks = lane_marks(row_marks(marks, 0), 0)
            overwrite(m, core.shared + at, core.shared_marks + at, size, value, marks)
            forget_node(m, step, at, size)
        elif inside:
            marks = lane_marks(row_marks(peek_bytes(core.shared_marks + at, size), 0), 0)
            marks |= INTEGER_DATA * step.reach  # a reduction's result is not computed
            write(m, number, far + word * size, size, peek_bytes(core.shared + at, size), marks)
            core.interacts = 1
    core.effort += last - first >> 2


@subroutine
def _walk_box(m: State, step: Step, warp: int, lane: int, origin: int, receivers: int) -> None:
    """List each row's sectors, and copy it to or from the blocks that `receivers` names."""
    tensor, pattern = m.tensor, m.patterns[pattern_of(m, step.site), warp]
    element, at, peers = tensor[ELEMENT], _corner(m, 0, lane), m.slots[m.warps[warp].slot].peers
    first, near = max(-at, 0) * element, m.file[NEAR, lane] & OFFSET_MASK
    last = max(min(tensor[SHAPE] - at, tensor[BOX]) * element, first)
    planes, rows, top, height = 1, 1, 0, 1
    if tensor[RANK] > 1:
        rows, top, height = tensor[BOX + 1], _corner(m, 1, lane), tensor[SHAPE + 1]
    for axis in range(2, tensor[RANK]):
        planes *= tensor[BOX + axis]
    for plane in range(planes):
        far, within, rest = origin, True, plane
        for axis in range(2, tensor[RANK]):
            index, rest = rest % tensor[BOX + axis], rest // tensor[BOX + axis]
            within &= 0 <= _corner(m, axis, lane) + index < tensor[SHAPE + axis]
            far += index * _stride(m, axis)
        for row in range(top, top + rows):
            inside = within and 0 <= row < height
            list_run(far + first, (last - first) * inside, pattern, m.lines)
            for rank in range(16 if receivers else 0):
                if receivers >> rank & 1:
                    _move_row(m, step, peers[rank], near, far, (first, last * inside))
            far, near = far + _stride(m, 1), near + tensor[BOX] * element
    pattern[AMOUNT] = planes * rows
    m.core[0].effort += 30 + planes * rows


@subroutine
def bulk_copy(m: State, step: Step, warp: int, lanes: int) -> None:
    begin_pattern(m, step.site, warp, lanes)
    core, tensor, pattern = m.core[0], m.tensor, m.patterns[pattern_of(m, step.site), warp]
    pattern[SPACE] = m.spaces[step.site] = Space.GLOBAL.value
    if not lanes:
        return
    lane, peers = lowest_bit(lanes), m.slots[m.warps[warp].slot].peers
    _lay_out(m, step, warp, lane)
    origin, size = tensor[ADDRESS] | tensor[ADDRESS + 1] << 32, tensor[ELEMENT]
    unknown = marked_lanes(m, FAR)
    for axis in range(tensor[RANK]):
        origin, size = origin + _corner(m, axis, lane) * _stride(m, axis), size * tensor[BOX + axis]
        unknown |= marked_lanes(m, CORNER + axis) * (step.extra > 0)
    if unknown >> lane & 1:
        note(m, step.instruction, Note.SCATTERED.value)
    number, near = region_of(origin, core.regions), m.file[NEAR, lane]
    region, receivers = m.regions[number], m.file[RECEIVERS, lane] or 1 << (near >> 24 & 15)
    moves, loading = step.flags & MOVES_DATA != 0, not step.flags & WRITES
    # Where the source is all unknown, it is enough to mark the box as such.
    copies = moves and (not loading or region.contents != 0 or region.copied != 0)
    region.steers |= moves and loading
    core.given_reads += copies and loading
    note_origin(m, step.site, warp, origin, _follow_box(m, step, lane, copies), 0)
    note_region(m, step, number)
    _walk_box(m, step, warp, lane, origin, receivers * copies)
    pattern[WAVEFRONTS] = size >> 7
    for rank in range(lowest_bit(receivers) + 1, 16 * loading):
        pattern[WAVEFRONTS] += (size >> 7) * (receivers >> rank & 1)
    for rank in range(16 * loading):
        if not receivers >> rank & 1:
            continue
        start, marks = shared_place(m, peers[rank], near, 4), unknown_marks(region.kind)
        at, room = core.shared_marks + start, core.shared_width - start % core.shared_width
        if moves and not copies:
            fill(at, marks, min(size, room))
            core.effort += size >> 10
        # With a pair, each receiver reports to whichever of its two blocks the barrier names.
        barrier = m.file[BARRIER, lane]
        home = rank & ~1 | barrier >> 24 & 1 if step.flags & PAIRED else rank
        signal_one(m, step, warp, barrier & OFFSET_MASK | home << 24, 0, -size)
    count_pattern(m, step.site, warp, 1)

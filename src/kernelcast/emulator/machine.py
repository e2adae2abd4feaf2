"""A batch of blocks on the compiled core: its arrays, and how a run starts."""

from collections.abc import Iterator

import numpy as np

from kernelcast.binding import tensor_maps
from kernelcast.emulator import access_costs, clusters
from kernelcast.emulator.core import state, waits
from kernelcast.emulator.core.nodes import LEAVES, PROBES
from kernelcast.emulator.core.reach import COSTS, SPARE_LINES
from kernelcast.emulator.core.scheduler import run
from kernelcast.emulator.core.state import MOST, End, Event, State
from kernelcast.emulator.decoder import Code
from kernelcast.emulator.memory import Memory
from kernelcast.emulator.values import CTAID, RANK, TALLY, TID
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array, seldom_filled, zeros
from kernelcast.support.native import bound

DEEPEST_CALL = 256
CLASSIFIED_AT_ONCE = 1 << 14
MOST_ANSWERS = 64
_MBARRIERS = 512
_NODES = 1 << 13
_MOST_STEPS = 1 << 17
_PATTERN_BYTES = 1 << 27
_MOST_LINES = 1 << 24
_BATCH_BYTES = 1 << 28


def _aligned_rows(count: int) -> Array:
    """Each starts on a cache line, as vector loads and stores are slow across two."""
    words = np.zeros(32 * count + 8, np.int64)
    return words[-words.ctypes.data % 64 // 8 :][: 32 * count].reshape(count, 32)


def _own_rows(code: Code, memory: Memory) -> tuple[int, int]:
    """Those for registers, and those for the words of local memory."""
    uses_local = np.isin(code.steps["prim"], (state.Prim.LOAD, state.Prim.STORE, state.Prim.ATOMIC))
    uses_local &= np.isin(code.steps["space"], (Space.LOCAL, Space.GENERIC))
    return len(code.own), max(memory.stack_bytes // 4 * int(uses_local.any()), 1)


def most_blocks(code: Code, memory: Memory) -> int:
    """How many fit in a batch of moderate size."""
    warp_bytes = 256 * sum(_own_rows(code, memory)) + 64 * code.blocks.size
    shared_bytes = 2 * memory.private_offset * code.plan.reads_shared
    own_bytes = (
        memory.launch.warps_per_block * warp_bytes + shared_bytes + 56 * len(code.plan.sites)
    )
    return max(_BATCH_BYTES // own_bytes, 1)


class Machine:
    """Holds up to `slots` blocks. Warp w of the block in slot s is row s × warps + w.

    Arrays are as large as they may ever need to be, as pages that are never touched cost nothing.
    """

    def __init__(self, code: Code, memory: Memory, slots: int, recording: bool = False) -> None:
        self.code, self.memory, self.recording = code, memory, recording
        plan, warps = code.plan, memory.launch.warps_per_block
        rows, blocks, sites = slots * warps, code.blocks.size, len(plan.sites)
        registers, local_words = _own_rows(code, memory)
        common, own = len(code.common), registers + local_words
        width = memory.private_offset + state.PRIVATE_BYTES
        self._shared = np.zeros((2, slots, width), np.uint8)
        most_patterns = _PATTERN_BYTES // (rows * 32) + int(code.blocks["patterns"].max())
        steps, deepest = (
            _MOST_STEPS * recording,
            DEEPEST_CALL if plan.kernel.binary.recursive else 32,
        )

        def integers(*shape: int, dtype: type = np.int64) -> Array:
            return seldom_filled(shape, dtype)

        self.state = m = State(
            core=zeros(state.Core, 1),
            steps=code.steps,
            blocks=code.blocks.copy(),
            loops=code.loops.copy(),
            jumps=code.jumps,
            live_rows=code.live_rows,
            barriers=np.flatnonzero(code.blocks["end"] == End.BARRIER),
            site_pattern=code.site_pattern,
            file=_aligned_rows(common + rows * own),
            marks=integers(common + rows * own),
            warps=zeros(state.Warp, rows),
            slots=zeros(state.Slot, slots),
            ready=integers(blocks, rows, dtype=np.uint32),
            parked=integers(blocks, waits.KINDS, rows, dtype=np.uint32),
            tickets=integers(blocks, rows),
            waits=integers(blocks, rows, dtype=np.int32),
            running=integers(rows),
            depth=integers(rows, 32, dtype=np.int32),
            calls=integers(rows, deepest, 32, dtype=np.int32),
            mbarriers=zeros(state.Mbarrier, slots, _MBARRIERS if plan.asynchronous else 1),
            regions=memory.regions,
            pages=memory.pages,
            tensor=integers(tensor_maps.WORDS),
            counts=np.zeros((rows, blocks, 2)),
            costs=np.zeros((slots, sites, len(COSTS))),
            origins=integers(slots, sites, 3),
            spaces=integers(sites),
            conflicts=integers(sites, 33),
            notes=integers(len(plan.kernel.code)),
            strays=integers(len(plan.kernel.code)),
            banks=integers(*access_costs.BANKS_SHAPE),
            step_block=integers(steps, dtype=np.int32),
            step_pattern=integers(steps, dtype=np.int32),
            lanes=integers(steps, rows, dtype=np.uint8),
            patterns=integers(1 + most_patterns * recording, rows, 8, dtype=np.int32),
            lines=integers(SPARE_LINES + _MOST_LINES * recording),
            symbols=integers(state.CHANNELS, common + rows * own, 32),
            shared_nodes=integers(slots * width // 4, dtype=np.int32),
            moving=integers(common + rows * own),
            limits=integers(state.CHANNELS, 2, len(plan.kernel.code)),
            nodes=zeros(state.Node, _NODES),
            node_table=integers(4 * _NODES, dtype=np.int32),
            deltas=integers(2, _NODES, 32),
            places=integers(3, CLASSIFIED_AT_ONCE),
            verdicts=integers(CLASSIFIED_AT_ONCE // 32, 32),
            wanted=integers(1 + MOST_ANSWERS),
            answers=integers(MOST_ANSWERS, CLASSIFIED_AT_ONCE),
        )
        m.file[:common], m.marks[:common] = code.common, code.common_marks
        self.file = m.file[common:].reshape(rows, own, 32)
        self.marks, self.moving = (each[common:].reshape(rows, own) for each in (m.marks, m.moving))
        self.symbols = m.symbols[:, common:].reshape(-1, rows, own, 32)
        """These four are the warps' own rows, by warp."""
        self.core = core = m.core[0]
        core.common_rows, core.own_rows, core.tally_row = common, own, common + code.own[TALLY]
        core.local_row, core.local_words = common + registers, local_words
        core.warps, core.ranks = warps, memory.launch.blocks_per_cluster
        core.regions, core.arena_pages = len(memory.allocations), len(memory.arena)
        core.arena, core.arena_marks = memory.arena.ctypes.data, memory.arena_marks.ctypes.data
        core.shared, core.shared_marks = (each.ctypes.data for each in self._shared)
        core.shared_bytes, core.shared_width = memory.shared_bytes, width
        core.dynamic_shared = memory.launch.shared_bytes
        declares = plan.kernel.binary.shared_bytes + memory.launch.shared_bytes
        core.shared_limit = memory.private_offset if declares else memory.shared_bytes
        self._idle = m.core[:].copy()
        self._run = bound(run, m)

    @property
    def shared(self) -> Array:
        """The bytes and the marks of the batch's shared memory."""
        return self._shared[:, : self.blocks.size]

    def start(self, blocks: Array) -> None:
        """`blocks` are whole clusters."""
        m, core, launch = self.state, self.core, self.memory.launch
        self.blocks, count, warps = blocks, blocks.size, launch.warps_per_block
        m.core[:][:], m.blocks[:][:], m.loops[:][:] = (
            self._idle,
            self.code.blocks[:],
            self.code.loops[:],
        )
        rows = core.rows = count * warps
        core.recording, core.patterns, core.trusted = self.recording, 1, 1
        core.lowest_local = core.common_rows + core.own_rows
        core.most_effort = core.first_trips = core.patience = core.kept = MOST >> 2
        for each in (m.counts, m.depth, self.marks, self.moving):
            each[:rows] = 0
        for each in (m.costs[:count], m.ready, m.parked, m.notes, m.strays, m.warps[:], m.slots[:]):
            each[:] = 0
        m.origins[:count] = -1
        if self.code.plan.reads_shared or self.code.plan.draws:
            self.shared[:] = 0
            if not self.memory.whole_grid:
                self.shared[1, :, : self.memory.private_offset] = state.INTEGER_DATA

        threads = np.arange(32 * warps).reshape(warps, 32)
        corner, rank = clusters.locate(launch, blocks)
        places = np.unravel_index(
            np.minimum(threads, launch.threads_per_block - 1), launch.block, "F"
        )
        specials = dict(zip(TID, places, strict=True)) | {RANK: rank[:, None, None]}
        for number, place in zip(CTAID, np.unravel_index(blocks, launch.grid, "F"), strict=True):
            specials[number] = place[:, None, None]
        for number in specials.keys() & self.code.own.keys():
            self.file[:rows].reshape(count, warps, -1, 32)[:, :, self.code.own[number]] = specials[
                number
            ]
        members = np.lexsort((rank, corner)).reshape(-1, core.ranks)
        peers = members[np.searchsorted(corner[members[:, 0]], corner)]
        m.slots["peers"][:count] = peers[:, np.arange(16) % core.ranks]
        m.slots["cluster"][:count], m.slots["alive"][:count] = peers[:, 0], launch.threads_per_block
        m.warps["slot"][:rows] = np.arange(rows) // warps

        first = self.code.plan.kernel.flow.rank[0]
        m.ready[first, :rows] = np.tile(
            (threads < launch.threads_per_block) @ (1 << np.arange(32)), count
        )
        entry = m.blocks[first]
        entry.ready, entry.last_row = 1, rows - 1
        m.loops[entry.loop].inside = count * launch.threads_per_block

    def follow_blocks(self, probes: Array) -> None:
        """Have the run say how it depends on its place in the grid. `probes` are the changes of
        `blockIdx` to 32 other blocks, by axis; the first is none."""
        m, rows = self.state, self.core.rows
        self.core.channels, self.core.nodes = 1, LEAVES
        m.shared_nodes[: m.shared_nodes.size * self.code.plan.reads_shared] = 0
        m.node_table[:] = m.nodes[:LEAVES][:] = m.moving[: self.core.common_rows] = 0
        m.nodes["low"][:LEAVES], m.nodes["high"][:LEAVES] = ~MOST, MOST
        for leaf, (number, deltas) in enumerate(zip(CTAID, probes, strict=True), 1):
            node, m.deltas[PROBES, leaf] = m.nodes[leaf], deltas
            node.least, node.most = deltas.min(), deltas.max()
            node.bits = np.bitwise_or.reduce(deltas)
            launch = self.memory.launch
            if number in self.code.own and launch.grid[leaf - 1] > launch.cluster[leaf - 1]:
                row = self.code.own[number]
                self.symbols[0, :rows, row], self.moving[:rows, row] = leaf, 1

    def classify(self, places: Array) -> Array:
        """After a run that followed its blocks: for other blocks, given as `probes` are, a bit for
        each role in which they do the same."""
        m = self.state
        m.wanted[0] = 0
        return np.concatenate(
            [m.verdicts.ravel()[:count].astype(np.int8) for count in self._hold(places)]
        )

    def evaluate(self, places: Array, nodes: Array) -> Array:
        """Likewise, by node and block, the nodes' values."""
        m, found = self.state, [np.zeros((int(0 in nodes), places.shape[1]), np.int64)]
        for first in range(len(found[0]), nodes.size * bool(places.size), MOST_ANSWERS):
            part = nodes[first : first + MOST_ANSWERS]
            m.wanted[0], m.wanted[1 : 1 + part.size] = part.size, part
            found.append(np.hstack([m.answers[: part.size, :n].copy() for n in self._hold(places)]))
        return np.concatenate(found)

    def _hold(self, places: Array) -> Iterator[int]:
        for first in range(0, places.shape[1], CLASSIFIED_AT_ONCE):
            part = places[:, first : first + CLASSIFIED_AT_ONCE]
            self.state.places[:, : part.shape[1]], self.core.classifies = part, part.shape[1]
            self._run()
            self.core.classifies = 0
            yield part.shape[1]

    def run(self) -> Event:
        return Event(self._run())

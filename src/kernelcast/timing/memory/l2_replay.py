"""Replays the first waves of the grid through L2, with the traced blocks' touches moved to each.

The blocks of a wave take turns, so block order and swizzling count. A line stays until about a
capacity's worth of other lines has come in since its last use. Blocks that copy asynchronously can
drift so far apart that they no longer meet in L2. Large replays follow only a sample of DRAM's
pages, in a cache that is smaller by as much.
"""

from typing import NamedTuple

import numpy as np

from kernelcast.emulator.access_costs import SECTOR_BITS, sector_count
from kernelcast.sass.opcodes import ATOMICS
from kernelcast.support.arrays import Array, Int32, Integers, Records, zeros
from kernelcast.support.native import compiled, helper
from kernelcast.timing.memory.drift import drift_shares
from kernelcast.timing.memory.placement import ABSENT, Placement, within
from kernelcast.timing.memory.touches import (
    Folds,
    Touches,
    folds_of,
    line_hash,
    pass_folds,
)
from kernelcast.timing.setting import Setting
from kernelcast.trace.timeline import Timeline

ABSENT_SECTORS, PENDING, FETCHED, DIRTIED, OPENED = range(5)
"""What becomes of fresh sectors: not found; being fetched by another block; read from DRAM; made
dirty; and the pages of DRAM that are opened for those."""
OUTCOMES = 5

_REPLAYED_TOUCHES = 3_000_000
_FOLLOWED_TOUCHES = 300_000
_FOLLOWED_LINES = 1 << 14
_DOUBT_SECTORS = 8
"""In a sample, an access's own outcomes count for half once it has so many sectors."""
_TURN_LINES = 16
"""A warp that has asked for so many lines within a step has let the other warps ask too."""
_NOWHERE = -(1 << 62)
_READS, _WRITES = 1, 2


class _Line:
    tag: int
    filled: int
    """The moment of its last fetch."""
    stamp: float
    sectors: Int32
    """Those present, and above them those dirty."""
    user: Int32
    """The block that used it last."""


class _Page:
    tag: int
    used: float


class _Figures:
    least: float
    width: float
    """Lines leave between `least` and `least + width` lines after their last use."""
    open_lines: float
    """For how many lines' time an opened page serves further reads, or further writes."""
    drift_lines: float
    """How many lines come in between the same step of two blocks that follow each other."""
    stray_lines: float
    """And how many more, on average, between any two."""
    first: int
    block: int
    """These are the wave's first block, and the one whose turn it is."""
    page_bits: int
    fetch_sectors: int
    followed: int
    """Pages whose hash is above this are passed over."""


class _Cache(NamedTuple):
    figures: Records[_Figures]
    lines: Records[_Line]
    pages: Records[_Page]
    clock: Array
    """The number of lines that have come in."""


class _Script(NamedTuple):
    touches: Array
    steps: Integers
    starts: Integers
    """Each turn's step; and by traced block, its first touch in each turn and then its last."""
    stands_for: Integers
    kind: Integers
    column: Integers
    """These two are by access."""
    shifts: Integers
    """By block and column, in sectors."""
    region_lines: Integers


@helper
def fetched_with(mask: int, fetch_sectors: int) -> int:
    """The sectors of a line that DRAM sends when it is asked for these."""
    if fetch_sectors > 1:
        mask |= (mask & 5) << 1 | (mask & 10) >> 1
    return 15 if mask and fetch_sectors > 2 else mask


@helper
def _opens(cache: _Cache, page: int) -> bool:
    entry = cache.pages[line_hash(page * 5 + 3) * cache.pages.size >> 31]
    closed = entry.tag != page or cache.clock[0] - entry.used > cache.figures[0].open_lines
    if closed:
        entry.tag, entry.used = page, cache.clock[0]
    return bool(closed)


@helper
def _reach(cache: _Cache, tag: int, mask: int, kind: int, moment: int, counts: Array) -> None:
    figures, slot = cache.figures[0], line_hash(tag * 3 + 1) * cache.lines.size >> 31
    line, other = cache.lines[slot], cache.lines[slot ^ 1]
    if line.tag != tag and (other.tag == tag or other.stamp < line.stamp):
        line = other
    luck = line_hash(tag * 7 + line.filled) / 0x7FFFFFFF
    lag = abs(figures.block - line.user) * figures.drift_lines + figures.stray_lines
    lag *= 2 * luck * (line.user >= figures.first and line.user != figures.block)
    line.user = figures.block
    if line.tag != tag or cache.clock[0] - line.stamp + lag >= figures.least + luck * figures.width:
        line.tag, line.sectors = tag, 0
        cache.clock[0] += 1
    line.stamp, page, absent = cache.clock[0], tag >> figures.page_bits, mask & ~line.sectors
    counts[OUTCOMES] += sector_count(mask)
    counts[ABSENT_SECTORS] += sector_count(absent)
    if kind & _READS and line.filled == moment:
        counts[PENDING] += sector_count(mask & ~absent)
    if kind & _READS and absent:
        fetched = fetched_with(absent, figures.fetch_sectors) & ~line.sectors
        counts[FETCHED] += sector_count(fetched)
        counts[OPENED] += _opens(cache, 2 * page)
        line.sectors, line.filled = line.sectors | fetched, moment
    if kind & _WRITES and mask & ~(line.sectors >> 4):
        counts[DIRTIED] += sector_count(mask & ~(line.sectors >> 4))
        # Lines leave whole, in the order in which they became dirty.
        counts[OPENED] += line.sectors < 16 and _opens(cache, 2 * page + 1)
        line.sectors |= mask | mask << 4


@compiled
def _replay_wave(
    x: _Script, folds: Folds, first: int, last: int, cache: _Cache, counts: Array
) -> int:
    edge, bits, followed = 0, cache.figures[0].page_bits, cache.figures[0].followed
    for number in range(x.steps.size):
        edge = pass_folds(folds, edge, x.steps[number], cache.clock)
        moment = (first << 32) + number + 1
        for block in range(first, last):
            starts, shifts = x.starts[x.stands_for[block]], x.shifts[block]
            cache.figures[0].first, cache.figures[0].block = first, block
            for at in range(starts[number], starts[number + 1]):
                entry, access = x.touches[at].entry, x.touches[at].access
                shift = shifts[x.column[access]]
                tag = (entry >> SECTOR_BITS) + (shift >> 2)
                masks = 0 if shift == _NOWHERE else (entry & 15) << (shift & 3)
                while masks:
                    own = within(x.region_lines, tag)
                    if masks & 15 and line_hash(own >> bits) <= followed:
                        _reach(cache, own, masks & 15, x.kind[access], moment, counts[access])
                    tag, masks = tag + 1, masks >> 4
    return pass_folds(folds, edge, 1 << 62, cache.clock)


def replay(
    setting: Setting, placement: Placement, touches: Touches, chosen: Array, capacity_bytes: float
) -> Array:
    """By access, from a cold start: the outcomes for each fresh sector of the chosen records."""
    trace, wave = setting.trace, setting.wave_blocks
    total, row = trace.launch.blocks, trace.launch.grid[0]
    by_block = np.bincount(touches.block[chosen], minlength=trace.sample.share.size)
    costs = np.cumsum(by_block[trace.sample.stands_for[: trace.survey.window]])
    # Reuse between waves, or between rows of the grid, shows only from the second one on.
    warm_up = -(-row // wave) * wave if row < total else wave
    affordable = int(np.searchsorted(costs, _REPLAYED_TOUCHES, "right"))
    window = min(costs.size, max(affordable, warm_up + wave * (1 + (affordable > wave))))
    window -= window % wave if wave < window < total else 0
    settled = 0 if window == total else min(max(warm_up, window // 4), window // 2) // wave * wave

    lines, replayed = capacity_bytes / 128, max(costs[window - 1], 1)
    kept = min(1, _FOLLOWED_TOUCHES / replayed, _FOLLOWED_LINES / min(lines, replayed))
    cache = _cache(setting, lines * kept, kept)
    script = _script(setting, placement, touches, chosen, window)
    folds = folds_of(trace.timeline, slice(None))
    drift, stray = drift_shares(setting, touches)
    early, late = np.zeros((2, touches.fresh.size, OUTCOMES + 1))
    for first in range(0, window, wave):
        counts = late if first >= settled else early
        _replay_wave(script, folds, first, min(first + wave, window), cache, counts)
        if not first:  # that wave is in step, and shows what one brings in
            cache.figures[0].drift_lines = drift * cache.clock[0] / wave
            cache.figures[0].stray_lines = stray * cache.clock[0]
    share = (total - settled) / (window - settled)
    return _rates(setting, touches, early + late * share, _DOUBT_SECTORS * share * (1 - kept))


def _cache(setting: Setting, lines: float, kept: float) -> _Cache:
    timing, figures = setting.timing, zeros(_Figures, 1)
    own = figures[0]
    own.least = lines * timing.l2_overflow_start_capacities
    own.width = lines * timing.l2_overflow_width_capacities
    own.open_lines = kept * timing.dram_reorder_bytes / 128
    own.page_bits = max(timing.dram_page_bytes // 128, 1).bit_length() - 1
    own.fetch_sectors, own.followed = timing.dram_fetch_bytes // 32, int(kept * 0x7FFFFFFF)
    table, pages = zeros(_Line, 8 * _FOLLOWED_LINES), zeros(_Page, 4 * _FOLLOWED_LINES)
    return _Cache(figures, table, pages, np.ones(1))


def _script(
    setting: Setting, placement: Placement, touches: Touches, chosen: Array, window: int
) -> _Script:
    trace = setting.trace
    timeline, stands_for = trace.timeline, trace.sample.stands_for[:window]
    own, others = placement.origins[trace.sample.chosen[stands_for]], placement.origins[:window]
    apart = others[:, :1] - own[:, :1]
    shifts = np.where(others == ABSENT, _NOWHERE, np.where(own == ABSENT, apart, others - own))

    records = touches.records[chosen]
    firsts = _turns(timeline, records)
    turn = np.searchsorted(firsts, records["access"], "right") - 1
    steps = np.searchsorted(timeline.step_access, firsts, "right") - 1
    keys = np.arange(trace.sample.share.size)[:, None] * firsts.size + np.arange(firsts.size + 1)
    starts = np.searchsorted(touches.block[chosen].astype(np.int64) * firsts.size + turn, keys)
    return _Script(
        records,
        steps,
        starts,
        stands_for,
        kinds(setting, touches)[timeline.access_instruction],
        placement.column[timeline.access_instruction].astype(np.int64),
        shifts,
        placement.region_lines,
    )


def _turns(timeline: Timeline, records: Array) -> Array:
    """The first access of each run that a block makes before the next block has its turn."""
    lines = np.bincount(records["access"], minlength=timeline.access_pattern.size)
    accesses = np.flatnonzero(lines)
    step = np.searchsorted(timeline.step_access, accesses, "right")
    before = np.cumsum(lines[accesses]) - lines[accesses]
    turn = (before - before[np.searchsorted(step, step)]) // (_TURN_LINES * timeline.lanes.shape[1])
    return np.asarray(accesses[(np.diff(step, prepend=-1) != 0) | (np.diff(turn, prepend=0) != 0)])


def kinds(setting: Setting, touches: Touches) -> Array:
    """By instruction: 1 if it reads, 2 if it writes, and 3 for an atomic, which does both."""
    atomic = np.array([each.op.opcode in ATOMICS for each in setting.trace.kernel.code])
    return np.asarray(np.where(touches.writes, _WRITES + _READS * atomic, _READS))


def _rates(setting: Setting, touches: Touches, counts: Array, doubt: float) -> Array:
    """What the replay hardly reached takes after its instruction, or else after its kind."""

    def of(counts: Array, otherwise: Array) -> Array:
        weight = doubt + 1e-9
        return np.asarray((counts[:, :-1] + weight * otherwise) / (counts[:, -1:] + weight))

    owner, kind = setting.trace.timeline.access_instruction, kinds(setting, touches)
    by_instruction = np.stack([np.bincount(owner, column, kind.size) for column in counts.T], 1)
    by_kind = np.stack([by_instruction[kind == each].sum(0) for each in range(4)])
    missing = np.array([[1, 0, each & _READS, each >> 1, 0] for each in range(4)])
    return of(counts, of(by_instruction, of(by_kind, missing)[kind])[owner])

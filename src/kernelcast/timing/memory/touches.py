"""The traced blocks' fresh touches: the sectors that each must ask of L2, in order.

A touch is fresh unless the block made it so lately that L1 or L2 is sure to hold the sector.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelcast.emulator.access_costs import FIRST_LINE, LINES, SECTOR_BITS, SECTORS, SPACE
from kernelcast.sass.instruction import reads_memory
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.support.native import compiled, helper
from kernelcast.support.sorting import distinct
from kernelcast.timing.memory.placement import LINE_REGION_BITS
from kernelcast.timing.setting import Setting
from kernelcast.trace import Trace
from kernelcast.trace.timeline import Timeline

_TOUCH = np.dtype((np.record, [("entry", "i8"), ("access", "i4"), ("row", "i4")]))
"""As `np.record`, its fields are attributes in uncompiled code too."""


@dataclass(frozen=True)
class Touches:
    records: Array
    """By traced block, then in the order of the timeline."""
    block: Array
    sectors: Array
    """By record: its traced block, and the sectors of the whole grid that it stands for."""
    fresh: Array
    asked: Array
    """By access, in sectors of the whole grid."""
    region: Array
    """By access: the allocation that it reaches."""
    epoch: Array
    """By access: 0, or which sweep it belongs to, where skipped iterations sweep L1 clean."""
    writes: Array
    """By instruction: 1 for a store or an atomic."""


class Folds(NamedTuple):
    """Lets a cache's clock run on for the skipped trips of loops."""

    edges: Array
    """Rows of (step, whether a fold begins there, fold), in order."""
    repeats: Array
    clocks: Array


class _Accesses(NamedTuple):
    step_access: Array
    pattern: Array
    patterns: Array
    lines: Array
    writes: Array
    reach: Array
    """For reads and for writes: how many lines back the block is sure to find a sector."""


@helper
def line_hash(line: int) -> int:
    """31 bits, spread evenly for any arithmetic progression of lines."""
    return line * 0x61C8864680B583EB >> 32 & 0x7FFFFFFF


@helper
def pass_folds(folds: Folds, edge: int, step: int, clock: Array) -> int:
    """Skipped trips bring in as many lines as those that stand for them. Returns the next edge."""
    while edge < folds.edges.shape[0] and folds.edges[edge, 0] <= step:
        fold = folds.edges[edge, 2]
        if not folds.edges[edge, 1]:
            clock[0] += (clock[0] - folds.clocks[fold]) * folds.repeats[fold]
        folds.clocks[fold] = clock[0]
        edge += 1
    return edge


def folds_of(timeline: Timeline, rows: slice) -> Folds:
    """With the repeats of these warps."""
    edges, repeats = list[tuple[int, int, int]](), np.zeros(len(timeline.folds))
    for number, fold in enumerate(timeline.folds):
        if fold.start < fold.stop and (own := fold.repeats[rows]).any():
            edges += (fold.start, 1, number), (fold.stop, 0, number)
            repeats[number] = own[own > 0].mean()
    return Folds(np.array(sorted(edges), np.int64).reshape(-1, 3), repeats, np.zeros_like(repeats))


@compiled
def _fresh_touches(
    x: _Accesses, first_row: int, last_row: int, folds: Folds, seen: Array, clock: Array, out: Array
) -> int:
    """`seen` is an empty hash table of (tag, sectors, the clock at their fetch or last use)."""
    count = edge = 0
    for step in range(x.step_access.size - 1):
        edge = pass_folds(folds, edge, step, clock)
        now = int(min(clock[0], 4e18))
        began = now
        for access in range(x.step_access[step], x.step_access[step + 1]):
            pattern, writes = x.patterns[x.pattern[access]], x.writes[access]
            for row in range(first_row, last_row if pattern[0, SPACE] == Space.GLOBAL else 0):
                first = pattern[row, FIRST_LINE]
                for at in range(first, first + pattern[row, LINES]):
                    tag = (x.lines[at] >> SECTOR_BITS) * 2 + writes
                    slot = line_hash(tag) * seen.shape[0] >> 31
                    while seen[slot, 0] != tag and seen[slot, 1]:
                        slot = (slot + 1) % seen.shape[0]
                    # Within a step, a warp's loads follow each other too closely to lose a line.
                    since = now if writes else began
                    if not seen[slot, 1] or since - seen[slot, 2] > x.reach[writes]:
                        seen[slot, 0], seen[slot, 1], now = tag, 0, now + 1
                    fresh = x.lines[at] & 15 & ~seen[slot, 1]
                    seen[slot, 1], seen[slot, 2] = seen[slot, 1] | fresh, now
                    if fresh:
                        out[count].entry = x.lines[at] & -16 | fresh
                        out[count].access, out[count].row = access, row
                        count += 1
        clock[0] += now - began
    return count


def fresh_touches(setting: Setting, capacity_bytes: float) -> Touches:
    trace = setting.trace
    timeline, owner = trace.timeline, trace.timeline.access_instruction
    writes = np.array([not reads_memory(i.op) for i in trace.kernel.code], np.int64)
    in_l2 = capacity_bytes / 2 / setting.wave_blocks
    reach = np.array([max(in_l2, setting.l1_bytes / setting.resident_blocks), in_l2]) / 128
    where = timeline.step_access, timeline.access_pattern, timeline.patterns, timeline.lines
    accesses = _Accesses(*where, writes[owner], reach.astype(np.int64))
    records = np.concatenate(
        [_of_block(timeline, accesses, n) for n in range(trace.sample.share.size)]
    )
    block = records["row"] // timeline.warps

    weights, stretch = stretch_weights(trace)
    sectors = (
        np.bitwise_count(records["entry"] & 15)
        * weights[stretch[records["access"]], records["row"]]
    )
    is_global = timeline.patterns[timeline.access_pattern, 0, SPACE] == Space.GLOBAL
    by_row = timeline.patterns[..., SECTORS][timeline.access_pattern]
    asked = np.einsum("ar,ar->a", by_row, weights[stretch]) * is_global
    # The totals may rest on more blocks, and hold instructions that no traced block reached.
    counted = trace.totals.sectors * (trace.totals.space == Space.GLOBAL)
    traced = np.bincount(owner, asked, writes.size)
    scale = np.divide(counted, traced, out=np.zeros_like(counted), where=traced > 0)
    reached = np.bincount(writes, counted * (traced > 0), 2)
    scale *= (np.bincount(writes, counted, 2) / np.maximum(reached, 1e-9))[writes]
    sectors *= scale[owner[records["access"]]]

    first = (timeline.patterns[..., FIRST_LINE] * (timeline.patterns[..., LINES] > 0)).max(1)
    entry = timeline.lines[first[timeline.access_pattern]] if timeline.lines.size else 0
    region = (entry >> SECTOR_BITS + LINE_REGION_BITS) * (asked > 0)
    region[(region < 0) | (region >= len(trace.allocations))] = 0
    fresh = np.bincount(records["access"], sectors, owner.size)
    epoch = _epochs(setting, records[block == trace.sample.typical])
    return Touches(records, block, sectors, fresh, asked * scale[owner], region, epoch, writes)


def stretch_weights(trace: Trace) -> tuple[Array, Array]:
    """By stretch and row, the grid's executions that one stands for; and each access's stretch."""
    timeline = trace.timeline
    share = np.pad(trace.sample.share, (0, timeline.blocks.size - trace.sample.share.size))
    starts, _, weights = zip(*timeline.stretches(), strict=True)
    firsts, every = timeline.step_access[list(starts)], np.arange(timeline.access_pattern.size)
    stretch = np.searchsorted(firsts, every, "right") - 1
    return np.array(weights) * np.repeat(share, timeline.warps), stretch


def _of_block(timeline: Timeline, accesses: _Accesses, number: int) -> Array:
    rows = slice(number * timeline.warps, (number + 1) * timeline.warps)
    own = timeline.patterns[:, rows]
    lines = own[..., LINES].sum(1) * (own[:, 0, SPACE] == Space.GLOBAL)
    out = np.empty(int(lines[timeline.access_pattern].sum()), _TOUCH)
    seen, folds = np.zeros((2 * out.size + 1, 3), np.int64), folds_of(timeline, rows)
    return out[: _fresh_touches(accesses, rows.start, rows.stop, folds, seen, np.zeros(1), out)]


def _epochs(setting: Setting, records: Array) -> Array:
    """From the touches of one block."""
    timeline, ends = setting.trace.timeline, []
    sizes = {n: each.size_bytes for n, each in enumerate(setting.trace.allocations) if n}
    for fold in timeline.folds:
        span = timeline.step_access[[fold.start, fold.stop]]
        start, stop = np.searchsorted(records["access"], span)
        skipped_bytes = 128 * fold.repeats[records["row"][start:stop]].sum()
        regions = distinct(records["entry"][start:stop] >> SECTOR_BITS + LINE_REGION_BITS)
        # Trips that go over a small table again, however many they are, sweep nothing else out.
        known = sum(sizes.get(n, math.inf) for n in regions.tolist())
        if min(skipped_bytes * setting.resident_blocks, known) > setting.l1_bytes:
            ends.append(span[1])
    accesses = np.arange(timeline.access_pattern.size)
    return np.asarray((np.searchsorted(np.sort(ends), accesses, "right") % 1024 + 1) * bool(ends))

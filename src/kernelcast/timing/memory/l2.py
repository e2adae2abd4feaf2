"""Which accesses reach DRAM: the replay's answer, corrected for what fits in L2 as a whole."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelcast.emulator.access_costs import LINES, SECTORS
from kernelcast.gpus import Gpu, Timing
from kernelcast.sass.costs import timing_of
from kernelcast.sass.opcodes import STORES, Space
from kernelcast.sass.signatures import access_bytes
from kernelcast.support.arrays import Array, dtype_of
from kernelcast.timing.memory.atomics import contention_cycles
from kernelcast.timing.memory.drift import tile_cost
from kernelcast.timing.memory.footprints import Extent, absent_shares, extents
from kernelcast.timing.memory.gathers import scattered_accesses, table_rates
from kernelcast.timing.memory.l2_replay import (
    ABSENT_SECTORS,
    DIRTIED,
    FETCHED,
    OPENED,
    PENDING,
    replay,
)
from kernelcast.timing.memory.placement import Placement
from kernelcast.timing.memory.touches import Touches, fresh_touches
from kernelcast.timing.setting import Setting

_REWRITES = 16
"""Stores can crowd a slice of L2 once they write the same sectors so many times."""


class Fate:
    """Of an access, on average over the grid."""

    fresh: float
    """The share of its sectors that its block has not touched lately."""
    missed: float
    pending: float
    """Of those, the share that needs DRAM, and the share that another block is fetching."""
    dram_cost: float
    """What DRAM does for a missed sector, in sectors of a stream."""
    scattered: int
    """Whether its lines hit or miss each by itself."""
    epoch: int
    """As in `Touches`."""


@dataclass(frozen=True)
class Traffic:
    """For the whole grid."""

    first_sectors: Array
    """By instruction: the sectors that its block has not read lately, or not written."""
    miss_share: Array
    """By instruction: the share of those that DRAM has to supply, or take."""
    fates: Array
    """By access, a `Fate`."""
    dram_read_bytes: float
    dram_write_bytes: float
    dram_overhead: float
    """How many times longer DRAM takes for those than for a stream of as many bytes."""
    hit_latency_cycles: float
    atomic_cycles: float
    """How long the updates of the hottest place take, one after another."""
    extents: tuple[Extent, ...]
    """What the launch touches."""
    footprint_bytes: float
    unique_bytes: Array
    """For reads and for writes, by allocation: the sectors that it touches, each counted once."""
    fill_bytes: Array
    """By allocation: what L2 reads from DRAM to complete sectors that stores leave unfinished."""
    tile_cost: float
    """`l2_tile_cost`, as far as the blocks keep in step."""


def capacity_bytes(gpu: Gpu) -> float:
    """How much distinct data L2 holds."""
    timing = timing_of(gpu)
    split = timing.l2_far_latency_cycles is not None
    return (gpu.l2_bytes or 1 << 22) * (timing.l2_split_capacity_share if split else 1)


def overflow_share(timing: Timing, fill: float) -> float:
    """The share that misses, of a cyclic sweep over `fill` capacities."""
    beyond = fill - timing.l2_overflow_start_capacities
    return float(min(max(beyond / timing.l2_overflow_width_capacities, 0), 1))


def l2_traffic(setting: Setting, placement: Placement) -> Traffic:
    trace, timing = setting.trace, setting.timing
    touches = fresh_touches(setting, capacity_bytes(setting.gpu))
    owner, size = trace.timeline.access_instruction, touches.writes.size
    scattered = scattered_accesses(setting, placement, touches)
    rates, writes = _cold_rates(setting, placement, touches, scattered), touches.writes[owner]
    missed = np.where(writes, rates[:, DIRTIED], rates[:, ABSENT_SECTORS])
    brought = 32 * touches.fresh * np.where(writes, rates[:, DIRTIED], rates[:, FETCHED])
    reached = extents(trace, touches, np.bincount(owner, brought, size))
    absent = None if setting.resident is None else absent_shares(reached, setting.resident, size)

    read, written = cold = 32 * touches.fresh * rates[:, [FETCHED, DIRTIED]].T
    lines = touches.fresh @ (rates[:, ABSENT_SECTORS] * _lines_per_sector(setting))
    left = _left_by_fitting(
        setting, touches, reached, cold, lines, None if absent is None else absent[owner]
    )
    of_reads, of_writes = left.shares[:, touches.region]
    missed *= np.where(rates[:, FETCHED] > 0, of_reads, np.where(writes, of_writes, of_reads))
    fills = 32 * touches.fresh * rates[:, ABSENT_SECTORS] * _unfinished(setting, touches, written)
    whole, moved = read + written + fills, read * of_reads + (written + fills) * of_writes
    openings = _more_openings(setting, touches, rates, whole) * moved / np.maximum(whole, 1e-9)
    checks = openings * timing.dram_ecc_bytes
    cost = moved + checks + openings * timing.dram_page_opening_bytes

    fates = np.zeros(owner.size, dtype_of(Fate))
    fates["fresh"] = touches.fresh / np.maximum(touches.asked, 1e-9)
    fates["missed"], fates["pending"] = missed, rates[:, PENDING] * of_reads
    fates["dram_cost"] = cost / np.maximum(32 * touches.fresh * missed, 1e-9)
    fates["scattered"], fates["epoch"] = scattered, touches.epoch
    first, stored = np.bincount(owner, touches.fresh, size), 32 * touches.asked * writes
    # Stores whose addresses were guessed say nothing about where they meet.
    rewritten = _by_region(setting, touches, stored) > _REWRITES * left.once_bytes[1]
    rewrites = rewritten[touches.region] & (stored > 0) & (not trace.guessed_data)
    return Traffic(
        first_sectors=first,
        miss_share=np.bincount(owner, touches.fresh * missed, size) / np.maximum(first, 1e-9),
        fates=fates,
        dram_read_bytes=float(read @ of_reads + fills @ of_writes + checks.sum()),
        dram_write_bytes=float(written @ of_writes),
        dram_overhead=max(float(cost.sum() / max((moved + checks).sum(), 1e-9)), 1.0),
        hit_latency_cycles=_hit_latency_cycles(setting, left.footprint_bytes),
        atomic_cycles=contention_cycles(setting, placement, rewrites),
        extents=tuple(reached),
        footprint_bytes=left.footprint_bytes,
        unique_bytes=left.once_bytes,
        fill_bytes=_by_region(setting, touches, fills * of_writes),
        tile_cost=tile_cost(setting, float(read @ of_reads) / capacity_bytes(setting.gpu)),
    )


class _Left(NamedTuple):
    """For reads and for writes, by allocation."""

    shares: Array
    """Of the replay's traffic."""
    once_bytes: Array
    footprint_bytes: float


def _left_by_fitting(
    setting: Setting,
    touches: Touches,
    reached: Iterable[Extent],
    cold_bytes: Array,
    lines: float,
    absent: Array | None,
) -> _Left:
    """What fits is fetched once at most, and not at all if the last launch left it there. Nothing
    is fetched more often than the `lines` that come in turn L2 over."""
    timing, capacity = setting.timing, capacity_bytes(setting.gpu)
    sizes = np.array([float(each.size_bytes + 32) for each in setting.trace.allocations])
    cold = np.array([_by_region(setting, touches, each) for each in cold_bytes])
    once = np.minimum(cold, sizes)
    # Through one pointer, what is written is what was read. Through two, it is not.
    spanned = np.zeros(sizes.size)
    for extent in reached:
        spanned[extent.region] += extent.stop - extent.start
    footprint = float(np.clip(spanned, once.max(0), once.sum(0)).sum())
    overflow = overflow_share(timing, footprint / capacity)
    least = once * (setting.trace.launch.cache == "cold")
    if absent is not None:
        missing = np.array([_by_region(setting, touches, each * absent) for each in cold_bytes])
        # What earlier launches have evicted and what this one evicts are the same oldest lines.
        missing = np.maximum(missing / np.maximum(cold, 1) - overflow, 0)
        least = once * missing / max(1 - overflow, 1e-9)
    turnovers = 128 * lines / capacity / timing.l2_overflow_start_capacities
    expected = least + overflow * (np.minimum(cold, sizes * (1 + turnovers)) - least)
    if setting.starts_cold:
        expected[1] *= 1 - _dirty_at_the_end(setting, *expected.sum(1))
    return _Left(np.divide(expected, cold, out=np.ones_like(cold), where=cold > 0), once, footprint)


def _by_region(setting: Setting, touches: Touches, by_access: Array) -> Array:
    return np.bincount(touches.region, by_access, len(setting.trace.allocations)).astype(float)


def _lines_per_sector(setting: Setting) -> Array:
    """By access."""
    timeline = setting.trace.timeline
    lines, sectors = (timeline.patterns[..., each].sum(1) for each in (LINES, SECTORS))
    return np.asarray((lines / np.maximum(sectors, 1))[timeline.access_pattern])


def _more_openings(setting: Setting, touches: Touches, rates: Array, moved_bytes: Array) -> Array:
    """By access: its part of the pages that its allocation opens beyond those of a stream."""
    opened = touches.fresh * rates[:, OPENED]
    streamed = _by_region(setting, touches, moved_bytes / setting.timing.dram_page_bytes)
    beyond = 1 - streamed / np.maximum(_by_region(setting, touches, opened), 1e-9)
    return np.asarray(opened * np.maximum(beyond, 0)[touches.region])


def _cold_rates(
    setting: Setting, placement: Placement, touches: Touches, scattered: Array
) -> Array:
    capacity, timeline = capacity_bytes(setting.gpu), setting.trace.timeline
    rates = replay(setting, placement, touches, ~scattered[touches.records["access"]], capacity)
    if scattered.any():
        lines = touches.fresh * rates[:, ABSENT_SECTORS] * _lines_per_sector(setting)
        brought = lines[~scattered].sum()
        rates[scattered] = table_rates(setting, touches, scattered, brought, capacity)[scattered]
    # What a block waits for, another has only just written.
    owner = timeline.access_instruction
    coherent = np.array(["STRONG" in each.op.modifiers for each in setting.trace.kernel.code])
    flags = touches.region[np.isin(owner, list(setting.trace.polls)) & (touches.fresh > 0)]
    rates[np.isin(touches.region, flags) & (touches.writes[owner] == 0) & coherent[owner]] = 0
    return rates


def _unfinished(setting: Setting, touches: Touches, written_bytes: Array) -> Array:
    """By access: the share of a store's sectors that it and others leave partly unwritten.

    DRAM takes only whole sectors, so L2 must read the rest before it lets them go.
    """
    trace, owner = setting.trace, setting.trace.timeline.access_instruction
    ops = [each.op for each in trace.kernel.code]
    size = np.array([op.opcode in STORES and access_bytes(op.opcode, op.modifiers) for op in ops])
    stores = (size > 0) & (trace.totals.space == Space.GLOBAL)
    per_sector = size * trace.totals.threads / np.maximum(trace.totals.sectors, 1e-9)
    given = touches.asked * np.minimum(per_sector, 32)[owner]
    given, taken = (np.bincount(touches.region, x * stores[owner]) for x in (given, written_bytes))
    lacking = np.clip(2 * (1 - given / np.maximum(taken, 1e-9)), 0, 1)
    return np.asarray(lacking[touches.region] * stores[owner])


def _dirty_at_the_end(setting: Setting, read_bytes: float, write_bytes: float) -> float:
    """The share of the writes that L2, clean at the start, still holds when the launch ends."""
    timing, capacity = setting.timing, capacity_bytes(setting.gpu)
    recent = capacity * timing.l2_overflow_start_capacities / max(read_bytes + write_bytes, 1)
    return min(recent, capacity * timing.l2_dirty_share / max(write_bytes, 1), 1)


def _hit_latency_cycles(setting: Setting, footprint_bytes: float) -> float:
    """Data that stays in a split L2 but outgrows a half no longer has its copy in the near one.
    Nor has data that is new."""
    timing, near = setting.timing, setting.timing.l2_latency_cycles
    far = overflow_share(timing, 2 * footprint_bytes / (setting.gpu.l2_bytes or 1 << 22))
    overflow = overflow_share(timing, footprint_bytes / capacity_bytes(setting.gpu))
    far = max(far * (1 - overflow), timing.l2_cold_far_share * setting.starts_cold)
    return near + far * ((timing.l2_far_latency_cycles or near) - near)

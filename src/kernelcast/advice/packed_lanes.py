"""Trials in which some global accesses reach for consecutive bytes."""

from dataclasses import replace

import numpy as np

from kernelcast.advice.subject import Subject
from kernelcast.advice.trial import Trial
from kernelcast.emulator.access_costs import (
    AMOUNT,
    FIRST_LINE,
    LANES,
    LINES,
    SECTOR_BITS,
    SECTORS,
    WAVEFRONTS,
)
from kernelcast.support.arrays import Array
from kernelcast.timing.memory.l2 import capacity_bytes, overflow_share

_APART = 1_000_003
"""Between made-up lines, so that no other block's shift lands on one."""


def packed(subject: Subject, chosen: Array, widening: int = 1) -> Trial:
    """Each lane moves `widening` times its bytes. As much data is new to a block, and as much of
    that comes from DRAM, as the original and the fewer sectors allow."""
    timeline, lane_bytes = subject.trace.timeline, subject.lane_bytes * widening
    owner = timeline.access_instruction[own := chosen[timeline.access_instruction]]
    patterns = timeline.patterns[timeline.access_pattern[own]]
    sectors = -(-patterns[..., LANES] * lane_bytes[owner, None] // 32)
    patterns[..., SECTORS] = np.minimum(sectors, widening * patterns[..., SECTORS])
    patterns[..., WAVEFRONTS] = -(-patterns[..., SECTORS] // 4)
    return _in_runs(subject, chosen, patterns, subject.totals.threads * lane_bytes / 32, widening)


def with_whole_lines(subject: Subject, chosen: Array, row_bytes: Array) -> Trial:
    """The chosen TMA copies, whose rows are so long, move as much in rows of 128 bytes."""
    timeline = subject.trace.timeline
    owner = timeline.access_instruction[own := chosen[timeline.access_instruction]]
    patterns = timeline.patterns[timeline.access_pattern[own]]
    sectors = np.ceil(patterns[..., AMOUNT] * row_bytes[owner, None] / 32)
    patterns[..., SECTORS] = np.minimum(sectors, patterns[..., SECTORS])
    patterns[..., AMOUNT] = -(-patterns[..., SECTORS] // 4)
    return _in_runs(
        subject, chosen, patterns, subject.totals.sectors * np.minimum(row_bytes / 32, 1)
    )


def _in_runs(
    subject: Subject, chosen: Array, patterns: Array, asked: Array, widening: int = 1
) -> Trial:
    """`patterns` are the chosen accesses', with the sectors that each now takes in one run.
    `asked` is their sum by instruction."""
    timeline, asked = subject.trace.timeline, np.maximum(asked, 1e-9)
    first = _pooled(subject, chosen, widening * subject.trial.traffic.first_sectors, asked)
    accesses = np.flatnonzero(chosen[timeline.access_instruction])
    owner, sectors = timeline.access_instruction[accesses], patterns[..., SECTORS]
    counts = -(-sectors // 4)
    starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
    patterns[..., LINES] = counts
    patterns[..., FIRST_LINE] = timeline.lines.size + starts

    # An access that is not new takes the lines of an earlier one, which L1 then holds.
    rows = np.arange(counts.shape[1])
    generation = (np.cumsum((first / asked)[owner])[:, None] + rows * 0.618 % 1).astype(np.int64)
    within = np.arange(counts.sum()) - np.repeat(starts.ravel(), counts.ravel())
    tags = np.repeat((1 + generation * rows.size + rows).ravel(), counts.ravel()) * _APART + within
    left = np.minimum(np.repeat(sectors.ravel(), counts.ravel()) - 4 * within, 4)
    numbers = timeline.access_pattern.copy()
    numbers[accesses] = len(timeline.patterns) + np.arange(accesses.size)
    edited = replace(
        timeline,
        access_pattern=numbers,
        patterns=np.concatenate([timeline.patterns, patterns]),
        lines=np.concatenate([timeline.lines, tags << SECTOR_BITS | (1 << left) - 1]),
    )
    return _with_dram(subject, subject.trial.with_timeline(edited), chosen, first, widening)


def _pooled(subject: Subject, chosen: Array, amounts: Array, most: Array) -> Array:
    """The chosen loads share their amounts in proportion to `most`, and so do the stores.

    Before, a few of them may have fetched what all used.
    """
    shared = amounts.copy()
    for side in (chosen & subject.reads, chosen & ~subject.reads):
        shared[side] = most[side] * min(amounts[side].sum() / max(most[side].sum(), 1e-9), 1)
    return shared


def _with_dram(subject: Subject, trial: Trial, chosen: Array, first: Array, widening: int) -> Trial:
    traffic, owner = trial.traffic, subject.trace.timeline.access_instruction
    fates, size = traffic.fates.copy(), first.size
    spent = np.bincount(owner, fates["missed"] * fates["dram_cost"], size)
    costs = spent / np.maximum(np.bincount(owner, fates["missed"], size), 1e-9)
    before = traffic.first_sectors * traffic.miss_share * costs
    after = _pooled(subject, chosen, widening * before, first)
    if subject.trace.launch.cache == "warm" and after.sum() < 0.9 * before.sum():
        after *= overflow_share(
            subject.setting.timing, 32 * after.sum() / capacity_bytes(subject.setting.gpu)
        )
    factor, own = np.divide(after, before, out=np.ones(size), where=before > 0), chosen[owner]
    share = np.where(chosen, after / np.maximum(first, 1e-9), traffic.miss_share * factor)
    fates["missed"] = np.minimum(np.where(own, share[owner], fates["missed"] * factor[owner]), 1)
    fates["pending"] *= ~own * np.minimum(factor[owner], 1)
    fresh = np.minimum(first / np.maximum(trial.setting.trace.totals.sectors, 1e-9), 1)
    fates["fresh"][own], fates["dram_cost"][own], fates["scattered"][own] = fresh[owner[own]], 1, 0
    read, written = (
        float(after[side].sum() / max(before[side].sum(), 1e-9))
        for side in (subject.reads, ~subject.reads)
    )
    filled = np.unique(subject.regions[chosen & ~subject.reads])
    fills, kept_fills = traffic.fill_bytes.sum(), np.delete(traffic.fill_bytes, filled).sum()
    # What DRAM does beyond moving the bytes is the other accesses' alone.
    others = (traffic.first_sectors * traffic.miss_share * ~chosen * factor).sum()
    others /= max((first * share).sum(), 1e-9)
    beyond = (after * ~chosen).sum() / max((first * share * ~chosen).sum(), 1e-9) - 1
    return trial.with_traffic(
        dram_overhead=min(traffic.dram_overhead, 1 + max(beyond, 0) * min(others, 1)),
        first_sectors=first,
        miss_share=share,
        fates=fates,
        dram_read_bytes=(traffic.dram_read_bytes - fills) * read + kept_fills,
        dram_write_bytes=traffic.dram_write_bytes * written,
    )

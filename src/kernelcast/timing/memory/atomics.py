"""Contention in L2: updates of one word take turns, and so do those of one slice."""

import re
from typing import NamedTuple

import numpy as np

from kernelcast.emulator.access_costs import AMOUNT, FIRST_LINE, LINES, SECTOR_BITS, SECTORS
from kernelcast.sass.instruction import Operation
from kernelcast.sass.opcodes import ATOMICS, Space
from kernelcast.support.arrays import Array
from kernelcast.support.sorting import distinct, without
from kernelcast.timing.memory.placement import ABSENT, LINE_REGION_BITS, Placement
from kernelcast.timing.memory.touches import stretch_weights
from kernelcast.timing.setting import Setting
from kernelcast.trace import Trace

_CHOOSES = re.compile("MNMX|SEL|[FDH]SET")
_HOTTEST = 64
"""Of a traced block's places, so many are followed through a wave."""


class _Updates(NamedTuple):
    """Each sector that a traced warp updates."""

    sector: Array
    block: Array
    site: Array
    turns: Array
    """For the whole grid."""


def contention_cycles(setting: Setting, placement: Placement, rewrites: Array) -> float:
    """How long the busiest word, or the busiest slice, takes for the whole grid's updates.

    `rewrites` marks the accesses whose stores go to the same places again and again.
    """
    trace, timing = setting.trace, setting.timing
    ops = [each.op for each in trace.kernel.code]
    atomic = np.array([op.opcode in ATOMICS for op in ops]) & (trace.totals.space == Space.GLOBAL)
    updates = _updates(
        setting, np.flatnonzero(atomic[trace.timeline.access_instruction] | rewrites)
    )
    if not updates.sector.size:
        return 0.0

    def busiest(sectors: int, cycles: Array | float) -> float:
        return _busiest(setting, placement, updates, sectors, updates.turns * cycles)

    each = np.where([_is_float(op) for op in ops], timing.float_atomic_cycles, timing.atomic_cycles)
    on_a_word = busiest(1, (each * atomic)[updates.site])
    on_a_slice = busiest(max(timing.l2_slice_bytes // 32, 1), timing.slice_atomic_cycles)
    retried = np.isin(updates.site, list(trace.retried))
    return max(on_a_word, on_a_slice, _retries(setting, busiest(1, retried)))


def _is_float(op: Operation) -> bool:
    return any(name.lstrip("B")[:2] in ("F1", "F3", "F6") for name in op.modifiers)


def _updates(setting: Setting, accesses: Array) -> _Updates:
    trace, timeline = setting.trace, setting.trace.timeline
    weights, stretch = stretch_weights(trace)
    patterns, weights = (
        timeline.patterns[timeline.access_pattern[accesses]],
        weights[stretch[accesses]],
    )
    access, row = np.nonzero((patterns[..., LINES] > 0) & (weights > 0))
    warps, weight = patterns[access, row], weights[access, row]
    site = timeline.access_instruction[accesses[access]]
    weight = (
        weight * trace.totals.sectors[site] / np.bincount(site, weight * warps[:, SECTORS])[site]
    )
    if trace.guessed_data:  # later blocks find a record that they hardly ever beat
        weight[np.isin(site, list(trace.records))] *= setting.wave_blocks / trace.launch.blocks
    counts = warps[:, LINES]
    warp = np.repeat(np.arange(counts.size), counts)
    first = warps[:, FIRST_LINE] - np.cumsum(counts) + counts
    entries = timeline.lines[first[warp] + np.arange(warp.size)]
    entry, sector = np.nonzero(entries[:, None] >> np.arange(4) & 1)
    sector, warp = (entries[entry] >> SECTOR_BITS) * 4 + sector, warp[entry]
    turns = weight * np.maximum(warps[:, AMOUNT] / warps[:, SECTORS], 1)
    return _Updates(sector, row[warp] // timeline.warps, site[warp], turns[warp])


def _busiest(
    setting: Setting, placement: Placement, updates: _Updates, sectors: int, loads: Array
) -> float:
    """The greatest load on one run of so many sectors, as that moves from wave to wave.

    A place that most traced blocks reach is taken to be reached by as many of the others. The
    rest move with each block's origin, but cannot spread beyond their allocation.
    """
    if not loads.any():
        return 0.0
    trace = setting.trace
    places, place = np.unique(updates.sector // sectors, return_inverse=True)
    own, which, pair = np.unique(
        updates.block * places.size + place, return_index=True, return_inverse=True
    )
    common = np.bincount(own % places.size) > max(distinct(updates.block).size / 2, 1)
    fixed = np.bincount(place, loads) * common
    sites = updates.site[place == fixed.argmax()]
    fixed = fixed.max() * _share_like_the_traced(trace, placement, int(sites[0]))

    region = np.clip(places * sectors >> LINE_REGION_BITS + 2, 0, len(trace.allocations) - 1)
    room = np.array([-(-each.size_bytes // (32 * sectors)) or np.inf for each in trace.allocations])
    crowded = (np.bincount(region[place], loads, room.size) / room)[1:].max(initial=0)

    wave = trace.sample.stands_for[: setting.wave_blocks]
    by_block = np.bincount(pair, loads) / trace.sample.share[own // places.size]
    reached, weights, in_the_wave = [], [], 0.0
    for block in distinct(own // places.size):
        mine, others = np.flatnonzero(own // places.size == block), np.flatnonzero(wave == block)
        in_the_wave += by_block[mine].sum() * others.size
        mine = mine[np.argsort(-by_block[mine], kind="stable")[:_HOTTEST]]
        column = placement.column[updates.site[which[mine]]]
        there = placement.origins[others][:, column]
        moved = (
            updates.sector[which[mine]]
            + there
            - placement.origins[trace.sample.chosen[block], column]
        )
        reached.append((moved // sectors).ravel())
        weights.append((by_block[mine] * (there != ABSENT)).ravel())
    at = np.unique(np.concatenate(reached), return_inverse=True)[1]
    hottest = np.bincount(at, np.concatenate(weights)).max(initial=0)
    waves = min(loads.sum() / max(in_the_wave, 1e-9), trace.launch.blocks / wave.size)
    return float(max(fixed, crowded, by_block.max(), hottest * waves))


def _share_like_the_traced(trace: Trace, placement: Placement, site: int) -> float:
    """Traced blocks that all start at one address meet there by chance, if the others do not."""
    origins = placement.origins[:, placement.column[site]]
    traced, reaching = without(origins[trace.sample.chosen], ABSENT), origins != ABSENT
    if traced.size != 1:
        return 1.0
    return float(
        np.average(origins[reaching] == traced[0], weights=trace.survey.population[reaching])
    )


def _retries(setting: Setting, hottest: float) -> float:
    """Of the threads that retry a compare-and-swap on one word, one succeeds in each round.

    A round is a trip to L2, where all of them queue. The trace counts only a block's own retries.
    """
    trace, timing = setting.trace, setting.timing
    if not hottest or not (updates := _changing_updates(trace)):
        return 0.0
    attempts = trace.totals.threads[list(trace.retried)].sum()
    share, of_a_block = hottest / attempts, updates / trace.launch.blocks
    at_once = setting.wave_blocks * min(of_a_block, trace.launch.threads_per_block) * share
    waiting = at_once / 2 if setting.wave_blocks == trace.launch.blocks else at_once
    round_trip = timing.l2_latency_cycles + waiting * timing.atomic_cycles
    return float(updates * share * round_trip * min(at_once, 1))


def _changing_updates(trace: Trace) -> float:
    """How often threads enter a retry loop. One that keeps a maximum or a minimum does not count:
    it soon leaves the word as it is, and then no other thread fails."""
    flow, code, entered = trace.kernel.flow, trace.kernel.code, trace.totals.threads
    changing = trace.retried - trace.records
    swapping = (n for n, b in enumerate(flow.blocks) if changing & {*range(b.start, b.stop)})
    updates = 0.0
    for loop in set(filter(None, map(flow.innermost, swapping))):
        body = (flow.blocks[number] for number in loop.body)
        if not any(_CHOOSES.search(x.op.opcode) for b in body for x in code[b.start : b.stop]):
            outside = (b for n, b in enumerate(flow.blocks) if n not in loop.body)
            entering = sum(entered[b.stop - 1] for b in outside if loop.header in b.successors)
            updates += min(entering, entered[flow.blocks[loop.header].start])
    return updates

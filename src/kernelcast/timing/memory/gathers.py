"""Gathers and scatters that range over a table, which one block cannot show for another.

How often the traced blocks meet on a sector tells how popular the table's parts are. L2 keeps as
much of each part as Che's approximation says (Che, Tung and Wang, 2002).
"""

import math
from typing import NamedTuple

import numpy as np

from kernelcast.emulator.access_costs import SECTOR_BITS
from kernelcast.sass.dependence import indirect_accesses
from kernelcast.support.arrays import Array
from kernelcast.support.sorting import distinct, median
from kernelcast.timing.memory.l2_replay import (
    ABSENT_SECTORS,
    DIRTIED,
    FETCHED,
    OPENED,
    OUTCOMES,
    fetched_with,
    kinds,
)
from kernelcast.timing.memory.placement import Placement
from kernelcast.timing.memory.touches import Touches
from kernelcast.timing.setting import Setting

_WIDE = 0.25
"""Of the range of all traced blocks, a typical one covers at least this share."""
_MIDDLE = 0.15, 0.85
"""A range leaves out the touches beyond these quantiles."""
_FEWEST_LINES = 512
_MEETING_BLOCKS = 3


class _Table(NamedTuple):
    """Its parts, from the popular to the rest. What several traced blocks meet on is in none."""

    lines: Array
    touches: Array
    """By the whole grid."""
    fetched: Array
    asked: Array
    """The shares of what is used of a line that a touch brings in, and that it asks for."""
    copies: float
    """The room that a line takes."""
    accesses: Array
    rates: Array
    """The outcomes of those accesses, if no touch of those parts found its line."""


def scattered_accesses(setting: Setting, placement: Placement, touches: Touches) -> Array:
    """By access: whether its addresses come from data, are far apart, and differ by block."""
    trace, records = setting.trace, touches.records
    owner, scattered = trace.timeline.access_instruction, np.zeros(touches.writes.size, bool)
    scattered[list(indirect_accesses(trace.kernel))] = True
    own = np.flatnonzero(scattered[owner[records["access"]]])
    own = own[np.argsort(owner[records["access"][own]], kind="stable")]
    sites, firsts = np.unique(owner[records["access"][own]], return_index=True)
    scattered[:] = False
    for site, part in zip(sites, np.split(own, firsts[1:]), strict=False):
        lines, block = records["entry"][part] >> SECTOR_BITS, touches.block[part]
        starts = np.flatnonzero(np.diff(block, prepend=-1))
        spans = list(map(_span, np.split(lines, starts[1:])))
        if median(spans) < max(_WIDE * _span(lines), _FEWEST_LINES):
            continue
        if starts.size > 1:
            origins = placement.origins[trace.sample.chosen, placement.column[site]]
            alike = np.unique(lines - (origins[block] >> 2), return_counts=True)[1]
            scattered[site] = alike[alike > starts.size / 2].sum() < lines.size / 2
        else:
            scattered[site] = np.mean(np.diff(lines) == 1) < 0.5
    return np.asarray(scattered[owner])


def _span(lines: Array) -> int:
    low, high = (int(share * lines.size) for share in _MIDDLE)
    return int(np.ptp(np.partition(lines, (low, high))[[low, high]]))


def table_rates(
    setting: Setting, touches: Touches, scattered: Array, other_lines: float, capacity_bytes: float
) -> Array:
    """As `replay` gives them. `other_lines` is how many lines all other accesses bring in."""
    regions = distinct(touches.region[scattered & (touches.fresh > 0)])
    tables = [_table(setting, touches, scattered & (touches.region == each)) for each in regions]
    room = capacity_bytes / 128

    def held(part: float) -> float:
        kept = (each.copies * each.lines @ _kept(each, part) for each in tables)
        return float(part * other_lines + sum(kept))

    # The part of the launch for which a line stays after its last use.
    low, high = 1e-12, 1.0
    for _ in range(16 * (held(high) > room)):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if held(middle) > room else (middle, high)
    rates = np.zeros((scattered.size, OUTCOMES))
    for each in tables:
        kept = _kept(each, high) if high < 1 else np.ones(each.lines.size)
        rates[each.accesses] = each.rates * _missed(each, kept, each.fetched)
        rates[each.accesses, DIRTIED] = each.rates[:, DIRTIED] * _missed(each, kept, each.asked)
    return rates


def _kept(table: _Table, part: float) -> Array:
    """The chance that a line has been used within this part of the launch."""
    return np.asarray(-np.expm1(-part * table.touches / table.lines))


def _missed(table: _Table, kept: Array, filling: Array) -> float:
    """A touch of any sector keeps the line, and with it the sectors that it has gathered."""
    steady = np.maximum((1 - kept) / (1 - kept * (1 - filling)), 1e-12)
    visits = table.touches * filling / table.lines
    warming = np.minimum(-np.log(steady) / visits, 1)
    missed = -np.expm1(-warming * visits) / visits + (1 - warming) * steady
    return float(np.average(missed, weights=table.touches))


def _table(setting: Setting, touches: Touches, chosen: Array) -> _Table:
    timing, own = setting.timing, chosen[touches.records["access"]]
    entries, weights = touches.records["entry"][own], touches.sectors[own]
    accesses, access = np.unique(touches.records["access"][own], return_inverse=True)
    size_bytes = setting.trace.allocations[touches.region[accesses[0]]].size_bytes
    lines = float(np.ptp(entries >> SECTOR_BITS) + 1)
    lines = min(lines, max(size_bytes / 128, 1)) if touches.region[accesses[0]] else lines
    asked = np.bitwise_count(entries & 15)
    fetches = np.array([fetched_with(mask, timing.dram_fetch_bytes // 32) for mask in range(16)])
    fetched = np.bitwise_count(fetches[entries & 15])

    def by_sector(values: Array) -> Array:
        return np.bincount(access, weights * values) / np.maximum(
            np.bincount(access, weights), 1e-9
        )

    # What came with a block's earlier fetch is there, like what several blocks meet on.
    blocks, brought = setting.trace.sample.share.size, entries & -16 | fetches[entries & 15]
    keys = brought * blocks + touches.block[own]
    _, firsts, first = np.unique(keys, return_index=True, return_inverse=True)
    met = _meetings(brought[firsts], blocks, 4 * lines / fetched.mean())
    rare = ~met.hot[first] / max(1 - met.chance, 0.1)
    cold = np.minimum(by_sector(rare * (firsts[first] == np.arange(entries.size))), 1)
    kind = kinds(setting, touches)[setting.trace.timeline.access_instruction[accesses]]
    pages = entries >> SECTOR_BITS + max(timing.dram_page_bytes // 128, 1).bit_length() - 1
    rates = np.zeros((accesses.size, OUTCOMES))
    rates[:, ABSENT_SECTORS] = 1
    rates[:, FETCHED] = by_sector(fetched / asked) * (kind & 1)
    rates[:, OPENED] = by_sector((np.diff(pages, prepend=-1) != 0) / asked)
    count = max(float((weights / asked) @ cold[access]), 1e-9)
    part_lines, shares = _parts(met, lines)
    # A popular sector has its line to itself, until the parts crowd the table.
    crowding = np.r_[np.minimum(np.cumsum(part_lines[:-1]) / lines, 1), 1]
    taken = np.where(kind[access] & 1, fetched, asked).mean(), asked.mean()
    fetching, asking = (1 - crowding * (1 - each / 4) for each in taken)
    # A split L2 copies what is only read into both halves. What is updated has one home.
    doubled = timing.l2_far_latency_cycles is not None and (kind == 1).all()
    copies = 2 * timing.l2_split_capacity_share if doubled else 1
    rates *= cold[:, None]
    rates[:, DIRTIED] = (kind >> 1) * np.minimum(by_sector(rare), 1)
    return _Table(part_lines, count * shares, fetching, asking, copies, accesses, rates)


class _Meetings(NamedTuple):
    hot: Array
    """By entry: whether several blocks have it."""
    chance: float = 0.0
    """The share that would be hot if all fell at random."""
    cold: int = 0
    pairs: float = 0.0
    """The other touches, and how many more pairs they make than they would at random."""


def _meetings(entries: Array, blocks: int, places: float) -> _Meetings:
    """No block has an entry twice."""
    if blocks < _MEETING_BLOCKS:
        return _Meetings(np.zeros(entries.size, bool))
    _, which, counts = np.unique(entries, return_inverse=True, return_counts=True)
    hot, cold = counts >= _MEETING_BLOCKS, int(counts[counts < _MEETING_BLOCKS].sum())
    others, alone = np.array([entries.size, cold]) / places * (blocks - 1) / blocks
    expected = cold * alone / (1 + alone) / 2
    pairs = max(np.count_nonzero(counts == 2) - expected - 2 * math.sqrt(expected), 0)
    chance = 1 - math.exp(-others) * (1 + others)
    return _Meetings(hot[which], chance, cold, pairs)


def _parts(met: _Meetings, lines: float) -> tuple[Array, Array]:
    """The lines of each, and its share of the touches.

    As in a search tree, or under Zipf's law, each part is taken to be twice as large as the one
    before and to get as many touches. Such parts make a pair for each 1.4 touches of one.
    """
    each = 2 * math.log(2) * met.pairs
    sizes = each * 2.0 ** np.arange(int(min(met.cold / each, 40)) if each else 0)
    sizes = sizes[np.cumsum(sizes) < lines]
    shares = np.full(sizes.size, each / max(met.cold, 1))
    return np.r_[sizes, lines], np.r_[shares, max(1 - shares.sum(), 1e-9)]

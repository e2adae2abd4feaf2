"""A cache's geometry from fine-grained pointer chases, after Mei and Chu (2017).

The routine chooses each chase from what the earlier ones showed. It reports sets and ways only
when further chases confirm them, so a cache that hashes its addresses gives None for both.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Probe: TypeAlias = Callable[[int, int], Sequence[float] | NDArray[np.floating]]
"""`probe(array_bytes, stride_bytes)` gives the latency of each load of a warmed chase.

Load `i` reads offset `i * stride_bytes % array_bytes` of an aligned array, whose size is a multiple
of the stride. The chase starts from an empty cache and makes one untimed pass first. It should
time at least one whole pass: a shorter trace can miss an overflow, and cannot show sets or ways.
"""

_ELEMENT_BYTES = 4
_SMALLEST_BYTES = 256
_COARSE_STRIDE_BYTES = 32
_CONFIRMATIONS = 4
"""An overflowing set misses on every pass, whatever it evicts; a disturbed hit does not recur."""
_PASSES = 12
_CHECKED_MULTIPLES = (2, 3, 5, 7)
_MOST = 0.8


@dataclass(frozen=True)
class CacheGeometry:
    """What the chases showed of the nearest cache. None is what they did not show."""

    hit_latency_cycles: float
    """As the probe timed it, with any timer overhead."""
    miss_latency_cycles: float | None = None
    capacity_bytes: int | None = None
    """The largest array that is read without a miss."""
    sector_bytes: int | None = None
    """What one miss fetches."""
    line_bytes: int | None = None
    """What one tag covers."""
    sets: int | None = None
    ways: int | None = None
    lru: bool | None = None
    """A cyclic chase cannot tell LRU from FIFO. None too for one way, where there is no choice."""


@dataclass(frozen=True)
class _Chaser:
    """Turns latencies into hits and misses."""

    probe: Probe
    hit_cycles: float
    threshold_cycles: float

    def latencies(self, array_bytes: int, stride_bytes: int) -> NDArray[np.float64]:
        return np.asarray(self.probe(array_bytes, stride_bytes), dtype=np.float64)

    def passes(self, loads: int, stride_bytes: int) -> Iterator[NDArray[np.bool_]]:
        """Which of `loads` loads miss, pass after pass, without end."""
        while True:
            missed = self.latencies(loads * stride_bytes, stride_bytes) > self.threshold_cycles
            for start in range(0, max(len(missed) - loads, 0) + 1, loads):
                yield missed[start : start + loads]

    def fits(self, loads: int, stride_bytes: int) -> bool:
        passes = self.passes(loads, stride_bytes)
        return not all(next(passes).any() for _ in range(_CONFIRMATIONS))


def infer_geometry(probe: Probe, max_bytes: int = 1 << 20) -> CacheGeometry:
    """The geometry of the nearest cache, if it is smaller than `max_bytes`.

    Strides are multiples of the size of the chase's element. Arrays reach 14 times the capacity.
    Lines and sectors are taken to be powers of two.
    """
    chaser = _chaser(probe)
    too_large = _first_overflow(chaser, max_bytes)
    if too_large is None:
        return CacheGeometry(chaser.hit_cycles)
    thrashing = chaser.latencies(2 * too_large, _ELEMENT_BYTES)
    slow = thrashing > chaser.threshold_cycles
    if not slow.any():
        return CacheGeometry(chaser.hit_cycles)
    miss_cycles = float(np.median(thrashing[slow]))
    sector = _alignment(np.flatnonzero(slow) * _ELEMENT_BYTES, _ELEMENT_BYTES, too_large)
    capacity = _largest_fit(chaser, sector, too_large)
    known = chaser.hit_cycles, miss_cycles, capacity or None, sector

    # One sector more than the capacity overflows exactly one set.
    loads = capacity // sector + 1
    passes = chaser.passes(loads, sector)
    overflow = [next(passes) for _ in range(_PASSES)]
    if not capacity or any(len(each) < loads for each in overflow):
        return CacheGeometry(*known)
    miss_shares = np.mean(overflow, axis=0)
    way_bytes = _way_bytes(chaser, capacity, sector)
    line = _confirmed_line(chaser, miss_shares, capacity, way_bytes, sector)
    if line is None:
        repeats = miss_shares[miss_shares > _MOST].sum() >= _MOST * miss_shares.sum()
        line = _line_by_skipping(chaser, overflow, capacity, sector)
        return CacheGeometry(*known, line, lru=None if repeats else False)
    ways = capacity // way_bytes
    # LRU evicts each line of the overflowing set just before the chase returns to it.
    lru = bool(miss_shares[:: way_bytes // sector].mean() > 0.97) if ways > 1 else None
    return CacheGeometry(*known, line, way_bytes // line, ways, lru)


def _chaser(probe: Probe) -> _Chaser:
    hits = np.concatenate([np.asarray(probe(_SMALLEST_BYTES, _ELEMENT_BYTES)) for _ in range(4)])
    hit = float(np.median(hits))
    deviation = 1.4826 * float(np.median(np.abs(hits - hit)))
    return _Chaser(probe, hit, hit + max(6 * deviation, 0.3 * hit))


def _first_overflow(chaser: _Chaser, max_bytes: int) -> int | None:
    array_bytes = 2 * _SMALLEST_BYTES
    while chaser.fits(array_bytes // _COARSE_STRIDE_BYTES, _COARSE_STRIDE_BYTES):
        if array_bytes >= max_bytes:
            return None
        array_bytes *= 2
    return array_bytes


def _largest_fit(chaser: _Chaser, stride_bytes: int, too_large_bytes: int) -> int:
    loads = range(too_large_bytes // stride_bytes - 1, 0, -1)
    overflowing = bisect.bisect_left(loads, True, key=lambda n: chaser.fits(n, stride_bytes))
    return (len(loads) - overflowing) * stride_bytes


def _alignment(offsets: NDArray[np.intp], least_bytes: int, most_bytes: int) -> int:
    """The largest power of two that divides most of the offsets."""
    alignment = least_bytes
    while alignment < most_bytes and np.mean(offsets % (2 * alignment) == 0) >= _MOST:
        alignment *= 2
    return alignment


def _way_bytes(chaser: _Chaser, capacity: int, sector: int) -> int:
    """The distance between lines of one set: the longest stride that still overflows the cache."""
    sectors = capacity // sector
    for ways in range(1, sectors):
        if sectors % ways == 0 and not chaser.fits(ways + 1, capacity // ways):
            return capacity // ways
    return sector


def _confirmed_line(
    chaser: _Chaser, miss_shares: NDArray[np.float64], capacity: int, way_bytes: int, sector: int
) -> int | None:
    """The line size, if the cache behaves as one whose set is the line's number modulo the sets."""
    place = np.arange(len(miss_shares)) % (way_bytes // sector)
    misses = np.bincount(place, miss_shares)
    sectors = int(np.cumprod(misses > misses[0] / 4).sum())
    if not sectors or sectors & (sectors - 1) or len(misses) % sectors:
        return None
    if np.count_nonzero(misses > misses[0] / 4) > sectors:
        return None
    ways = capacity // way_bytes
    strides = (multiple * way_bytes for multiple in _CHECKED_MULTIPLES)
    if all(chaser.fits(ways, stride) and not chaser.fits(ways + 1, stride) for stride in strides):
        return sectors * sector
    return None


def _line_by_skipping(
    chaser: _Chaser, overflow: Sequence[NDArray[np.bool_]], capacity: int, sector: int
) -> int | None:
    """The line size of a hashed cache: a stride must skip lines for a larger array to fit.

    Misses come in whole lines, so the edges of their runs bound it from above.
    """
    edges = np.concatenate([np.flatnonzero(np.diff(missed)) + 1 for missed in overflow]) * sector
    largest = _alignment(edges, sector, capacity) if len(edges) else capacity
    if largest == sector:
        return sector
    line = sector
    while line <= largest:
        for stride in (line * 3 // 2, line * 7 // 4):
            loads = (capacity + capacity // 16) // stride + 2
            if stride % _ELEMENT_BYTES == 0 and chaser.fits(loads, stride):
                return line
        line *= 2
    return None

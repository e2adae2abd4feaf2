"""The levels of a memory hierarchy: the plateaus of a latency curve."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kernelcast.bench.inference.curves import LatencyCurve, read_curve
from kernelcast.errors import KernelcastError

FLATNESS = 0.03
"""A plateau holds within this share over a doubling of footprint."""
_LOOSEST = 0.25
_NOISE_WIDTHS = 4
_LEAVING = 0.25
"""A level's capacity is where latency has covered this share of the way to the next level."""

_Values = NDArray[np.float64]


@dataclass(frozen=True)
class Level:
    """One plateau."""

    capacity_bytes: int | None
    """None for the level at which the curve ends, which is memory."""
    latency_cycles: float
    first_bytes: int
    """The smallest footprint on the plateau."""
    last_bytes: int


@dataclass(frozen=True)
class Hierarchy:
    """A curve and its levels, nearest first."""

    curve: LatencyCurve
    levels: tuple[Level, ...]
    flatness: float
    """`FLATNESS`, or more for a curve too noisy to hold within it."""

    @property
    def reaches_memory(self) -> bool:
        """False when the curve ends while it rises, so that its last plateau is a cache."""
        return self.levels[-1].capacity_bytes is None


def infer_levels(path: str | Path, gpu: str | None = None) -> Hierarchy:
    """The memory levels in a table with the columns `footprint_kib` and `latency_cycles`.

    `gpu` chooses among the curves of a table that has a column of that name.
    """
    return find_levels(read_curve(path, gpu))


def find_levels(curve: LatencyCurve) -> Hierarchy:
    """Every plateau of the curve. Raises `KernelcastError` if it has none."""
    footprints = np.array(curve.footprints_bytes, dtype=np.float64)
    measured = np.array(curve.latencies_cycles, dtype=np.float64)
    flatness = float(np.clip(_NOISE_WIDTHS * _noise(measured), FLATNESS, _LOOSEST))
    latencies = _without_spikes(measured, flatness)
    plateaus = _plateaus(footprints, latencies, flatness)
    if not plateaus:
        raise KernelcastError(
            f"the latency of {curve.name} never holds within {flatness:.0%} over a doubling of "
            f"footprint ({len(footprints)} measured); measure a wider range, with several "
            "footprints to each doubling"
        )
    levels = []
    for plateau, following in itertools.zip_longest(plateaus, plateaus[1:]):
        latency = float(np.median(latencies[plateau]))
        if following:
            next_latency, stop = float(np.median(latencies[following])), following.start + 1
        else:
            next_latency, stop = float(np.median(latencies[-3:])), len(latencies)
        rise = slice(plateau.stop - 1, stop)
        capacity = None
        if following or (stop > plateau.stop and next_latency > latency * (1 + _LOOSEST)):
            share = (latencies[rise] - latency) / (next_latency - latency)
            capacity = _capacity_bytes(footprints[rise], share)
        first, last = footprints[plateau][[0, -1]]
        levels.append(Level(capacity, latency, round(first), round(last)))
    return Hierarchy(curve, tuple(levels), flatness)


def _noise(latencies: _Values) -> float:
    """The standard deviation of a point, as a share, from how far each is from its neighbours."""
    bends = np.sort(np.abs(np.diff(np.log(latencies), 2)))
    # On a sparse curve most bends are steps between levels, and say nothing about noise.
    return float(np.median(bends) / (0.6745 * 6**0.5)) if len(bends) >= 20 else 0.0


def _without_spikes(latencies: _Values, flatness: float) -> _Values:
    """A lone point far from two neighbours that agree was disturbed."""
    before, middle, after = latencies[:-2], latencies[1:-1], latencies[2:]
    between = (before + after) / 2
    lone = (abs(before - after) <= flatness * between) & (
        abs(middle - between) > 2 * flatness * between
    )
    cleaned = latencies.copy()
    cleaned[1:-1] = np.where(lone, between, middle)
    return cleaned


def _plateaus(footprints: _Values, latencies: _Values, flatness: float) -> list[slice]:
    """Flat doublings, joined where they overlap or are at one latency."""
    stretches: list[slice] = []
    for start, last in enumerate(np.searchsorted(footprints, 2 * footprints).tolist()):
        window = latencies[start : last + 1]
        if last == len(footprints) or window.max() > (1 + flatness) * window.min():
            continue
        first = stretches.pop().start if stretches and start < stretches[-1].stop else start
        stretches.append(slice(first, last + 1))
    plateaus: list[slice] = []
    for stretch in stretches:
        if plateaus:
            low, high = sorted(float(np.median(latencies[s])) for s in (plateaus[-1], stretch))
            if high <= (1 + 2 * flatness) * low:
                stretch = slice(plateaus.pop().start, stretch.stop)
        plateaus.append(stretch)
    return plateaus


def _capacity_bytes(footprints: _Values, shares: _Values) -> int:
    """Where the share of the way to the next level last rises through `_LEAVING`."""
    below = np.flatnonzero(shares[:-1] < _LEAVING)
    pair = slice(start := below[-1] if len(below) else 0, start + 2)
    return round(float(np.exp(np.interp(_LEAVING, shares[pair], np.log(footprints[pair])))))

"""Finds the padding or swizzle that removes a bank conflict, by trial on a warp's addresses."""

from dataclasses import dataclass

import numpy as np

from kernelcast.emulator import access_costs
from kernelcast.support.arrays import Array

_BANKS_BYTES = 128
_SHORTEST_ROW_BYTES = 64
RANDOM_WAYS = 3.5
"""The mean of the most that one bank gets, of 32 words at random."""


@dataclass(frozen=True)
class Padding:
    pitch_bytes: int | None
    """The length of the array's rows; None where the lanes step through one row."""
    pad_bytes: int
    """To add to each row, or after every 128 bytes."""
    swizzles: bool
    """Whether XOR of the column with the row does as well."""

    @property
    def growth(self) -> float:
        return 1 + self.pad_bytes / (self.pitch_bytes or _BANKS_BYTES)


def find_padding(
    addresses: Array, size: int, alignment: int = 4, has_rows: bool = True
) -> Padding | None:
    """`addresses` has one for each lane, or -1. None if no padding leaves it without conflicts.

    Padding that keeps rows at multiples of `alignment` bytes is preferred.
    """
    active, unit = addresses >= 0, max(size, 4)
    offsets = addresses - addresses[active].min()

    lanes, banks = int(active @ (1 << np.arange(32))), np.zeros(access_costs.BANKS_SHAPE, int)

    def clean(moved: Array) -> bool:
        return access_costs.wavefronts(moved, lanes, size, 1, banks) <= unit // 4

    for pitch in (*_pitches(offsets[active]) * has_rows, None):
        row, column = np.divmod(offsets, pitch or _BANKS_BYTES)
        for pad in sorted(range(unit, _BANKS_BYTES, unit), key=lambda pad: pad % alignment > 0):
            if clean(offsets + row * pad):
                swizzled = row * (pitch or 0) + (column ^ row * unit % _BANKS_BYTES)
                whole = pitch is not None and pitch % _BANKS_BYTES == 0
                return Padding(pitch, pad, whole and clean(swizzled))
    return None


def _pitches(offsets: Array) -> list[int]:
    """The lanes form runs with one step; the distance between runs, or a long step, is a row."""
    distinct = np.unique(offsets)
    steps = np.diff(distinct)
    if not steps.size:
        return []
    run_starts = distinct[np.r_[True, steps > steps.min()]]
    found = [*np.diff(run_starts)[-1:].tolist(), int(steps.min())]
    return [pitch for pitch in found if pitch >= _SHORTEST_ROW_BYTES]

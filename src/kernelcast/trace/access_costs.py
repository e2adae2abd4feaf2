"""What a warp's addresses cost: shared-memory wavefronts, and the lines and sectors asked of L1.

A pattern has one row for each warp, with the columns below.
"""

import numpy as np

from kernelcast.support.native import compiled, helper
from kernelcast.trace.values import Array

SPACE = 0
WAVEFRONTS = 1
"""Passes through the 32 banks, which shared memory and L1 have in common."""
SECTORS = 2
FIRST_LINE = 3
LINES = 4
"""`FIRST_LINE` and `LINES` give its entries in the list of lines."""
LANES = 5
TARGET = 6
AMOUNT = 7
"""`TARGET` and `AMOUNT` say which barrier an instruction uses, and with what count."""
COLUMNS = 8

SECTOR_BITS = 4
"""An entry in the list of lines is (address // 128) << SECTOR_BITS | mask of sectors."""


@helper
def _pairs_agree(address: Array, active: Array, row: int, distance: int) -> bool:
    for lane in range(32):
        other = lane ^ distance
        if active[row, lane] and active[row, other] and address[row, lane] != address[row, other]:
            return False
    return True


@compiled
def count_wavefronts(
    address: Array, active: Array, size: int, merging: int, pattern: Array, scratch: Array
) -> int:
    """Fill in `WAVEFRONTS` and `LANES`.

    Accesses of 8 and 16 bytes are served by half and quarter warps. `merging` is 0 for atomics,
    which serialise on one word; 1 where lanes can share a word; and 2 where neighbouring groups
    also join if their lanes pair up on the same addresses, as they do for shared loads.
    """
    words = max(size // 4, 1)
    for row in range(address.shape[0]):
        group = 32 // min(words, 4)
        joins = group < 32 and merging == 2
        if joins and (
            _pairs_agree(address, active, row, 1) or _pairs_agree(address, active, row, 2)
        ):
            group *= 2
        total, lanes = 0, 0
        for first in range(0, 32, group):
            for bank in range(32):
                scratch[bank, 0] = 0
            deepest, previous = 0, -(1 << 62)
            for lane in range(first, first + group):
                if not active[row, lane]:
                    continue
                lanes += 1
                word = address[row, lane] >> 2
                if merging and word == previous:
                    continue
                previous = word
                bank = word & 31 & -words
                depth = scratch[bank, 0]
                fresh = True
                if merging:
                    for earlier in range(depth):
                        fresh = fresh and scratch[bank, earlier + 1] != word
                if fresh:
                    scratch[bank, depth + 1] = word
                    scratch[bank, 0] = depth + 1
                    deepest = max(deepest, depth + 1)
            total += deepest
        pattern[row, WAVEFRONTS] = total
        pattern[row, LANES] = lanes
    return 0


@compiled
def list_lines(
    address: Array, active: Array, words: int, pattern: Array, lines: Array, used: int
) -> int:
    """Append each warp's lines to `lines`, and return the new length.

    `words` is 0 for global memory. For local memory, where the lanes' words are interleaved, it
    is the number of words that each lane moves.
    """
    for row in range(address.shape[0]):
        first, sectors, previous = used, 0, -(1 << 62)
        for word in range(max(words, 1)):
            for lane in range(32):
                if not active[row, lane]:
                    continue
                at = address[row, lane]
                if words:
                    at = ((at >> 2) + word) * 128 + lane * 4
                if at >> 5 == previous:
                    continue
                previous = at >> 5
                line, sector = at >> 7, 1 << (at >> 5 & 3)
                entry = used - 1
                while entry >= first and lines[entry] >> SECTOR_BITS != line:
                    entry -= 1
                if entry < first:
                    entry = used
                    lines[entry] = line << SECTOR_BITS
                    used += 1
                if not lines[entry] & sector:
                    lines[entry] |= sector
                    sectors += 1
        pattern[row, SECTORS] = sectors
        pattern[row, FIRST_LINE] = first
        pattern[row, LINES] = used - first
    return used


@compiled
def list_runs(starts: Array, size: int, row: Array, lines: Array, used: int) -> int:
    """As `list_lines`, for one warp that moves `size` bytes from each of `starts`."""
    row[FIRST_LINE] = used
    for start in starts:
        for sector in range(start >> 5, start + size + 31 >> 5 if size else 0):
            if used == row[FIRST_LINE] or lines[used - 1] >> SECTOR_BITS != sector >> 2:
                lines[used] = sector >> 2 << SECTOR_BITS
                used += 1
            row[SECTORS] += not lines[used - 1] >> (sector & 3) & 1
            lines[used - 1] |= 1 << (sector & 3)
    row[LINES] = used - row[FIRST_LINE]
    return used


@helper
def sector_count(mask: int) -> int:
    return 0x4332322132212110 >> 4 * (mask & 15) & 7


def bank_scratch() -> Array:
    return np.zeros((32, 33), np.int64)

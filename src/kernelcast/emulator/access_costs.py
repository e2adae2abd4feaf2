"""What a warp's addresses cost: shared-memory wavefronts, and the lines and sectors asked of L1.

A pattern has one row for each warp, with the columns below.
"""

from kernelcast.support.arrays import Array
from kernelcast.support.native import helper, subroutine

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
"""`TARGET` and `AMOUNT` say which barrier an instruction uses, and with what count. For an atomic
in global memory, `AMOUNT` is its `atomic_turns`. For one in shared memory, they are its first
address, and the passes that a store would take. For a TMA copy, `AMOUNT` is its rows, and
`WAVEFRONTS` covers every block that receives it. For a `tcgen05` product it is M << 16 | N."""
COLUMNS = 8

SECTOR_BITS = 4
"""An entry in the list of lines is (address // 128) << SECTOR_BITS | mask of sectors."""
BANKS_SHAPE = 32, 33
"""Of the scratch that `wavefronts` takes."""


@helper
def _pairs_agree(address: Array, lanes: int, distance: int) -> bool:
    for lane in range(32):
        other = lane ^ distance
        if lanes >> lane & lanes >> other & 1 and address[lane] != address[other]:
            return False
    return True


@subroutine
def wavefronts(address: Array, lanes: int, size: int, merging: int, banks: Array) -> int:
    """Accesses of 8 and 16 bytes are served by half and quarter warps.

    `merging` is 0 for atomics, which serialise on one word; 1 where lanes can share a word; and 2
    where neighbouring groups also join if their lanes pair up on the same addresses, as they do
    for shared loads.
    """
    words = max(size >> 2, 1)
    group = 32 >> min(words >> 1, 2)
    joins = group < 32 and merging == 2
    if joins and (_pairs_agree(address, lanes, 1) or _pairs_agree(address, lanes, 2)):
        group *= 2
    total, deepest, used, previous = 0, 0, 0, -1
    for lane in range(32):
        word = address[lane] >> 2
        if lanes >> lane & 1 and not (merging and word == previous):
            previous, bank = word, word & 31 & -words
            depth, fresh = banks[bank, 0] if used >> bank & 1 else 0, True
            for earlier in range(depth * (merging > 0)):
                fresh = fresh and banks[bank, earlier + 1] != word
            if fresh:
                banks[bank, 0], banks[bank, depth + 1] = depth + 1, word
                used, deepest = used | 1 << bank, max(deepest, depth + 1)
        if not lane + 1 & group - 1:
            total, deepest, used, previous = total + deepest, 0, 0, -1
    return total


@subroutine
def atomic_turns(address: Array, lanes: int, banks: Array) -> int:
    """L2 updates a sector's words together. Lanes that meet on one word take turns."""
    turns = 0
    for lane in range(32):
        turn = 0
        for other in range(lane):
            turn += lanes >> other & 1 and address[other] == address[lane]
        banks[lane, 0] = (address[lane] & -32) + turn if lanes >> lane & 1 else -1
        fresh = lanes >> lane & 1
        for other in range(lane):
            fresh &= banks[other, 0] != banks[lane, 0]
        turns += fresh
    return turns


@subroutine
def list_lines(address: Array, lanes: int, words: int, pattern: Array, lines: Array) -> None:
    """Add a warp's lines to those of its pattern, which end the list.

    `words` is 0 for global memory. For local memory, where the lanes' words are interleaved, it
    is the number of words that each lane moves.
    """
    first, previous = pattern[FIRST_LINE], -1
    used, seen = first + pattern[LINES], -(pattern[LINES] > 0)
    for word in range(max(words, 1)):
        for lane in range(32):
            at = ((address[lane] >> 2) + word) * 128 + lane * 4 if words else address[lane]
            if not lanes >> lane & 1 or at >> 5 == previous:
                continue
            previous = at >> 5
            line, sector = at >> 7, 1 << (at >> 5 & 3)
            bit = 1 << (line * 0x61C8864680B583EB >> 58 & 63)
            entry = used - 1 if seen & bit else first - 1
            while entry >= first and lines[entry] >> SECTOR_BITS != line:
                entry -= 1
            if entry < first:
                entry, used, seen = used, used + 1, seen | bit
                lines[entry] = line << SECTOR_BITS
            if not lines[entry] & sector:
                lines[entry] |= sector
                pattern[SECTORS] += 1
    pattern[LINES] = used - first


@subroutine
def list_run(start: int, size: int, pattern: Array, lines: Array) -> None:
    """The same for `size` bytes from `start`."""
    used = pattern[FIRST_LINE] + pattern[LINES]
    first, last = start >> 5, start + size - 1 >> 5
    for line in range(first >> 2, (last >> 2) + 1 if size else 0):
        mask = 15 << max(first - 4 * line, 0) & 15 >> max(4 * line + 3 - last, 0)
        if used == pattern[FIRST_LINE] or lines[used - 1] >> SECTOR_BITS != line:
            if used == lines.size:
                break
            lines[used] = line << SECTOR_BITS
            used += 1
        pattern[SECTORS] += sector_count(mask & ~lines[used - 1])
        lines[used - 1] |= mask
    pattern[LINES] = used - pattern[FIRST_LINE]


@helper
def sector_count(mask: int) -> int:
    return 0x4332322132212110 >> 4 * (mask & 15) & 7

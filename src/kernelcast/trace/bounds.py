"""Finds global accesses that fall outside their buffer, which mean a wrong launch."""

from collections.abc import Iterable

import numpy as np

from kernelcast.sass.kernel import Kernel
from kernelcast.sass.opcodes import Space
from kernelcast.trace import access_costs
from kernelcast.trace.arguments import REGION_BITS
from kernelcast.trace.memory import GlobalMemory
from kernelcast.trace.notes import Notes
from kernelcast.trace.timeline import Timeline
from kernelcast.trace.values import Array

STRAY = "an access falls outside"
"""The words by which such an assumption is known."""

_LAST_SECTOR = np.array([0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3])


def _outside(address: Array, memory: GlobalMemory) -> tuple[Array, Array]:
    """Each address's allocation, and whether it falls outside."""
    region = memory.regions(address)
    offset = address - (region << REGION_BITS)
    return region, (region > 0) & ((offset < 0) | (offset >= memory.sizes[region]))


def suspects(blocks: Array, reached: Iterable[Array], memory: GlobalMemory) -> Array:
    """The first and last of `blocks` in which a thread strays. `reached` has rows by block."""
    addresses = [each.reshape(blocks.size, -1) for each in reached]
    if not addresses:
        return blocks[:0]
    straying = blocks[_outside(np.concatenate(addresses, 1), memory)[1].any(1)]
    return np.unique(straying[[0, -1]]) if straying.size else straying


def note_strays(kernel: Kernel, timeline: Timeline, memory: GlobalMemory, notes: Notes) -> None:
    """Checks whole sectors, so it misses an access less than 32 bytes past the end."""
    entries = timeline.lines
    address = (entries >> access_costs.SECTOR_BITS) * 128 + _LAST_SECTOR[entries & 15] * 32
    region, stray = _outside(address, memory)
    if not stray.any():
        return
    first = timeline.patterns[timeline.access_pattern, 0]
    accesses = np.flatnonzero(first[:, access_costs.SPACE] == Space.GLOBAL)
    owner = np.searchsorted(
        first[accesses, access_costs.FIRST_LINE], np.flatnonzero(stray), "right"
    )
    instructions = timeline.access_instruction[accesses[owner - 1]]
    for index, where in np.unique(np.stack([instructions, region[stray]], 1), axis=0):
        allocation = memory.allocations[where]
        notes.add(
            f"{STRAY} {allocation.name} ({allocation.size_bytes:,} bytes); "
            "check the launch and the buffer's size",
            kernel.code[index],
        )

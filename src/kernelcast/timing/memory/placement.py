"""Where blocks that were not traced reach: a traced block's accesses, moved to their origins."""

from dataclasses import dataclass

import numpy as np

from kernelcast.binding.arguments import REGION_BITS
from kernelcast.emulator import access_costs
from kernelcast.sass.dependence import indirect_accesses
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.support.native import helper
from kernelcast.support.sorting import median
from kernelcast.trace import Trace
from kernelcast.trace.survey import spread_out
from kernelcast.trace.timeline import Timeline

ABSENT = -1
_NO_ALLOCATION = 1 << 44
LINE_REGION_BITS = REGION_BITS - 7
_FEWEST_TO_FIT, _OFF_THE_LINE, _OFF_BY_BLOCKS = 4, 0.05, 4


@dataclass(frozen=True)
class Placement:
    column: Array
    """By instruction, its column of `origins`."""
    origins: Array
    """By surveyed block and column: the sector of a reference address, or `ABSENT`."""
    region_lines: Array
    """The size of each allocation."""


@helper
def within(region_lines: Array, tag: int) -> int:
    """A line that was moved out of its allocation comes in at the other end."""
    region = tag + (1 << LINE_REGION_BITS - 1) >> LINE_REGION_BITS
    offset = tag - (region << LINE_REGION_BITS)
    if 0 < region < region_lines.size and not 0 <= offset < region_lines[region]:
        return int(tag - offset + offset % region_lines[region])
    return tag


def place(trace: Trace) -> Placement:
    timeline, survey = trace.timeline, trace.survey
    column = np.zeros(len(trace.kernel.code), np.int32)
    # Column 0 is for what has no origins. There each block is given memory of its own.
    footprint = 1 + 4 * timeline.lines.size // timeline.blocks.size
    columns = [np.arange(survey.blocks.size) * (footprint + _NO_ALLOCATION)]
    known: dict[bytes, int] = {}
    by_region: dict[int, int] = {}
    reference = trace.sample.chosen[trace.sample.typical]
    first_lines = _first_lines(timeline)
    for index, origin in survey.origins.items():
        if origin[reference] >= 0:
            moved = np.where(origin < 0, ABSENT, (origin - origin[reference] >> 5) + (1 << 50))
            column[index] = known.setdefault(moved.tobytes(), len(columns))
            if column[index] == len(columns):
                columns.append(moved)
            by_region.setdefault(int(origin[reference]) >> REGION_BITS, int(column[index]))
    sizes = np.array([max(-(-each.size_bytes // 128), 1) for each in trace.allocations])
    for index, (blocks, lines) in first_lines.items():
        if not column[index]:
            region = int(lines.min()) >> LINE_REGION_BITS
            if region not in by_region and 0 < region < sizes.size:
                guessed = _guessed_lines(trace, index, blocks, lines, sizes[region])
                if guessed is not None:
                    by_region[region] = len(columns)
                    columns.append(4 * guessed + (1 << 50))
            column[index] = by_region.get(region, 0)
    return Placement(column, np.ascontiguousarray(np.array(columns).T), sizes)


def _guessed_lines(trace: Trace, site: int, blocks: Array, lines: Array, size: int) -> Array | None:
    """By surveyed block, from where these went: on through the allocation as the grid goes, or
    else anywhere in their range if data sends them. Other arithmetic tends to be a permutation."""
    lines = lines % (1 << LINE_REGION_BITS)
    slope, start, span = size / trace.launch.blocks, 0.0, size
    if blocks.size >= _FEWEST_TO_FIT:
        (slope, start), span = np.polyfit(blocks, lines, 1), min(np.ptp(lines) + 1, size)
    steered, off = site in indirect_accesses(trace.kernel), np.abs(start + slope * blocks - lines)
    if median(off) <= (_OFF_THE_LINE * span if steered else _OFF_BY_BLOCKS * abs(slope) + 1):
        return np.asarray(slope * trace.survey.blocks, np.int64)
    return spread_out(trace.survey.blocks.size, span) if steered else None


def _first_lines(timeline: Timeline) -> dict[int, tuple[Array, Array]]:
    """By global instruction: the traced blocks that reach it, and the first line of each."""
    sites, first = np.unique(timeline.access_instruction, return_index=True)
    patterns = timeline.patterns[timeline.access_pattern[first]]
    found = {}
    is_global = patterns[:, 0, access_costs.SPACE] == Space.GLOBAL
    for index, pattern in zip(sites[is_global].tolist(), patterns[is_global], strict=True):
        by_block = pattern.reshape(timeline.blocks.size, timeline.warps, -1)
        reaching = by_block[reaches := by_block[..., access_costs.LINES].any(1)]
        warp = (reaching[..., access_costs.LINES] > 0).argmax(1)
        entries = reaching[np.arange(warp.size), warp, access_costs.FIRST_LINE]
        if entries.size:
            found[index] = (
                timeline.blocks[reaches],
                timeline.lines[entries] >> access_costs.SECTOR_BITS,
            )
    return found

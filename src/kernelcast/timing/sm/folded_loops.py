"""Which steps to leave out of a simulation, to learn what a loop's skipped trips take."""

import math
from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np

from kernelcast.emulator.access_costs import SECTORS, WAVEFRONTS
from kernelcast.support.arrays import Array
from kernelcast.timing.sm.state import Action, Work
from kernelcast.trace.timeline import Timeline

_ANOTHER_KIND, _MOST_KINDS = 0.4, 4


class FoldedLoop(NamedTuple):
    kept: Array
    """By row and step, what runs without the loop's stand-ins."""
    factor: float
    """The skipped work over theirs."""
    rows: Array


def folded_loops(timeline: Timeline, work: Work) -> list[FoldedLoop]:
    lengths = np.diff(work.block_start)[timeline.step_block]
    uses = np.repeat(np.bincount(work.sequence, minlength=timeline.blocks.size), timeline.warps)
    # The loops of warps that feed each other can only be shortened together.
    feeding = np.isin(work.code["action"], (Action.WAIT_PHASE, Action.ARRIVE)).any()
    kept: dict[object, Array] = {}
    dropped, skipped = defaultdict[object, float](float), defaultdict[object, float](float)
    kinds = _kinds(timeline, lengths)
    for number, fold in enumerate(timeline.folds):
        steps, rows = slice(fold.start, fold.stop), fold.repeats > 0
        instructions = (work.lanes[:, steps] > 0) @ lengths[steps] * rows * uses
        weight = fold.repeats.copy()
        for outer in timeline.folds[number + 1 :]:
            if outer.start <= fold.start and fold.stop <= outer.stop:
                weight *= 1 + outer.repeats
        loop = None if feeding else (fold.loop, kinds[number])
        if loop not in kept:
            kept[loop] = work.lanes > 0
        dropped[loop] += (kept[loop][:, steps] @ lengths[steps] * rows * uses).sum()
        kept[loop][rows, steps] = False
        skipped[loop] += float(instructions @ weight)
    return [
        FoldedLoop(steps, skipped[loop] / dropped[loop], (steps != (work.lanes > 0)).any(1))
        for loop, steps in kept.items()
        if dropped[loop]
    ]


def _kinds(timeline: Timeline, lengths: Array) -> list[int]:
    """For each fold, a number. Those of a loop that run and cost alike are priced together."""
    seen, kinds = defaultdict[int, list[Array]](list), []
    by_pattern = timeline.patterns[..., WAVEFRONTS] + timeline.patterns[..., SECTORS]
    for fold in timeline.folds:
        steps, rows = slice(fold.start, fold.stop), fold.repeats > 0
        work = (timeline.lanes[steps][:, rows] > 0).sum(1) * lengths[steps]
        mix = np.bincount(timeline.step_block[steps], work, timeline.step_block.max() + 1)
        used = timeline.access_pattern[slice(*timeline.step_access[[fold.start, fold.stop]])]
        costs = by_pattern[used][:, rows].sum()
        whole = max(mix.sum(), 1)
        own = np.r_[mix / whole, math.log2(1 + costs / whole)]
        apart = [np.abs(own - other).sum() for other in seen[fold.loop]]
        if min(apart, default=math.inf) > _ANOTHER_KIND and len(apart) < _MOST_KINDS:
            seen[fold.loop].append(own)
            apart.append(0)
        kinds.append(int(np.argmin(apart)))
    return kinds


def teams(loops: list[FoldedLoop]) -> list[list[FoldedLoop]]:
    """Two loops that the same warp runs are in one."""
    found: list[list[FoldedLoop]] = []
    for loop in loops:
        shared = [any((each.rows & loop.rows).any() for each in team) for team in found]
        joined = [each for team in compress(found, shared) for each in team]
        found = [*compress(found, np.logical_not(shared)), [*joined, loop]]
    return found

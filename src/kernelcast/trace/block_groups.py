"""Groups the blocks that do the same work, and picks a few to stand for each group."""

from dataclasses import dataclass

import numpy as np

from kernelcast.support.arrays import Array
from kernelcast.support.sorting import distinct
from kernelcast.trace.survey import Survey, octaves

_MOST_GROUPS = 8


@dataclass(frozen=True)
class Sample:
    chosen: Array
    """Positions in the survey of the blocks to trace."""
    share: Array
    """How many blocks of the grid each stands for."""
    stands_for: Array
    """For each block of the survey, the position in `chosen` of one that is like it."""
    typical: int
    """The position of the one that is most like where the work is done."""


def choose_blocks(survey: Survey, wanted: int) -> Sample:
    """About `wanted` blocks: one from each group, and more from the groups that hold most work.

    A block lasts as long as its longest warp, so blocks in which that stands out are grouped by it.
    """
    if survey.blocks.size <= wanted:
        every = np.arange(survey.blocks.size)
        return Sample(every, survey.population, every, _typical(survey, every))
    work = survey.work
    _, group = np.unique(work * 2**0.5 + survey.longest, return_inverse=True)
    alike = group.max() < _MOST_GROUPS
    if not alike:
        group, octave = (
            _bands(work, survey.population, max(wanted, _MOST_GROUPS)),
            octaves(survey.longest),
        )
        group = np.where(octave > 0, group.max() + octave, group)
    load = np.bincount(group, work * survey.population)
    chosen: list[int] = []
    stands_for = np.zeros(work.size, np.int64)
    for number in np.flatnonzero(load):
        members = np.flatnonzero(group == number)
        if alike:
            count = min(max(int(wanted * load[number] / load.sum()), 1), members.size)
            # Odd steps from the middle, so that every alignment of a tile is seen.
            steps = np.arange(count) * (members.size // count - 1 | 1)
            picks = members[distinct((members.size // 2 + steps) % members.size)]
        else:
            mean = np.average(work[members], weights=survey.population[members])
            picks = members[[np.abs(work[members] - mean).argmin()]]
        stands_for[members] = len(chosen) + np.arange(members.size) % picks.size
        chosen += picks.tolist()
    stands_for = np.argsort(np.argsort(chosen))[stands_for]
    share = np.bincount(stands_for, survey.population)
    return Sample(np.sort(chosen), share, stands_for, _typical(survey, stands_for))


def _typical(survey: Survey, stands_for: Array) -> int:
    """The stand-in of the block that has as much of the work above its own as below."""
    order = np.argsort(survey.work, kind="stable")
    load = np.cumsum((survey.work * survey.population)[order])
    alike = np.flatnonzero(survey.work == survey.work[order[np.searchsorted(load, load[-1] / 2)]])
    return int(np.bincount(stands_for[alike], survey.population[alike]).argmax())


def _bands(work: Array, population: Array, count: int) -> Array:
    """Cut the blocks, in order of work, into bands that each hold an equal part of it."""
    order = np.argsort(work, kind="stable")
    load = (work * population)[order]
    band = np.empty(work.size, np.int64)
    band[order] = (np.cumsum(load) - load) * count // load.sum()
    return band

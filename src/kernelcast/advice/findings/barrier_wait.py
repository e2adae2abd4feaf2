"""Warps that wait for each other at barriers."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.timing.sm.state import Stall


def suspects(subject: Subject) -> Iterator[Suspect]:
    barriers = subject.running("BAR")
    waits = subject.stalled(Stall.BARRIER) * barriers
    shared = np.flatnonzero(subject.totals.space == Space.SHARED)
    # Beside a fence, as in `grid.sync()`, a barrier is there to order global memory.
    needless = barriers & ~subject.running("MEMBAR").any()
    for index in np.flatnonzero(needless).tolist():
        loop = _span(subject, index)
        needless[index] = not ((loop.start <= shared) & (shared < loop.stop)).any()
    spare = waits[needless].sum() > 0.5 * waits.sum()
    triton = subject.source.language == "triton"
    chosen = needless if spare else barriers
    seconds = _after_another(subject, barriers)
    removed = seconds if seconds.any() and not spare else chosen
    yield Suspect(
        waits * chosen,
        f"Warps spend {waits[chosen].sum():.0%} of their time at barriers"
        + ", and no shared memory is used around this one" * bool(spare),
        _remedy(subject, bool(spare), bool(seconds.any())),
        "low" if triton else "high" if spare else "medium" if seconds.any() else "low",
        min(float(waits[chosen].sum()), 1 - subject.busy()),
        lambda: subject.trial.without(
            removed | (np.roll(removed, -1) & subject.running("WARPSYNC", "NOP"))
        ),
        symptom=not spare,
    )


def _remedy(subject: Subject, spare: bool, twice: bool) -> str:
    remedy = (
        "Do more between barriers, even out the warps' work, or use smaller blocks so that others "
        "can run meanwhile"
    )
    if spare:
        in_warp = subject.say("__syncwarp()", triton="", numba="cuda.syncwarp()")
        remedy = (
            f"Remove the barrier, unless it orders global memory; {in_warp} suffices within a warp"
        )
    elif twice:
        remedy = "Use two buffers in turn, so that one barrier a step suffices"
    in_triton = (
        "Triton adds barriers for reductions and changes of layout: reduce once after the loop, "
        "and not in each step, or lower num_warps"
    )
    return subject.say(remedy, triton=in_triton, numba=remedy)


def _after_another(subject: Subject, barriers: Array) -> Array:
    """In each loop that has barriers on several lines, those of its last line."""
    found = np.zeros_like(barriers)
    for index in np.flatnonzero(barriers).tolist():
        loop = _span(subject, index)
        own = loop.start + np.flatnonzero(barriers[loop])
        places = [subject.code[each].location or each for each in own]
        in_loop = loop.stop - loop.start < len(subject.code)
        found[index] = in_loop and places[0] != places[-1] == places[own.tolist().index(index)]
    return found


def _span(subject: Subject, index: int) -> slice:
    """The instructions of the innermost loop around this one, or all."""
    flow = subject.trace.kernel.flow
    if (loop := subject.loop_around(index)) is None:
        return slice(0, len(subject.code))
    return slice(flow.blocks[min(loop.body)].start, flow.blocks[max(loop.body)].stop)

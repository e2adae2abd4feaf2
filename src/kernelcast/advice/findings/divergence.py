"""Code that warps run with some of their lanes, where fewer full warps could run it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.sass.flow import Ending
from kernelcast.sass.opcodes import ATOMICS
from kernelcast.support.arrays import Array

_REMEDY = (
    "Make the condition the same for a whole warp: test the warp's number rather than the "
    "thread's, or sort the work by the path that it takes"
)
_MOVABLE = (Ending.FALL, Ending.BRANCH, Ending.SWITCH, Ending.CALL, Ending.RETURN, Ending.EXIT)


def suspects(subject: Subject) -> Iterator[Suspect]:
    timeline, blocks = subject.trace.timeline, subject.trace.kernel.flow.blocks
    lengths = np.array([block.stop - block.start for block in blocks])
    # The retry loops of atomics are contention, and the branches of the maths library its own.
    foreign = subject.running(*ATOMICS)
    for calls in subject.maths:
        foreign |= calls.apart
    movable = np.array(
        [b.ending in _MOVABLE and not foreign[b.start : b.stop].any() for b in blocks]
    )
    width = min(subject.trace.launch.threads_per_block, 32)
    lanes = _regrouped(timeline.lanes, timeline.warps, movable[timeline.step_block], width)
    edited = replace(timeline, lanes=lanes)
    before, after = (each.instructions_per_row(lengths).sum() for each in (timeline, edited))
    saved = 1 - after / before
    if saved <= 0:
        return
    dropped = (timeline.lanes > 0) & (lanes == 0)
    by_step = dropped.sum(1) * lengths[timeline.step_block].astype(float)
    for start, stop, weight in timeline.stretches():
        by_step[start:stop] *= weight.mean()
    worst = int(np.bincount(timeline.step_block, by_step).argmax())
    step = int(np.flatnonzero((timeline.step_block == worst) & dropped.any(1))[0])
    first = blocks[worst].start
    active = subject.totals.threads[blocks[worst].stop - 1] / subject.totals.executions[first]
    blame = np.zeros(len(subject.code))
    blame[_parting(subject, step, int(dropped[step].argmax()))] = 1
    yield Suspect(
        blame,
        f"The lanes of a warp part here, and {active:.3g} of 32 run the costliest path; full warps "
        f"would need {saved:.0%} fewer instructions",
        subject.say(_REMEDY, triton="", numba=_REMEDY),
        "low" if subject.trace.guessed_data else "medium",
        float(saved),
        lambda: subject.trial.with_timeline(edited),
    )


def _regrouped(lanes: Array, warps: int, movable: Array, width: int) -> Array:
    """In each step, a block's active lanes go to as few of its warps as hold them, in turn."""
    by_block = lanes.reshape(len(lanes), -1, warps)
    active, total = by_block > 0, by_block.sum(2, dtype=np.int32, keepdims=True)
    running, needed = active.sum(2, keepdims=True), -(-total // width)
    thinned = (needed < running) & movable[:, None, None]
    turn = np.cumsum(needed * thinned, 0) - needed
    keeps = active & ((np.cumsum(active, 2) - 1 - turn) % np.maximum(running, 1) < needed)
    keeps[0] = active[0]  # every warp has to start
    filled = keeps * (total // np.maximum(needed, 1))
    return np.asarray(np.where(thinned, filled, by_block), lanes.dtype).reshape(lanes.shape)


def _parting(subject: Subject, step: int, row: int) -> int:
    """The last branch that this warp ran with more lanes."""
    timeline, blocks = subject.trace.timeline, subject.trace.kernel.flow.blocks
    fuller = np.flatnonzero(timeline.lanes[:step, row] > timeline.lanes[step, row])
    earlier = (blocks[number] for number in timeline.step_block[fuller[::-1]])
    forks = (b for b in earlier if len(b.successors) > 1 or b.ending is Ending.EXIT)
    return int(next((b.stop - 1 for b in forks), blocks[timeline.step_block[step]].start))

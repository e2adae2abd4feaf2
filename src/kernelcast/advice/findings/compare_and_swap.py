"""Compare-and-swaps that are tried again and again, in the user's loop or in an emulated atomic."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.timing.memory.atomics import contention_cycles

_LEAST_TRIES = 1.2


def retried(subject: Subject) -> Array:
    found = subject.running("ATOMS", "ATOM") & subject.modified("CAST")
    found[list(subject.trace.retried)] = True
    return np.asarray(found & (subject.totals.threads > 0))


def suspects(subject: Subject) -> Iterator[Suspect]:
    swaps, totals = retried(subject), subject.totals
    if not swaps.any():
        return
    blame, native = totals.executions * swaps, with_native_atomics(subject, swaps)
    worst = subject.worst(blame)
    tries = blame.sum() / max(native.setting.trace.totals.executions[swaps].sum(), 1)
    waits = bool(subject.trial.traffic.atomic_cycles > _LEAST_TRIES * native.traffic.atomic_cycles)
    if tries < _LEAST_TRIES and not waits:
        return
    written = "cas" in subject.source.at(worst).lower() or "compare" in subject.source.at(worst)
    shared = totals.space[worst] == Space.SHARED
    emulated = "CAST" in subject.code[worst].op.modifiers or (
        subject.source.at(worst) and not written
    )
    on = subject.array(worst, " on ")
    evidence = f"This compare-and-swap{on} is in a loop"
    if emulated:
        evidence = f"This atomic{on} is emulated by a loop of compare-and-swaps"
    evidence += f", which a warp runs {tries:.3g} times" if tries >= _LEAST_TRIES else ""
    evidence += "; of the threads that want one word, one succeeds in each trip to L2" * waits
    in_warp = subject.say(
        "within the warp (__shfl_down_sync)",
        triton="with tl.sum",
        numba="within the warp (cuda.shfl_down_sync)",
    )
    add, most = subject.say(
        "atomicAdd atomicMax",
        triton="tl.atomic_add tl.atomic_max",
        numba="cuda.atomic.add cuda.atomic.max",
    ).split()
    if shared:
        remedy = (
            "In shared memory only 32-bit integers have native atomics: count in fixed point, "
            f"or add up {in_warp} first"
        )
    elif emulated:
        remedy = (
            "Accumulate in a 32-bit type, which has native atomics, and convert afterwards, or "
            f"combine {in_warp} first"
        )
    else:
        remedy = (
            f"Use a native atomic: {add} takes floats and doubles, and {most} takes a positive "
            f"float's bits as an integer. Otherwise combine {in_warp} first"
        )
    loops = subject.within(*filter(None, map(subject.loop_around, np.flatnonzero(swaps).tolist())))
    yield Suspect(
        blame,
        evidence,
        remedy,
        "low" if subject.trace.guessed_data else "medium",
        float(min(subject.busy("atomics") + subject.stalls[loops].sum(), 1)),
        lambda: native,
    )


def with_native_atomics(subject: Subject, swaps: Array) -> Trial:
    """Each loop runs once, and its swap becomes an addition."""
    timeline = subject.trace.timeline
    again = np.zeros(len(timeline.step_block), bool)
    for loop in set(filter(None, map(subject.loop_around, np.flatnonzero(swaps).tolist()))):
        inside, heads = (
            np.isin(timeline.step_block, list(loop.body)),
            timeline.step_block == loop.header,
        )
        trips = np.cumsum(heads)
        again |= inside & (trips - np.maximum.accumulate(trips * ~inside) > 1)
    trial = subject.trial.without_steps(again)
    added = {
        index: respelled(old, f"{old.op.opcode}.ADD R0, [R0], R0")
        for index, old in enumerate(subject.code)
        if swaps[index]
    }
    trial = trial.with_code(added)
    trial = trial.with_setting(
        trace=replace(trial.setting.trace, retried=frozenset(), records=frozenset())
    )
    rewrites = np.zeros(trial.setting.trace.timeline.access_pattern.size, bool)
    cycles = contention_cycles(trial.setting, trial.placement, rewrites)
    return trial.with_traffic(atomic_cycles=min(cycles, subject.trial.traffic.atomic_cycles))

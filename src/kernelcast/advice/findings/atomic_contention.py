"""Atomics that take turns on one address."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.bank_layout import RANDOM_WAYS
from kernelcast.advice.findings.compare_and_swap import retried, with_native_atomics
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.emulator.access_costs import AMOUNT, WAVEFRONTS
from kernelcast.sass.opcodes import ATOMICS, Space
from kernelcast.support.arrays import Array

_ONE_TURN = 1.1
"""Up to so many turns, a warp has already combined its lanes."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals, atomics = subject.totals, subject.running(*ATOMICS)
    if not atomics.any():
        return
    turns = np.maximum(totals.wavefronts, totals.executions) * atomics
    worst = subject.worst(turns)
    ways = turns[worst] / totals.executions[worst]
    swaps = retried(subject)
    if totals.space[worst] == Space.GLOBAL:
        within_warp = bool(ways > _ONE_TURN)
        evidence = (
            f"Atomics on the busiest line{subject.array(worst)} take turns for "
            f"{subject.busy('atomics'):.0%} of the time"
        ) + f", and a warp's lanes need {ways:.3g} turns" * within_warp
        remedy = _combining(subject, worst, within_warp)
    else:
        evidence = f"The lanes of a warp take {ways:.3g} turns at this shared atomic"
        evidence += subject.array(worst, " on ") + ", and retry in a loop" * bool(swaps[worst])
        remedy = (
            "Add up within the warp first, or give each warp or lane its own copy of the counters"
        )
        if (banks := _bank_ways(subject, worst)) > RANDOM_WAYS:
            evidence += f"; different words meet in a bank {banks:.2g} ways"
            remedy = f"Pad each row of counters by one word. Then a{remedy[1:]}"
        if swaps[worst]:
            remedy = f"Count in 32-bit fixed point, whose atomics are native. {remedy}"
        remedy = subject.say(remedy, triton="", numba=remedy)

    def apart(patterns: Array, _: Array) -> None:
        patterns[..., WAVEFRONTS] = np.minimum(patterns[..., WAVEFRONTS], 1)

    def trial() -> Trial:
        free = with_native_atomics(subject, swaps) if swaps.any() else subject.trial
        free = free.with_patterns(atomics, apart)
        return free.with_traffic(atomic_cycles=0.0)

    serial = 2 * (turns - totals.executions * atomics).sum() * subject.setting.wavefront_cycles
    yield Suspect(
        turns,
        evidence,
        remedy,
        "low" if subject.trace.guessed_data else "medium",
        subject.busy("atomics") + subject.time_share(serial),
        trial,
        symptom=bool(swaps.any()),
    )


def _bank_ways(subject: Subject, index: int) -> float:
    """The passes that a store to the same words would take."""
    timeline = subject.trace.timeline
    passes = timeline.patterns[timeline.access_pattern[timeline.access_instruction == index]][
        ..., AMOUNT
    ]
    return float(passes.sum() / max(np.count_nonzero(passes), 1))


def _combining(subject: Subject, worst: int, within_warp: bool) -> str:
    if {"CAS", "EXCH"} & {*subject.code[worst].op.modifiers} and subject.trace.polls:
        return "In place of the lock, update the data itself with a native atomic"
    if subject.totals.executions[worst] <= subject.trace.launch.blocks and not within_warp:
        return (
            "Each block already makes one at most: give each more of the work, so that there are "
            "fewer, or spread them over several copies"
        )
    shuffle = subject.say("__shfl_down_sync", triton="", numba="cuda.shfl_down_sync")
    by_hand = (
        f"Combine the values within {f'the warp ({shuffle}) and ' * within_warp}the block "
        "(shared memory) "
        "first, then make one atomic for each block"
    )
    in_triton = (
        "Combine with tl.sum, tl.max or tl.histogram first, then make one atomic for each program"
    )
    return subject.say(by_hand, triton=in_triton, numba=by_hand)

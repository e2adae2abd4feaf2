"""Constant memory that a warp's lanes read at different addresses, which it serves one by one."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.bank_layout import RANDOM_WAYS
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.emulator.access_costs import SPACE, WAVEFRONTS
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array

_LEAST_TURNS = 1.5


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals = subject.totals
    chosen = subject.running("LDC") & (totals.wavefronts > _LEAST_TURNS * totals.executions)
    chosen &= ~subject.in_maths
    if not chosen.any():
        return
    wasted = (totals.wavefronts - totals.executions) * chosen
    worst = subject.worst(wasted)

    def in_banks(patterns: Array, _: Array) -> None:
        turns = patterns[..., WAVEFRONTS]
        patterns[..., SPACE] = Space.SHARED
        patterns[..., WAVEFRONTS] = np.ceil(turns * RANDOM_WAYS / 32)

    def trial() -> Trial:
        loads = {
            i: respelled(subject.code[i], "LDS R0, [R0]") for i in np.flatnonzero(chosen).tolist()
        }
        return subject.trial.with_code(loads).with_patterns(chosen, in_banks)

    yield Suspect(
        wasted,
        f"A warp reads {totals.wavefronts[worst] / totals.executions[worst]:.3g} different "
        f"addresses{subject.array(worst)} in constant memory, which serves one at a time",
        subject.say(
            "Keep the table in global memory, behind a const pointer, or copy it to shared memory "
            "at the start of the block",
            triton="",
            numba="Pass the table as a device array, or copy it to a cuda.shared.array at the "
            "start of the block",
        ),
        "low" if subject.trace.guessed_data else "high",
        2 * subject.busy("constant"),
        trial,
    )

"""Instructions whose source registers lie in one bank."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.sass.opcodes import Unit
from kernelcast.sass.operands import Kind
from kernelcast.timing.sm.state import Stall


def suspects(subject: Subject) -> Iterator[Suspect]:
    bubbles = subject.stalled(Stall.REGISTER_BANK)
    per_issue = float(bubbles.sum() / subject.stalled(Stall.ISSUE).sum())

    def trial() -> Trial:
        changes = {}
        reading = (subject.setting.units <= Unit.FP16) & (subject.totals.executions > 0)
        for index in np.flatnonzero(reading).tolist():
            old = subject.code[index]
            sources = tuple(each for each in old.op.sources if each.kind is not Kind.REGISTER)
            changes[index] = old._replace(op=old.op._replace(sources=sources))
        return subject.trial.with_code(changes)

    remedy = (
        "Order the multiply-adds so that neighbours share an operand, which the reuse cache then "
        "supplies, or take an operand from constant memory; the compiler assigns the banks"
    )
    yield Suspect(
        bubbles,
        f"Reading sources from one register bank adds {per_issue:.2f} cycles to each instruction",
        subject.say(remedy, triton="", numba=remedy),
        "low",
        subject.time_share(per_issue * subject.totals.executions.sum() / SCHEDULERS),
        trial,
        symptom=True,
    )

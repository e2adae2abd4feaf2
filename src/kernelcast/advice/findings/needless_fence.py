"""Fences, and atomics and loads with an ordering, that hold warps up for a trip to L2."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.sass.instruction import NO_BARRIER, Instruction
from kernelcast.sass.opcodes import ATOMICS, Space
from kernelcast.support.arrays import Array
from kernelcast.timing.sm.state import Stall


def suspects(subject: Subject) -> Iterator[Suspect]:
    atomics = subject.running(*ATOMICS) & (subject.totals.space == Space.GLOBAL)
    consumers = subject.dataflow.consumers
    unread = atomics & np.array([not consumers.get(index) for index in range(atomics.size)])
    # Only by a flag, or by what an atomic returns, can a block learn of another's work.
    signals = bool((atomics & ~unread).any())
    flags = subject.accesses(Space.GLOBAL) & subject.modified("STRONG")
    written = subject.regions[subject.in_global & ~subject.reads]
    if subject.trace.polls or np.isin(subject.regions[flags], written).any():
        return
    yield from _fences(subject, unread, signals)
    if not signals:
        yield from _volatile_loads(subject)


def _fences(subject: Subject, unread: Array, signals: bool) -> Iterator[Suspect]:
    fences = subject.running("MEMBAR") & ~subject.modified("CTA")
    invalidations = subject.running("CCTL") & subject.modified("IVALL")
    blame = subject.totals.executions * (fences if fences.any() else invalidations)
    each = blame.sum() / subject.warps
    if not blame.any() or (signals and each < 1):
        return
    worst = subject.worst(blame)
    line, ordered = subject.source.at(worst), "SC" not in subject.code[worst].op.modifiers
    of_atomic = subject.source.language == "triton" or ("fence" not in line if line else ordered)
    evidence = (
        f"{'This ordering makes' if of_atomic else 'This fence makes'} each warp wait {each:.3g} "
        "times for its earlier stores to reach L2"
    ) + ", but no block waits for another, or reads what an atomic returns" * (not signals)
    if signals:
        remedy = "Fence once, in the one thread that signals, after a barrier"
    elif of_atomic:
        remedy = subject.say(
            "Pass cuda::memory_order_relaxed",
            triton='Pass sem="relaxed" to the atomic',
            numba="Use a plain cuda.atomic operation, which is relaxed",
        )
    else:
        remedy = "Remove the fence: the end of the kernel makes all stores visible"

    def trial() -> Trial:
        gone = fences | invalidations | subject.running("ERRBAR", "CGAERRBAR")
        changes: dict[int, Instruction | None] = dict.fromkeys(np.flatnonzero(gone).tolist())
        for index in np.flatnonzero(unread).tolist():
            old = subject.code[index]
            changes[index] = old._replace(control=old.control._replace(write_barrier=NO_BARRIER))
        return subject.trial.with_code(changes)

    yield Suspect(
        blame,
        evidence,
        remedy + ", unless the host or another kernel reads the data meanwhile" * (not signals),
        "low" if signals else "high",
        float(subject.stalled(Stall.GLOBAL_MEMORY).sum()),
        trial,
    )


def _volatile_loads(subject: Subject) -> Iterator[Suspect]:
    loads = subject.accesses(Space.GLOBAL) & subject.loads & subject.modified("STRONG")
    loads &= subject.modified("GPU", "SYS")
    again = np.maximum(subject.totals.sectors - subject.trial.traffic.first_sectors, 0) * loads
    if not again.any():
        return
    changes = {
        index: respelled(old, old.op.text.replace(".STRONG", ""))
        for index, old in enumerate(subject.code)
        if again[index]
    }
    yield Suspect(
        again,
        f"These loads{subject.array(subject.worst(again))} go past L1, as volatile and atomic "
        "ones do, though the kernel never writes there",
        subject.say(
            "Read it through a plain pointer, unless the host or another kernel writes it "
            "meanwhile",
            triton="Leave out volatile=True and the cache modifier, unless another kernel writes "
            "it meanwhile",
            numba="",
        ),
        "medium",
        float(again.sum() / subject.totals.sectors.sum()),
        lambda: subject.trial.with_code(changes),
    )

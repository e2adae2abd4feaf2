"""The lines at which warps spend most time, whatever the cause, and the kernel without them."""

import functools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.sass.instruction import NO_BARRIER
from kernelcast.sass.opcodes import ASYNCHRONOUS, ATOMICS, Space, Unit
from kernelcast.support.arrays import Array
from kernelcast.support.terminal import counted, figures, number
from kernelcast.timing.sm.state import Stall

KIND = "costliest_line"
_AWAITED = {
    Stall.GLOBAL_MEMORY: Space.GLOBAL,
    Stall.SHARED_MEMORY: Space.SHARED,
    Stall.LOCAL_MEMORY: Space.LOCAL,
}
_SYNCHRONISING = ASYNCHRONOUS | {"EXIT", "UCGABAR_ARV", "UCGABAR_WAIT", "USETMAXREG"}
"""Without these, other warps would wait for ever."""
_MAIN_OPCODES = 3


def suspects(subject: Subject) -> Iterator[Suspect]:
    """Costliest first. Without line information, a basic block stands for a line."""
    spent = subject.at_callers(_spent(subject))
    places: dict[object, list[int]] = {}
    for at, block in enumerate(subject.trace.kernel.flow.blocks):
        for index in (
            range(block.start, block.stop) if subject.totals.executions[block.start] else ()
        ):
            places.setdefault(subject.code[index].location or at, []).append(index)
    for own in sorted(places.values(), key=lambda own: -spent[own].sum()):
        chosen = np.isin(np.arange(spent.size), own)
        if not (blame := spent * chosen).any():
            return
        for routine in subject.routines:
            calls = subject.totals.executions[list(routine.callers)]
            chosen[list(routine.instructions)] = (
                2 * calls @ chosen[list(routine.callers)] > calls.sum()
            )
        chosen &= subject.totals.executions > 0
        yield Suspect(
            blame,
            _evidence(subject, chosen, blame),
            _remedy(subject, int((blame + (subject.running(*ATOMICS) & chosen)).argmax())),
            "low",
            float(blame.sum()),
            functools.partial(_without, subject, chosen),
        )


def _spent(subject: Subject) -> Array:
    """The share of warps' time, with each wait for memory at the access that is waited for."""
    spent, code = subject.stalls.sum(1), subject.code
    executed = np.flatnonzero(subject.totals.executions).tolist()
    for reason, space in _AWAITED.items():
        waits, setters = subject.stalls[:, reason], dict[int, int]()
        # The first round finds those that a loop's last iteration started.
        for again, index in ((again, index) for again in (False, True) for index in executed):
            control = code[index].control
            if again and waits[index]:
                awaited = [i for barrier, i in setters.items() if control.wait_mask >> barrier & 1]
                spent[awaited or [index]] += waits[index] / max(len(awaited), 1)
                spent[index] -= waits[index]
            if control.write_barrier != NO_BARRIER:
                setters.pop(control.write_barrier, None)
                if subject.totals.space[index] == space:
                    setters[control.write_barrier] = index
    if subject.forecast.limiter == "atomics":  # their turns in L2 hold no simulated warp up
        turns = subject.totals.wavefronts * subject.running(*ATOMICS) * subject.in_global
        spent += subject.busy("atomics") * (turns / max(turns.sum(), 1e-9) - spent) * turns.any()
    return np.asarray(np.maximum(spent, 0))


def _evidence(subject: Subject, chosen: Array, blame: Array) -> str:
    runs, worst, mix = subject.totals.executions, int(blame.argmax()), Counter[str]()
    for index in np.flatnonzero(chosen).tolist():
        mix[subject.code[index].op.opcode] += runs[index]
    shares = ((name, count / mix.total()) for name, count in mix.most_common(_MAIN_OPCODES))
    main = ", ".join(f"{share:.0%} {name}" for name, share in shares if share >= 0.01)
    each = runs[chosen].sum() / subject.warps
    calls = " and ".join(f"`{name}`" for name in subject.source.maths_at(worst))
    place = "line" if subject.code[worst].location else "basic block"
    text = f"Warps spend {blame.sum():.0%} of their time on this {place}"
    text += f", which calls {calls}" * bool(calls)
    text += f". It compiles to {counted(int(chosen.sum()), 'instruction')}, and a warp runs "
    text += f"{number(each) if each >= 1 else figures(each)} ({main})"
    if subject.totals.space[worst] and (name := subject.array(worst, "")):
        text += f". The costliest is an access to {name}"
    return text


def _remedy(subject: Subject, worst: int) -> str:
    op, space = subject.code[worst].op, subject.totals.space[worst]
    lead = "Make it cheaper or rarer: "
    if op.opcode == "BAR" or op.opcode in ASYNCHRONOUS:
        lead += "give the warps equal work before it, and more of it between two waits"
    elif op.opcode in ATOMICS:
        lead += "combine values before the atomic"
    elif space in (Space.GLOBAL, Space.LOCAL, Space.SHARED):
        lead += (
            "use each value more often once it is loaded, take a narrower type, or start the "
            "access earlier"
        )
    elif op.unit is Unit.TENSOR:
        lead += "take a narrower type, or larger tiles"
    else:
        lead += (
            "take what does not change out of the loop, look it up in a table, or use a cheaper "
            "formula"
        )
    return f"{lead}. The saving is that of removing it altogether"


def _without(subject: Subject, chosen: Array) -> Trial:
    gone, traffic = chosen & ~subject.running(*_SYNCHRONISING), subject.trial.traffic
    if subject.running(*ASYNCHRONOUS).any():
        gone &= ~subject.running("BAR")
    missed = traffic.first_sectors * traffic.miss_share
    read, written = (
        1 - missed[side & gone].sum() / max(missed[side].sum(), 1e-9)
        for side in (subject.reads, ~subject.reads)
    )
    contended = (subject.running(*ATOMICS) & subject.in_global & ~gone).any()
    return subject.trial.without(gone).with_traffic(
        dram_read_bytes=traffic.dram_read_bytes * read,
        dram_write_bytes=traffic.dram_write_bytes * written,
        atomic_cycles=traffic.atomic_cycles
        * bool(contended or not (gone & subject.in_global).any()),
    )

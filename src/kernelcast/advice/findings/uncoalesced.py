"""Global accesses whose lanes reach for more sectors than their bytes fill."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.findings.narrow_access import mergeable
from kernelcast.advice.packed_lanes import packed
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.sass.dependence import indirect_accesses
from kernelcast.sass.opcodes import Space
from kernelcast.timing.sm.state import Stall

_LEAST_EXCESS = 1.6
"""Below this ratio of sectors, it is only the ends of rows that are not aligned."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals = subject.totals
    needed = np.maximum(totals.threads * subject.lane_bytes / 32, totals.executions)
    chosen = subject.accesses(Space.GLOBAL) & (totals.sectors > _LEAST_EXCESS * needed)
    for group in mergeable(subject):
        chosen[group] &= totals.sectors[group] > _LEAST_EXCESS * needed[group].sum()
    if not chosen.any():
        return
    wasted = (totals.sectors - needed) * chosen
    worst = subject.worst(wasted)
    taken, enough = (each[worst] / totals.executions[worst] for each in (totals.sectors, needed))
    gathers = worst in indirect_accesses(subject.trace.kernel)
    remedy = (
        "Sort or group the indices, so that neighbouring threads reach for neighbouring elements"
        if gathers
        else "Let threadIdx.x run along the array's last dimension: swap the indices, store "
        "fields as separate arrays, or go through a padded shared tile. If each thread needs "
        "neighbouring elements, load them as one vector"
    )
    waiting = float(subject.stalled(Stall.GLOBAL_MEMORY, Stall.LOAD_STORE_QUEUE).sum())
    yield Suspect(
        wasted,
        f"A warp's {'load' if subject.loads[worst] else 'store'} takes {taken:.3g} sectors where "
        f"{enough:.3g} would do, so {1 - enough / taken:.0%} of the bytes are not used",
        remedy,
        "low" if gathers else "high",
        wasted.sum() / totals.sectors.sum() * max(subject.busy("l1", "l2", "dram"), waiting),
        lambda: packed(subject, chosen),
    )

"""Global accesses whose lanes reach for more sectors than their bytes fill."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.findings.narrow_access import aligned
from kernelcast.advice.findings.partial_store import unfinished
from kernelcast.advice.packed_lanes import packed
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.sass.opcodes import Space
from kernelcast.timing.sm.state import Stall

_LEAST_EXCESS = 1.6
"""Below this ratio of sectors, it is only the ends of rows that are not aligned."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals = subject.totals
    needed = np.maximum(totals.threads * subject.lane_bytes / 32, totals.executions)
    chosen = subject.accesses(Space.GLOBAL) & (totals.sectors > _LEAST_EXCESS * needed)
    chosen &= ~unfinished(subject)
    for group in aligned(subject):
        chosen[group] &= totals.sectors[group] > _LEAST_EXCESS * needed[group].sum()
    if not chosen.any():
        return
    wasted = (totals.sectors - needed) * chosen
    worst = subject.worst(wasted)
    taken, enough = (each[worst] / totals.executions[worst] for each in (totals.sectors, needed))
    gathers = subject.gathers[worst]
    remedy = (
        "Sort or group the indices, so that neighbouring threads reach for neighbouring elements"
    )
    if not gathers:
        otherwise = (
            "the array's last dimension: swap the indices, store fields as separate arrays, or"
        )
        vector = ". If each thread needs neighbouring elements, load them as one vector"
        remedy = subject.say(
            f"Let threadIdx.x run along {otherwise} go through a padded shared tile"
            + vector * bool(subject.lane_bytes[worst] < 16),
            triton=f"Let one axis of the offsets run along {otherwise} move a 2D tile and use "
            "tl.trans",
            numba="Let cuda.threadIdx.x, and so the first result of cuda.grid, run along "
            f"{otherwise} go through a padded cuda.shared.array",
        )
    waiting = float(subject.stalled(Stall.GLOBAL_MEMORY, Stall.LOAD_STORE_QUEUE).sum())
    access = (
        f"load{subject.array(worst)}"
        if subject.loads[worst]
        else f"store{subject.array(worst, ' to ')}"
    )
    yield Suspect(
        wasted,
        f"A warp's {access} takes {taken:.3g} sectors where "
        f"{enough:.3g} would do, so {1 - enough / taken:.0%} of the bytes are not used",
        remedy,
        "low" if gathers else "high",
        wasted.sum() / totals.sectors.sum() * max(subject.busy("l1", "l2", "dram"), waiting),
        lambda: packed(subject, chosen),
    )

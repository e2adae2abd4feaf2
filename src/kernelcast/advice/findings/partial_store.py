"""Stores that leave their sectors partly unwritten, so that L2 and DRAM must merge the rest."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.packed_lanes import packed
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array

_MOST_FILLED = 0.7


def unfinished(subject: Subject) -> Array:
    """The stores to arrays in which, over the whole launch, the sectors stay partly unwritten."""
    totals, written = subject.totals, subject.trial.traffic.unique_bytes[1]
    stores = subject.accesses(Space.GLOBAL) & ~subject.loads & (subject.regions > 0)
    given = np.bincount(subject.regions, totals.threads * subject.lane_bytes * stores, written.size)
    return np.asarray(stores & (given < _MOST_FILLED * written)[subject.regions] & ~subject.gathers)


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals, traffic, stores = subject.totals, subject.trial.traffic, unfinished(subject)
    if not stores.any():
        return
    wasted = np.maximum(totals.sectors - totals.threads * subject.lane_bytes / 32, 0) * stores
    if not wasted.any():
        return
    worst = subject.worst(wasted)
    region = subject.regions[worst]
    own = stores & (subject.regions == region)
    filled = 32 * (totals.threads * subject.lane_bytes)[own].sum() / traffic.unique_bytes[1, region]
    lone = totals.sectors[worst] < 1.5 * totals.executions[worst]
    yield Suspect(
        wasted,
        f"The stores{subject.array(worst, ' to ')} fill {filled:.3g} of the 32 bytes of each sector"
        + ", so L2 first reads the rest from DRAM" * bool(traffic.fill_bytes[region]),
        "Store the results side by side, so that a block's fill whole sectors"
        if lone
        else "Store the values that are written in an array of their own, with no gaps, or write "
        "each record whole",
        "medium",
        float(min(2 * wasted.sum() / totals.sectors.sum(), 1)) * subject.busy("l1", "l2", "dram"),
        lambda: packed(subject, stores),
    )

"""Data that comes from DRAM again, as L2 has dropped it since its first use."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.support.terminal import size
from kernelcast.timing.memory.l2 import capacity_bytes

_LEAST_TIMES = 1.25


def suspects(subject: Subject) -> Iterator[Suspect]:
    traffic, regions = subject.trial.traffic, subject.regions
    loads = subject.reads & (regions > 0)
    fetched = 32 * traffic.first_sectors * traffic.miss_share * (loads & ~subject.gathers)
    unique = traffic.unique_bytes[0]
    times = np.bincount(regions, fetched, unique.size) / np.maximum(unique, 1)
    spared = np.where(times > _LEAST_TIMES, 1 - 1 / np.maximum(times, 1), 0)[regions] * loads
    if not (again := fetched * spared).any():
        return
    region = regions[again.argmax()]
    own = fetched * (regions == region)
    # The lines that have read it once, in the order of the code, are the first pass.
    lines, read, blame = sorted(subject.by_line(own)), 0.0, np.zeros_like(own)
    for line in lines:
        blame[line] = own[line] * (read > unique[region] / 2)
        read += own[line].sum()
    by_block = own.sum() / subject.trace.launch.blocks
    passes = blame.any() and subject.loop_around(subject.worst(blame)) != subject.loop_around(
        lines[0][0]
    )
    if passes:
        holder = subject.say(
            "registers or shared memory",
            triton="one block of values",
            numba="registers or a cuda.shared.array",
        )
        remedy = (
            f"Keep a block's {size(round(by_block / times[region]))} in {holder} between "
            "the passes, join the passes into one, or have more threads share each part so that "
            "fewer parts are in use at once"
        )
    else:
        remedy = (
            "Work in tiles that fit L2: order the blocks, and the loops within them, so that those "
            "which use the same data run together"
        )

    def trial() -> Trial:
        fates, left = traffic.fates.copy(), 1 - spared
        fates["missed"] *= left[subject.trace.timeline.access_instruction]
        return subject.trial.with_traffic(
            fates=fates,
            miss_share=traffic.miss_share * left,
            dram_read_bytes=max(traffic.dram_read_bytes - again.sum(), 0),
        )

    blame = blame if passes else own
    yield Suspect(
        blame,
        f"The {size(round(unique[region]))}{subject.array(subject.worst(blame))} come from DRAM "
        f"{times[region]:.2g} times, as more passes between two uses than the "
        f"{size(round(capacity_bytes(subject.setting.gpu)))} that L2 holds",
        remedy,
        "medium",
        float(again.sum() / (traffic.dram_read_bytes + traffic.dram_write_bytes))
        * min(2 * subject.busy("dram"), 1),
        trial,
        symptom=not passes,
    )

"""The kernels that an operator launches, and the forecast that they add up to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast, Limiter, Occupancy
from kernelcast.gpus import Gpu, Libraries
from kernelcast.launch_files import Mode
from kernelcast.operators.tensors import SECTOR_BYTES
from kernelcast.power import Activity, activity_of
from kernelcast.ranges.cards import on_card
from kernelcast.ranges.doubts import doubts_of, summed, time_range
from kernelcast.sass.costs import timing_of
from kernelcast.timing.memory.succession import gap_s

OPERATOR = "operator"
"""The `model` of their forecasts."""
_WAVEFRONT_BYTES = 128


class Held(NamedTuple):
    """The shares of an operator's reads and of its writes that it finds in L2."""

    reads: float = 0
    writes: float = 0


class Work(NamedTuple):
    """Totals of the grid. They are named as in `Counts`."""

    warp_instructions: float = 0
    fp32_ops: float = 0
    fp32_fmas: float = 0
    fp64_ops: float = 0
    fp64_fmas: float = 0
    int_ops: float = 0
    sfu_ops: float = 0
    tensor_fmas: float = 0
    l2_read_bytes: float = 0
    l2_write_bytes: float = 0
    dram_read_bytes: float = 0
    dram_write_bytes: float = 0
    loaded_bytes: float = 0
    """That come into the SMs."""
    shared_bytes: float = 0
    half_fmas: float = 0
    """The FP16 multiply-adds that would cost the tensor cores as much energy."""


class Pass(NamedTuple):
    """A kernel, or several like ones."""

    cycles: float
    """From the first instruction of each to its last."""
    bounds: Mapping[Limiter, float]
    """The cycles for which each resource is busy."""
    limiter: Limiter
    work: Work
    blocks: int
    threads: int
    exposures: Mapping[str, float]
    """To the causes of error that `ranges` knows."""
    resident: int = 1
    launches: int = 1
    switching: float = 1

    def times(self, count: int) -> "Pass":
        return self._replace(
            cycles=count * self.cycles,
            bounds={name: count * each for name, each in self.bounds.items()},
            work=Work(*(count * each for each in self.work)),
            blocks=count * self.blocks,
            launches=count * self.launches,
        )


def libraries_of(gpu: Gpu) -> Libraries:
    timing_of(gpu)
    if gpu.libraries is None:
        raise KernelcastError(f"{gpu.name} has no [libraries] figures; load it from a GPU file")
    return gpu.libraries


def latency_cycles(gpu: Gpu, held_share: float) -> float:
    timing = timing_of(gpu)
    return held_share * timing.l2_latency_cycles + (1 - held_share) * timing.dram_latency_cycles


def joined(order: float, *cycles: float) -> float:
    """The time of resources that work side by side, but do not overlap wholly."""
    most = max(cycles)
    return most and most * math.pow(sum([(each / most) ** order for each in cycles]), 1 / order)


def forecast_passes(
    name: str, passes: Sequence[Pass], gpu: Gpu, held: Held, mode: Mode
) -> tuple[Forecast, Activity]:
    """Without power. The shape is that of the longest."""
    hz, working = gpu.core_mhz * 1e6, sum(each.cycles for each in passes)
    gaps = sum(each.launches for each in passes) - 1
    launching = (gpu.launch_s + gaps * gap_s(gpu, mode)) * hz
    cycles, longest = working + launching, max(passes, key=lambda each: each.cycles)
    utilisation: dict[Limiter, float] = {"dram": 0, "launch": launching / cycles}
    for each in passes:
        for resource, busy in each.bounds.items():
            utilisation[resource] = utilisation.get(resource, 0) + busy / cycles
    time_s = cycles / hz
    exposures = summed((each.cycles / cycles, each.exposures) for each in passes)
    exposures |= {
        "start": (gpu.launch_s - gpu.unprofiled_s) / time_s,
        "launch": gpu.unprofiled_s / time_s,
        "gaps": gaps * gap_s(gpu, mode) / time_s,
    }
    doubts = doubts_of(on_card(exposures, gpu))
    forecast = Forecast(
        kernel=name,
        gpu=gpu.id,
        model=OPERATOR,
        core_mhz=gpu.core_mhz,
        cache="warm" if max(held) > 0.5 else "cold",
        compiler=None,
        flags=(),
        grid=(longest.blocks, 1, 1),
        block=(longest.threads, 1, 1),
        time_s=time_s,
        kernel_time_s=working / hz + (gaps + 1) * (gpu.launch_s - gpu.unprofiled_s),
        time_range_s=time_range(time_s, doubts),
        doubts=doubts,
        cycles=cycles,
        limiter="launch" if launching > working else longest.limiter,
        registers=0,
        shared_bytes=0,
        occupancy=Occupancy(longest.resident, longest.resident * longest.threads // 32, "warps"),
        counts=_counts(Work(*map(sum, zip(*(each.work for each in passes), strict=True)))),
        assumptions=(),
        utilisation=utilisation,
    )
    return forecast, activity_of_passes(passes, gpu, time_s)


def activity_of_passes(passes: Sequence[Pass], gpu: Gpu, time_s: float) -> Activity:
    scaled = ([each.switching * count for count in each.work] for each in passes)
    work = Work(*map(sum, zip(*scaled, strict=True)))
    moved = sum(each.work.dram_read_bytes + each.work.dram_write_bytes for each in passes)
    busy = sum(min(each.blocks / each.launches / gpu.sms, 1) * each.cycles for each in passes)
    activity = activity_of(_counts(work), time_s, busy / (time_s * gpu.core_mhz * 1e6))
    return replace(activity, events={**activity.events, "tensor": work.half_fmas, "dram": moved})


def _counts(work: Work) -> Counts:
    *named, loaded_bytes, shared_bytes, _ = map(round, work)
    own = dict(zip(Work._fields, named, strict=False))
    return Counts(
        **own,
        fp16_ops=0,
        fp16_fmas=0,
        global_load_sectors=loaded_bytes // SECTOR_BYTES,
        global_store_sectors=own["l2_write_bytes"] // SECTOR_BYTES,
        local_sectors=0,
        shared_load_wavefronts=shared_bytes // _WAVEFRONT_BYTES,
        shared_store_wavefronts=0,
        l2_bytes=own["l2_read_bytes"] + own["l2_write_bytes"],
        dram_bytes=own["dram_read_bytes"] + own["dram_write_bytes"],
    )

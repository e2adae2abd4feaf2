"""Adds the launches, copies and gaps of a sequence up to one forecast."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

from kernelcast.counts import Counts
from kernelcast.forecast import (
    Forecast,
    LibraryCall,
    SequenceCopy,
    SequenceForecast,
    SequenceLaunch,
)
from kernelcast.forecaster.copies import dram_bytes
from kernelcast.forecaster.schedule import Schedule
from kernelcast.gpus import Gpu
from kernelcast.operators.passes import OPERATOR
from kernelcast.power import Activity, draw_of
from kernelcast.ranges.doubts import doubts_of, summed, time_range
from kernelcast.ranges.draw import with_draw_ranges
from kernelcast.workload.launches import Launches

_Name = TypeVar("_Name", bound=str)

_MOST_NAMED = 8
_HOST_BOUND_SHARE = 0.25
"""If the card waits for so much of the time, faster kernels would save little."""
_NEAR_THE_HOST = 4
"""Only a host that is nearly as slow as the card can hold it up, so its share is raised to this."""


class Contents(NamedTuple):
    launches: Sequence[SequenceLaunch]
    order: Sequence[int]
    copies: tuple[SequenceCopy, ...]
    not_forecast: tuple[LibraryCall, ...]
    schedule: Schedule


def total_of(
    file: Launches,
    gpu: Gpu,
    contents: Contents,
    more_notes: Sequence[str],
    spread: float,
    peak_memory_bytes: int,
) -> SequenceForecast:
    launches, order, copies, calls, (gaps_s, waited_s, timeline) = contents
    notes = [*file.notes, *more_notes]
    if names := [each.name for each in calls]:
        notes.append(f"library calls are left out of the time and of L2: {_some(names)}")
    longest = max(launches, key=lambda x: (x.forecast.model != OPERATOR, x.total_s)).forecast
    values: dict[str, Any] = {each.name: getattr(longest, each.name) for each in fields(Forecast)}
    if len(order) > 1 or copies or waited_s:
        values |= _sums(launches, copies, contents.schedule, gpu, spread)
    if len(order) > 1:
        values |= {"kernel": file.workload.path.name, "cache": file.workload.cache, "hotspots": ()}
        values["assumptions"] = _assumptions(launches)
    values["assumptions"] = (*notes, *values["assumptions"])
    total = SequenceForecast(
        **values,
        mode=file.workload.mode,
        gaps_s=gaps_s,
        launches=tuple(launches),
        order=tuple(order),
        not_forecast=calls,
        copies=copies,
        partial=next(iter(file.workload.partial_note), None),
        host_wait_s=waited_s,
        peak_memory_bytes=peak_memory_bytes,
        fits=peak_memory_bytes <= gpu.memory_bytes if gpu.memory_bytes else None,
        timeline=timeline,
    )
    return with_draw_ranges(total, gpu)


def _assumptions(launches: Sequence[SequenceLaunch]) -> tuple[str, ...]:
    """Each once, after the launches that it holds for."""
    names_of: dict[str, dict[str, None]] = {}
    for launch in launches:
        for text in launch.forecast.assumptions:
            names_of.setdefault(text, {})[launch.name] = None
    return tuple(f"{_some(list(names))}: {text}" for text, names in names_of.items())


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more


def _sums(
    launches: Sequence[SequenceLaunch],
    copies: tuple[SequenceCopy, ...],
    schedule: Schedule,
    gpu: Gpu,
    spread: float,
) -> dict[str, Any]:
    """The fields of a `Forecast` that add up over a sequence."""
    launching_s, waited_s = schedule.gaps_s + gpu.launch_s, schedule.host_wait_s
    idle_s = launching_s + waited_s
    copying_s = sum(each.total_s for each in copies)
    running_s = sum(each.total_s for each in launches)
    time_s = idle_s + copying_s + running_s
    calling_s = min(sum(schedule.timeline.host_s), time_s)
    calls_s = sorted(each.total_s for each in launches if each.forecast.model == OPERATOR)
    exposures = {
        # A model calls many forms of operators that the tables of single ones lack.
        "mixed_calls": sum(calls_s[:-1]) / time_s,
        "start": (gpu.launch_s - gpu.unprofiled_s) / time_s,
        "launch": gpu.unprofiled_s / time_s,
        "gaps": schedule.gaps_s / time_s,
        # Where the card waits, another host moves the whole time, and not only the wait.
        "host": max(waited_s / time_s, (calling_s / time_s) ** _NEAR_THE_HOST),
        "copies": copying_s / time_s,
        "look_alikes": spread * running_s / time_s,
    }
    doubts = summed((e.count * e.forecast.time_s / time_s, e.forecast.doubts) for e in launches)
    # The gaps replace each launch's own cost of launching.
    doubts = {cause: x for cause, x in doubts.items() if cause not in ("start", "launch")}
    doubts = summed([(1, doubts), (1, doubts_of(exposures))])
    limited = _weighted((each.total_s, {each.forecast.limiter: 1}) for each in launches)
    limited["launch"] = limited.get("launch", 0) + launching_s
    limited["copies"] = copying_s
    limited["host"] = time_s if waited_s > _HOST_BOUND_SHARE * time_s else 0
    busy = _weighted(
        (e.count * e.forecast.time_s / time_s, e.forecast.utilisation) for e in launches
    )
    counts = {
        each.name: _sum((e.count, getattr(e.forecast.counts, each.name)) for e in launches)
        for each in fields(Counts)
    }
    # Each launch's own energy holds the cost of launching it, which the gaps replace.
    unlaunched_s = idle_s + copying_s - gpu.launch_s * sum(each.count for each in launches)
    resting = draw_of(Activity(1.0, {}, busy_share=0), gpu)
    components_j = _weighted((e.count, e.forecast.energy_by_component_j) for e in launches)
    if resting:
        moved = {"dram": dram_bytes(copies) * gpu.power.dram_j} if copies and gpu.power else {}
        parts = (1, components_j), (unlaunched_s, resting.components_j), (1, moved)
        components_j = _weighted(parts)
    energy_j = sum(components_j.values()) if resting else None
    cycles = (idle_s + copying_s) * gpu.core_mhz
    cycles += sum(e.total_s * e.forecast.core_mhz for e in launches)
    capped = any(each.forecast.power_capped for each in launches)
    bursts = ((e.count, e.forecast.burst_time_s or e.forecast.time_s) for e in launches)
    burst_s = sum(count * (each - gpu.launch_s) for count, each in bursts)
    return {
        "time_s": time_s,
        "kernel_time_s": _sum((each.count, each.forecast.kernel_time_s) for each in launches),
        "time_range_s": time_range(time_s, doubts),
        "doubts": doubts,
        "cycles": cycles * 1e6,
        "core_mhz": cycles / time_s if capped else gpu.core_mhz,
        "power_capped": capped,
        "burst_time_s": time_s - running_s + burst_s if capped else None,
        "energy_by_component_j": components_j,
        "limiter": max(limited, key=limited.__getitem__),
        "counts": Counts(**counts),
        "energy_j": energy_j,
        "power_w": None if energy_j is None else energy_j / time_s,
        "utilisation": busy
        | {"launch": launching_s / time_s}
        | ({"host": calling_s / time_s} if calling_s else {}),
        "stalls": _weighted((e.total_s / running_s, e.forecast.stalls) for e in launches),
    }


def _weighted(parts: Iterable[tuple[float, Mapping[_Name, float]]]) -> dict[_Name, float]:
    total: dict[_Name, float] = {}
    for weight, shares in parts:
        for name, share in shares.items():
            total[name] = total.get(name, 0) + weight * share
    return total


def _sum(parts: Iterable[tuple[int, Any]]) -> Any:
    """None if any value is."""
    terms = [None if value is None else count * value for count, value in parts]
    return None if None in terms else sum(filter(None, terms))

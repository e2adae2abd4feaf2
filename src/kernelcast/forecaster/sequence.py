"""Forecasts a sequence: each distinct launch once, for each state in which it finds L2."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from kernelcast.binding.arguments import bind
from kernelcast.counts import Counts
from kernelcast.forecast import (
    Forecast,
    LibraryCall,
    SequenceCopy,
    SequenceForecast,
    SequenceLaunch,
)
from kernelcast.forecaster.copies import dram_bytes, forecast_copies
from kernelcast.forecaster.flush import after_one_flush, flushes
from kernelcast.forecaster.handover import Turns
from kernelcast.forecaster.look_alikes import sampling_of
from kernelcast.forecaster.operators import HOST_NOTE, operator_steps, paced_operator
from kernelcast.forecaster.power_limit import Paced, Turn, powered_together
from kernelcast.forecaster.stages import paced_setting
from kernelcast.forecaster.traces import SharedTrace, TracedVariant
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry
from kernelcast.operators.streaming import STREAMING
from kernelcast.power import Activity, draw_of
from kernelcast.timing.memory.succession import Footprint, Shares, Span, gap_s, resident_shares
from kernelcast.timing.setting import Setting
from kernelcast.workload.launches import Launches
from kernelcast.workload.variants import config_text

_Name = TypeVar("_Name", bound=str)

_SHARE_STEPS = 4
_MOST_STATES = 4
"""A launch is simulated in at most this many states of L2; a rarer one takes the nearest."""
_GAP_SPREAD = 0.5
"""The natural logarithm of the factor by which gaps are assumed to differ between hosts."""
_COPY_SPREAD = 0.3
_MOST_NAMED = 8


@dataclass(frozen=True)
class _Step:
    """An entry of the workload, ready to run."""

    name: str
    trace: SharedTrace
    config: str
    footprint: Footprint


@dataclass(frozen=True)
class _Part:
    """A step in one state of L2."""

    name: str
    launch: Paced
    resident_share: float
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What its forecast says that others of the same trace do not."""
    notes: tuple[str, ...] = ()


def forecast_sequence(
    file: Launches, turns: Turns, gpu: Gpu, model: str
) -> tuple[SequenceForecast, list[tuple[int, Setting]]]:
    """With the entry and the setting of each kernel among its `launches`, where those are first."""
    steps = {n: _step(file, index, each, gpu) for n, (index, each) in enumerate(turns.distinct)}
    operators, kernel_turns = operator_steps(file), iter(turns.order)
    places = {index: number for number, index in enumerate(operators, len(steps))}
    timed = (index for index in file.order if index in places or index in file.kernels)
    order = [places[index] if index in places else next(kernel_turns) for index in timed]
    footprints = [step.footprint for step in steps.values()]
    footprints += (step.footprint for step in operators.values())
    found = resident_shares(footprints, order, gpu, file.workload.cache == "warm")
    found_in = list(zip(order, found, strict=True))
    simulated = _simulated_states(Counter(x for x in found_in if x[0] in steps), steps)
    counts = Counter((turn[0], simulated[turn]) for turn in found_in if turn[0] in steps)
    runs_of_code = Counter(_code(steps[number]) for number in order if number in steps)
    pace: dict[Hashable, Paced] = {}
    parts, states, alone = [], [], len(order) == 1
    for number, shares in counts:
        step, (index, traced) = steps[number], turns.distinct[number]
        setting = step.trace.setting(gpu, None if alone else shares)
        if file.workload.cache == "cold" and runs_of_code[_code(step)] == 1:
            setting = replace(setting, is_new=True)
        if (step.trace, shares) not in pace:
            with file.at(index):
                pace[step.trace, shares] = paced_setting(setting, model)
        share = _resident_share(step.footprint, shares)
        own: dict[str, Any] = {} if alone else {"cache": "warm" if share > 0.5 else "cold"}
        if traced.borrowed_from is not None:
            own["grid"] = traced.variant.launch.grid
        notes = (f"the autotune config is {step.config}",) * bool(step.config)
        parts.append(_Part(step.name, pace[step.trace, shares], share, own, notes))
        states.append((index, setting))
    streaming = dict(enumerate(operators.values(), len(steps)))
    simulated |= {(n, x): streaming[n].state(x) for n, x in set(found_in) if n in streaming}
    streamed = dict.fromkeys(
        (turn[0], simulated[turn]) for turn in found_in if turn[0] in streaming
    )
    for number, state in streamed:
        if (key := (streaming[number].stream, state)) not in pace:
            pace[key] = paced_operator(key[0], gpu, state)
        parts.append(
            _Part(streaming[number].name, pace[key], streaming[number].resident_share(state))
        )
    numbers = {key: number for number, key in enumerate((*counts, *streamed))}
    runs = [numbers[turn[0], simulated[turn]] for turn in found_in]
    copies = forecast_copies(file, gpu)
    launches = _launches(file, gpu, parts, runs, copies)
    by_entry = {index: each for (index, _), each in zip(states, launches, strict=False)}
    borrowed = {
        index: x.borrowed_from for index, x in turns.distinct if x.borrowed_from is not None
    }
    notes, spread = sampling_of(borrowed, by_entry) if by_entry else ((), 0)
    all_notes = (*turns.notes, *notes, *[HOST_NOTE] * bool(operators))
    return _total(file, gpu, launches, runs, copies, all_notes, spread), states


def _launches(
    file: Launches,
    gpu: Gpu,
    parts: Sequence[_Part],
    runs: Sequence[int],
    copies: Sequence[SequenceCopy],
) -> list[SequenceLaunch]:
    """With the flush and the power limit, which they have in common."""
    counts, spells = Counter(runs), Counter(number for number, _ in itertools.groupby(runs))
    launches, cache = [part.launch for part in parts], file.workload.cache
    if cache == "cold" and (len(runs) > 1 or launches[0].top.forecast.model == STREAMING):
        launches = after_one_flush(launches, runs)
    turns = [Turn(each, counts[n], counts[n] / spells[n]) for n, each in enumerate(launches)]
    idle_s = (len(runs) - 1) * (gap_s(gpu, file.workload.mode) - gpu.launch_s)
    idle_s += sum(each.total_s for each in copies)
    forecasts = powered_together(gpu, turns, flushes(gpu, cache), idle_s)
    return [
        SequenceLaunch(
            part.name,
            turn.runs,
            turn.runs * (forecast.time_s - gpu.launch_s),
            part.resident_share,
            replace(forecast, **part.fields, assumptions=(*part.notes, *forecast.assumptions)),
        )
        for part, turn, forecast in zip(parts, turns, forecasts, strict=True)
    ]


def _step(file: Launches, index: int, chosen: TracedVariant, gpu: Gpu) -> _Step:
    entry, variant = file.kernels[index], chosen.variant
    with file.at(index):
        arguments, extents = bind(variant.binary, variant.launch), chosen.trace.extents(gpu)
    # An unnamed buffer belongs to its entry, and a device variable to its file.
    buffers = [(index, 0)] + [
        each.buffer or ((entry.file, each.name) if each.name in arguments.symbols else (index, n))
        for n, each in enumerate(arguments.allocations, 1)
    ]
    spans = (Span(buffers[region], start, stop) for region, start, stop in extents)
    return _Step(entry.name, chosen.trace, config_text(variant.config), tuple(spans))


def _code(step: _Step) -> Hashable:
    return step.trace.trace.kernel.binary.cubin, step.trace.trace.kernel.binary.symbol


def _resident_share(footprint: Footprint, shares: Iterable[float]) -> float:
    sizes = [stop - start for _, start, stop in footprint]
    return sum(a * b for a, b in zip(shares, sizes, strict=True)) / max(sum(sizes), 1)


def _nearest(footprint: Footprint, shares: Shares, states: Sequence[Shares]) -> Shares:
    def distance(state: Shares) -> float:
        return _resident_share(footprint, (abs(a - b) for a, b in zip(shares, state, strict=True)))

    return min(states, key=distance)


def _simulated_states(
    turns: Mapping[tuple[int, Shares], int], steps: Mapping[int, _Step]
) -> dict[tuple[int, Shares], Shares]:
    """The state of L2 in which each turn is simulated: a round one, and common for its trace."""
    rounded = {
        turn: tuple(round(share * _SHARE_STEPS) / _SHARE_STEPS for share in turn[1])
        for turn in turns
    }
    seen: dict[SharedTrace, Counter[Shares]] = {}
    for turn, count in turns.items():
        seen.setdefault(steps[turn[0]].trace, Counter())[rounded[turn]] += count
    common = {
        trace: [state for state, _ in states.most_common(_MOST_STATES)]
        for trace, states in seen.items()
    }
    return {
        turn: _nearest(steps[turn[0]].footprint, turn[1], common[steps[turn[0]].trace])
        for turn in turns
    }


def _total(
    file: Launches,
    gpu: Gpu,
    launches: Sequence[SequenceLaunch],
    order: Sequence[int],
    copies: tuple[SequenceCopy, ...],
    more_notes: Sequence[str],
    spread: float,
) -> SequenceForecast:
    calls: Counter[str] = Counter()
    for index, count in Counter(file.order).items():
        if isinstance(entry := file.workload.entries[index], LibraryEntry) and not entry.kind:
            calls[entry.library] += count
    notes = [*file.notes, *more_notes]
    if calls:
        notes.append(f"library calls are left out of the time and of L2: {_some(list(calls))}")
    gaps_s = (len(order) - 1) * gap_s(gpu, file.workload.mode)
    longest = max(launches, key=lambda x: (x.forecast.model != STREAMING, x.total_s)).forecast
    values: dict[str, Any] = {each.name: getattr(longest, each.name) for each in fields(Forecast)}
    if len(order) > 1 or copies:
        values |= _sums(launches, copies, gaps_s + gpu.launch_s, gpu, spread)
    if len(order) > 1:
        values |= {"kernel": file.workload.path.name, "cache": file.workload.cache, "hotspots": ()}
        values["assumptions"] = _assumptions(launches)
    values["assumptions"] = (*notes, *values["assumptions"])
    return SequenceForecast(
        **values,
        mode=file.workload.mode,
        gaps_s=gaps_s,
        launches=tuple(launches),
        order=tuple(order),
        not_forecast=tuple(LibraryCall(name, count) for name, count in calls.items()),
        copies=copies,
        partial=next(iter(file.workload.partial_note), None),
    )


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
    idle_s: float,
    gpu: Gpu,
    spread: float,
) -> dict[str, Any]:
    """The fields of a `Forecast` that add up over a sequence."""
    copying_s = sum(each.total_s for each in copies)
    running_s = sum(each.total_s for each in launches)
    time_s = idle_s + copying_s + running_s
    low_s, high_s = (
        idle_s * math.exp(sign * _GAP_SPREAD)
        + copying_s * math.exp(sign * _COPY_SPREAD)
        + sum(e.total_s * e.forecast.time_range_s[end] / e.forecast.time_s for e in launches)
        * math.exp(sign * spread)
        for end, sign in ((0, -1), (1, 1))
    )
    limited = _weighted((each.total_s, {each.forecast.limiter: 1}) for each in launches)
    limited["launch"] = limited.get("launch", 0) + idle_s
    limited["copies"] = copying_s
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
        "time_range_s": (low_s, high_s),
        "cycles": cycles * 1e6,
        "core_mhz": cycles / time_s if capped else gpu.core_mhz,
        "power_capped": capped,
        "burst_time_s": time_s - running_s + burst_s if capped else None,
        "energy_by_component_j": components_j,
        "limiter": max(limited, key=limited.__getitem__),
        "counts": Counts(**counts),
        "energy_j": energy_j,
        "power_w": None if energy_j is None else energy_j / time_s,
        "utilisation": busy | {"launch": idle_s / time_s},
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

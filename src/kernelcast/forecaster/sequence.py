"""Forecasts a sequence: each distinct launch once, for each state in which it finds L2."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kernelcast.binding.arguments import bind
from kernelcast.forecast import (
    SequenceCopy,
    SequenceForecast,
    SequenceLaunch,
)
from kernelcast.forecaster.copies import forecast_copies
from kernelcast.forecaster.flush import after_one_flush, flushes
from kernelcast.forecaster.handover import Turns
from kernelcast.forecaster.look_alikes import sampling_of
from kernelcast.forecaster.operators import HOST_NOTE, operator_steps, paced_operator
from kernelcast.forecaster.power_limit import Paced, Turn, powered_together
from kernelcast.forecaster.sequence_total import total_of
from kernelcast.forecaster.stages import paced_setting
from kernelcast.forecaster.traces import SharedTrace, TracedVariant
from kernelcast.gpus import Gpu
from kernelcast.operators.streaming import STREAMING
from kernelcast.timing.memory.succession import Footprint, Shares, Span, gap_s, resident_shares
from kernelcast.timing.setting import Setting
from kernelcast.workload.launches import Launches
from kernelcast.workload.variants import config_text

_SHARE_STEPS = 4
_MOST_STATES = 4
"""A launch is simulated in at most this many states of L2; a rarer one takes the nearest."""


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
    return total_of(file, gpu, launches, runs, copies, all_notes, spread), states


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

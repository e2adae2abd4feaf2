"""Forecasts a sequence: each distinct launch once, for each state in which it finds L2."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kernelcast.binding.arguments import bind
from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.handover import Turns
from kernelcast.forecaster.look_alikes import sampling_of
from kernelcast.forecaster.operators import OperatorStep, StandIn, operator_steps, paced_operator
from kernelcast.forecaster.power_limit import Paced
from kernelcast.forecaster.sequence_total import total_of
from kernelcast.forecaster.stages import paced_setting
from kernelcast.forecaster.stretch import Part, Stretches
from kernelcast.forecaster.traces import SharedTrace, TracedVariant
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry, Mode
from kernelcast.launch_files.order import GRAPH_END, GRAPH_START
from kernelcast.operators.host import operator_host_s, triton_host_s
from kernelcast.operators.plans import passes_of
from kernelcast.support.side_by_side import SideBySide
from kernelcast.timing.memory.succession import Footprint, Shares, Span, resident_shares
from kernelcast.timing.setting import Setting
from kernelcast.workload.launches import MARK_TURNS, Launches
from kernelcast.workload.variants import config_text

_SHARE_STEPS = 4
_MOST_STATES = 4
"""A launch is simulated in at most this many states of L2; a rarer one takes the nearest."""


@dataclass(frozen=True)
class KernelStep:
    """An entry of the workload, ready to run."""

    trace: SharedTrace
    config: str
    footprint: Footprint
    regions: tuple[int, ...]
    """For each span, its place among the trace's allocations."""
    shifts_bytes: tuple[int, ...]
    """For each span, how much further on the entry's pointer is, if its trace is borrowed."""
    sizes_bytes: Mapping[Any, int]
    """Of its buffers."""


@dataclass
class Workings:
    """What the forecast of a sequence works out on one card, and those of its edits use again."""

    kernels: dict[int, KernelStep] = field(default_factory=dict)
    """By their places in `Turns.distinct`."""
    operators: dict[int, OperatorStep] = field(default_factory=dict)
    kernel_paces: dict[Hashable, Paced] = field(default_factory=dict)
    operator_paces: dict[Hashable, tuple[Paced, int]] = field(default_factory=dict)
    repeated: range | None = None
    """The places of the repeated step in the timeline."""


def forecast_sequence(
    file: Launches, turns: Turns, gpu: Gpu, model: str, kept: Workings
) -> tuple[SequenceForecast, list[tuple[int, Setting]]]:
    """With the entry and the setting of each kernel among its `launches`, where those are first.

    It fills `kept`.
    """
    kept.kernels = {n: _step(file, index, x, gpu) for n, (index, x) in enumerate(turns.distinct)}
    kept.operators = operator_steps(file)
    stretches, states = stretches_of(file, turns, gpu, model, kept)
    contents = stretches.contents()
    by_entry = {index: each for (index, _), each in zip(states, contents.launches, strict=False)}
    borrowed = {
        index: x.borrowed_from for index, x in turns.distinct if x.borrowed_from is not None
    }
    notes, spread = sampling_of(borrowed, by_entry) if by_entry else ((), 0)
    peak_bytes = file.workload.peak_memory_bytes or _all_bytes(file, kept)
    common = (*turns.notes, *notes), spread, peak_bytes
    total = total_of(file, gpu, contents, *common)
    if file.workload.whole_program and (repeated := stretches.step_of(total, kept.operators)):
        kept.repeated = repeated[0]
        step_forecast = total_of(file, gpu, stretches.contents(repeated[0]), *common)
        total = replace(total, step=replace(repeated[1], forecast=step_forecast))
    return total, states


def stretches_of(
    file: Launches, turns: Turns, gpu: Gpu, model: str, kept: Workings
) -> tuple[Stretches, list[tuple[int, Setting]]]:
    """With the entry and the setting of each kernel's part."""
    steps, operators = kept.kernels, operator_steps(file, kept.operators)
    kernel_turns = iter(turns.order)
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
    pace, parts, states, alone = kept.kernel_paces, [], [], len(order) == 1
    unpaced: dict[Hashable, tuple[int, Setting]] = {}
    for number, shares in counts:
        step, (index, _) = steps[number], turns.distinct[number]
        setting = step.trace.setting(gpu, None if alone else shares)
        if file.workload.cache == "cold" and runs_of_code[_code(step)] == 1:
            setting = replace(setting, is_new=True)
        states.append((index, setting))
        if (step.trace, shares, alone) not in pace:
            unpaced.setdefault((step.trace, shares, alone), (index, setting))
    pace.update(_paces(file, unpaced, model))
    for number, shares in counts:
        step, (index, traced) = steps[number], turns.distinct[number]
        share = _resident_share(step.footprint, shares)
        own: dict[str, Any] = {} if alone else {"cache": "warm" if share > 0.5 else "cold"}
        if traced.borrowed_from is not None:
            own["grid"] = traced.variant.launch.grid
        notes = (f"the autotune config is {step.config}",) * bool(step.config)
        entry = file.kernels[index]
        host_s = 0 if entry.triton is None else triton_host_s(entry.compiled, gpu)
        parts.append(Part(index, pace[step.trace, shares, alone], share, host_s, own, notes))
    numbers, indices, runs = {x: n for n, x in enumerate(counts)}, list(operators), []
    called = _OperatorParts(file, gpu, operators, parts, kept.operator_paces)
    for turn, mode in zip(found_in, _modes(file, {*operators, *file.kernels}), strict=True):
        if turn[0] in steps:
            runs.append(numbers[turn[0], simulated[turn]])
        else:
            runs.append(called.number(indices[turn[0] - len(steps)], turn[1], mode))
    return Stretches(file, gpu, parts, runs), states


def _paces(
    file: Launches, states: Mapping[Hashable, tuple[int, Setting]], model: str
) -> dict[Hashable, Paced]:
    """Each state is an entry with its setting."""
    jobs = {key: functools.partial(paced_setting, x, model) for key, (_, x) in states.items()}
    found = {}
    with SideBySide(jobs) as timing:
        for key, (index, _) in states.items():
            with file.at(index):
                found[key] = timing.result(key)
    return found


class _OperatorParts:
    """Adds to `parts` each operator, for each state of L2 and each mode in which it runs."""

    def __init__(
        self,
        file: Launches,
        gpu: Gpu,
        steps: Mapping[int, OperatorStep],
        parts: list[Part],
        paces: dict[Hashable, tuple[Paced, int]],
    ) -> None:
        self._entries, self._gpu, self._steps, self._parts = (
            file.workload.entries,
            gpu,
            steps,
            parts,
        )
        self._numbers: dict[Hashable, int] = {}
        self._paces = paces

    def number(self, index: int, shares: Shares, mode: Mode) -> int:
        if (exact := (shares, index, mode)) not in self._numbers:
            step, entry, gpu = self._steps[index], self._entries[index], self._gpu
            assert isinstance(entry, LibraryEntry)
            held = step.state(shares)
            if (rounded := (index, held, mode)) not in self._numbers:
                if (key := (step.plan, held, mode)) not in self._paces:
                    launches = sum(each.launches for each in passes_of(step.plan, gpu, held))
                    self._paces[key] = paced_operator(step.plan, gpu, held, mode), launches
                pace, launches = self._paces[key]
                host_s = (
                    entry.host_s
                    if isinstance(entry, StandIn)
                    else operator_host_s(entry, launches, gpu)
                )
                self._numbers[rounded] = len(self._parts)
                self._parts.append(Part(index, pace, step.resident_share(held), host_s))
            self._numbers[exact] = self._numbers[rounded]
        return self._numbers[exact]


def _modes(file: Launches, timed: set[int]) -> Iterator[Mode]:
    """For each launch that gets a time."""
    mode = file.workload.mode
    marks: dict[int, Mode] = {MARK_TURNS[GRAPH_START]: "graph", MARK_TURNS[GRAPH_END]: mode}
    for turn in file.turns:
        mode = marks.get(turn, mode)
        if turn in timed:
            yield mode


def _all_bytes(file: Launches, kept: Workings) -> int:
    """Of every buffer, for a file that does not say how many are held at once."""
    sizes = {name: size for x in kept.kernels.values() for name, size in x.sizes_bytes.items()}
    for entry in map(file.workload.entries.__getitem__, kept.operators):
        assert isinstance(entry, LibraryEntry)
        for each in (*entry.reads, *entry.writes):
            sizes[each.buffer] = max(sizes.get(each.buffer, 0), each.span_bytes[1])
    return sum(sizes.values())


def _step(file: Launches, index: int, chosen: TracedVariant, gpu: Gpu) -> KernelStep:
    entry, variant = file.kernels[index], chosen.variant
    with file.at(index):
        arguments, extents = bind(variant.binary, variant.launch), chosen.trace.extents(gpu)
    # An unnamed buffer belongs to its entry, and a device variable to its file.
    buffers = [(index, 0)] + [
        each.buffer or ((entry.file, each.name) if each.name in arguments.symbols else (index, n))
        for n, each in enumerate(arguments.allocations, 1)
    ]
    spans = (Span(buffers[region], start, stop) for region, start, stop in extents)
    sizes = dict(zip(buffers[1:], (x.size_bytes for x in arguments.allocations), strict=True))
    regions = tuple(region for region, _, _ in extents)
    traced = chosen.trace.trace.allocations
    shifts = (n and arguments.allocations[n - 1].offsets[0] - traced[n].offsets[0] for n in regions)
    config = config_text(variant.config)
    return KernelStep(chosen.trace, config, tuple(spans), regions, tuple(shifts), sizes)


def _code(step: KernelStep) -> Hashable:
    return step.trace.trace.kernel.binary.cubin, step.trace.trace.kernel.binary.symbol


def _resident_share(footprint: Footprint, shares: Iterable[float]) -> float:
    sizes = [stop - start for _, start, stop in footprint]
    return sum(a * b for a, b in zip(shares, sizes, strict=True)) / max(sum(sizes), 1)


def _nearest(footprint: Footprint, shares: Shares, states: Sequence[Shares]) -> Shares:
    def distance(state: Shares) -> float:
        return _resident_share(footprint, (abs(a - b) for a, b in zip(shares, state, strict=True)))

    return min(states, key=distance)


def _simulated_states(
    turns: Mapping[tuple[int, Shares], int], steps: Mapping[int, KernelStep]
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

"""From a `Workload` and a card to a forecast, tracing only once for each kind of card."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelcast.forecast import Forecast, SequenceForecast, partial_note
from kernelcast.forecaster.configs import Ranked, Ranking, ranking_of
from kernelcast.forecaster.stages import check_model, forecast_setting
from kernelcast.forecaster.traces import TracedVariant, trace_entries
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.sass.costs import timing_of
from kernelcast.timing.setting import Setting
from kernelcast.workload.captured_card import check_card
from kernelcast.workload.inputs import Input, read_workload
from kernelcast.workload.launches import Launches
from kernelcast.workload.variants import Rejected

if TYPE_CHECKING:
    from kernelcast.forecaster.edits import Editor
    from kernelcast.forecaster.handover import Turns
    from kernelcast.forecaster.sequence import Workings

_Variants = list[TracedVariant | Rejected]


@dataclass(frozen=True)
class Part:
    """An entry of a workload, in its fastest config and its costliest state of L2."""

    index: int
    name: str | None
    """None unless the workload is a launch file."""
    config: Mapping[str, Any]
    setting: Setting
    share: float = 1.0
    """Of the workload's time."""
    runs: float = 1.0
    """How many runs in that state would take as long as all of its runs do."""


@dataclass(frozen=True)
class Breakdown:
    parts: tuple[Part, ...]
    """Costliest first."""
    total: Forecast | None
    """None where the only part is the whole workload, and nothing had to be forecast."""


class Forecaster:
    """Forecasts one workload. Other clocks, power limits and timing constants cost no new trace."""

    def __init__(self, workload: Input) -> None:
        self.workload = read_workload(workload)
        self._traced: dict[str, tuple[Launches, dict[int, _Variants]]] = {}
        self._handed_over: dict[tuple[object, ...], Turns] = {}
        self._last: tuple[Gpu, str, Workings] | None = None

    def forecast(self, gpu: str | Path | Gpu, model: str = "sim") -> Forecast:
        """A launch file gives a `SequenceForecast`."""
        check_model(model)
        gpu = load_gpu(gpu)
        if self.workload.stored:
            return self._sequence(gpu, self._chosen(gpu, model), model)[0]
        return _ranking(self._on(gpu)[1][0], gpu, model).best

    def editor(self, gpu: Gpu) -> "Editor":
        """For a launch file. It starts from the last forecast, if that was on the same card."""
        from kernelcast.forecaster.edits import Editor

        chosen = self._chosen(gpu, "sim")
        if not self._last or self._last[:2] != (gpu, "sim"):
            self._sequence(gpu, chosen, "sim")
        assert self._last is not None
        return Editor(self._on(gpu)[0], self._turns(gpu, chosen), gpu, self._last[2])

    def breakdown(self, gpu: Gpu, needs_kernels: bool = True) -> Breakdown:
        launches, entries = self._on(gpu)
        if not self.workload.stored:
            each, ranking = _fastest(entries[0], gpu, "sim")
            part = Part(0, None, each.variant.config, each.trace.setting(gpu))
            return Breakdown((part,), ranking.best if ranking else None)
        if needs_kernels:
            self.workload.require_kernels(launches.running)
        chosen = self._chosen(gpu, "sim")
        total, states = self._sequence(gpu, chosen, "sim")
        parts: dict[int, Part] = {}
        ordered = sorted(zip(total.launches, states, strict=False), key=lambda p: -p[0].total_s)
        by_name: dict[str, float] = defaultdict(float)
        for launch in total.launches:
            by_name[launch.name] += launch.total_s
        for launch, (index, setting) in ordered:
            if index not in parts:
                spent_s = by_name[launch.name]
                weights = spent_s / total.time_s, spent_s / launch.total_s * launch.count
                config = chosen[index].variant.config
                parts[index] = Part(index, launch.name, config, setting, *weights)
        return Breakdown(tuple(parts.values()), total)

    def settings(self, gpu: Gpu) -> dict[int, Setting]:
        """Of each entry that runs, as if it ran alone."""
        return {index: each.trace.setting(gpu) for index, each in self._chosen(gpu, "sim").items()}

    def _on(self, gpu: Gpu) -> tuple[Launches, dict[int, _Variants]]:
        timing_of(gpu)
        check_card(self.workload, gpu)
        if (key := repr((gpu.arch, gpu.sms, gpu.limits, gpu.memory_bytes))) not in self._traced:
            launches = Launches(self.workload, gpu.sms)
            self._traced[key] = launches, trace_entries(launches, gpu)
        return self._traced[key]

    def _sequence(
        self, gpu: Gpu, chosen: Mapping[int, TracedVariant], model: str
    ) -> tuple[SequenceForecast, list[tuple[int, Setting]]]:
        from kernelcast.forecaster.sequence import Workings, forecast_sequence

        kept = Workings()
        found = forecast_sequence(self._on(gpu)[0], self._turns(gpu, chosen), gpu, model, kept)
        self._last = gpu, model, kept
        return found

    def _turns(self, gpu: Gpu, chosen: Mapping[int, TracedVariant]) -> "Turns":
        from kernelcast.forecaster.handover import hand_over

        if (key := tuple(each.trace for each in chosen.values())) not in self._handed_over:
            self._handed_over[key] = hand_over(self._on(gpu)[0], chosen, gpu)
        return self._handed_over[key]

    def _chosen(self, gpu: Gpu, model: str) -> dict[int, TracedVariant]:
        launches, entries = self._on(gpu)
        chosen = {}
        for index, variants in entries.items():
            with launches.at(index):
                chosen[index] = _fastest(variants, gpu, model)[0]
        return chosen


def costliest_note(breakdown: Breakdown) -> tuple[str, ...]:
    """For a feature that shows one launch of several, or of a partial capture."""
    first, *others = breakdown.parts
    share = first.share / sum(each.share for each in breakdown.parts)
    note = (
        f"this is {first.name}, the costliest of {len(breakdown.parts)} launches, with "
        f"{share:.0%} of their time; choose another with --kernel"
    )
    return partial_note(breakdown.total) + (note,) * bool(others)


def _ranking(variants: _Variants, gpu: Gpu, model: str) -> Ranking:
    def ranked(each: TracedVariant) -> Ranked:
        forecast = forecast_setting(each.trace.setting(gpu), model)
        return Ranked(each.variant.config, forecast, each.variant)

    return ranking_of([each if isinstance(each, Rejected) else ranked(each) for each in variants])


def _fastest(variants: _Variants, gpu: Gpu, model: str) -> tuple[TracedVariant, Ranking | None]:
    """With the ranking, if there were autotune configs to choose from."""
    able = [each for each in variants if isinstance(each, TracedVariant)]
    if len(variants) == 1 and not able[0].variant.config:
        return able[0], None
    ranking = _ranking(variants, gpu, model)
    return next(each for each in able if each.variant is ranking.ranked[0].variant), ranking

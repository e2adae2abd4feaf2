"""Forecasts a launch file: each distinct launch once, for each state in which it finds L2."""

import hashlib
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from kernelcast.counts import Counts
from kernelcast.errors import LaunchError
from kernelcast.forecast import Forecast, LibraryCall, SequenceForecast, SequenceLaunch
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry
from kernelcast.pipeline.file_launches import FileLaunches, Overrides
from kernelcast.pipeline.forecasting import forecast_launch, forecast_setting, prepare
from kernelcast.pipeline.triton_launches import Variant, config_text
from kernelcast.power import Activity, draw_of
from kernelcast.timing.l2 import l2_traffic
from kernelcast.timing.placement import place
from kernelcast.timing.setting import Setting
from kernelcast.timing.succession import Footprint, Shares, Span, gap_s, resident_shares
from kernelcast.trace.arguments import Arguments, bind

_Name = TypeVar("_Name", bound=str)

_SHARE_STEPS = 4
_MOST_STATES = 4
"""A launch is simulated in at most this many states of L2; a rarer one takes the nearest."""
_GAP_SPREAD = 0.5
"""The natural logarithm of the factor by which gaps are assumed to differ between hosts."""


class _Kind:
    """Launches that differ only in the names of their buffers, and so share one trace."""

    def __init__(self, variant: Variant, gpu: Gpu, model: str) -> None:
        self._setting, self._model = prepare(variant.binary, variant.launch, gpu), model
        self._config = config_text(variant.config)
        self.extents = l2_traffic(self._setting, place(self._setting.trace)).extents
        self._forecasts: dict[Shares | None, Forecast] = {}

    def setting(self, shares: Shares | None) -> Setting:
        if shares is None:
            return self._setting
        return replace(self._setting, resident=dict(zip(self.extents, shares, strict=True)))

    def forecast(self, shares: Shares | None) -> Forecast:
        """With these shares of its extents in L2; with None, as if it ran alone."""
        if shares not in self._forecasts:
            forecast = forecast_setting(self.setting(shares), self._model)
            if shares is not None:
                warm = self.resident_share(shares) > 0.5
                forecast = replace(forecast, cache="warm" if warm else "cold")
            if self._config:
                note = f"the autotune config is {self._config}"
                forecast = replace(forecast, assumptions=(note, *forecast.assumptions))
            self._forecasts[shares] = forecast
        return self._forecasts[shares]

    def resident_share(self, shares: Iterable[float]) -> float:
        sizes = [stop - start for _, start, stop in self.extents]
        return sum(a * b for a, b in zip(shares, sizes, strict=True)) / max(sum(sizes), 1)

    def nearest(self, shares: Shares, states: Sequence[Shares]) -> Shares:
        def distance(state: Shares) -> float:
            return self.resident_share(abs(a - b) for a, b in zip(shares, state, strict=True))

        return min(states, key=distance)


@dataclass(frozen=True)
class _Step:
    """An entry of the file, ready to run."""

    name: str
    kind: _Kind
    footprint: Footprint


def forecast_launch_file(
    path: Path, gpu: Gpu, overrides: Overrides, model: str = "sim"
) -> SequenceForecast:
    return traced_launch_file(path, gpu, overrides, model)[0]


def traced_launch_file(
    path: Path, gpu: Gpu, overrides: Overrides, model: str = "sim"
) -> tuple[SequenceForecast, list[Setting]]:
    """With the setting of each of its `launches`."""
    file = FileLaunches(path, overrides, gpu.sms)
    steps = _steps(file, gpu, model)
    order = [index for index in file.order if index in steps]
    footprints = [steps[n].footprint if n in steps else () for n in range(max(steps) + 1)]
    found = resident_shares(footprints, order, gpu, file.cache == "warm")
    turns = list(zip(order, found, strict=True))
    simulated = _simulated_states(Counter(turns), steps)
    counts = Counter((turn[0], simulated[turn]) for turn in turns)
    launches, settings = [], []
    for (index, shares), count in counts.items():
        step = steps[index]
        with file.at(index):
            forecast = step.kind.forecast(shares if len(order) > 1 else None)
        settings.append(step.kind.setting(shares if len(order) > 1 else None))
        share, busy_s = step.kind.resident_share(shares), forecast.time_s - gpu.launch_s
        launches.append(SequenceLaunch(step.name, count, count * busy_s, share, forecast))
    numbers = {key: number for number, key in enumerate(counts)}
    runs = [numbers[turn[0], simulated[turn]] for turn in turns]
    return _total(file, gpu, launches, runs), settings


def _steps(file: FileLaunches, gpu: Gpu, model: str) -> dict[int, _Step]:
    kinds: dict[Hashable, _Kind] = {}
    digests: dict[str, bytes] = {}
    steps = {}
    for index in sorted(file.kernels.keys() & set(file.order)):
        variants, name = file.variants(index, gpu.arch), file.kernels[index].name
        with file.at(index):
            variant = _fastest(variants, gpu, model)
            arguments = bind(variant.binary, variant.launch)
            if (key := _identity(variant, arguments, digests)) not in kinds:
                kinds[key] = _Kind(variant, gpu, model)
        # An unnamed buffer belongs to its entry, and a device variable to its file.
        buffers = [(index, 0)] + [
            each.buffer
            or ((file.file(index), each.name) if each.name in arguments.symbols else (index, n))
            for n, each in enumerate(arguments.allocations, 1)
        ]
        spans = (Span(buffers[region], start, stop) for region, start, stop in kinds[key].extents)
        steps[index] = _Step(name, kinds[key], tuple(spans))
    return steps


def _fastest(variants: Sequence[Variant], gpu: Gpu, model: str) -> Variant:
    def time_s(variant: Variant) -> float:
        try:
            return forecast_launch(variant.binary, variant.launch, gpu, model).time_s
        except LaunchError:
            return math.inf

    return variants[0] if len(variants) == 1 else min(variants, key=time_s)


def _identity(variant: Variant, arguments: Arguments, digests: dict[str, bytes]) -> Hashable:
    """All that a trace depends on. `digests` keeps those of the named buffers' contents."""
    allocations = []
    for each in arguments.allocations:
        digest = digests.get(each.buffer or "", b"")
        if each.contents is not None and not digest:
            digest = hashlib.sha256(each.contents.data).digest()
            if each.buffer:
                digests[each.buffer] = digest
        allocations.append((each.size_bytes, each.dtype, digest, repr(each.texture)))
    binary, launch = variant.binary, replace(variant.launch, arguments=(), symbols=())
    filled = arguments.parameters, arguments.constants, arguments.unused_symbols
    return binary.cubin, binary.symbol, launch, filled, tuple(allocations)


def _simulated_states(
    turns: Mapping[tuple[int, Shares], int], steps: Mapping[int, _Step]
) -> dict[tuple[int, Shares], Shares]:
    """The state of L2 in which each turn is simulated: a round one, and common for its kind."""
    rounded = {
        turn: tuple(round(share * _SHARE_STEPS) / _SHARE_STEPS for share in turn[1])
        for turn in turns
    }
    seen: dict[_Kind, Counter[Shares]] = {}
    for turn, count in turns.items():
        seen.setdefault(steps[turn[0]].kind, Counter())[rounded[turn]] += count
    common = {
        kind: [state for state, _ in states.most_common(_MOST_STATES)]
        for kind, states in seen.items()
    }
    return {
        turn: steps[turn[0]].kind.nearest(turn[1], common[steps[turn[0]].kind]) for turn in turns
    }


def _total(
    file: FileLaunches, gpu: Gpu, launches: Sequence[SequenceLaunch], order: Sequence[int]
) -> SequenceForecast:
    calls: Counter[str] = Counter()
    for index, count in Counter(file.order).items():
        if isinstance(entry := file.content.launches[index], LibraryEntry):
            calls[entry.library] += count
    notes = list(file.notes)
    if calls:
        notes.append(f"library calls are left out of the time and of L2: {', '.join(calls)}")
    gaps_s = (len(order) - 1) * gap_s(gpu, file.content.mode)
    longest = max(launches, key=lambda each: each.total_s).forecast
    values: dict[str, Any] = {each.name: getattr(longest, each.name) for each in fields(Forecast)}
    if len(order) > 1:
        values |= _sums(launches, gaps_s + gpu.launch_s, gpu)
        values |= {"kernel": file.path.name, "cache": file.cache, "hotspots": ()}
        texts = (f"{each.name}: {text}" for each in launches for text in each.forecast.assumptions)
        values["assumptions"] = tuple(dict.fromkeys(texts))
    values["assumptions"] = (*notes, *values["assumptions"])
    return SequenceForecast(
        **values,
        mode=file.content.mode,
        gaps_s=gaps_s,
        launches=tuple(launches),
        order=tuple(order),
        not_forecast=tuple(LibraryCall(name, count) for name, count in calls.items()),
    )


def _sums(launches: Sequence[SequenceLaunch], idle_s: float, gpu: Gpu) -> dict[str, Any]:
    """The fields of a `Forecast` that add up over a sequence."""
    time_s = idle_s + sum(each.total_s for each in launches)
    low_s, high_s = (
        idle_s * math.exp(sign * _GAP_SPREAD)
        + sum(e.total_s * e.forecast.time_range_s[end] / e.forecast.time_s for e in launches)
        for end, sign in ((0, -1), (1, 1))
    )
    limited = _weighted((each.total_s, {each.forecast.limiter: 1}) for each in launches)
    limited["launch"] = limited.get("launch", 0) + idle_s
    busy = _weighted(
        (e.count * e.forecast.time_s / time_s, e.forecast.utilisation) for e in launches
    )
    counts = {
        each.name: _sum((e.count, getattr(e.forecast.counts, each.name)) for e in launches)
        for each in fields(Counts)
    }
    # Each launch's own energy holds the cost of launching it, which the gaps replace.
    unlaunched_s = idle_s - gpu.launch_s * sum(each.count for each in launches)
    resting = draw_of(Activity(1.0, {}, busy_share=0), gpu)
    components_j = _weighted((e.count, e.forecast.energy_by_component_j) for e in launches)
    if resting:
        components_j = _weighted([(1, components_j), (unlaunched_s, resting.components_j)])
    energy_j = sum(components_j.values()) if resting else None
    cycles = idle_s * gpu.core_mhz + sum(e.total_s * e.forecast.core_mhz for e in launches)
    capped = any(each.forecast.power_capped for each in launches)
    return {
        "time_s": time_s,
        "time_range_s": (low_s, high_s),
        "cycles": cycles * 1e6,
        "core_mhz": cycles / time_s if capped else gpu.core_mhz,
        "power_capped": capped,
        "energy_by_component_j": components_j,
        "limiter": max(limited, key=limited.__getitem__),
        "counts": Counts(**counts),
        "energy_j": energy_j,
        "power_w": None if energy_j is None else energy_j / time_s,
        "utilisation": busy | {"launch": idle_s / time_s},
        "stalls": _weighted((e.total_s / (time_s - idle_s), e.forecast.stalls) for e in launches),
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

"""Forecasts the captured launches that measured rows stand for."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from kernelcast.accuracy.suite.assumptions import kinds_of
from kernelcast.accuracy.suite.measured import MeasuredKernel
from kernelcast.accuracy.suite.pairing import Loss, Pairing, Runs
from kernelcast.accuracy.suite.selection import Selection
from kernelcast.errors import InstallationError
from kernelcast.forecast import Forecast, Limiter, SequenceForecast
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import Gpu, held_at
from kernelcast.launch import CacheState, Dim3
from kernelcast.ranges.doubts import profiled_doubts, time_range
from kernelcast.support.executor import run_tasks
from kernelcast.support.workers import Crash
from kernelcast.tuning.worker import reason_of
from kernelcast.workload.record import Workload


@dataclass(frozen=True)
class KernelForecast:
    """Of one launch, or the mean of several. Times are durations as a profiler reports them."""

    time_s: float
    time_range_s: tuple[float, float]
    roofline_s: float
    dram_bytes: float | None
    limiter: Limiter
    """Of several launches, the one that holds for most of their time."""
    shapes: tuple[tuple[Dim3, Dim3], ...]
    """Each grid with its block."""
    assumptions: tuple[str, ...]
    """Their kinds, without numbers, names and places."""


class _Task(NamedTuple):
    file: Path
    card: str
    entry: int | None
    """None for the whole sequence."""


class _Sequence(NamedTuple):
    forecasts: list[KernelForecast]
    order: list[int]
    """For each launch of a kernel, its index in `forecasts`."""


_Clock: TypeAlias = float | None
_Results: TypeAlias = Mapping[_Clock, _Sequence] | Loss


def alone(workload: Workload, entry: int) -> Workload:
    """One launch, from a cold L2."""
    return replace(workload, picked=entry, cache="cold")


def forecast_rows(
    selection: Selection,
    pairing: Pairing,
    cache: CacheState | None,
    model: str,
    jobs: int | None,
    report: Callable[[int, int], None],
) -> list[KernelForecast | Loss]:
    """For each row of the selection. One trace serves all clocks, and the roofline too."""

    def tasks_of(row: MeasuredKernel, runs: Runs) -> Counter[tuple[_Task, int]]:
        """With the place in each task's sequence, and how often the row has that launch."""
        if cache == "cold":
            return Counter((_Task(runs.file, row.card, entry), 0) for entry in runs.entries)
        return Counter((_Task(runs.file, row.card, None), place) for place in runs.places)

    rows = list(zip((row.measured for row in selection.rows), pairing.found, strict=True))
    clocks: dict[_Task, set[_Clock]] = defaultdict(set)
    for row, runs in rows:
        for task, _ in tasks_of(row, runs) if isinstance(runs, Runs) else ():
            clocks[task].add(row.core_mhz)
    tasks, done = list(clocks.items()), dict[_Task, _Results]()
    work = functools.partial(_forecast, pairing.workloads, selection.cards, cache, model)
    report(0, len(tasks))
    with contextlib.closing(run_tasks(work, tasks, jobs)) as results:
        for index, result in results:
            task = tasks[index][0]
            done[task] = Loss("crashed", result.reason) if isinstance(result, Crash) else result
            report(len(done), len(tasks))

    def of_row(row: MeasuredKernel, runs: Runs) -> KernelForecast | Loss:
        found: Counter[KernelForecast] = Counter()
        for (task, place), count in tasks_of(row, runs).items():
            if isinstance(result := done[task], Loss):
                return result
            forecasts, order = result[row.core_mhz]
            found[forecasts[order[place]]] += count
        return _mean(found)

    return [of_row(row, runs) if isinstance(runs, Runs) else runs for row, runs in rows]


def _forecast(
    workloads: Mapping[Path, Workload],
    cards: Mapping[str, Gpu],
    cache: CacheState | None,
    model: str,
    job: tuple[_Task, set[_Clock]],
) -> _Results:
    (file, card, entry), clocks = job
    workload = replace(workloads[file], cache=cache or workloads[file].cache)
    try:
        forecaster = Forecaster(workload if entry is None else alone(workload, entry))
        return {mhz: _sequence(forecaster, held_at(cards[card], mhz), model) for mhz in clocks}
    except InstallationError:
        raise
    except Exception as error:
        return Loss("failed", reason_of(error))


def _sequence(forecaster: Forecaster, gpu: Gpu, model: str) -> _Sequence:
    own, roofline = forecaster.forecast(gpu, model), forecaster.forecast(gpu, "roofline")
    assert isinstance(own, SequenceForecast) and isinstance(roofline, SequenceForecast)
    notes = (*forecaster.workload.partial_note, *forecaster.workload.notes)
    pairs = list(zip(_kernel_order(own), _kernel_order(roofline), strict=True))
    numbers = {pair: number for number, pair in enumerate(dict.fromkeys(pairs))}
    forecasts = [
        _profiled(own.launches[a].forecast, roofline.launches[b].forecast, notes)
        for a, b in numbers
    ]
    return _Sequence(forecasts, [numbers[pair] for pair in pairs])


def _kernel_order(total: SequenceForecast) -> list[int]:
    return [n for n in total.order if not total.launches[n].operator]


def _profiled(forecast: Forecast, roofline: Forecast, notes: Iterable[str]) -> KernelForecast:
    assert forecast.kernel_time_s is not None and roofline.kernel_time_s is not None
    return KernelForecast(
        forecast.kernel_time_s,
        time_range(forecast.kernel_time_s, profiled_doubts(forecast)),
        roofline.kernel_time_s,
        forecast.counts.dram_bytes,
        forecast.limiter,
        ((forecast.grid, forecast.block),),
        kinds_of(forecast.assumptions, notes),
    )


def _mean(counts: Counter[KernelForecast]) -> KernelForecast:
    if len(counts) == 1:
        return next(iter(counts))

    def mean(value: Callable[[KernelForecast], float]) -> float:
        return sum(value(each) * count for each, count in counts.items()) / counts.total()

    limited: dict[Limiter, float] = defaultdict(float)
    for each, count in counts.items():
        limited[each.limiter] += each.time_s * count
    counted = all(each.dram_bytes is not None for each in counts)
    return KernelForecast(
        mean(lambda each: each.time_s),
        (mean(lambda each: each.time_range_s[0]), mean(lambda each: each.time_range_s[1])),
        mean(lambda each: each.roofline_s),
        mean(lambda each: each.dram_bytes or 0) if counted else None,
        max(limited, key=limited.__getitem__),
        tuple(dict.fromkeys(shape for each in counts for shape in each.shapes)),
        tuple(dict.fromkeys(kind for each in counts for kind in each.assumptions)),
    )

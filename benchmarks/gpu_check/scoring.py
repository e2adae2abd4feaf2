"""Forecasts an archive's launches from the SASS that it holds, and scores the forecasts."""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from gpu_check import sm_sweep, studies
from gpu_check.agreement import compare_suites
from gpu_check.archive import SUITES, Archive, Row
from gpu_check.catalogue import GROUPS, SPLITS
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.gpus import Gpu, held_at, load_gpu
from kernelcast.measure import Measurement
from kernelcast.support.executor import run_tasks
from kernelcast.support.terminal import paragraph, percent, table
from kernelcast.support.workers import Crash

MOST_CALIBRATED_MAPE = 0.10
_JUDGED = ("calibrated", "sim", "examples", "all")
_HEADINGS = (
    *("GPU file", "model", "kernels", "split", "n", "failed"),
    *("median", "mean", "p90", "in range", "power", ""),
)


@dataclass(frozen=True)
class Scored:
    row: Row
    forecast: Forecast | None
    power_w: float | None = None
    """Forecast at the clock of the power loop."""
    failure: str | None = None

    @property
    def measurement(self) -> Measurement:
        assert self.row.measurement
        return self.row.measurement


@dataclass(frozen=True)
class Report:
    lines: list[str]
    met: bool
    """False if real measurements miss a target. Simulated times meet and miss nothing."""


def gpu_files(archive: Archive) -> dict[str, Gpu]:
    """The card as kernelcast ships it, and as the suite calibrated it; either may be lacking."""
    found = {}
    with contextlib.suppress(KernelcastError):
        found["shipped"] = load_gpu(archive.manifest.device.name)
    if text := archive.files.get(f"{SUITES[0]}/gpu.toml"):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "calibrated.toml")).write_text(text)
            found["calibrated"] = load_gpu(path)
    return found


def score(
    archive: Archive, gpu: Gpu, model: str = "sim", rows: Iterable[Row] | None = None
) -> list[Scored]:
    """Each undisturbed launch, forecast at the core clock that was observed, capped or not."""
    usable = [row for row in (archive.rows.values() if rows is None else rows) if not row.spoilt]
    work = functools.partial(_scored, archive, gpu, model)
    found = dict(run_tasks(work, usable))
    return [
        Scored(row, None, failure=each.reason) if isinstance(each := found[n], Crash) else each
        for n, row in enumerate(usable)
    ]


def _scored(archive: Archive, gpu: Gpu, model: str, row: Row) -> Scored:
    result = row.measurement
    assert row.kernel and row.launch and result
    try:
        binary, launch = archive.kernel(row.kernel), row.launch.launch()
        timed = forecast_launch(binary, launch, held_at(gpu, result.core_mhz), model)
        looped, card = None, held_at(gpu, result.loop_core_mhz)
        if result.power_w:  # the power loop runs with a warm L2
            looped = forecast_launch(binary, replace(launch, cache="warm"), card, model)
    except KernelcastError as error:
        return Scored(row, None, failure=str(error))
    return Scored(row, timed, looped and looped.power_w)


def report(path: Path, models: Sequence[str] = ("sim",)) -> Report:
    archive = Archive.read(path)
    device, gpus = archive.manifest.device, gpu_files(archive)
    results = [row.measurement for row in archive.rows.values() if row.measurement]
    simulated = device.simulated or any(each.simulated for each in results)
    rows, failures, met = [_HEADINGS], [], True
    for (label, gpu), model in itertools.product(gpus.items(), models):
        scored = score(archive, gpu, model)
        failures += [f"{each.row.case}: {each.failure}" for each in scored if each.failure]
        for group, split in itertools.product(GROUPS, (*SPLITS, "all")):
            own = (each for each in scored if each.row.group == group)
            if chosen := [each for each in own if split in ("all", each.row.split)]:
                judged = (label, model, group, split) == _JUDGED and not simulated
                verdict = "" if not judged else "met" if _is_close(chosen) else "MISSED"
                met &= verdict != "MISSED"
                rows.append((label, model, group, split, *_cells(chosen), verdict))
    lines = paragraph(
        f"{path.name}: {device.name}, driver {device.driver}. {len(results)} launches, less "
        f"{sum(each.disturbed for each in results)} that were busy or throttled"
    )
    if simulated:
        lines.append(
            "SIMULATED: a stand-in device gave these times, so they say nothing of a card."
        )
    lines += [
        f"It has no {name} GPU file." for name in ("shipped", "calibrated") if name not in gpus
    ]
    lines += [
        f"Target on the examples, calibrated: mean <= {MOST_CALIBRATED_MAPE:.0%}, none failed",
        "",
    ]
    lines += table(rows, right=range(4, 11))
    lines += [line for text in dict.fromkeys(failures) for line in paragraph(text, "failed: ")]
    if agreement := compare_suites(archive):
        lines += agreement.lines()
        met &= simulated or agreement.met
    sweep_lines, sweep_met = sm_sweep.score(archive)
    study_lines, studies_met = studies.score(archive)
    return Report(lines + sweep_lines + study_lines, met and sweep_met and studies_met)


def time_errors(scored: Sequence[Scored]) -> list[float]:
    return [
        abs(each.forecast.time_s / each.measurement.time_s - 1) for each in scored if each.forecast
    ]


def _power_errors(scored: Sequence[Scored]) -> list[float]:
    pairs = ((each.power_w, each.measurement.power_w) for each in scored)
    return [abs(forecast / measured - 1) for forecast, measured in pairs if forecast and measured]


def _is_close(scored: Sequence[Scored]) -> bool:
    errors = time_errors(scored)
    return len(errors) == len(scored) and fmean(errors) <= MOST_CALIBRATED_MAPE


def _cells(scored: Sequence[Scored]) -> tuple[str, ...]:
    times, powers = time_errors(scored), _power_errors(scored)
    ranges = [(each.forecast.time_range_s, each.measurement) for each in scored if each.forecast]
    inside = [low <= result.time_s <= high for (low, high), result in ranges]
    errors = (np.median(times), fmean(times), np.quantile(times, 0.9)) if times else [None] * 3
    return (
        str(len(times)),
        str(len(scored) - len(times)),
        *(percent(each, 1) for each in errors),
        percent(fmean(inside) if inside else None),
        percent(fmean(powers) if powers else None, 1),
    )

"""Forecasts an archive's launches from the SASS that it holds, and scores the forecasts."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from gpu_check import sm_sweep, studies
from gpu_check.agreement import compare_suites
from gpu_check.archive import SUITES, Archive, Row
from gpu_check.catalogue import SPLITS
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.gpus import Gpu, held_at, load_gpu
from kernelcast.measure import Measurement
from kernelcast.pipeline import forecast_launch
from kernelcast.views.layout import paragraph, percent, table

MOST_CALIBRATED_MAPE = 0.10


@dataclass(frozen=True)
class Scored:
    row: Row
    measurement: Measurement
    forecast: Forecast | None
    failure: str | None = None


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


def score(archive: Archive, gpu: Gpu, model: str = "sim") -> list[Scored]:
    """Each undisturbed launch, forecast at the core clock that was observed."""
    scored = []
    for row in archive.rows.values():
        result = row.measurement
        if result is None or result.disturbed or row.kernel is None or row.launch is None:
            continue
        try:
            card = held_at(gpu, result.core_mhz)
            forecast = forecast_launch(archive.kernel(row.kernel), row.launch.launch(), card, model)
            scored.append(Scored(row, result, forecast))
        except KernelcastError as error:
            scored.append(Scored(row, result, None, str(error)))
    return scored


def report(path: Path, models: Sequence[str] = ("sim",)) -> Report:
    archive = Archive.read(path)
    device, gpus = archive.manifest.device, gpu_files(archive)
    results = [row.measurement for row in archive.rows.values() if row.measurement]
    simulated = device.simulated or any(each.simulated for each in results)
    rows = [("GPU file", "model", "kernels", "n", "failed", "mape", "p90", "power", "target")]
    failures, met = [], True
    for label, gpu in gpus.items():
        for model in models:
            scored = score(archive, gpu, model)
            failures += [f"{each.row.case}: {each.failure}" for each in scored if each.failure]
            for split in (*SPLITS, "all"):
                chosen = [each for each in scored if split in ("all", each.row.split)]
                verdict = ""
                if (label, model, split) == ("calibrated", "sim", "all") and chosen:
                    verdict = "" if simulated else "met" if _is_close(chosen) else "MISSED"
                met &= verdict != "MISSED"
                rows.append((label, model, split, *_cells(chosen), verdict))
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
    lines += [f"Target for sim, calibrated: mape <= {MOST_CALIBRATED_MAPE:.0%}, none failed", ""]
    lines += table(rows, right=range(3, 8))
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
    """The power loop runs with a warm L2, so a cold launch has no power to compare."""
    return [
        abs(each.forecast.power_w / each.measurement.power_w - 1)
        for each in scored
        if each.forecast
        and each.forecast.power_w
        and each.measurement.power_w
        and each.measurement.cache == "warm"
    ]


def _is_close(scored: Sequence[Scored]) -> bool:
    errors = time_errors(scored)
    return len(errors) == len(scored) and fmean(errors) <= MOST_CALIBRATED_MAPE


def _cells(scored: Sequence[Scored]) -> tuple[str, str, str, str, str]:
    times, powers = time_errors(scored), _power_errors(scored)
    return (
        str(len(times)),
        str(len(scored) - len(times)),
        percent(fmean(times) if times else None, 1),
        percent(float(np.quantile(times, 0.9)) if times else None, 1),
        percent(fmean(powers) if powers else None, 1),
    )

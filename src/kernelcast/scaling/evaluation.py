"""Scores a method on a table, leaving one application out at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from kernelcast.errors import KernelcastError
from kernelcast.scaling.model import ScalingModel
from kernelcast.scaling.records import ScalingTable
from kernelcast.scaling.surfaces import Floats, SettingGrid, base_runs, surfaces
from kernelcast.scaling.training_set import FEWEST_KERNELS

_MOST_FOLDS = 40


class KernelScore(NamedTuple):
    kernel: str
    time_mape: float | None
    power_mape: float | None


@dataclass(frozen=True)
class ScalingScores:
    """Errors are |forecast - measured| / measured, over every measured cell but the base."""

    method: str
    time_mape: float
    time_p95: float
    time_coverage: float
    """The share of the times that fall in their 80% range."""
    power_mape: float | None
    power_p95: float | None
    power_coverage: float | None
    energy_excess: float | None
    """The mean measured energy at the recommended setting, over the measured minimum, less 1."""
    fixed_energy_excess: float | None
    """The same at the one setting that is best for all kernels, chosen with hindsight."""
    kernels: int
    applications: int
    by_kernel: tuple[KernelScore, ...]
    simulated: bool
    """If so, the figures only show how well the simulator is imitated."""
    notes: tuple[str, ...]


def evaluate(
    table: ScalingTable,
    method: Literal["best", "clusters"] = "best",
    progress: Callable[[int, int], None] | None = None,
) -> ScalingScores:
    """A held-out kernel shows the model only its run at the top setting.

    Above 40 applications, they are left out in 40 groups.
    """
    grid, bases = SettingGrid.of(table), base_runs(table)
    applications = sorted({base.application for base in bases})
    count = min(len(applications), _MOST_FOLDS)
    folds = [set(applications[number::count]) for number in range(count)]
    if min(sum(base.application not in fold for base in bases) for fold in folds) < FEWEST_KERNELS:
        raise KernelcastError(
            f"{table.name} has too few kernels ({', '.join(base.kernel for base in bases[:20])}): "
            f"without any one application, {FEWEST_KERNELS} must be left to learn from"
        )
    # By figure (time, power), kernel, cell, and (log ratio, log half-width).
    forecast, notes = np.full((2, len(bases), len(grid.settings), 2), np.nan), dict[str, None]()
    for done, fold in enumerate(folds, 1):
        kept = tuple(run for run in table.runs if run.application not in fold)
        model = ScalingModel(method).fit(replace(table, runs=kept))
        notes |= dict.fromkeys(note for note in model.notes if "missing cells" not in note)
        for row, base in enumerate(bases):
            if base.application in fold:
                points = model.predict(base, grid.settings, True).points
                forecast[0, row] = [_logs(each.time_ratio, each.time_range_s) for each in points]
                forecast[1, row] = [_logs(each.power_ratio, each.power_range_w) for each in points]
        if progress:
            progress(done, count)

    measured = np.array([surfaces(table, grid, bases, figure) for figure in ("time_s", "power_w")])
    gaps = (forecast[..., 0] - measured)[..., :-1]
    errors = np.abs(np.expm1(gaps))
    inside = np.where(np.isnan(gaps), np.nan, np.abs(gaps) <= forecast[..., :-1, 1])
    if (time_mape := _mean(errors[0])) is None:
        raise KernelcastError(
            f"{table.name} has no time beyond its base rows, so nothing can be scored"
        )
    excess, fixed = _energy_excess(forecast[..., 0].sum(0), measured.sum(0))
    powered = not np.isnan(errors[1]).all()
    return ScalingScores(
        method=method,
        time_mape=time_mape,
        time_p95=float(np.nanquantile(errors[0], 0.95)),
        time_coverage=_mean(inside[0]) or 0.0,
        power_mape=_mean(errors[1]),
        power_p95=float(np.nanquantile(errors[1], 0.95)) if powered else None,
        power_coverage=_mean(inside[1]),
        energy_excess=excess,
        fixed_energy_excess=fixed,
        kernels=len(bases),
        applications=len(applications),
        by_kernel=tuple(
            KernelScore(base.kernel, _mean(errors[0, row]), _mean(errors[1, row]))
            for row, base in enumerate(bases)
        ),
        simulated=table.simulated,
        notes=tuple(notes),
    )


def _logs(ratio: float | None, ends: tuple[float, float] | None) -> tuple[float, float]:
    return (np.log(ratio), np.log(ends[1] / ends[0]) / 2) if ratio and ends else (np.nan, np.nan)


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def _energy_excess(forecast: Floats, measured: Floats) -> tuple[float | None, float | None]:
    """Both hold logarithms, by kernel and cell. A setting counts only where it was measured."""
    unknown = np.isnan(forecast + measured)
    if not (rows := (~unknown).sum(1) > 1).any():
        return None, None
    forecast, measured = (np.where(unknown, np.inf, each)[rows] for each in (forecast, measured))
    excess = np.expm1(measured - measured.min(1, keepdims=True))
    chosen = np.take_along_axis(excess, forecast.argmin(1)[:, None], 1)
    return float(chosen.mean()), float(excess.mean(0).min())

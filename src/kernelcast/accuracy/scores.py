"""How well forecasts agree with measurements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError


@dataclass(frozen=True)
class Scores:
    """Errors and shares are fractions. A score that the rows do not define is None."""

    mape: float | None = None
    """The mean of |forecast - measured| / measured."""
    p90: float | None = None
    """The 90th percentile of the same error."""
    spearman: float | None = None
    """Rank correlation; undefined where all forecasts, or all measurements, are equal."""
    top1: float | None = None
    """The best measured time, over the measured time of the row forecast to be fastest."""
    top10: float | None = None
    """The best measured time, over the best of the ten rows forecast to be fastest."""
    range_coverage: float | None = None
    """Of the rows with a range, the share whose measurement lies within it."""


def score(
    forecast_s: Sequence[float],
    measured_s: Sequence[float],
    ranges: Sequence[tuple[float, float] | None] | None = None,
) -> Scores:
    """Score forecasts against measurements, row by row. Equal forecasts rank in row order."""
    forecast, measured = np.asarray(forecast_s, float), np.asarray(measured_s, float)
    if len(forecast) != len(measured) or (ranges is not None and len(ranges) != len(measured)):
        raise KernelcastError("scoring needs one forecast, and one range, for each measurement")
    if not (np.isfinite([forecast, measured]).all() and (measured > 0).all()):
        raise KernelcastError("scoring needs finite forecasts and positive measurements")
    if not len(measured):
        return Scores()
    errors = np.abs(forecast - measured) / measured
    by_forecast = measured[np.argsort(forecast, kind="stable")]
    within = [
        bounds[0] <= time <= bounds[1]
        for bounds, time in zip(() if ranges is None else ranges, measured, strict=False)
        if bounds is not None
    ]
    return Scores(
        mape=float(errors.mean()),
        p90=float(np.percentile(errors, 90)),
        spearman=_spearman(forecast, measured),
        top1=float(measured.min() / by_forecast[0]),
        top10=float(measured.min() / by_forecast[:10].min()),
        range_coverage=float(np.mean(within)) if within else None,
    )


def _spearman(first: NDArray[np.float64], second: NDArray[np.float64]) -> float | None:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(np.corrcoef(_ranks(first), _ranks(second))[0, 1])


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: NDArray[np.float64] = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    return ranks

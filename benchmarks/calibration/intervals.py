"""Each row's ranges under some widths, as logarithms of factors on its forecast."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scored_rows import ScoredRow

Widths = Mapping[str, float]


class Intervals(NamedTuple):
    low: np.ndarray
    measured: np.ndarray
    high: np.ndarray

    @property
    def holds(self) -> np.ndarray:
        return (self.low <= self.measured) & (self.measured <= self.high)

    @property
    def half_widths(self) -> np.ndarray:
        """As shares of the forecasts."""
        return (np.exp(self.high) - np.exp(self.low)) / 2


def of_time(rows: Sequence[ScoredRow]) -> Callable[[Widths], Intervals]:
    """A row with no forecast lies in no range."""
    causes = sorted({cause for row in rows for cause in row.exposures})
    squares = np.array([[row.exposures.get(cause, 0) ** 2 for cause in causes] for row in rows])
    measured = np.log([x.measured_s / x.forecast_s if x.forecast_s else np.inf for x in rows])

    def at(widths: Widths) -> Intervals:
        spreads = np.sqrt(squares @ np.square([widths.get(cause, 0) for cause in causes]))
        return Intervals(-spreads, measured, spreads)

    return at


def of_power(rows: Sequence[ScoredRow], of_times: Widths) -> Callable[[Widths], Intervals]:
    drawings = _drawings(rows, of_times)
    watts = np.array([each.power_w for each in drawings])
    measured = np.log([row.measured_w for row in rows] / watts)

    def at(widths: Widths) -> Intervals:
        low, high = np.log(np.array([x.power_range_w(widths) for x in drawings]).T / watts)
        return Intervals(low, measured, high)

    return at


def of_energy(rows: Sequence[ScoredRow], of_times: Widths) -> Callable[[Widths], Intervals]:
    drawings = _drawings(rows, of_times)
    measured = np.log(
        [x.measured_w * x.measured_s / x.drawing.power_w / x.forecast_s for x in rows]
    )

    def at(widths: Widths) -> Intervals:
        spreads = np.array([each.energy_spread(widths) for each in drawings])
        return Intervals(-spreads, measured, spreads)

    return at


def _drawings(rows: Sequence[ScoredRow], widths: Widths) -> list:
    spreads = of_time(rows)(widths).high
    return [row.drawing._replace(time_spread=x) for row, x in zip(rows, spreads, strict=True)]

"""Fits a card's power figures to measured power.

The fit is by least squares on relative error. Each figure is drawn towards a prior, so that what
the measurements cannot tell apart keeps the prior's proportions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.gpus import Gpu, Power
from kernelcast.power.activity import EVENTS, Activity
from kernelcast.power.model import component_watts, conditions, voltage

_ON_CHIP = ("sm_static_w", "sm_cycle_j", *(f"{name}_j" for name in EVENTS if name != "dram"))
FIGURES = (*_ON_CHIP, "idle_w", "dram_idle_j", "dram_j")

_READING_SPREAD = 0.03
_CHIP_SPREAD = 0.7
_FIGURE_SPREAD = 0.4
_VOLTAGE_SPREAD = 0.1
"""As natural logarithms: of a reading about the model; of all on-chip figures together about the
prior; of each figure beyond that; and of each step of the voltage curve."""


@dataclass(frozen=True)
class Reading:
    activity: Activity
    gpu: Gpu
    """At the clocks of the reading."""
    power_w: float


def fit_power(
    readings: Sequence[Reading],
    prior: Power,
    voltage_mhz: Sequence[float] = (),
    kinds: int | None = None,
) -> Power:
    """With `voltage_mhz`, the voltage at those clocks is fitted too, as 1 at the highest.

    Readings of one kernel share their errors. `kinds` is the number of independent readings that
    they are worth against the prior; by default, all.
    """
    from scipy.optimize import least_squares

    rows = conditions([(reading.activity, reading.gpu) for reading in readings])
    measured = np.log([reading.power_w for reading in readings])
    weight = ((kinds or len(readings)) / len(readings)) ** 0.5
    clocks = tuple(sorted(map(float, voltage_mhz)))
    steps = np.diff(np.log(voltage(prior, clocks))) if clocks else np.zeros(0)
    spreads = np.r_[_CHIP_SPREAD, [_FIGURE_SPREAD] * len(FIGURES), [_VOLTAGE_SPREAD] * steps.size]

    def power(shifts: NDArray[np.float64]) -> Power:
        chip, own, curve = shifts[0], shifts[1 : 1 + len(FIGURES)], shifts[1 + len(FIGURES) :]
        values: dict[str, Any] = {
            name: getattr(prior, name) * float(np.exp(shift + chip * (name in _ON_CHIP)))
            for name, shift in zip(FIGURES, own, strict=True)
        }
        if clocks:
            below_top = np.r_[np.cumsum((steps + curve)[::-1])[::-1], 0]
            values |= {"voltage_mhz": clocks, "voltage": tuple(np.exp(-below_top).tolist())}
        return replace(prior, **values)

    def residuals(shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        errors = np.log(component_watts(power(shifts), rows).sum(1)) - measured
        # Grows as the absolute error beyond the spread, so that one odd kernel has little pull.
        softened = errors / _READING_SPREAD / (1 + (errors / _READING_SPREAD) ** 2) ** 0.25
        return np.concatenate([weight * softened, shifts / spreads])

    # The voltage never falls as the clock rises.
    lowest = np.r_[[-np.inf] * (1 + len(FIGURES)), -steps - 1e-6]
    return power(least_squares(residuals, np.zeros(spreads.size), bounds=(lowest, np.inf)).x)

"""Board power: idle and static power, and an energy for each event, at the clock's voltage."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernelcast.counts import Counts
from kernelcast.gpus import Gpu, Power
from kernelcast.power.activity import EVENTS, Activity, activity_of

COMPONENTS = ("idle", "static", *EVENTS)
"""`idle` is the board and its memory at rest; `static`, the SMs' leakage and clocks."""


@dataclass(frozen=True)
class Draw:
    power_w: float
    energy_j: float
    components_j: Mapping[str, float]
    """By the names in `COMPONENTS`. They add up to `energy_j`."""
    unknown: tuple[str, ...] = ()
    """The components without a count. With any, the power is a lower bound."""


def draw(counts: Counts, time_s: float, gpu: Gpu) -> Draw | None:
    """For a launch that fills the card. None if the card has no power figures."""
    return draw_of(activity_of(counts, time_s), gpu)


def draw_of(activity: Activity, gpu: Gpu) -> Draw | None:
    if gpu.power is None:
        return None
    watts = component_watts(gpu.power, conditions([(activity, gpu)]))[0]
    unknown = tuple(name for name in EVENTS if name not in activity.events)
    joules = {
        name: float(each) * activity.time_s
        for name, each in zip(COMPONENTS, watts, strict=True)
        if name not in unknown
    }
    return Draw(float(watts.sum()), sum(joules.values()), joules, unknown)


def voltage(power: Power, core_mhz: ArrayLike) -> NDArray[np.float64]:
    """Flat below the curve's first clock, and straight on beyond its last."""
    clocks, volts = power.voltage_mhz, power.voltage
    slope = (volts[-1] - volts[-2]) / (clocks[-1] - clocks[-2]) if len(clocks) > 1 else 0.0
    mhz = np.asarray(core_mhz, float)
    found = np.interp(mhz, clocks, volts)
    return np.asarray(found + max(slope, 0.0) * np.maximum(mhz - clocks[-1], 0), np.float64)


def conditions(runs: list[tuple[Activity, Gpu]]) -> NDArray[np.float64]:
    """A row for each run: clock, SMs, busy SMs, DRAM bandwidth, then events per second."""
    return np.array(
        [
            [gpu.core_mhz, gpu.sms, gpu.sms * activity.busy_share, gpu.dram_bytes_per_s]
            + [activity.events.get(name, 0.0) / activity.time_s for name in EVENTS]
            for activity, gpu in runs
        ]
    )


def component_watts(power: Power, rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each row of `conditions`, a column for each of `COMPONENTS`."""
    mhz, sms, busy_sms, bandwidth = rows[:, :4].T
    squared = voltage(power, mhz) ** 2
    idle = power.idle_w + power.dram_idle_j * bandwidth
    static = squared * (sms * power.sm_static_w + busy_sms * mhz * 1e6 * power.sm_cycle_j)
    dynamic = rows[:, 4:] * [getattr(power, f"{name}_j") for name in EVENTS]
    dynamic[:, :-1] *= squared[:, None]  # DRAM, the last, has a supply of its own
    return np.column_stack([idle, static, dynamic])

"""Scaling surfaces: a kernel's log time or power over a grid of settings, less that at the top."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError
from kernelcast.scaling.records import HardwareSetting, Run, ScalingTable

Floats = NDArray[np.float64]

_MOST_CELLS = 20_000


@dataclass(frozen=True)
class SettingGrid:
    """Every combination of the axes' values. The last cell is the top."""

    axes: tuple[str, ...]
    values: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, table: ScalingTable) -> "SettingGrid":
        if not table.axes:
            raise KernelcastError(
                f"{table.name} has one setting only; it needs runs at several values of "
                "sms, core_mhz or mem_mhz"
            )
        values = tuple(tuple(sorted({run.setting[a] for run in table.runs})) for a in table.axes)
        if np.prod([len(own) for own in values]) > _MOST_CELLS:
            raise KernelcastError(
                f"the settings of {table.name} span over {_MOST_CELLS:,} cells; round its clocks "
                "to those that were asked for"
            )
        return cls(table.axes, values)

    @functools.cached_property
    def settings(self) -> tuple[HardwareSetting, ...]:
        return tuple(
            dict(zip(self.axes, cell, strict=True)) for cell in itertools.product(*self.values)
        )

    @functools.cached_property
    def speeds(self) -> Floats:
        """For each cell, as shares of the top: the speed of all SMs together, and that of DRAM."""
        top = self.settings[-1]
        shares = [{axis: own[axis] / top[axis] for axis in own} for own in self.settings]
        return np.array(
            [(s.get("sms", 1) * s.get("core_mhz", 1), s.get("mem_mhz", 1)) for s in shares]
        )

    def outside(self, setting: HardwareSetting) -> bool:
        own = zip(self.axes, self.values, strict=True)
        return any(not values[0] <= setting[axis] <= values[-1] for axis, values in own)

    def weights(self, setting: HardwareSetting) -> Floats:
        """Of the cells, to interpolate in the settings' logarithms, or to go straight on."""
        whole = np.ones(1)
        for axis, values in zip(self.axes, self.values, strict=True):
            own, logs, at = np.zeros(len(values)), np.log(values), np.log(setting[axis])
            if len(values) == 1:
                own[0] = 1
            else:
                low = min(max(int(np.searchsorted(logs, at)) - 1, 0), len(values) - 2)
                high = low + 1
                # Neighbouring cells may differ mostly by noise, so a longer stretch sets the slope.
                reach = max(len(values) // 4, 1)
                low, high = (0, reach) if at < logs[0] else (low, high)
                low, high = (high - reach, high) if at > logs[-1] else (low, high)
                own[high] = (at - logs[low]) / (logs[high] - logs[low])
                own[low] = 1 - own[high]
            whole = np.outer(whole, own).ravel()
        return whole


def base_runs(table: ScalingTable) -> list[Run]:
    """Each kernel's run at the top setting."""
    top = table.top
    bases = {
        run.kernel: run
        for run in table.runs
        if run.time_s and all(run.setting[axis] == top[axis] for axis in top)
    }
    if lacking := sorted({run.kernel for run in table.runs} - bases.keys()):
        where = ", ".join(f"{axis}={value:g}" for axis, value in top.items())
        names = ", ".join(lacking[:10]) + ", ..." * (len(lacking) > 10)
        raise KernelcastError(
            f"{table.name} has no base row with a time ({where}) for {names}; measure it, or "
            "leave out their rows"
        )
    return [bases[kernel] for kernel in sorted(bases)]


def surfaces(table: ScalingTable, grid: SettingGrid, bases: Sequence[Run], figure: str) -> Floats:
    """By kernel and cell, for `time_s` or `power_w`; NaN where a value is missing."""
    rows = {base.kernel: row for row, base in enumerate(bases)}
    cells = {tuple(own.values()): cell for cell, own in enumerate(grid.settings)}
    found = np.full((len(bases), len(cells)), np.nan)
    for run in table.runs:
        cell = cells.get(tuple(run.setting[axis] for axis in grid.axes))
        if run.kernel in rows and cell is not None and (value := getattr(run, figure)):
            found[rows[run.kernel], cell] = np.log(value)
    return np.asarray(found - found[:, -1:])


def filled(known: Floats, grid: SettingGrid) -> Floats:
    """A missing cell takes its kernel's power law, and what others add to theirs there."""
    missing = np.isnan(known)
    if not missing.any():
        return known
    logs = np.log([list(setting.values()) for setting in grid.settings])
    logs -= logs[-1]
    laws = np.array(
        [
            logs @ np.linalg.lstsq(logs[~gaps], row[~gaps])[0]
            for row, gaps in zip(known, missing, strict=True)
        ]
    )
    usual = np.where(missing, 0, known - laws).sum(0) / np.maximum((~missing).sum(0), 1)
    return np.where(missing, laws + usual, known)

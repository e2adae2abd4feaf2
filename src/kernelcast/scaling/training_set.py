"""A table as the arrays that a method learns from."""

from dataclasses import dataclass

import numpy as np

from kernelcast.errors import KernelcastError
from kernelcast.scaling.features import Features
from kernelcast.scaling.records import ScalingTable
from kernelcast.scaling.surfaces import Floats, SettingGrid, base_runs, filled, surfaces

FEWEST_KERNELS = 4


@dataclass(frozen=True)
class Training:
    """Arrays are by kernel."""

    grid: SettingGrid
    features: Features
    raw: Floats
    applications: np.ndarray
    times: Floats
    with_power: np.ndarray
    powers: Floats | None
    """Of the kernels `with_power`, if they are enough."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, table: ScalingTable) -> "Training":
        kernels = sorted({run.kernel for run in table.runs})
        if len(kernels) < FEWEST_KERNELS:
            raise KernelcastError(
                f"{table.name} has too few kernels to learn from ({', '.join(kernels) or 'none'}); "
                f"it needs {FEWEST_KERNELS}, and does better with 20 or more"
            )
        grid, bases = SettingGrid.of(table), base_runs(table)
        features = Features.learn(bases)
        times, powers = (surfaces(table, grid, bases, figure) for figure in ("time_s", "power_w"))
        with_power = (~np.isnan(powers)).sum(1) > 1
        enough = with_power.sum() >= FEWEST_KERNELS
        notes = []
        if gaps := int(np.isnan(times).sum()):
            notes.append(f"{gaps:,} missing cells were filled in from their kernels' other cells.")
        if not enough:
            notes.append("Too few kernels have a power, so only time is learned.")
        if not features.counters:
            notes.append("No counter tells the kernels apart, so only the base time and power do.")
        return cls(
            grid=grid,
            features=features,
            raw=np.array([features.raw(base) for base in bases]),
            applications=np.unique([base.application for base in bases], return_inverse=True)[1],
            times=filled(times, grid),
            with_power=with_power,
            powers=filled(powers[with_power], grid) if enough else None,
            notes=tuple(notes),
        )

"""Learns how kernels scale with clocks and compute units, from tables of measured runs.

Names are imported on first use, so that reading a table loads no model.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelcast.scaling.evaluation import ScalingScores, evaluate
    from kernelcast.scaling.explaining import ScalingExplanation, compare_tables, explain
    from kernelcast.scaling.model import ScalingModel, load_model
    from kernelcast.scaling.recommending import recommend
    from kernelcast.scaling.records import Run, ScaledPoint, ScalingForecast, ScalingTable
    from kernelcast.scaling.runs import BaseRuns, read_runs
    from kernelcast.scaling.scaled_runs import ScaledRuns, scale_runs
    from kernelcast.scaling.table import read_scaling_table, scaling_table

__all__ = [
    "BaseRuns",
    "Run",
    "ScaledPoint",
    "ScaledRuns",
    "ScalingExplanation",
    "ScalingForecast",
    "ScalingModel",
    "ScalingScores",
    "ScalingTable",
    "compare_tables",
    "evaluate",
    "explain",
    "load_model",
    "read_runs",
    "read_scaling_table",
    "recommend",
    "scale_runs",
    "scaling_table",
]

_HOMES = {
    "evaluation": ("ScalingScores", "evaluate"),
    "explaining": ("ScalingExplanation", "compare_tables", "explain"),
    "model": ("ScalingModel", "load_model"),
    "recommending": ("recommend",),
    "records": ("Run", "ScaledPoint", "ScalingForecast", "ScalingTable"),
    "runs": ("BaseRuns", "read_runs"),
    "scaled_runs": ("ScaledRuns", "scale_runs"),
    "table": ("read_scaling_table", "scaling_table"),
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

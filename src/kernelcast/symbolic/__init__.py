"""Cross-vendor models: symbolic counts of loopy kernels, formulas of them, and their calibration.

Names are imported on first use, since they need the `opencl` extra.
"""

import importlib
from typing import TYPE_CHECKING

from kernelcast.symbolic.extra import require_loopy

if TYPE_CHECKING:
    from kernelcast.symbolic.choosing import choose_kernels
    from kernelcast.symbolic.collection import calibration_kernels, register_generator
    from kernelcast.symbolic.counting import SymbolicCounts, count_kernel
    from kernelcast.symbolic.features import feature_unit, parse_feature
    from kernelcast.symbolic.fitted import FittedModel, Parameter, Prediction
    from kernelcast.symbolic.generators import Generator
    from kernelcast.symbolic.loading import load_case
    from kernelcast.symbolic.measuring import measure_cases, run_case
    from kernelcast.symbolic.model import Model
    from kernelcast.symbolic.on_card import estimate_on_card
    from kernelcast.symbolic.ready_made import linear_model, overlap_model, ready_model
    from kernelcast.symbolic.records import KernelCase, TimedCase
    from kernelcast.symbolic.removal import remove_work
    from kernelcast.symbolic.storage import load_fitted
    from kernelcast.symbolic.tables import fit_table, table_features

__all__ = [
    "FittedModel",
    "Generator",
    "KernelCase",
    "Model",
    "Parameter",
    "Prediction",
    "SymbolicCounts",
    "TimedCase",
    "calibration_kernels",
    "choose_kernels",
    "count_kernel",
    "estimate_on_card",
    "feature_unit",
    "fit_table",
    "linear_model",
    "load_case",
    "load_fitted",
    "measure_cases",
    "overlap_model",
    "parse_feature",
    "ready_model",
    "register_generator",
    "remove_work",
    "run_case",
    "table_features",
]

_HOMES = {
    "choosing": ("choose_kernels",),
    "collection": ("calibration_kernels", "register_generator"),
    "counting": ("SymbolicCounts", "count_kernel"),
    "features": ("feature_unit", "parse_feature"),
    "fitted": ("FittedModel", "Parameter", "Prediction"),
    "generators": ("Generator",),
    "loading": ("load_case",),
    "measuring": ("measure_cases", "run_case"),
    "model": ("Model",),
    "on_card": ("estimate_on_card",),
    "ready_made": ("linear_model", "overlap_model", "ready_model"),
    "records": ("KernelCase", "TimedCase"),
    "removal": ("remove_work",),
    "storage": ("load_fitted",),
    "tables": ("fit_table", "table_features"),
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                require_loopy()
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

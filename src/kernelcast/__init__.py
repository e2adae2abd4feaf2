"""Forecast a GPU kernel's time, power and energy, and what limits it, with no GPU.

Names are imported on first use, so that importing the package costs next to nothing.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from kernelcast.advice.advising import advise
    from kernelcast.advice.analysis import AnalysedKernel, KernelGroup, ProfileAnalysis
    from kernelcast.advice.annotating import annotate
    from kernelcast.advice.annotation import Annotation
    from kernelcast.advice.diffing import Difference, diff
    from kernelcast.advice.guidance import ProfileFinding
    from kernelcast.advice.profile_clocks import ClockPoint, ClockSweep, sweep_profile
    from kernelcast.advice.profiling import analyse_profile
    from kernelcast.advice.records import Advice, BottleneckScores, Finding
    from kernelcast.advice.what_if import WhatIf, what_if
    from kernelcast.bench.inference.calibration import Calibration, calibrate
    from kernelcast.bench.inference.levels import Hierarchy, Level
    from kernelcast.bench.inference.workflow import calibrate_device, infer_levels
    from kernelcast.counts import Counts
    from kernelcast.errors import (
        CompileError,
        KernelcastError,
        LaunchError,
        MissingExtraError,
        TraceError,
    )
    from kernelcast.forecast import Forecast, Hotspot, SequenceForecast
    from kernelcast.gpus import Gpu, Occupancy, load_gpu, shipped_gpus
    from kernelcast.launch import (
        Buffer,
        Keyword,
        Patched,
        Pointer,
        Scalar,
        Struct,
        TensorMap,
        Texture,
    )
    from kernelcast.measure import DeviceError, Measurement
    from kernelcast.pipeline.anchoring import Anchor, Anchored, anchored, read_anchor
    from kernelcast.pipeline.comparing import ComparedCard, Comparison, compare
    from kernelcast.pipeline.inspecting import InspectedKernel, Inspection, inspect
    from kernelcast.pipeline.measuring import measure_launch
    from kernelcast.pipeline.operating_points import OperatingPoint, SettingSweep, sweep_settings
    from kernelcast.pipeline.predicting import predict
    from kernelcast.pipeline.sweeping import Sweep, SweepPoint, sweep
    from kernelcast.pipeline.throughput import Throughput, throughput
    from kernelcast.profiles import read_profile
    from kernelcast.tuning.records import RankedConfig, RejectedConfig, Tuning
    from kernelcast.tuning.scores import Scores
    from kernelcast.tuning.tuner import tune
    from kernelcast.tuning.validation import ValidatedRow, Validation, validate

__version__ = "0.1.0"

__all__ = [
    "Advice",
    "AnalysedKernel",
    "Anchor",
    "Anchored",
    "Annotation",
    "BottleneckScores",
    "Buffer",
    "Calibration",
    "ClockPoint",
    "ClockSweep",
    "ComparedCard",
    "Comparison",
    "CompileError",
    "Counts",
    "DeviceError",
    "Difference",
    "Finding",
    "Forecast",
    "Gpu",
    "Hierarchy",
    "Hotspot",
    "InspectedKernel",
    "Inspection",
    "KernelGroup",
    "KernelcastError",
    "Keyword",
    "LaunchError",
    "Level",
    "Measurement",
    "MissingExtraError",
    "Occupancy",
    "OperatingPoint",
    "Patched",
    "Pointer",
    "ProfileAnalysis",
    "ProfileFinding",
    "RankedConfig",
    "RejectedConfig",
    "Scalar",
    "Scores",
    "SequenceForecast",
    "SettingSweep",
    "Struct",
    "Sweep",
    "SweepPoint",
    "TensorMap",
    "Texture",
    "Throughput",
    "TraceError",
    "Tuning",
    "ValidatedRow",
    "Validation",
    "WhatIf",
    "__version__",
    "advise",
    "analyse_profile",
    "anchored",
    "annotate",
    "calibrate",
    "calibrate_device",
    "compare",
    "diff",
    "infer_levels",
    "inspect",
    "load_gpu",
    "measure_launch",
    "occupancy",
    "predict",
    "read_anchor",
    "read_profile",
    "shipped_gpus",
    "sweep",
    "sweep_profile",
    "sweep_settings",
    "throughput",
    "tune",
    "validate",
    "what_if",
]

# No name here may be that of a submodule (`gpus`, `trace`): importing the module would replace it.
_HOMES = {
    "advice.advising": ("advise",),
    "advice.analysis": ("AnalysedKernel", "KernelGroup", "ProfileAnalysis"),
    "advice.annotating": ("annotate",),
    "advice.annotation": ("Annotation",),
    "advice.diffing": ("Difference", "diff"),
    "advice.guidance": ("ProfileFinding",),
    "advice.profile_clocks": ("ClockPoint", "ClockSweep", "sweep_profile"),
    "advice.profiling": ("analyse_profile",),
    "advice.records": ("Advice", "BottleneckScores", "Finding"),
    "advice.what_if": ("WhatIf", "what_if"),
    "bench.inference.calibration": ("Calibration", "calibrate"),
    "bench.inference.levels": ("Hierarchy", "Level"),
    "bench.inference.workflow": ("calibrate_device", "infer_levels"),
    "counts": ("Counts",),
    "errors": ("CompileError", "KernelcastError", "LaunchError", "MissingExtraError", "TraceError"),
    "forecast": ("Forecast", "Hotspot", "SequenceForecast"),
    "gpus": ("Gpu", "Occupancy", "load_gpu", "shipped_gpus"),
    "launch": (
        "Buffer",
        "Keyword",
        "Patched",
        "Pointer",
        "Scalar",
        "Struct",
        "TensorMap",
        "Texture",
    ),
    "measure": ("DeviceError", "Measurement"),
    "pipeline.anchoring": ("Anchor", "Anchored", "anchored", "read_anchor"),
    "pipeline.comparing": ("ComparedCard", "Comparison", "compare"),
    "pipeline.inspecting": ("InspectedKernel", "Inspection", "inspect"),
    "pipeline.measuring": ("measure_launch",),
    "pipeline.operating_points": ("OperatingPoint", "SettingSweep", "sweep_settings"),
    "pipeline.predicting": ("predict",),
    "pipeline.sweeping": ("Sweep", "SweepPoint", "sweep"),
    "pipeline.throughput": ("Throughput", "throughput"),
    "profiles": ("read_profile",),
    "tuning.records": ("RankedConfig", "RejectedConfig", "Tuning"),
    "tuning.scores": ("Scores",),
    "tuning.tuner": ("tune",),
    "tuning.validation": ("ValidatedRow", "Validation", "validate"),
}


def occupancy(
    gpu: str | Path | Gpu, block: int, registers: int, shared_bytes: int = 0
) -> Occupancy:
    """What one SM holds of blocks of `block` threads, as the CUDA runtime computes it.

    `registers` is per thread, and `shared_bytes` a block's static and dynamic shared memory.
    """
    from kernelcast import gpus

    return gpus.occupancy(gpus.load_gpu(gpu), block, registers, shared_bytes)


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

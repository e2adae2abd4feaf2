"""An analysed profile as JSON. It comes in parts, since a trace may hold a million launches."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

from kernelcast.profiles import GpuLog
from kernelcast.profiles.analysis.other_card import Transfer
from kernelcast.profiles.analysis.records import AnalysedKernel, ProfileAnalysis
from kernelcast.support.documents import Document, to_json, to_json_line

_KERNELS_IN_A_PART = 1000
_LAUNCH_KEYS = (
    *("name", "calls", "time_s", "time_reason", "grid", "block", "registers", "shared_bytes"),
    "core_mhz",
)
_LOG_KEYS = ("gpu", "name", "busy_power_w", "idle_power_w", "core_mhz", "mem_mhz", "power_limit_w")


def profile_json(analysis: ProfileAnalysis) -> Iterator[str]:
    """Lines that make one object together, with each entry of `kernels` on a line of its own."""
    yield to_json(_summary(analysis)).removesuffix("\n}") + ',\n  "kernels": ['
    last = len(analysis.kernels) - 1
    lines = (
        f"    {to_json_line(_kernel(kernel))}{',' * (index < last)}"
        for index, kernel in enumerate(analysis.kernels)
    )
    while part := list(itertools.islice(lines, _KERNELS_IN_A_PART)):
        yield "\n".join(part)
    yield "  ]\n}"


def _summary(analysis: ProfileAnalysis) -> Document:
    profile = analysis.profile
    return {
        "formats": profile.formats,
        "device": profile.device,
        "gpu": analysis.gpu and analysis.gpu.id,
        "to": analysis.to and analysis.to.id,
        "objective": analysis.objective,
        "missing": analysis.missing,
        "collect_command": analysis.collect_command,
        "notes": analysis.notes,
        "power_log": profile.log and [_log(gpu) for gpu in profile.log.gpus],
        "groups": [_fields(group, but="longest") for group in analysis.groups],
    }


def _log(log: GpuLog) -> Document:
    samples = {"samples": len(log.busy), "busy_samples": sum(log.busy)}
    return {**{key: getattr(log, key) for key in _LOG_KEYS}, **samples}


def _fields(record: Any, but: str = "") -> Document:
    """Unlike `asdict`, it copies nothing."""
    return {f.name: getattr(record, f.name) for f in fields(record) if f.name != but}


def _kernel(kernel: AnalysedKernel) -> Document:
    profiled = kernel.profiled
    return {
        **{key: getattr(profiled, key) for key in _LAUNCH_KEYS},
        "power_w": kernel.power_w,
        "energy_j": kernel.energy_j,
        "power_source": kernel.power_source,
        "limiter": kernel.limiter,
        "findings": [asdict(finding) for finding in kernel.findings],
        "components": [
            {**asdict(saving), "busy": kernel.busy[saving.component]}
            for saving in kernel.components
        ],
        "modelled": kernel.modelled and _fields(kernel.modelled),
        "to": kernel.to and _transfer(kernel.to),
        "counts": _fields(profiled.counts),
        "quality": _fields(profiled.quality),
    }


def _transfer(transfer: Transfer) -> Document:
    return {
        **asdict(transfer.roofline),
        "limiter": transfer.limiter,
        "efficiency": transfer.efficiency,
        "scaled": transfer.scaled and asdict(transfer.scaled),
        "assumptions": transfer.assumptions,
    }

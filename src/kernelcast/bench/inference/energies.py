"""A device's power figures, from the points whose power was measured."""

from dataclasses import replace

from kernelcast.bench.inference.readings import Figure, Readings
from kernelcast.bench.results import Point
from kernelcast.gpus import Gpu, Origin, adjusted, load_gpu
from kernelcast.power import EVENTS, Activity
from kernelcast.power.fit import FIGURES, Reading, fit_power

_FEWEST_READINGS = 3
_STAND_IN = "a40"
"""Lends its proportions to a device that has no base."""
_ARITHMETIC = {
    "fp32": ("fp32", 1),
    "fp64": ("fp64", 1),
    "fp16": ("fp16", 2),
    "int32": ("int", 1),
    "int_logic": ("int", 1),
    "sfu": ("sfu", 1),
    "tensor_fp16_fp32": ("tensor", 64),
}
"""Each benchmark's event, and the operations in one thread's instruction."""


def with_power(gpu: Gpu, readings: Readings, device: str) -> tuple[Gpu, list[Figure]]:
    """`gpu` with fitted power figures; unchanged if too few points have a power."""
    points = [p for p in readings.results.points if p.power_w and not p.disturbed]
    found = [reading for point in points if (reading := _reading(point, gpu, readings))]
    if len(found) < _FEWEST_READINGS:
        return gpu, []
    prior = gpu.power or load_gpu(_STAND_IN).power
    assert prior is not None
    if gpu.power is None:
        prior = replace(prior, voltage_mhz=(gpu.core_mhz,), voltage=(1.0,))
    fitted = fit_power(found, prior)
    rounded = {name: float(f"{getattr(fitted, name):.4g}") for name in FIGURES}
    idle = {f"{name}_j" for name in EVENTS if not any(name in r.activity.events for r in found)}
    method = f"the power of {len(found)} microbenchmarks"
    simulated = readings.results.header.simulated
    kind = Origin("assumed" if simulated else "fitted", f"{method}; {device}")
    unseen = Origin("assumed", "in proportion to the fitted figures")
    flat = Origin("assumed", "the clock was not swept")
    origins = {"power.voltage_mhz": flat, "power.voltage": flat, **gpu.origins}
    origins |= {f"power.{name}": unseen if name in idle else kind for name in FIGURES}
    power = replace(prior, **rounded)  # type: ignore[arg-type]
    figures = [Figure(f"power.{n}", value, method) for n, value in rounded.items() if n not in idle]
    return replace(gpu, power=power, origins=origins), figures


def _reading(point: Point, gpu: Gpu, readings: Readings) -> Reading | None:
    """None where the clock of the power loop or the kernel's events are not known."""
    if point.power_throttled or not point.power_w or point.power_w < 0:
        return None
    mhz = point.loop_core_mhz or point.core_mhz
    rate_per_s = point.loop_rate_per_s or point.rate_per_s
    card = adjusted(gpu, mhz if mhz and mhz >= 50 else None)
    if point.benchmark == "idle":
        return Reading(Activity(1.0, {}, busy_share=0), card, point.power_w)
    events = _events_per_operation(point, readings.results.header.warp_size)
    if not events or not rate_per_s or rate_per_s < 0:
        return None
    return Reading(Activity(1 / rate_per_s, events), card, point.power_w)


def _events_per_operation(point: Point, warp: int) -> dict[str, float] | None:
    numbers = {k: v for k, v in point.parameters.items() if not isinstance(v, str) and v > 0}
    if point.benchmark in _ARITHMETIC:
        event, lanes = _ARITHMETIC[point.benchmark]
        return {event: 1.0, "issue": 1 / (warp * lanes)}
    accesses = 1 / (warp * numbers.get("width_bytes", 4))
    levels = {"l1": 1 / 32, "l2": 1.0, "dram": 1.0}
    match point.benchmark:
        case "shared":
            return {"shared": numbers.get("conflict", 1) / 128, "issue": accesses}
        case "l1":
            return {"l1": 1 / 32, "issue": accesses}
        case "l2":
            return {"l1": 1 / 32, "l2": 1.0, "issue": accesses}
        case "dram" if numbers.get("stride", 1) == 1:
            return levels | {"issue": accesses}
        case "roofline" if intensity := numbers.get("flops_per_byte"):
            moved = {name: each / intensity for name, each in levels.items()}
            return moved | {"fp32": 0.5, "issue": 0.5 / warp + accesses / intensity}
    return None

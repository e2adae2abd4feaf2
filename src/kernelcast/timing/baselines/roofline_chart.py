"""The `RooflineChart` record: a card's roofs, and where kernels stand under them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kernelcast.counts import Counts
from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.timing.baselines.peaks import dram_bytes, peak_per_s, thread_operations


@dataclass(frozen=True)
class RooflinePoint:
    name: str
    flops_per_byte: float
    """Of DRAM traffic."""
    flops_per_s: float
    measured: bool
    """Whether its time was measured, and not forecast."""


@dataclass(frozen=True)
class RooflineChart:
    gpu: str
    """The card's name."""
    core_mhz: float
    dram_bytes_per_s: float
    """Sustained."""
    flops_per_s: Mapping[Limiter, float]
    """The peak of FP32, and of each other unit that the kernels use."""
    points: tuple[RooflinePoint, ...]
    left_out: tuple[str, ...] = ()
    """Kernels with no place on it: their time, operations or traffic is zero or not known."""


def roofline_chart(
    gpu: Gpu, kernels: Iterable[tuple[str, Counts, float | None]], measured: bool
) -> RooflineChart:
    """`kernels` holds the name, counts and time of each."""
    units: dict[Limiter, None] = {"fp32": None}
    others: tuple[Limiter, ...] = ("fp64", "fp16", "tensor")
    points, left_out = [], []
    for name, counts, time_s in kernels:
        flops, moved = counts.flops, dram_bytes(counts)
        if flops and moved and time_s:
            points.append(RooflinePoint(name, flops / moved, flops / time_s, measured))
            units |= {unit: None for unit in others if thread_operations(unit, counts)}
        else:
            left_out.append(name)
    roofs = {unit: 2 * peak_per_s(unit, gpu) for unit in units}
    return RooflineChart(
        gpu.name, gpu.core_mhz, gpu.dram_bytes_per_s, roofs, tuple(points), tuple(left_out)
    )

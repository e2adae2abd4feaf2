"""Peak rates, bandwidths and the cost of a launch: the figures that any device has."""

import math
from collections.abc import Iterable, Iterator

from kernelcast.bench.inference.readings import Figure, Readings
from kernelcast.gpus import Gpu

UNITS = ("fp32", "fp64", "fp16", "int32", "sfu")
TENSOR_UNITS = (
    *("tensor_fp16", "tensor_fp16_fp32", "tensor_tf32"),
    *("tensor_fp64", "tensor_int8", "tensor_fp8"),
)
_LEAST_SHARE, _MOST_SHARE = 0.85, 1.05


def unit_width(per_cycle: float) -> float:
    """The power of two that a rate falls just short of, or else the rate itself.

    An SM's units are a power of two wide, and the benchmark's loop takes the other cycles. The
    simulation charges a kernel for its own loops, so it needs the width.
    """
    width = 2.0 ** round(math.log2(per_cycle))
    return width if _LEAST_SHARE <= per_cycle / width <= _MOST_SHARE else per_cycle


def device_figures(readings: Readings, units: Iterable[str], whole_units: bool) -> Iterator[Figure]:
    """With `whole_units`, the rate of each of `units` is taken as its width."""
    for key, access in (("dram_bytes_per_s", "read"), ("dram_mixed_bytes_per_s", "copy")):
        points = readings.points("dram", access=access, stride=1)
        if fastest := max(map(readings.rate_per_s, points), default=0):
            yield Figure(key, fastest, f"the fastest contiguous {access}")
    if readings.launch_s:
        yield Figure("launch_s", readings.launch_s, "an empty kernel")
    peaks = {unit: readings.peak_per_cycle(unit) for unit in units}
    peaks["shared_bytes"] = readings.peak_per_cycle("shared", conflict=1)
    for name, peak in peaks.items():
        if peak:
            width = unit_width(peak) if whole_units else peak
            method = "the peak" if width == peak else f"the unit's width, from a peak of {peak:.4g}"
            yield Figure(f"rates.{name}", width, method)


def warp_mma_figures(readings: Readings, gpu: Gpu) -> Iterator[Figure]:
    peak, documented = readings.peak_per_cycle("tensor_fp16_fp32"), gpu.rates.tensor_fp16_fp32
    if peak and documented:
        method = f"mma.sync's peak of {peak:.4g}, over the documented {documented:g}"
        yield Figure("timing.warp_mma_share", min(peak / documented, 1), method)

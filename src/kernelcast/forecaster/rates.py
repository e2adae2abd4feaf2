"""The rates that a forecast implies, and how near they come to the card's peaks."""

from dataclasses import dataclass

from kernelcast.forecast import Forecast, Limiter
from kernelcast.gpus import Gpu

_ARITHMETIC_UNITS: tuple[Limiter, ...] = ("fp32", "fp64", "fp16", "tensor", "sfu", "int")


@dataclass(frozen=True)
class Throughput:
    """Means over the whole launch. A figure that is not known is None."""

    dram_bytes_per_s: float | None
    dram_share_of_peak: float | None
    """Of the data sheet's bandwidth, which no kernel sustains."""
    flops_per_s: float | None
    busiest_unit: Limiter | None
    """Of the arithmetic units."""
    unit_share_of_peak: float | None


def throughput(forecast: Forecast, gpu: Gpu) -> Throughput:
    """`gpu` is the card that the forecast was made for, at the same memory clock."""
    moved, flops = forecast.counts.dram_bytes, forecast.counts.flops
    peak = gpu.dram_peak_bytes_per_s
    bandwidth = None if moved is None else moved / forecast.time_s
    busy = {unit: share for unit in _ARITHMETIC_UNITS if (share := forecast.utilisation.get(unit))}
    busiest = max(busy, key=busy.__getitem__) if busy else None
    return Throughput(
        dram_bytes_per_s=bandwidth,
        dram_share_of_peak=None if bandwidth is None or peak is None else bandwidth / peak,
        flops_per_s=None if flops is None else flops / forecast.time_s,
        busiest_unit=busiest,
        unit_share_of_peak=busy[busiest] if busiest else None,
    )

"""What a run's pointer chases show: the nearest cache's geometry, and the TLB's reach."""

from kernelcast.bench.inference.geometry import CacheGeometry, infer_geometry
from kernelcast.bench.inference.readings import Readings

_TLB_STEP = 1.1


def recorded_geometry(readings: Readings) -> CacheGeometry | None:
    """Run the adaptive routine again on the saved traces. None if one that it needs is missing."""
    traces = {
        (point.parameters.get("array_bytes"), point.parameters.get("stride_bytes")): trace
        for point in readings.points("fine_chase")
        if (trace := point.trace_cycles)
    }
    try:
        return infer_geometry(lambda array_bytes, stride_bytes: traces[array_bytes, stride_bytes])
    except KeyError:
        return None


def tlb_reach_bytes(readings: Readings) -> int | None:
    """The largest footprint before latency rises for good, at the longest stride that shows it.

    A long stride touches so few lines that no data cache overflows.
    """
    strides = {stride for stride, _ in readings.latencies("tlb", "stride_bytes")}
    for stride in sorted(strides, reverse=True):
        curve = readings.latencies("tlb", "footprint_bytes", stride_bytes=stride)
        if not curve:
            continue
        ceiling = _TLB_STEP * min(cycles for _, cycles in curve)
        reach = max(size for size, cycles in curve if cycles <= ceiling)
        if reach < curve[-1][0]:
            return int(reach)
    return None

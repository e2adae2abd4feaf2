"""Latencies and bandwidths of an NVIDIA card's memories, as the simulation defines them."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from kernelcast.bench.inference.levels import Hierarchy
from kernelcast.bench.inference.rates import unit_width
from kernelcast.bench.inference.readings import Figure, Readings
from kernelcast.gpus import Gpu

_WAVEFRONT_BYTES = 128
_FAR_SHARES = (0.65, 0.95)
"""Footprints, as shares of a split L2, that have outgrown the near half but not the whole."""
_BEYOND_L2 = 2
_FULLEST = 0.82
"""The simulation's queueing formula holds up to this share of the DRAM bandwidth."""


def memory_figures(readings: Readings, hierarchy: Hierarchy | None, gpu: Gpu) -> Iterator[Figure]:
    """`gpu` has the measured rates already, and inherited timing."""
    if hierarchy:
        yield from _level_latencies(readings, hierarchy, gpu)
    if shared := readings.latency_cycles("shared_latency", conflict=1):
        yield Figure("timing.shared_latency_cycles", shared, "a chase without conflicts")
    if l2_rate := readings.peak_per_cycle("l2"):
        yield Figure("timing.l2_bytes_per_cycle", l2_rate, "the peak with every SM reading")
    yield from _load_store_issue(readings, gpu)
    if gpu.timing:
        yield from _constant_miss(readings, gpu.timing.constant_cache_bytes)
    yield from _dram_queue(readings, gpu)


def _level_latencies(readings: Readings, hierarchy: Hierarchy, gpu: Gpu) -> Iterator[Figure]:
    """Levels are known by their footprints, so a missing or an extra plateau shifts no name."""
    if not (gpu.limits and gpu.timing and gpu.l2_bytes):
        return
    l1_bytes, l2_bytes, levels = gpu.limits.l1_and_shared_bytes, gpu.l2_bytes, hierarchy.levels
    l1 = next((each for each in levels if each.last_bytes <= l1_bytes), None)
    l2 = next((each for each in levels if l1_bytes < each.last_bytes <= 1.25 * l2_bytes), None)
    dram = next((each for each in levels if each.last_bytes >= _BEYOND_L2 * l2_bytes), None)
    method = "a plateau of the pointer chase"
    if l1:
        yield Figure("timing.l1_latency_cycles", l1.latency_cycles, method)
    if l2:
        yield Figure("timing.l2_latency_cycles", l2.latency_cycles, method)
    near = l2.latency_cycles if l2 else gpu.timing.l2_latency_cycles
    curve = readings.latencies("latency", "footprint_bytes")
    # A quick run stops before memory's plateau has lasted a doubling.
    outside = [cycles for size, cycles in curve if size >= _BEYOND_L2 * l2_bytes]
    dram_cycles = dram.latency_cycles if dram else median(outside[-2:] or [0])
    if dram_cycles > near:
        # The time beyond L2 is fixed in seconds, and a lone thread may have run at a higher clock.
        clocks = [point.core_mhz or gpu.core_mhz for point in readings.points("latency")]
        beyond = (dram_cycles - near) * gpu.core_mhz / median(clocks)
        yield Figure("timing.dram_latency_cycles", near + beyond, "the pointer chase beyond L2")
    if gpu.timing.l2_far_latency_cycles is not None:
        low, high = (share * l2_bytes for share in _FAR_SHARES)
        far = [cycles for size, cycles in curve if low <= size <= high]
        if far and median(far) > near:
            method = "the pointer chase between half of L2 and all of it"
            yield Figure("timing.l2_far_latency_cycles", median(far), method)


def _load_store_issue(readings: Readings, gpu: Gpu) -> Iterator[Figure]:
    """A one-wavefront load holds the pipe for the longer of this figure and a wavefront's time."""
    rate = readings.peak_per_cycle("shared", width_bytes=4, conflict=1)
    if rate and gpu.timing:
        cycles = _WAVEFRONT_BYTES / unit_width(rate)
        wavefront_cycles = _WAVEFRONT_BYTES / (gpu.rates.shared_bytes or _WAVEFRONT_BYTES)
        if cycles > wavefront_cycles or cycles <= gpu.timing.lsu_issue_cycles:
            yield Figure("timing.lsu_issue_cycles", cycles, "4-byte shared loads without conflicts")


def _constant_miss(readings: Readings, cache_bytes: int) -> Iterator[Figure]:
    curve = readings.latencies("constant_latency", "footprint_bytes")
    hits = [cycles for size, cycles in curve if size < cache_bytes]
    misses = [cycles for size, cycles in curve if size >= 2 * cache_bytes]
    if hits and misses and median(misses) > 1.1 * median(hits):
        method = "a chase beyond the first constant cache, less one within it"
        yield Figure("timing.constant_miss_cycles", median(misses) - median(hits), method)


def _dram_queue(readings: Readings, gpu: Gpu) -> Iterator[Figure]:
    """Fit latency = idle + queue * load / (1 - load)."""
    loaded = [
        (load / (1 - load), point.latency_cycles)
        for point in readings.points("dram_loaded")
        if point.latency_cycles
        and 0 < (load := readings.rate_per_s(point) / gpu.dram_bytes_per_s) <= _FULLEST
    ]
    if len(loaded) < 3:
        return
    waiting, latencies = np.array(loaded).T
    if np.ptp(waiting) >= 0.25 and (queue := float(np.polyfit(waiting, latencies, 1)[0])) > 0:
        yield Figure("timing.dram_queue_cycles", queue, f"latency at {len(loaded)} loads on DRAM")

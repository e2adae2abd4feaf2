"""Instruction latencies and fixed costs of an NVIDIA card, as the simulation defines them."""

import math
from collections.abc import Iterator
from statistics import median

from kernelcast.bench.inference.readings import Figure, Readings
from kernelcast.gpus import Gpu, Limits, Timing
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.toolchain.binary import INSTRUCTION_BYTES

_WARPS_IN_WARP_LAUNCH = 8
_BRANCHES_PER_LOOP, _BARRIERS_PER_LOOP = 64, 32
"""The suite's loops add one taken branch of their own to these."""
_MARGIN = 1.15
"""A result within this factor of another limit may only be showing that limit."""


def overhead_figures(readings: Readings, gpu: Gpu) -> Iterator[Figure]:
    for unit in ("fp64", "sfu"):
        if cycles := readings.latency_cycles(unit, ilp=1, warps_per_sm=1):
            yield Figure(f"timing.{unit}_latency_cycles", cycles, "one warp's dependent chain")
    branch_cycles = gpu.timing.branch_cycles if gpu.timing else 0
    if cycles := readings.latency_cycles("branch"):
        branch_cycles = cycles * _BRANCHES_PER_LOOP / (_BRANCHES_PER_LOOP + 1)
        yield Figure("timing.branch_cycles", branch_cycles, "taken branches in one warp")
    if rate := readings.peak_per_cycle("atomics", space="global", sharing=0):
        yield Figure("timing.atomic_cycles", 1 / (rate * gpu.sms), "every thread on one address")
    yield from _barrier(readings, branch_cycles)
    if gpu.timing and gpu.limits:
        yield from _instruction_cache(readings, gpu.timing.instruction_line_bytes)
        yield from _launches(readings, gpu.sms, gpu.timing, gpu.limits)


def _barrier(readings: Readings, branch_cycles: float) -> Iterator[Figure]:
    """From the last arrival to the release, so without the cycles in which the warps arrive."""
    curve = readings.latencies("barrier", "warps")
    for warps, cycles in ([point for point in curve if point[0] > 1] or curve)[:1]:
        arriving = math.ceil(warps / SCHEDULERS) - 1
        if (release := cycles - arriving - branch_cycles / _BARRIERS_PER_LOOP) > 0:
            yield Figure("timing.barrier_cycles", release, f"barriers among {warps:g} warps")


def _instruction_cache(readings: Readings, line_bytes: int) -> Iterator[Figure]:
    """The simulation has one instruction cache, so take the step that costs most."""
    curve = readings.latencies("instruction_cache", "code_bytes")
    if len(curve) < 3 or (slowest := curve[-1][1]) < _MARGIN * curve[0][1]:
        return
    halfway = (curve[0][1] + slowest) / 2
    capacity, hit = max(point for point in curve if point[1] < halfway)
    miss = median(cycles for size, cycles in curve if size > capacity)
    method, per_line = "loops of growing size", line_bytes // INSTRUCTION_BYTES
    yield Figure("timing.instruction_cache_bytes", capacity, method)
    yield Figure("timing.instruction_miss_cycles", (miss - hit) * per_line, method)


def _interval_cycles(readings: Readings, benchmark: str) -> float | None:
    for point in readings.points(benchmark):
        if point.latency_cycles and point.latency_cycles > 0:
            return point.latency_cycles * readings.working_share(point)
    return None


def _launches(readings: Readings, sms: int, timing: Timing, limits: Limits) -> Iterator[Figure]:
    """Three costs limit a stream of empty blocks. Each counts only where it was the limit."""
    if dispatch := _interval_cycles(readings, "block_dispatch"):
        yield Figure("timing.block_dispatch_cycles", dispatch, "empty one-warp blocks")
    turn_cycles = (dispatch or timing.block_dispatch_cycles) * sms
    period = _interval_cycles(readings, "block_launch")
    warp_cycles = timing.warp_launch_cycles
    if interval := _interval_cycles(readings, "warp_launch"):
        resident = min(limits.blocks_per_sm, limits.warps_per_sm // _WARPS_IN_WARP_LAUNCH)
        others = max(turn_cycles, (period or timing.block_launch_cycles) / resident)
        if interval * _WARPS_IN_WARP_LAUNCH > _MARGIN * others or interval < warp_cycles:
            warp_cycles = interval
            yield Figure("timing.warp_launch_cycles", interval, "empty blocks of several warps")
    if period and period > max(_MARGIN * turn_cycles, warp_cycles):
        method = "empty blocks, one to an SM, less the start of their warp"
        yield Figure("timing.block_launch_cycles", period - warp_cycles, method)

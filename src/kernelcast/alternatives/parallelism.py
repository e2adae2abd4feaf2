"""Independent work per thread against more warps, in Volkov's latency-hiding model (2016).

What hides latency is the work in flight: warps times the independent work of each. So k pieces of
work per thread count as k times the warps, except that few warps leave schedulers idle.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kernelcast.gpus import occupancy
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.timing.baselines.latency import latency_hiding
from kernelcast.timing.bounds import throughput_bounds
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.setting import Setting

WORK_FACTORS = (1, 2, 4)
ALIKE = 1.05
"""Times within this ratio count as equal."""
_OF_A_SCHEDULER = ("issue", "fp32", "fp16", "fp64", "int", "sfu", "tensor")


@dataclass(frozen=True)
class ParallelismPoint:
    warps_per_sm: int
    work_per_thread: int
    """As a multiple of the kernel's own, with as many times fewer threads."""
    time_s: float
    most_registers: int
    """That a thread may use at this occupancy."""


def parallelism_curves(setting: Setting, resident: Iterable[int]) -> tuple[ParallelismPoint, ...]:
    """For each number of blocks on an SM, and each of `WORK_FACTORS`."""
    gpu, launch, placement = setting.gpu, setting.trace.launch, place(setting.trace)
    traffic = l2_traffic(setting, placement)
    points = []
    for blocks in resident:
        warps = blocks * launch.warps_per_block
        fitting = (
            registers
            for registers in range(255, 0, -1)
            if occupancy(gpu, launch.threads_per_block, registers).blocks_per_sm >= blocks
        )
        registers = next(fitting)
        for work in WORK_FACTORS:
            held = replace(setting.occupancy, blocks_per_sm=blocks * work)
            estimate = latency_hiding(replace(setting, occupancy=held), placement, traffic)
            bounds = throughput_bounds(setting, estimate.movement)
            issuing = max(cycles for name, cycles in bounds.items() if name in _OF_A_SCHEDULER)
            cycles = max(estimate.cycles, issuing * SCHEDULERS / min(warps, SCHEDULERS))
            time_s = cycles / (gpu.core_mhz * 1e6) + gpu.launch_s
            points.append(ParallelismPoint(warps, work, time_s, registers))
    return tuple(points)


def leanest(points: Sequence[ParallelismPoint]) -> ParallelismPoint:
    """Of the fastest points, the one with the fewest warps, and then the least work per thread."""
    best_s = min(each.time_s for each in points)
    fastest = (each for each in points if each.time_s <= ALIKE * best_s)
    return min(fastest, key=lambda each: (each.warps_per_sm, each.work_per_thread))

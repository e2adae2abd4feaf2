"""Applies the models that take only `Counts` to a trace."""

from collections.abc import Callable

from kernelcast.counts import Counts
from kernelcast.gpus import Gpu
from kernelcast.timing.baselines.roofline import CountEstimate
from kernelcast.timing.bounds import movement_without_l1_misses
from kernelcast.timing.counts import count
from kernelcast.timing.estimate import Estimate
from kernelcast.timing.memory.l2 import Traffic
from kernelcast.timing.memory.placement import Placement
from kernelcast.timing.setting import Setting


def on_trace(
    model: Callable[[Counts, Gpu], CountEstimate],
) -> Callable[[Setting, Placement, Traffic], Estimate]:
    def estimate(setting: Setting, _: Placement, traffic: Traffic) -> Estimate:
        movement = movement_without_l1_misses(setting, traffic)
        found = model(count(setting.trace, movement), setting.gpu)
        cycles = found.time_s * setting.gpu.core_mhz * 1e6
        return Estimate(cycles, movement, limiter=found.limiter, assumptions=found.assumptions)

    return estimate

"""The power limit, which a card keeps by lowering its core clock."""

from collections.abc import Callable

from kernelcast.gpus import Gpu, adjusted

_OVERLAP = 2
_PRECISION_MHZ = 0.05


def settled_mhz(gpu: Gpu, power_at: Callable[[Gpu], float]) -> float:
    """The highest clock, up to the card's, at which `power_at` the card is within its limit.

    If none is, it is the lowest clock.
    """
    limit_w = gpu.power_limit_w
    if limit_w is None or gpu.power is None or (over := power_at(gpu) - limit_w) <= 0:
        return gpu.core_mhz
    low, high = min(gpu.power.lowest_core_mhz, gpu.core_mhz), gpu.core_mhz
    if (under := limit_w - power_at(adjusted(gpu, low))) < 0:
        return low
    was_within = None
    while high - low > _PRECISION_MHZ:  # by false position, in the Illinois form
        middle, margin = low + (high - low) * under / (under + over), _PRECISION_MHZ / 2
        middle = min(max(middle, low + margin), high - margin)
        excess = power_at(adjusted(gpu, middle)) - limit_w
        damping, was_within = 1 + (was_within == (excess <= 0)), excess <= 0
        if was_within:
            low, under, over = middle, -excess, over / damping
        else:
            high, over, under = middle, excess, under / damping
    return low


def dilation(dram_busy: float, core_ratio: float, memory_ratio: float = 1.0) -> float:
    """How much longer a launch takes at other clocks, knowing only how busy it keeps DRAM.

    Its time is taken as a smooth maximum of a part that follows each clock.
    """
    in_dram = min(max(dram_busy, 0.0), 1.0) ** _OVERLAP
    powers = in_dram / memory_ratio**_OVERLAP + (1 - in_dram) / core_ratio**_OVERLAP
    return float(powers ** (1 / _OVERLAP))

"""A profiled kernel on another card, by the quantitative roofline."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu, adjusted
from kernelcast.power import EVENTS, Activity, activity_of, draw_of, settled_mhz
from kernelcast.profiles import ProfiledKernel
from kernelcast.profiles.analysis.load import Busy, activity, completed_counts
from kernelcast.timing.baselines.peaks import rewarped
from kernelcast.timing.baselines.roofline import roofline, roofs_s

_RAMP_S = 2e-6
"""How much of a launch is taken to go on filling and draining the card, on any card."""
_BEYOND_THE_ROOFLINE = ("l2", "l1", "shared", "sm")


@dataclass(frozen=True, slots=True)
class MovedLaunch:
    """One launch on the other card, without the cost of launching it."""

    time_s: float
    core_mhz: float
    """Lower than the card's own where its power limit would hold it back."""
    power_w: float | None
    energy_j: float | None


@dataclass(frozen=True, slots=True)
class Transfer:
    roofline: MovedLaunch
    """From the counts alone."""
    limiter: Limiter
    scaled: MovedLaunch | None
    """At the efficiency measured on the profiled card, where that card and the time are known."""
    efficiency: float | None
    """The time that the profiled card's roofs explain, over the measured time."""
    counts: Counts
    """As they would be on the other card."""
    assumptions: tuple[str, ...]


def transfer(
    kernel: ProfiledKernel, busy: Busy, warp_threads: int, source: Gpu | None, target: Gpu
) -> Transfer | None:
    """None where the profile has no counts to go by. `source` is at the profiled clock."""
    own, inferred = completed_counts(kernel, source) if source else (kernel.counts, [])
    counts = rewarped(own, warp_threads, target)
    try:
        estimate = roofline(counts, target)
    except KernelcastError:
        return None
    if not estimate.time_s:
        return None
    assumptions = list(estimate.assumptions)
    if inferred:
        assumptions.append(f"{', '.join(inferred)}: worked out from the profiler's percentages")
    events = dict(activity(kernel, busy, source).events) if source and kernel.time_s else {}
    events |= activity_of(counts, 1.0).events
    if target.power and (unknown := [name for name in EVENTS if name not in events]):
        assumptions.append(f"the power is a lower bound, without {', '.join(unknown)}")
    times = roofs_s(counts, target)
    dram_s = times.pop("dram", 0.0)
    core = max(times.values(), default=0.0) * target.core_mhz
    plain = _settled(events, target, core, dram_s)
    scaled = efficiency = None
    if source and (measured_s := kernel.time_s):
        on_chip_s = measured_s * max(busy.get(name, 0.0) for name in _BEYOND_THE_ROOFLINE)
        if explained_s := max(roofline(own, source).time_s, on_chip_s):
            fixed_s = min(_RAMP_S, max(0.0, measured_s - explained_s))
            # The work of a cache or an unnamed unit is taken to follow SMs × clock.
            core = max(core, on_chip_s * source.core_mhz * source.sms / target.sms)
            stretch = (measured_s - fixed_s) / explained_s
            scaled = _settled(events, target, stretch * core, stretch * dram_s, fixed_s)
            efficiency = explained_s / measured_s
    return Transfer(plain, estimate.limiter, scaled, efficiency, counts, tuple(assumptions))


def _settled(
    events: Mapping[str, float], gpu: Gpu, megacycles: float, dram_s: float, fixed_s: float = 0.0
) -> MovedLaunch:
    """At the clock that the power limit allows. Only the core's `megacycles` follow the clock."""

    def at(card: Gpu) -> MovedLaunch:
        time_s = fixed_s + max(megacycles / card.core_mhz, dram_s)
        if drawn := draw_of(Activity(time_s, events), card):
            return MovedLaunch(time_s, card.core_mhz, drawn.power_w, drawn.energy_j)
        return MovedLaunch(time_s, card.core_mhz, None, None)

    return at(adjusted(gpu, settled_mhz(gpu, lambda card: at(card).power_w or 0.0)))

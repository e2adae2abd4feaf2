"""A profiled kernel on another card, by the quantitative roofline."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernelcast.advice.load import Busy, activity, completed_counts
from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu, adjusted
from kernelcast.power import EVENTS, Activity, activity_of, draw_of, settled_mhz
from kernelcast.profiles import ProfiledKernel
from kernelcast.timing.peaks import rewarped
from kernelcast.timing.roofline import roofline

_RAMP_S = 2e-6
"""How much of a launch is taken to go on filling and draining the card, on any card."""
_BEYOND_THE_ROOFLINE = ("l2", "l1", "shared", "sm")


@dataclass(frozen=True, slots=True)
class Outcome:
    """One launch on the other card, without the cost of launching it."""

    time_s: float
    core_mhz: float
    """Lower than the card's own where its power limit would hold it back."""
    power_w: float | None
    energy_j: float | None


@dataclass(frozen=True, slots=True)
class Transfer:
    roofline: Outcome
    """From the counts alone."""
    limiter: Limiter
    scaled: Outcome | None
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
    plain = _settled(counts, events, target, _Pace())
    scaled = efficiency = None
    if source and (measured_s := kernel.time_s):
        on_chip_s = measured_s * max(busy.get(name, 0.0) for name in _BEYOND_THE_ROOFLINE)
        if explained_s := max(roofline(own, source).time_s, on_chip_s):
            fixed_s = min(_RAMP_S, max(0.0, measured_s - explained_s))
            on_chip = on_chip_s * source.sms * source.core_mhz
            pace = _Pace((measured_s - fixed_s) / explained_s, fixed_s, on_chip)
            scaled, efficiency = _settled(counts, events, target, pace), explained_s / measured_s
    return Transfer(plain, estimate.limiter, scaled, efficiency, counts, tuple(assumptions))


@dataclass(frozen=True)
class _Pace:
    """How a kernel's time follows from the roofline."""

    stretch: float = 1.0
    fixed_s: float = 0.0
    on_chip_sm_megacycles: float = 0.0
    """The work of its busiest cache or unnamed unit, which follows SMs × clock."""

    def time_s(self, counts: Counts, gpu: Gpu) -> float:
        on_chip_s = self.on_chip_sm_megacycles / (gpu.sms * gpu.core_mhz)
        return self.fixed_s + self.stretch * max(roofline(counts, gpu).time_s, on_chip_s)


def _settled(counts: Counts, events: Mapping[str, float], gpu: Gpu, pace: _Pace) -> Outcome:
    def power_w(card: Gpu) -> float:
        drawn = draw_of(Activity(pace.time_s(counts, card), events), card)
        return drawn.power_w if drawn else 0.0

    gpu = adjusted(gpu, core_mhz=settled_mhz(gpu, power_w))
    time_s = pace.time_s(counts, gpu)
    if drawn := draw_of(Activity(time_s, events), gpu):
        return Outcome(time_s, gpu.core_mhz, drawn.power_w, drawn.energy_j)
    return Outcome(time_s, gpu.core_mhz, None, None)

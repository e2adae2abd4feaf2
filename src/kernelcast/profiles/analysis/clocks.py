"""A profiled program at other core clocks, and the best of them."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from kernelcast.errors import KernelcastError
from kernelcast.forecaster.operating_points import Objective, axis_values, cost
from kernelcast.gpus import Gpu, adjusted
from kernelcast.power import EVENTS, Activity, activity_of_shares, dilation, draw_of, settled_mhz
from kernelcast.profiles import GpuLog
from kernelcast.profiles.analysis.load import activity, at_profiled_clock, within_power_limit
from kernelcast.profiles.analysis.records import KernelGroup, ProfileAnalysis
from kernelcast.profiles.logs import mean_where

_LOGGED = {
    "running": {"GRACT": 1.0, "GPUTL": 0.01, "utilization.gpu": 0.01},
    "dram": {"DRAMA": 1.0, "MCUTL": 0.01, "utilization.memory": 0.01},
    "fp32": {"FP32A": 1.0},
    "fp64": {"FP64A": 1.0},
    "fp16": {"FP16A": 1.0},
    "tensor": {"TENSO": 1.0},
}
"""A monitor's columns, the best first, each with the factor that makes it a share."""
_MOST_KERNELS = 100


@dataclass(frozen=True)
class ClockPoint:
    core_mhz: float
    """As it is set."""
    time_s: float
    """Of all the launches; or, where the sweep is not `timed`, of one second's profiled work."""
    power_w: float
    power_capped: bool

    @property
    def energy_j(self) -> float:
        return self.time_s * self.power_w


@dataclass(frozen=True)
class ClockSweep:
    gpu: Gpu
    points: tuple[ClockPoint, ...]
    default: ClockPoint
    """At the card's own clock. Slowdowns are measured from it."""
    timed: bool
    """Whether the profile gave durations. If not, only ratios of time and energy mean anything."""
    objective: Objective
    max_slowdown: float | None
    assumptions: tuple[str, ...]

    @property
    def chosen(self) -> ClockPoint:
        slowdown = math.inf if self.max_slowdown is None else self.max_slowdown
        limit_s = self.default.time_s * (1 + slowdown)
        allowed = (point for point in (self.default, *self.points) if point.time_s <= limit_s)
        return min(allowed, key=lambda point: cost(point, self.objective))


@dataclass(frozen=True)
class _Work:
    """A kernel's launches, or all that a log saw."""

    gpu: Gpu
    """At the profiled clock."""
    activity: Activity
    dram_busy: float | None
    """A share of the sustained bandwidth, while a kernel runs."""
    measured_w: float | None

    def at(self, card: Gpu) -> tuple[float, float]:
        """The time and the power. A measured power scales the model's."""
        before = self.activity
        slower = dilation(self.dram_busy or 0.0, card.core_mhz / self.gpu.core_mhz)
        running_s = before.time_s * before.busy_share * slower
        time_s = running_s + before.time_s * (1 - before.busy_share)
        power_w = _power_w(Activity(time_s, before.events, running_s / time_s), card)
        scale = self.measured_w / _power_w(before, self.gpu) if self.measured_w else 1.0
        return time_s, power_w * scale


def sweep_profile(
    analysis: ProfileAnalysis,
    core_mhz: Iterable[float] | None = None,
    objective: Objective = "energy",
    max_slowdown: float | None = None,
) -> ClockSweep:
    """Estimate an analysed profile's time and power at each core clock, on its own card.

    By default the clocks run up to the card's. `max_slowdown` is a share: 0.05 allows 5% more time.
    """
    if objective not in get_args(Objective):
        raise KernelcastError(f"the objective is time, energy, power or edp, not '{objective}'")
    if max_slowdown is not None and not max_slowdown >= 0:
        raise KernelcastError(f"the slowdown budget must be 0 or more, not {max_slowdown:.0%}")
    if (gpu := analysis.gpu) is None:
        raise KernelcastError(
            "the profile names no shipped card; give the one that it was taken on with --gpu "
            "('kernelcast gpus' lists them)"
        )
    if gpu.power is None:
        raise KernelcastError(
            f"{gpu.name} has no power figures; add a [power] table to its GPU file"
        )
    log = analysis.profile.log.busiest if analysis.profile.log else None
    if log and log.power_limit_w:
        gpu = replace(gpu, power_limit_w=log.power_limit_w)
    works, timed, notes = _works(analysis.groups, log, gpu)
    clocks = axis_values(gpu, "core_mhz", core_mhz)
    points = tuple(_point(works, adjusted(gpu, mhz)) for mhz in clocks)
    notes = [*analysis.notes, *notes, *_assumptions(works)]
    return ClockSweep(gpu, points, _point(works, gpu), timed, objective, max_slowdown, (*notes,))


def _works(
    groups: Sequence[KernelGroup], log: GpuLog | None, gpu: Gpu
) -> tuple[list[_Work], bool, list[str]]:
    """The work, whether its time is known, and what was left out."""
    timed = [group for group in groups if group.longest.profiled.time_s]
    counted = [group for group in groups if group.longest.busy]
    if log and any(log.busy) and not any(group.longest.busy for group in timed):
        total_s = sum(map(_total_s, timed))
        if not counted or _logged_shares(log).keys() - {"running"}:
            return [_logged(log, gpu, total_s or 1.0)], bool(total_s), []
    if not (usable := timed or counted):
        raise KernelcastError(
            "the profile has no durations, utilisations or busy samples; without --sweep, "
            "this command says how to collect them"
        )
    kept = sorted(usable, key=_total_s, reverse=True)[:_MOST_KERNELS]
    notes = [] if timed or len(kept) == 1 else ["With no durations, all kernels weigh the same."]
    if left_out := len(groups) - len(kept):
        notes.append(f"Left out as short or untimed: {left_out:,} of {len(groups):,} kernels.")
    works = [_profiled(group, _total_s(group) or 1 / len(kept), log, gpu) for group in kept]
    return works, bool(timed), notes


def _total_s(group: KernelGroup) -> float:
    return group.time_s or (group.longest.profiled.time_s or 0.0) * group.launches


def _profiled(group: KernelGroup, total_s: float, log: GpuLog | None, gpu: Gpu) -> _Work:
    """Every launch of a kernel is taken to load the card as its longest does."""
    kernel, busy = group.longest.profiled, group.longest.busy
    logged_mhz = log.core_mhz if log else None
    mhz = kernel.core_mhz or logged_mhz
    card = at_profiled_clock(gpu, mhz) if mhz else within_power_limit(kernel, gpu)
    one = activity(kernel, busy, card)
    events = {name: count * total_s / one.time_s for name, count in one.events.items()}
    of_peak = kernel.quality.dram_utilisation
    dram_busy = busy.get("dram") if of_peak is None else _of_sustained(of_peak, gpu)
    # A log of another run may be at another clock than the profiler held.
    same_clock = not logged_mhz or math.isclose(logged_mhz, card.core_mhz, rel_tol=0.05)
    return _Work(card, Activity(total_s, events), dram_busy, kernel.power_w if same_clock else None)


def _logged(log: GpuLog, gpu: Gpu, time_s: float) -> _Work:
    shares, card = _logged_shares(log), at_profiled_clock(gpu, log.core_mhz)
    running = shares.get("running") or 1.0
    dram_busy = _of_sustained(shares["dram"] / running, gpu) if "dram" in shares else None
    seen = replace(activity_of_shares(shares, time_s, card), busy_share=running)
    return _Work(card, seen, dram_busy, log.busy_power_w)


def _logged_shares(log: GpuLog) -> Mapping[str, float]:
    shares: dict[str, float] = {}
    for name, columns in _LOGGED.items():
        for column, factor in columns.items():
            samples = log.samples.get(column)
            if samples and (mean := mean_where(samples, log.busy)) is not None:
                shares.setdefault(name, min(1.0, max(0.0, mean * factor)))
    return shares


def _of_sustained(of_peak: float, gpu: Gpu) -> float:
    return of_peak * (gpu.dram_peak_bytes_per_s or gpu.dram_bytes_per_s) / gpu.dram_bytes_per_s


def _power_w(load: Activity, gpu: Gpu) -> float:
    drawn = draw_of(load, gpu)
    assert drawn
    return drawn.power_w


def _point(works: Sequence[_Work], card: Gpu) -> ClockPoint:
    def settled(work: _Work) -> tuple[float, float, bool]:
        mhz = settled_mhz(card, lambda at: work.at(at)[1])
        return *work.at(adjusted(card, mhz)), mhz < card.core_mhz

    times_s, watts, capped = zip(*map(settled, works), strict=True)
    return ClockPoint(card.core_mhz, sum(times_s), statistics.fmean(watts, times_s), any(capped))


def _assumptions(works: Sequence[_Work]) -> Iterator[str]:
    def share(chosen: Iterable[_Work]) -> float:
        return sum(w.activity.time_s for w in chosen) / sum(w.activity.time_s for w in works)

    if blind := share(work for work in works if work.dram_busy is None):
        yield (
            f"DRAM's load is unknown for {blind:.0%} of the time, which is taken to follow the "
            "core clock fully. A kernel that DRAM limits gains more from a low clock."
        )
    modelled = [work for work in works if not work.measured_w]
    if len(modelled) < len(works):
        yield "The modelled power is scaled to meet the log's at the profiled clock."
    if unknown := [e for e in EVENTS if any(e not in w.activity.events for w in modelled)]:
        yield f"The power is a lower bound, without {', '.join(unknown)}."

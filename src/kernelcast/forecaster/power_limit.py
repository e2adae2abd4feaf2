"""Adds power to forecasts, and settles the clock under the card's power limit.

The limit holds for the mean over some tens of milliseconds. Within that time a launch may draw
more, up to the card's limit for bursts.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelcast.forecast import Forecast
from kernelcast.gpus import Gpu, adjusted
from kernelcast.power import Activity, dilation, draw_of, settled_mhz
from kernelcast.ranges.doubts import doubts_of, time_range
from kernelcast.ranges.draw import with_draw_ranges

_NEAR = 0.03
"""Within this share of a simulated clock, the time is interpolated."""
_MOST_RERUNS = 3


@dataclass(frozen=True)
class Timed:
    """A forecast without power, at the clock of `gpu`."""

    forecast: Forecast
    activity: Activity
    gpu: Gpu


@dataclass(frozen=True)
class Paced:
    """A launch at any clock, from its runs at a few."""

    runs: tuple[Timed, ...]
    """Slowest clock first."""

    @property
    def top(self) -> Timed:
        return self.runs[-1]

    def at(self, card: Gpu) -> Timed:
        if len(self.runs) == 1:
            dram_busy = self.top.forecast.utilisation.get("dram", 0.0)
            return _moved(self.top, card, _power_law(1 - dram_busy**2))
        above = bisect.bisect(self.runs, card.core_mhz, 1, len(self.runs) - 1, key=_mhz)
        pair = self.runs[above - 1 : above + 1]
        nearest = min(pair, key=lambda each: abs(_mhz(each) - card.core_mhz))
        moved = _moved(nearest, card, _power_law(_exponent(*pair)))
        if moved.forecast.time_s < self.top.forecast.time_s:  # the simulation's own noise
            return _moved(self.top, card, lambda ratio: 1.0)
        return moved


class Turn(NamedTuple):
    """A launch among those that take turns on the card."""

    launch: Paced
    runs: int = 1
    in_a_row: float = 1


def paced(gpu: Gpu, timed_at: Callable[[Gpu], Timed]) -> Paced:
    """Runs it at the card's clock, and near that at which it would settle by itself."""
    launch = Paced((top := timed_at(gpu),))
    dram_busy = top.forecast.utilisation.get("dram", 0.0)
    mhz = _settle(gpu, lambda card: _moved(top, card, lambda ratio: dilation(dram_busy, ratio)))
    for _ in range(_MOST_RERUNS):
        if any(abs(mhz / _mhz(each) - 1) < _NEAR for each in launch.runs):
            break
        launch = Paced(tuple(sorted((*launch.runs, timed_at(adjusted(gpu, mhz))), key=_mhz)))
        mhz = _settle(gpu, launch.at)
    return launch


def powered(gpu: Gpu, launch: Paced, between: Sequence[Activity] = ()) -> Forecast:
    """When it runs over and over, with only `between` to part the runs."""
    return powered_together(gpu, [Turn(launch)], between)[0]


def powered_together(
    gpu: Gpu, turns: Sequence[Turn], between: Sequence[Activity] = (), idle_s: float = 0
) -> list[Forecast]:
    """When the whole of them runs over and over. They share one clock, and those that draw too
    much for a burst go lower."""
    if (power := gpu.power) is None:
        return [turn.launch.top.forecast for turn in turns]
    keys, alike = [(id(x.launch), x.in_a_row) for x in turns], dict[tuple[int, float], Turn]()
    for key, each in zip(keys, turns, strict=True):
        alike[key] = each._replace(runs=each.runs + (alike[key].runs if key in alike else 0))
    turns = list(alike.values())

    def limit_share(spell_s: float) -> float:
        return 1 + (power.burst_limit_share - 1) * min(power.limit_window_s / spell_s, 1)

    def in_a_burst(turn: Turn) -> Timed:
        share = limit_share(turn.in_a_row * turn.launch.top.forecast.time_s)
        return turn.launch.at(_at(gpu, _settle(gpu, turn.launch.at, share)))

    def held_to(card: Gpu) -> list[Timed]:
        pairs = zip(turns, bursts, strict=True)
        return [own if _mhz(own) <= card.core_mhz else turn.launch.at(card) for turn, own in pairs]

    def mean_w(card: Gpu) -> float:
        parts = [(t.runs, x.activity, x.gpu) for t, x in zip(turns, held_to(card), strict=True)]
        spells = [(runs * each.time_s, _watts(each, on)) for runs, each, on in parts]
        # What runs between keeps the limit by itself, so it can only give the launches a rest.
        spells += [(each.time_s, min(_watts(each, card), limit_w)) for each in between]
        spells.append((idle_s, _watts(Activity(1.0, {}, busy_share=0), card)))
        return sum(time_s * watts for time_s, watts in spells) / sum(x for x, _ in spells)

    limit_w = gpu.power_limit_w or math.inf
    bursts = [in_a_burst(turn) for turn in turns]
    held = fresh = held_to(_at(gpu, mhz := settled_mhz(gpu, mean_w)))
    if mhz < gpu.core_mhz:
        share = limit_share(idle_s + sum(x.runs * x.launch.top.forecast.time_s for x in turns))
        is_alone = len(turns) == 1 and turns[0].runs == turns[0].in_a_row
        fresh = (
            bursts if is_alone else held_to(_at(gpu, settled_mhz(gpu, lambda x: mean_w(x) / share)))
        )
    found = {key: _with_power(x, y, gpu) for key, x, y in zip(alike, held, fresh, strict=True)}
    return [found[key] for key in keys]


def _at(gpu: Gpu, mhz: float) -> Gpu:
    return gpu if mhz == gpu.core_mhz else adjusted(gpu, mhz)


def _mhz(timed: Timed) -> float:
    return timed.gpu.core_mhz


def _power_law(exponent: float) -> Callable[[float], float]:
    return lambda ratio: ratio**-exponent


def _exponent(one: Timed, other: Timed) -> float:
    """1 where the time follows the clock, and 0 where the clock makes no difference."""
    slower = math.log(_working_s(other) / _working_s(one))
    return min(max(slower / math.log(one.gpu.core_mhz / other.gpu.core_mhz), 0.0), 1.0)


def _working_s(timed: Timed) -> float:
    return max(timed.forecast.time_s - timed.gpu.launch_s, 1e-12)


def _watts(activity: Activity, card: Gpu) -> float:
    return draw.power_w if (draw := draw_of(activity, card)) else 0.0


def _settle(gpu: Gpu, at: Callable[[Gpu], Timed], limit_share: float = 1) -> float:
    return settled_mhz(gpu, lambda card: _watts(at(card).activity, card) / limit_share)


def _moved(known: Timed, card: Gpu, stretch: Callable[[float], float]) -> Timed:
    """At the clock of `card`. `stretch` takes the ratio of the clocks to that of the times."""
    if card.core_mhz == known.gpu.core_mhz:
        return known
    old = known.forecast
    time_s = card.launch_s + _working_s(known) * stretch(card.core_mhz / known.gpu.core_mhz)
    forecast = replace(
        old,
        core_mhz=card.core_mhz,
        time_s=time_s,
        kernel_time_s=old.kernel_time_s and old.kernel_time_s + time_s - old.time_s,
        time_range_s=time_range(time_s, old.doubts),
        cycles=time_s * card.core_mhz * 1e6,
    )
    return Timed(forecast, replace(known.activity, time_s=time_s), card)


def _with_power(timed: Timed, burst: Timed, gpu: Gpu) -> Forecast:
    forecast, draw, basis = timed.forecast, draw_of(timed.activity, timed.gpu), gpu.power_basis
    assert draw is not None and basis is not None
    limit_w, notes = gpu.power_limit_w, forecast.assumptions
    capped = forecast.core_mhz < gpu.core_mhz
    lowest = gpu.power is not None and forecast.core_mhz <= gpu.power.lowest_core_mhz
    if limit_w is not None and lowest and draw.power_w > 1.01 * limit_w:
        notes += (
            f"even at {forecast.core_mhz:.0f} MHz the card draws more than its limit of "
            f"{limit_w:g} W; what it would do then is not modelled",
        )
    lowered = 1 - forecast.core_mhz / gpu.core_mhz
    doubts = {**forecast.doubts, **doubts_of({f"throttled_{basis}": lowered})}
    forecast = replace(
        forecast,
        time_range_s=time_range(forecast.time_s, doubts),
        doubts=doubts,
        power_w=draw.power_w,
        energy_j=draw.energy_j,
        energy_by_component_j=draw.components_j,
        power_basis=basis,
        power_limit_w=limit_w,
        power_capped=capped,
        burst_time_s=burst.forecast.time_s if capped else None,
        assumptions=notes,
    )
    return with_draw_ranges(forecast, gpu)

"""Times single launches, in rounds, until their median is stable."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from kernelcast.launch import CacheState
from kernelcast.measure.device import MOST_QUEUED, Call, Device
from kernelcast.measure.measurement import Effort, Measurement
from kernelcast.measure.sensor import POWER_CAP, State, disturbances

_ROUNDS_IN_LEAST_TIME = 4
_FEWEST_SAMPLES = 3
_QUARTILES_PER_DEVIATION = 1.349
_MEDIAN_ERROR_FACTOR = 1.253
"""The standard error of a median over that of a mean, for normal noise."""


@dataclass(frozen=True)
class Round:
    times_s: list[float]
    state: State

    @property
    def capped(self) -> bool:
        return POWER_CAP in (self.state.throttle_reasons or ())


def time_call(device: Device, call: Call, effort: Effort, cache: CacheState) -> Measurement:
    clock = device.clock
    launch_s = _warm_up(device, call, effort)
    count = launches_in(effort.least_s / _ROUNDS_IN_LEAST_TIME, launch_s)
    rounds: list[Round] = []
    start_s = clock.now_s()
    while True:
        pending = device.enqueue_timed(call, count, cold=cache == "cold")
        state = device.sensor.state()
        times_s = device.wait(pending, call, effort.timeout_s + count * launch_s)
        rounds.append(Round(times_s, state))
        result, spent_s = summary(device, call, cache, rounds, effort), clock.now_s() - start_s
        if result.stable and spent_s >= effort.least_s:
            return result
        if spent_s >= effort.most_s and result.samples >= _FEWEST_SAMPLES:
            return result


def summary(
    device: Device, call: Call, cache: CacheState, rounds: Sequence[Round], effort: Effort
) -> Measurement:
    kept = _alike(rounds, effort.least_samples)
    samples = [time_s for each in kept for time_s in each.times_s]
    stable = len(samples) >= effort.least_samples and _is_stable(samples, effort.tolerance)
    reasons = [each.state.throttle_reasons for each in kept]
    unknown = all(seen is None for seen in reasons)
    return Measurement(
        kernel=call.kernel.name,
        device=device.info.name,
        cache=cache,
        time_s=median(samples),
        low_s=float(np.quantile(samples, 0.1)),
        noise=_spread(samples),
        samples=len(samples),
        stable=stable,
        core_mhz=known_median(each.state.core_mhz for each in kept),
        mem_mhz=known_median(each.state.mem_mhz for each in kept),
        temperature_c=known_median(each.state.temperature_c for each in kept),
        throttled=None if unknown else any(map(disturbances, reasons)),
        throttle_reasons=all_reasons(each.state for each in rounds),
        dropped=sum(len(each.times_s) for each in rounds) - len(samples),
        simulated=device.info.simulated,
        power_capped=None if unknown else kept[0].capped,
    )


def launches_in(span_s: float, launch_s: float) -> int:
    """How many launches to queue at once, to fill about `span_s`."""
    return max(1, min(MOST_QUEUED, int(span_s / max(launch_s, 1e-9))))


def known_median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def all_reasons(states: Iterable[State]) -> tuple[str, ...]:
    return tuple(sorted({reason for state in states for reason in state.throttle_reasons or ()}))


def _warm_up(device: Device, call: Call, effort: Effort) -> float:
    """Loads the code, fills the caches and raises the clock. Returns a rough time per launch."""
    launch_s = device.run(call, effort.timeout_s)
    end_s = device.clock.now_s() + effort.warmup_s - launch_s
    while device.clock.now_s() < end_s:
        count = launches_in(effort.warmup_s / 4, launch_s)
        pending = device.enqueue_timed(call, count)
        launch_s = median(device.wait(pending, call, effort.timeout_s + count * launch_s))
    return launch_s


def _alike(rounds: Sequence[Round], least_samples: int) -> Sequence[Round]:
    """The undisturbed rounds or, if those are too few, the throttled ones. Of these, the ones at
    the power cap or the ones below it, whichever are more. Never a mix."""
    calm = [each for each in rounds if not disturbances(each.state.throttle_reasons)]
    held = [each for each in rounds if disturbances(each.state.throttle_reasons)]
    enough = sum(len(each.times_s) for each in calm) >= least_samples
    chosen = calm if enough or len(calm) > len(held) else held
    capped = 2 * sum(each.capped for each in chosen) >= len(chosen)
    return [each for each in chosen if each.capped == capped]


def _spread(samples: Sequence[float]) -> float:
    low, middle, high = map(float, np.quantile(samples, (0.25, 0.5, 0.75)))
    return (high - low) / _QUARTILES_PER_DEVIATION / middle if middle else 0.0


def _is_stable(samples: Sequence[float], tolerance: float) -> bool:
    if not (half := len(samples) // 2):
        return False
    error = _MEDIAN_ERROR_FACTOR * _spread(samples) / math.sqrt(len(samples))
    drift_s = abs(median(samples[:half]) - median(samples[half:]))
    return error <= tolerance and drift_s <= 2 * tolerance * median(samples)

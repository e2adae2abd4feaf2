"""Meters board power over a loop that is long enough for the sensor."""

from collections import deque
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from kernelcast.measure.device import Call, Device
from kernelcast.measure.measurement import FULL, Effort, Measurement
from kernelcast.measure.rounds import all_reasons, known_median, launches_in
from kernelcast.measure.sensor import State

_BATCH_S = 0.02
_QUEUED_S = 0.1
"""Work kept in the queue, so that the device does not run dry while a slow sensor is read."""
_MOST_BATCHES = 64
_READING_GAP_S = 0.02
_LEAST_COUNTER_STEPS = 5


class _Meter:
    """The sensor's readings over a stretch of constant load."""

    def __init__(self, device: Device) -> None:
        self._sensor, self._clock = device.sensor, device.clock
        self._next_s = self._clock.now_s()
        self._is_prompt = self._sensor.power_w() is not None and not self._sensor.power_lag_s()
        self._counter: list[tuple[float, float]] = []
        self._powers_w: list[float] = []
        self.states: list[State] = []

    def read_if_due(self) -> None:
        if self._clock.now_s() < self._next_s:
            return
        if not self._is_prompt and (energy_j := self._sensor.energy_j()) is not None:
            self._counter.append((self._clock.now_s(), energy_j))
        if (power_w := self._sensor.power_w()) is not None:
            self._powers_w.append(power_w)
        self.states.append(self._sensor.state())
        self._next_s = self._clock.now_s() + _READING_GAP_S

    def power_w(self) -> float | None:
        """The mean of the power readings if they are prompt; else the energy counter's slope."""
        # Only at a step is it known when the counter had its value.
        steps = [now for before, now in pairwise(self._counter) if now[1] != before[1]]
        if len(steps) >= _LEAST_COUNTER_STEPS and all(a[1] < b[1] for a, b in pairwise(steps)):
            return (steps[-1][1] - steps[0][1]) / (steps[-1][0] - steps[0][0])
        return fmean(self._powers_w) if self._powers_w else None


def with_power(device: Device, call: Call, timed: Measurement, effort: Effort) -> Measurement:
    """Launch back to back while reading the sensor, if there is one and there is time for it."""
    if (settle_s := _settling_s(device, effort)) is None:
        return timed
    clock, meter, launch_s = device.clock, _Meter(device), timed.time_s
    count = launches_in(_BATCH_S, launch_s)
    depth = max(2, min(_MOST_BATCHES, int(_QUEUED_S / max(count * launch_s, 1e-9))))
    patience_s = effort.timeout_s + count * launch_s
    queue = deque(device.enqueue_batch(call, count) for _ in range(depth))
    progress_s = clock.now_s()
    settled_s = progress_s + settle_s
    finishes_s: list[float] = []
    while len(finishes_s) < 2 or finishes_s[-1] - finishes_s[0] < effort.power_s:
        if queue[0].poll() is not None:
            queue.popleft()
            progress_s = clock.now_s()
            queue.append(device.enqueue_batch(call, count))
            if progress_s >= settled_s:
                finishes_s.append(progress_s)
        elif clock.now_s() - progress_s > patience_s:
            raise device.hung(call, effort.timeout_s)
        else:
            clock.sleep(2e-4)
        if finishes_s:
            meter.read_if_due()
    for pending in queue:
        device.wait(pending, call, patience_s)
    if (power_w := meter.power_w()) is None:
        return timed
    # Per launch, with any time for which the device waited for the host.
    time_s = (finishes_s[-1] - finishes_s[0]) / (len(finishes_s) - 1) / count
    return replace(
        timed,
        power_w=power_w,
        energy_j=power_w * time_s,
        loop_time_s=time_s,
        loop_core_mhz=known_median(state.core_mhz for state in meter.states),
        loop_throttle_reasons=all_reasons(meter.states),
    )


def idle_power_w(device: Device, effort: Effort = FULL) -> float | None:
    """Board power with the device open and nothing running. None if there is no sensor."""
    if (settle_s := _settling_s(device, effort)) is None:
        return None
    device.clock.sleep(settle_s)
    meter, end_s = _Meter(device), device.clock.now_s() + effort.power_s
    while device.clock.now_s() < end_s:
        meter.read_if_due()
        device.clock.sleep(_READING_GAP_S / 4)
    return meter.power_w()


def _settling_s(device: Device, effort: Effort) -> float | None:
    sensor = device.sensor
    if effort.power_s <= 0 or (sensor.power_w() is None and sensor.energy_j() is None):
        return None
    return effort.settle_s + sensor.power_lag_s()

"""Measures a call: its time, then its power, and whether anything disturbed it."""

from dataclasses import replace

from kernelcast.launch import CacheState
from kernelcast.measure.device import Call, Device
from kernelcast.measure.measurement import FULL, Effort, Measurement
from kernelcast.measure.power_loop import with_power
from kernelcast.measure.rounds import time_call

_BUSY_SHARE = 0.10
"""A desktop's compositor stays below this."""
_UTILISATION_WINDOW_S = 1.3
"""NVML's window is up to a second, and at first it still holds our own launches."""


def measure_call(
    device: Device, call: Call, effort: Effort = FULL, cache: CacheState = "warm"
) -> Measurement:
    """Warm up, repeat until the median is stable, then meter a loop if there is a power sensor.

    The call runs many times on the same buffers. With `cache="cold"`, L2 is emptied before each
    timed launch.
    """
    busy = is_busy(device)
    result = with_power(device, call, time_call(device, call, effort, cache), effort)
    return replace(result, busy=busy or is_busy(device))


def is_busy(device: Device) -> bool | None:
    """Whether the device works while we give it nothing. None if it does not say."""
    sensor, clock = device.sensor, device.clock
    if device.found_idle and not sensor.other_processes():
        return False
    deadline_s = clock.now_s() + _UTILISATION_WINDOW_S
    while (share := sensor.utilisation()) is not None:
        device.found_idle = share < _BUSY_SHARE
        if device.found_idle or clock.now_s() > deadline_s:
            return not device.found_idle
        clock.sleep(0.05)
    return None

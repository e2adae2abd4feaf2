"""Measures one point of the suite."""

from dataclasses import replace

from kernelcast.bench.results import Point
from kernelcast.bench.suite import Case
from kernelcast.bench.workspace import Workspace
from kernelcast.measure import QUICK, DeviceError, Effort, idle_power_w, is_busy, measure_call
from kernelcast.measure.sensor import disturbances

_THOROUGH = Effort(warmup_s=0.04, least_samples=8, least_s=0.04, most_s=0.4, tolerance=0.003)
_LAUNCH_S, _QUICK_LAUNCH_S = 4e-3, 2e-3
"""Long enough to hide the cost of the launch itself."""
_MOST_STEPS = 1 << 26
_TRIALS = 3


def measure_idle(workspace: Workspace) -> Point:
    device = workspace.device
    power_w = idle_power_w(device, QUICK if workspace.target.quick else _THOROUGH)
    core_mhz = device.sensor.state().core_mhz
    return Point("idle", core_mhz=core_mhz, busy=bool(is_busy(device)), power_w=power_w)


def measure_point(workspace: Workspace, case: Case, idle_w: float | None) -> Point:
    workspace.prepare(case)
    steps = case.steps or _choose_steps(workspace, case)
    effort = QUICK if workspace.target.quick else _THOROUGH
    effort = effort if case.metered else replace(effort, power_s=0.0)
    call = replace(workspace.call(case, steps), clean_flush=True)
    measured = measure_call(workspace.device, call, effort, case.cache)
    # Other programs take turns on a CPU, which can only make a launch slower.
    time_s = measured.low_s if workspace.target.cpu else measured.time_s
    if time_s <= 0:
        raise DeviceError("the device's timer is too coarse: it reported no time for the launch")
    core_mhz, cycles = measured.core_mhz, None
    if case.counts_cycles:
        counted = workspace.read_cycles(case)
        cycles = float(counted.mean())
        if core_mhz is None and not case.setup_operations:
            core_mhz = float(counted.max()) / time_s / 1e6
    elif clock_mhz := core_mhz or workspace.device.info.core_mhz:
        cycles = time_s * clock_mhz * 1e6
    operations, energy_j = case.operations(steps), None
    if idle_w is not None and measured.power_w and measured.loop_time_s:
        above_idle_j = (measured.power_w - idle_w) * measured.loop_time_s
        energy_j = above_idle_j / operations if above_idle_j > 0 else None
    serial = steps * (case.serial_per_step or 0)
    return Point(
        case.benchmark,
        case.parameters,
        time_s=time_s,
        noise=measured.noise,
        core_mhz=core_mhz,
        throttled=bool(measured.throttled),
        busy=bool(measured.busy),
        operations=operations,
        rate_per_s=operations / time_s,
        latency_cycles=cycles / serial if cycles and serial else None,
        power_w=measured.power_w,
        energy_per_operation_j=energy_j,
        power_throttled=bool(disturbances(measured.loop_throttle_reasons)),
        power_capped=bool(measured.power_capped),
        loop_core_mhz=measured.loop_core_mhz,
        loop_rate_per_s=operations / measured.loop_time_s if measured.loop_time_s else None,
    )


def _choose_steps(workspace: Workspace, case: Case) -> int:
    wanted_s = _QUICK_LAUNCH_S if workspace.target.quick else _LAUNCH_S
    device, steps = workspace.device, 1
    while steps <= _MOST_STEPS:
        call = workspace.call(case, steps)
        time_s = min(device.wait(device.enqueue_timed(call, _TRIALS), call))
        if time_s >= wanted_s / 2:
            return max(1, round(steps * wanted_s / time_s))
        steps = round(steps * min(wanted_s / max(time_s, 1e-9), 64))
    raise DeviceError(
        f"the time of {case.kernel} does not grow with its work, so the compiler has removed it"
    )

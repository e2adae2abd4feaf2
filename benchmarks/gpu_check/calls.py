"""Measures a call of PyTorch as a script makes it: eagerly, again and again."""

import contextlib
import gc
import importlib.util
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Any

from gpu_check.archive import Archive, CallProfile, CallRow, LibraryKernel
from gpu_check.catalogue import Split
from gpu_check.job import Job
from gpu_check.libraries import allow_tf32
from gpu_check.profiler import Seen, profiled
from gpu_check.tasks import Task
from kernelcast.errors import KernelcastError
from kernelcast.measure import Device, DeviceLostError, Effort, State, is_busy
from kernelcast.measure.rounds import all_reasons, known_median

Work = Callable[[], Any]
_WARM_UP_CALLS, _BATCHES, _MOST_PROFILED = 3, 3, 5
_MOST_KERNELS, _MOST_NAME = 120, 240
_READING_GAP_S = 0.025


@dataclass(frozen=True)
class Recipe:
    group: str
    subject: str
    split: Split
    settings: Mapping[str, int | bool | str]
    build: Callable[..., Work]
    """Takes `torch`, the device, the subject and the settings."""
    metered: bool = False
    package: str = "torch"

    @property
    def name(self) -> str:
        return " ".join((self.subject, *(f"{key}={value}" for key, value in self.settings.items())))


@dataclass(frozen=True)
class _CallTask(Task):
    recipe: Recipe

    @property
    def name(self) -> str:
        return self.recipe.name

    @contextlib.contextmanager
    def prepared(self, job: Job) -> Iterator[tuple[Any, Work]]:
        torch, recipe = job.import_torch(), self.recipe
        if recipe.group == "models":
            gc.collect()  # or the last model's cycles would count as this one's memory
        try:
            torch.cuda.set_device(job.device)
            torch.manual_seed(0)
            allow_tf32(torch.backends, recipe.settings["dtype"] == "tf32")
            work = recipe.build(torch, job.device, recipe.subject, **recipe.settings)
            _time_s(torch, work, _WARM_UP_CALLS)
            yield torch, work
        except RuntimeError as error:
            if "CUDA error" in str(error):
                raise DeviceLostError(str(error)) from error
            raise


class TimingTask(_CallTask):
    def run(self, job: Job, device: Device, archive: Archive) -> str:
        with self.prepared(job) as (torch, work):
            torch.cuda.reset_peak_memory_stats()
            count = max(1, round(job.effort.least_s / _BATCHES / _time_s(torch, work, 2)))
            time_s = median(_time_s(torch, work, count) for _ in range(_BATCHES))
            state = device.sensor.state()
            row = replace(
                self._blank(),
                time_s=time_s,
                peak_memory_bytes=torch.cuda.max_memory_allocated(),
                core_mhz=state.core_mhz,
                throttle_reasons=state.throttle_reasons or (),
                busy=is_busy(device),
            )
            if self.recipe.metered:
                row = _metered(row, torch, work, device, job.effort)
        archive.calls[self.name] = row
        return f"{time_s * 1e6:,.1f} us"

    def fail(self, archive: Archive, reason: str) -> None:
        archive.calls[self.name] = replace(self._blank(), error=reason)

    def _blank(self) -> CallRow:
        it = self.recipe
        return CallRow(it.name, it.group, it.subject, it.split, it.settings)


class ProfilingTask(_CallTask):
    def run(self, job: Job, device: Device, archive: Archive) -> str:
        time_s = archive.calls[self.name].time_s or 1
        repeats = max(1, min(_MOST_PROFILED, int(job.effort.least_s / _BATCHES / time_s)))
        with self.prepared(job) as (torch, work):
            seen = profiled(torch, lambda: _time_s(torch, work, repeats))
        if not seen or len(seen) % repeats:
            raise KernelcastError(f"the profiler saw {len(seen)} kernels in {repeats} like calls")
        state, kernel_s = device.sensor.state(), sum(each.time_s for each in seen) / repeats
        found = (len(seen) // repeats, by_kernel(seen, repeats), state.core_mhz)
        archive.profiles[self.name] = CallProfile(
            self.name, kernel_s, *found, state.throttle_reasons or ()
        )
        return f"{kernel_s * 1e6:,.1f} us in kernels"

    def fail(self, archive: Archive, reason: str) -> None:
        archive.profiles[self.name] = CallProfile(self.name, error=reason)


def missing(recipes: Callable[[], Iterable[Recipe]], job: Job, archive: Archive) -> list[Task]:
    """All are timed before any is profiled, since the profiler slows a process's later launches.

    Those that need a package which is not installed are left out.
    """
    possible = [each for each in recipes() if importlib.util.find_spec(each.package)]
    return [TimingTask(each) for each in possible if each.name not in archive.calls] or [
        ProfilingTask(each)
        for each in possible
        if each.name not in archive.profiles and not archive.calls[each.name].error
    ]


def by_kernel(seen: Iterable[Seen], repeats: int) -> tuple[LibraryKernel, ...]:
    """The costliest, each with its launches in one call and the mean time of one."""
    times_s = defaultdict(list)
    for each in seen:
        times_s[replace(each, time_s=0)].append(each.time_s)
    costliest = sorted(times_s.items(), key=lambda item: -sum(item[1]))[:_MOST_KERNELS]
    return tuple(
        LibraryKernel(
            replace(kernel, name=kernel.name[:_MOST_NAME], time_s=round(fmean(times), 10)),
            len(times) / repeats,
        )
        for kernel, times in costliest
    )


def _time_s(torch: Any, work: Work, count: int) -> float:
    """By the host's clock, so that it holds whatever the card waits for."""
    torch.cuda.synchronize()
    start_s = time.perf_counter()
    for _ in range(count):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start_s) / count


def _metered(row: CallRow, torch: Any, work: Work, device: Device, effort: Effort) -> CallRow:
    """A thread reads the sensor, since a call may keep the host for longer than a reading lasts."""
    assert row.time_s is not None
    _time_s(
        torch, work, max(1, round((effort.settle_s + device.sensor.power_lag_s()) / row.time_s))
    )
    readings: list[tuple[float | None, State]] = []
    done = threading.Event()

    def read() -> None:
        while not done.wait(_READING_GAP_S):
            readings.append((device.sensor.power_w(), device.sensor.state()))

    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        loop_time_s = _time_s(torch, work, max(2, round(effort.power_s / row.time_s)))
    finally:
        done.set()
        reader.join()
    powers_w = [power_w for power_w, _ in readings if power_w]
    return replace(
        row,
        power_w=fmean(powers_w) if powers_w else None,
        loop_time_s=loop_time_s,
        loop_core_mhz=known_median(state.core_mhz for _, state in readings),
        loop_throttle_reasons=all_reasons(state for _, state in readings),
    )

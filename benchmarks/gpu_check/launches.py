"""Measures the launches of the catalogue."""

import contextlib
import importlib.util
import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpu_check.archive import Archive, Row, StoredLaunch
from gpu_check.catalogue import Case, Split, read_catalogue
from gpu_check.job import Job
from gpu_check.tasks import Task
from kernelcast.launch import Launch
from kernelcast.measure import (
    Device,
    DeviceInfo,
    Effort,
    LoadedKernel,
    Measurement,
    Memory,
    is_busy,
    measure_kernel,
    staged,
)
from kernelcast.measure.rounds import Round, summary

_MOST_COMPILE_S = 60.0
"""A pool whose worker has died never ends. What is left is compiled when it is needed."""


@dataclass(frozen=True)
class LaunchTask(Task):
    case: Case

    @property
    def name(self) -> str:
        return self.case.name

    def run(self, job: Job, device: Device, archive: Archive) -> str:
        case = self.case
        stored = StoredLaunch.of(case, device.info.sms, device.info.arch)
        kernel = device.load(case.binary(device.info))
        assert kernel.binary is not None
        effort = job.effort if case.metered else replace(job.effort, power_s=0)
        measure = _measure_restored if case.restore else measure_kernel
        result = measure(device, kernel, stored.launch(), effort)
        key = archive.add_kernel(kernel.binary)
        archive.rows[case.name] = Row(case.name, case.split, key, stored, result, group=case.group)
        marks = " busy" * bool(result.busy) + " throttled" * bool(result.throttled)
        return f"{result.time_s * 1e6:,.1f} us{marks}" + " at the cap" * bool(result.power_capped)

    def fail(self, archive: Archive, reason: str) -> None:
        case = self.case
        archive.rows[case.name] = Row(case.name, case.split, error=reason, group=case.group)


def cases_for(job: Job, info: DeviceInfo, group: str, split: Split | None = None) -> list[Case]:
    return [
        case
        for case in read_catalogue(group, job.catalogues)
        if split in (None, case.split)
        and case.runs_on(info.arch)
        and (case.entry.language != "triton" or importlib.util.find_spec("triton"))
    ]


def missing(group: str, split: Split | None, job: Job, archive: Archive) -> list[LaunchTask]:
    cases = cases_for(job, archive.manifest.device, group, split)
    return [LaunchTask(case) for case in cases if case.name not in archive.rows]


def compile_ahead(tasks: Sequence[Task], job: Job, archive: Archive) -> None:
    """Fill the cache on all cores, so that the card does not wait for one."""
    info, builds = archive.manifest.device, {}
    for case in (task.case for task in tasks if isinstance(task, LaunchTask)):
        entry = case.entry
        sizes = case.workload.variables if entry.language == "triton" else None
        builds[repr((entry.file, entry.kernel, entry.options, sizes))] = case, info
    if not builds:
        return
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.starmap_async(_compile, builds.values(), 1).wait(min(job.left_s, _MOST_COMPILE_S))


def _compile(case: Case, info: DeviceInfo) -> None:
    with contextlib.suppress(Exception):  # it comes again, and then fails its own rows
        case.binary(info)


def _measure_restored(
    device: Device, kernel: LoadedKernel, launch: Launch, effort: Effort
) -> Measurement:
    """Single launches, each on the buffers' first contents."""
    with staged(device, kernel, launch) as call:
        buffers = [each for each in call.arguments if isinstance(each, Memory)]
        first = [(each, device.download(each, np.uint8)) for each in buffers]
        busy, times_s, states = is_busy(device), [], []
        for _ in range(1 + effort.least_samples):
            for memory, contents in first:
                device.upload(memory, contents)
            pending = device.enqueue_timed(call, 1, cold=launch.cache == "cold")
            states.append(device.sensor.state())
            times_s.append(device.wait(pending, call, effort.timeout_s))
    rounds = list(map(Round, times_s, states))[1:]  # the first launch also loads the code
    return replace(summary(device, call, launch.cache, rounds, effort), busy=busy)

"""The duration that a profiler gives each short launch, which is less than the events' time."""

from dataclasses import replace
from statistics import median

from gpu_check.archive import Archive, Duration
from gpu_check.catalogue import GROUPS
from gpu_check.job import Job
from gpu_check.launches import LaunchTask, cases_for
from gpu_check.profiler import profiled
from kernelcast.errors import KernelcastError
from kernelcast.measure import Device, staged

LONGEST_S = 25e-6
_LAUNCHES = 24
_HELPERS = ("gate", "evict")


class DurationTask(LaunchTask):
    def run(self, job: Job, device: Device, archive: Archive) -> str:
        stored, torch = archive.rows[self.name].launch, job.import_torch()
        assert stored is not None
        kernel = device.load(self.case.binary(device.info))
        with staged(device, kernel, stored.launch()) as timed:
            call = replace(timed, clean_flush=True)

            def launch() -> None:
                device.wait(device.enqueue_timed(call, _LAUNCHES, stored.cache == "cold"), call)

            launch()
            seen = [each for each in profiled(torch, launch) if each.name not in _HELPERS]
        if len(seen) != _LAUNCHES:
            raise KernelcastError(f"the profiler saw {len(seen)} of {_LAUNCHES} launches")
        time_s = median(each.time_s for each in seen)
        archive.durations[self.name] = Duration(self.name, time_s, device.sensor.state().core_mhz)
        return f"{time_s * 1e6:.2f} us"

    def fail(self, archive: Archive, reason: str) -> None:
        archive.durations[self.name] = Duration(self.name, error=reason)


def missing(job: Job, archive: Archive) -> list[DurationTask]:
    short = {
        name
        for name, row in archive.rows.items()
        if row.measurement and row.measurement.time_s < LONGEST_S and name not in archive.durations
    }
    cases = (case for group in GROUPS for case in cases_for(job, archive.manifest.device, group))
    return [DurationTask(case) for case in cases if case.name in short and not case.restore]

"""Runs the parts of a check into an archive, until they have ended or the time has."""

import contextlib
import importlib.metadata
import math
import platform
import re
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import kernelcast
from gpu_check.archive import FORMAT_VERSION, SUITES, Archive, Manifest, PartRun, Status
from gpu_check.catalogue import ROOT
from gpu_check.job import Job
from gpu_check.libraries import NoLibraryError
from gpu_check.parts import PARTS
from gpu_check.summary import summary
from gpu_check.tasks import reason_of
from kernelcast.errors import KernelcastError
from kernelcast.measure import DeviceInfo, is_busy, isolated

WIND_DOWN_S = 20.0
"""From the deadline to the end: for the measurement in hand, then for saving and the summary."""
_SAVING_S = 8.0
_PACKAGES = ("torch", "triton", "cuda-bindings", "numpy", "numba", "transformers", "timm")


class _OutOfTime(BaseException):
    pass


def check(
    job: Job, parts: Sequence[str] = (), source: Path | None = None, out: Path | None = None
) -> bool:
    """Run the named parts, or all. True if none of them has failed or is unfinished.

    It goes on from the archive `source`, by default the card's in measurements/. With `out`, that
    is left as it is, and the result goes into the folder.
    """
    info = isolated(_idle_card, job)
    path = _opened(info, source, out)
    names = list(parts or PARTS)
    archive = Archive.read(path)
    again = [name for name in names if _deserves_retry(name, archive)]
    try:
        for name in names:
            if job.left_s > 0 and _is_due(name, job, Archive.read(path)):
                _run_part(name, job, path, info)
        for name in again:
            if job.left_s > 0:
                _forget_spoilt(name, path)
                _run_part(name, job, path, info)
    finally:
        archive = Archive.read(path)
        print(*summary(archive, PARTS), sep="\n", flush=True)
    runs = archive.manifest.parts
    return all(name in runs and runs[name].status in ("done", "skipped") for name in names)


def _idle_card(job: Job) -> DeviceInfo:
    with job.open_device(job.device) as device:
        if device.info.backend != "cuda":
            raise KernelcastError("gpu-check needs an NVIDIA card; give --device cuda:N")
        if is_busy(device):
            raise KernelcastError(f"another process is using {job.device}; wait until it is idle")
        return device.info


def _opened(info: DeviceInfo, source: Path | None, out: Path | None) -> Path:
    """The archive to work on. One that `out` already holds is of an earlier step, and is kept."""
    if source is None:
        if info.simulated and out is None:
            raise KernelcastError("simulated times do not belong in measurements/; give --out")
        name = "-".join(re.findall(r"[a-z0-9]+", info.name.lower())).removeprefix("nvidia-")
        source = ROOT / "measurements" / f"{'simulated-' * info.simulated}{name}.zip"
    path = (out / source.name if out else source).absolute()
    if start := next((each for each in (path, source) if each.exists()), None):
        archive = Archive.read(start)
    else:
        archive = Archive(path, Manifest(FORMAT_VERSION, kernelcast.__version__, info))
    stored = archive.manifest.device
    if (stored.name, stored.sms, stored.simulated) != (info.name, info.sms, info.simulated):
        raise KernelcastError(
            f"{start} is of another device ({stored.name}, {stored.sms} SMs); name another archive"
        )
    archive.path = path
    archive.manifest = replace(archive.manifest, device=replace(stored, cuda=info.cuda))
    archive.save()
    return path


def _is_due(name: str, job: Job, archive: Archive) -> bool:
    last = archive.manifest.parts.get(name)
    if last is None or last.status == "unfinished":
        return True
    return not last.error and bool(PARTS[name].missing(job, archive))


def _deserves_retry(name: str, archive: Archive) -> bool:
    last = archive.manifest.parts.get(name)
    if last is None or last.status == "unfinished":
        return False
    return last.status != "done" or any(PARTS[name].spoilt(archive))


def _forget_spoilt(name: str, path: Path) -> None:
    archive = Archive.read(path)
    for table, key in list(PARTS[name].spoilt(archive)):
        del table[key]
    archive.save()


def _run_part(name: str, job: Job, path: Path, info: DeviceInfo) -> None:
    print(f"== {name}", flush=True)
    archive = Archive.read(path)
    last = archive.manifest.parts.get(name)
    if name in SUITES and last and (last.device_uuid, last.driver) != (info.uuid, info.driver):
        print("Its first points were measured on another card or driver, so it starts over.")
        archive.files.pop(f"{name}/gpu.results.jsonl", None)
        archive.save()
    status: Status = "unfinished"
    start_s, error = time.monotonic() - (last.seconds if last else 0), None
    try:
        with contextlib.suppress(_OutOfTime), _alarm(job.left_s + WIND_DOWN_S - _SAVING_S):
            status = PARTS[name].run(job, path)
    except Exception as cause:
        status = "skipped" if isinstance(cause, NoLibraryError) else "failed"
        print(f"{status}: {(error := reason_of(cause))}", flush=True)
    finally:
        ended, seconds = datetime.now(UTC).isoformat(timespec="seconds"), time.monotonic() - start_s
        run = PartRun(status, ended, seconds, info.uuid, info.driver, error, _software())
        archive = Archive.read(path)
        archive.manifest = replace(archive.manifest, parts={**archive.manifest.parts, name: run})
        archive.save()


@contextlib.contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Ends a part that does not heed the deadline. Its processes end with it."""

    def ring(*_: object) -> None:
        raise _OutOfTime

    if math.isinf(seconds):
        yield
        return
    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _software() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found

"""Runs a part's measurements one after another, so that whatever goes wrong costs one row."""

import faulthandler
import sys
import tempfile
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from gpu_check.archive import Archive
from gpu_check.job import Job
from kernelcast.errors import KernelcastError
from kernelcast.measure import Device, DeviceLostError, isolated

_SAVE_EVERY_S = 10.0


class Task(ABC):
    """One row of the archive."""

    name: str

    @abstractmethod
    def run(self, job: Job, device: Device, archive: Archive) -> str:
        """Measure, put the row into `archive`, and return a few words on the result."""

    @abstractmethod
    def fail(self, archive: Archive, reason: str) -> None:
        """Put a row into `archive` that says why there is no result."""


Missing = Callable[[Job, Archive], Sequence[Task]]


def work_through(missing: Missing, job: Job, path: Path) -> bool:
    """Whether no task is left. Each process goes on until it loses the device, hangs or dies."""
    with tempfile.TemporaryDirectory() as folder:
        in_hand = Path(folder, "task")
        while tasks := missing(job, Archive.read(path)):
            if job.left_s <= 0:
                return False
            in_hand.write_text("")
            try:
                isolated(_work, job, path, tasks, in_hand)
            except DeviceLostError as error:
                if not (blamed := [task for task in tasks if task.name == in_hand.read_text()]):
                    raise
                archive = Archive.read(path)
                _fail(blamed[0], archive, error)
                archive.save()
    return True


def reason_of(error: BaseException) -> str:
    """An unexpected error is given with its type and place, since there may be no second run."""
    if isinstance(error, KernelcastError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", from ".join(f"{Path(each.filename).name}:{each.lineno}" for each in frames[::-1])
    return f"{type(error).__name__}: {error} (at {places})"


def _work(job: Job, path: Path, tasks: Sequence[Task], in_hand: Path) -> None:
    archive, saved_at = Archive.read(path), time.monotonic()
    with job.open_device(job.device) as device:
        try:
            for task in tasks:
                in_hand.write_text(task.name)
                faulthandler.dump_traceback_later(job.hang_s, exit=True)
                try:
                    print(f"{task.name}: {task.run(job, device, archive)}", file=sys.stderr)
                except Exception as error:
                    _fail(task, archive, error)
                    if device.lost or isinstance(error, DeviceLostError):
                        return
                if job.left_s <= 0:
                    return
                if time.monotonic() - saved_at > _SAVE_EVERY_S:
                    archive.save()
                    saved_at = time.monotonic()
        finally:
            faulthandler.cancel_dump_traceback_later()
            archive.save()


def _fail(task: Task, archive: Archive, error: Exception) -> None:
    task.fail(archive, reason := reason_of(error))
    print(f"{task.name}: failed: {reason}", file=sys.stderr, flush=True)

"""The parts of a check. To add one, write a function that takes a `Job`, and list it in PARTS."""

import functools
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_check import sm_sweep, studies
from gpu_check.archive import Archive, Row, Status, StoredLaunch
from gpu_check.case_study import SHAPES, Shape, compare
from gpu_check.catalogue import CATALOGUE, ROOT, Case, Split, read_catalogue
from gpu_check.libraries import import_torch
from kernelcast.errors import KernelcastError
from kernelcast.measure import (
    FULL,
    Device,
    DeviceLostError,
    Effort,
    isolated,
    measure_kernel,
    open_device,
)
from kernelcast.scaling.collecting import Plan

BUDGET_S = 400.0
"""With the time that the launch in hand may take to time out, a part stays under 8 minutes."""
SUITES = ("suite", "suite-again")
_GRACE_S = 30


@dataclass(frozen=True)
class Job:
    """What to check, and how. Tests replace the device and the commands."""

    device: str = "cuda:0"
    budget_s: float = BUDGET_S
    catalogue: Path = CATALOGUE
    effort: Effort = FULL
    open_device: Callable[..., Device] = open_device
    kernelcast: tuple[str, ...] = (sys.executable, "-m", "kernelcast")
    tests: Path = ROOT / "tests"
    shapes: tuple[Shape, ...] = SHAPES
    import_torch: Callable[[], Any] = import_torch
    sms: tuple[int, ...] | None = None
    study_sizes: Mapping[str, Sequence[int]] = field(default_factory=lambda: studies.SHORT)


def gpu_tests(job: Job, path: Path) -> Status:
    """The tests marked `gpu`. Only their files are imported, as others need further extras."""
    files = [each for each in job.tests.rglob("test_*.py") if "mark.gpu" in each.read_text()]
    command = [sys.executable, "-m", "pytest", "-q", "-ra", "-m", "gpu", "-p", "no:cacheprovider"]
    with tempfile.TemporaryFile("w+") as log:
        status = _run(job, [*command, *map(str, sorted(files))], log.fileno())
        log.seek(0)
        text = log.read().replace(f"{ROOT}/", "")
    print(text, end="", flush=True)
    archive = Archive.read(path)
    archive.files["tests.log"] = text
    archive.save()
    return "done" if status == "done" else "failed"  # tests cannot resume


def suite(name: str, job: Job, path: Path) -> Status:
    """`kernelcast bench run`, which resumes from the raw results that the archive holds."""
    archive = Archive.read(path)
    with tempfile.TemporaryDirectory() as folder:
        gpu_file, raw = Path(folder, "gpu.toml"), Path(folder, "gpu.results.jsonl")
        if stored := archive.files.get(f"{name}/{raw.name}"):
            raw.write_text(stored)
        try:
            command = [*job.kernelcast, "bench", "run", "--device", job.device, "-o", str(gpu_file)]
            return _run(job, command)
        finally:
            for each in (gpu_file, raw):
                if each.exists():
                    archive.files[f"{name}/{each.name}"] = each.read_text()
            archive.save()


def examples(split: Split, job: Job, path: Path) -> Status:
    """The catalogue's launches that have no row yet. A fault costs one, and a new process."""
    deadline = time.time() + job.budget_s
    while missing := _missing(job, Archive.read(path), split):
        if time.time() > deadline:
            return "unfinished"
        try:
            isolated(_measure_cases, job, path, missing, deadline)
        except DeviceLostError as error:
            archive = Archive.read(path)
            for case in _missing(job, archive, split)[:1]:
                _record(archive, Row(case.name, case.split, error=str(error)))
    rows = Archive.read(path).rows.values()
    return "failed" if any(row.error for row in rows if row.split == split) else "done"


def case_study(job: Job, path: Path) -> Status:
    """The case study beside cuBLAS and cuDNN, on the shapes that have no comparison yet."""
    archive, deadline = Archive.read(path), time.time() + job.budget_s
    for shape in (each for each in job.shapes if each.name not in archive.comparisons):
        if time.time() > deadline:
            return "unfinished"
        print(shape.name, file=sys.stderr, flush=True)
        found = compare(shape, job.device, job.open_device, job.import_torch)
        archive.comparisons[shape.name] = found
        archive.save()
    return "failed" if any(each.error for each in archive.comparisons.values()) else "done"


def sweep_sms(job: Job, path: Path) -> Status:
    """Some of the catalogue's launches over an 8x range of SM counts."""
    plan = Plan(
        job.device, job.sms, effort=job.effort, budget_s=job.budget_s, open_device=job.open_device
    )
    return sm_sweep.sweep(job.catalogue, plan, path)


def symbolic_studies(job: Job, path: Path) -> Status:
    """The variants of examples/symbolic: checked, forecast from other kernels, and measured."""
    opener = functools.partial(job.open_device, job.device)
    try:
        return isolated(studies.run, job.study_sizes, opener, job.budget_s, path)
    except DeviceLostError as error:
        print(f"failed: {error}", flush=True)
        return "failed"


PARTS: dict[str, Callable[[Job, Path], Status]] = {
    "tests": gpu_tests,
    **{name: functools.partial(suite, name) for name in SUITES},
    "examples-fit": functools.partial(examples, "fit"),
    "examples-held-out": functools.partial(examples, "held-out"),
    "case-study": case_study,
    "sm-sweep": sweep_sms,
    "studies": symbolic_studies,
}


def _missing(job: Job, archive: Archive, split: Split) -> list[Case]:
    return [
        case
        for case in read_catalogue(job.catalogue)
        if case.split == split
        and case.runs_on(archive.manifest.device.arch)
        and case.name not in archive.rows
        and (case.request.file.suffix != ".py" or importlib.util.find_spec("triton"))
    ]


def _measure_cases(job: Job, path: Path, cases: Sequence[Case], deadline: float) -> None:
    archive = Archive.read(path)
    with job.open_device(job.device) as device:
        for case in cases:
            try:
                stored = StoredLaunch.of(case, device.info.sms, device.info.arch)
                kernel = case.request.load(device)
                assert kernel.binary is not None
                result = measure_kernel(device, kernel, stored.launch(), job.effort)
                row = Row(case.name, case.split, archive.add_kernel(kernel.binary), stored, result)
            except DeviceLostError:
                raise
            except KernelcastError as error:
                row = Row(case.name, case.split, error=str(error))
            _record(archive, row)
            if time.time() > deadline:
                return


def _record(archive: Archive, row: Row) -> None:
    archive.rows[row.case] = row
    archive.save()
    outcome = f"failed: {row.error}"
    if result := row.measurement:
        marks = " busy" * bool(result.busy) + " throttled" * bool(result.throttled)
        outcome = f"{result.time_s * 1e6:,.1f} us{marks}"
    print(f"{row.case}: {outcome}", file=sys.stderr, flush=True)


def _run(job: Job, command: Sequence[str], output: int | None = None) -> Status:
    """When time runs out, the command is interrupted as by Ctrl-C, so that it keeps its results."""
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | {"KERNELCAST_TEST_DEVICE": job.device},
        stdout=output,
        stderr=output,
        # A shell starts background jobs with SIGINT ignored, which the command would inherit.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            return "failed" if process.wait(job.budget_s) else "done"
        except subprocess.TimeoutExpired:
            return "unfinished"
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()

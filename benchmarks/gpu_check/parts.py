"""The parts of a check, in the order of their worth. To add one, list it in PARTS."""

import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_check import calls, durations, launches, models, operators, sm_sweep, studies
from gpu_check.archive import SUITES, Archive, Status
from gpu_check.case_study import compare
from gpu_check.catalogue import ROOT, Split
from gpu_check.job import Job
from gpu_check.libraries import require_card
from gpu_check.tasks import Missing, work_through
from kernelcast.measure import isolated
from kernelcast.scaling.collecting import Plan

_GRACE_S = 5
_MARKED = re.compile(r"^(@|pytestmark = )pytest\.mark\.gpu", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    run: Callable[[Job, Path], Status]
    """It goes on from what the archive holds."""
    missing: Missing = lambda job, archive: ()
    """What it lacks although it has ended, since the catalogue may have grown."""
    spoilt: Callable[[Archive], Iterable[tuple[dict[str, Any], str]]] = lambda archive: ()
    """The table and the key of each result that failed or was disturbed, for another attempt."""


def launch_part(group: str, split: Split | None = None) -> Part:
    missing = functools.partial(launches.missing, group, split)

    def own(archive: Archive) -> list[Any]:
        rows = archive.rows.values()
        return [row for row in rows if row.group == group and split in (None, row.split)]

    def run(job: Job, path: Path) -> Status:
        launches.compile_ahead(missing(job, archive := Archive.read(path)), job, archive)
        return _status(work_through(missing, job, path), own(Archive.read(path)))

    return Part(run, missing, lambda it: [(it.rows, row.case) for row in own(it) if row.spoilt])


def torch_part(
    missing: Missing, own: Callable[[Archive], list[tuple[dict[str, Any], str]]]
) -> Part:
    """`own` gives the table and the key of each of its rows."""

    def run(job: Job, path: Path) -> Status:
        isolated(require_card, job.import_torch)
        launches.compile_ahead(missing(job, archive := Archive.read(path)), job, archive)
        whole = work_through(missing, job, path)
        return _status(whole, [table[key] for table, key in own(Archive.read(path))])

    return Part(run, missing, lambda it: [(rows, key) for rows, key in own(it) if rows[key].spoilt])


def call_part(group: str, recipes: Callable[[], Iterable[calls.Recipe]]) -> Part:
    def own(archive: Archive) -> list[tuple[dict[str, Any], str]]:
        names = [name for name, row in archive.calls.items() if row.group == group]
        tables: tuple[dict[str, Any], ...] = (archive.calls, archive.profiles)
        return [(table, name) for table in tables for name in names if name in table]

    return torch_part(functools.partial(calls.missing, recipes), own)


def gpu_tests(job: Job, path: Path) -> Status:
    """The tests marked `gpu`. Only their files are imported, as others need further extras."""
    files = [each for each in job.tests.rglob("test_*.py") if _MARKED.search(each.read_text())]
    command = [sys.executable, "-m", "pytest", "-q", "-ra", "-m", "gpu", "-p", "no:cacheprovider"]
    with tempfile.TemporaryFile("w+") as log:
        status = _run(job, [*command, *map(str, sorted(files))], log.fileno())
        log.seek(0)
        text = log.read()
    print(text, end="", flush=True)
    archive = Archive.read(path)
    archive.files["tests.log"] = text
    archive.save()
    return status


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


def case_study(job: Job, path: Path) -> Status:
    """The case study beside cuBLAS and cuDNN, on the shapes that have no comparison yet."""
    archive = Archive.read(path)
    for shape in (each for each in job.shapes if each.name not in archive.comparisons):
        if job.left_s <= 0:
            return "unfinished"
        print(shape.name, file=sys.stderr, flush=True)
        found = compare(shape, job.device, job.open_device, job.import_torch)
        archive.comparisons[shape.name] = found
        archive.save()
    return _status(True, archive.comparisons.values())


def sweep_sms(job: Job, path: Path) -> Status:
    """Some of the examples' launches over an 8x range of SM counts."""
    plan = Plan(
        job.device, job.sms, effort=job.effort, budget_s=job.left_s, open_device=job.open_device
    )
    return sm_sweep.sweep(job.catalogues, plan, path)


def symbolic_studies(job: Job, path: Path) -> Status:
    """The variants of examples/symbolic: checked, forecast from other kernels, and measured."""
    opener = functools.partial(job.open_device, job.device)
    return isolated(studies.run, job.study_sizes, opener, job.left_s, path)


PARTS: dict[str, Part] = {
    "examples-fit": launch_part("examples", "fit"),
    "examples-held-out": launch_part("examples", "held-out"),
    "unseen": launch_part("unseen"),
    "tests": Part(gpu_tests),
    "mechanisms": launch_part("mechanisms"),
    SUITES[0]: Part(functools.partial(suite, SUITES[0])),
    "durations": torch_part(
        durations.missing, lambda it: [(it.durations, n) for n in it.durations]
    ),
    "operators": call_part("operators", operators.recipes),
    "models": call_part("models", models.recipes),
    "case-study": Part(
        case_study,
        spoilt=lambda it: [(it.comparisons, n) for n, row in it.comparisons.items() if row.spoilt],
    ),
    "sm-sweep": Part(sweep_sms),
    "studies": Part(symbolic_studies),
    SUITES[1]: Part(functools.partial(suite, SUITES[1])),
}


def _status(whole: bool, rows: Iterable[Any]) -> Status:
    return "unfinished" if not whole else "failed" if any(row.error for row in rows) else "done"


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
            return "failed" if process.wait(min(job.left_s, 86400)) else "done"
        except subprocess.TimeoutExpired:
            return "unfinished"
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()

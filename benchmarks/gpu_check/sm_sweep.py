"""A short sweep over SM counts, and how well `scale` forecasts it. No clock is set."""

import importlib.util
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpu_check.archive import Archive, Status, StoredLaunch
from gpu_check.catalogue import Case, read_catalogue
from kernelcast.errors import KernelcastError
from kernelcast.launch import Buffer
from kernelcast.measure import DeviceInfo
from kernelcast.scaling.collecting import Plan, collect_subjects
from kernelcast.scaling.subjects import SweptLaunch
from kernelcast.scaling.view.swept import swept_csv

TABLE, JOURNAL = "sm-sweep/table.csv", "sm-sweep/runs.jsonl"
TARGET = 0.15
_LEAST_RANGE = 8


def sweep(catalogues: Path, plan: Plan, path: Path) -> Status:
    archive = Archive.read(path)
    info = archive.manifest.device
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "runs.jsonl")
        if JOURNAL in archive.files:
            journal.write_text(archive.files[JOURNAL])
        try:
            swept = collect_subjects(list(_subjects(catalogues, info)), info, journal, plan)
            if swept.rows:
                archive.files[TABLE] = swept_csv(swept)
        finally:
            if journal.exists():
                archive.files[JOURNAL] = journal.read_text()
            archive.save()
    for text in (*swept.failures, *swept.notes):
        print(text, flush=True)
    return "unfinished" if swept.left else "failed" if swept.failures else "done"


def score(archive: Archive) -> tuple[list[str], bool]:
    """The lines of the report, and False if a measured sweep misses the target."""
    if TABLE not in archive.files:
        return [], True
    if not importlib.util.find_spec("sklearn"):
        return ["SM sweep: not scored, since scikit-learn is not installed"], True
    from kernelcast.scaling.evaluation import evaluate
    from kernelcast.scaling.table import read_scaling_table

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "sm-sweep.csv")).write_text(archive.files[TABLE])
        try:
            table = read_scaling_table(path)
            error = evaluate(table).time_mape
        except KernelcastError as cause:
            return [f"SM sweep: not scored: {str(cause).replace(f'{folder}/', '')}"], True
    counts = [run.setting["sms"] for run in table.runs]
    line = f"SM sweep, {min(counts):g} to {max(counts):g} SMs: {error:.1%} time error"
    if table.simulated:
        return [f"{line} on simulated times, which is not accuracy"], True
    if max(counts) < _LEAST_RANGE * min(counts):
        return [f"{line}; the target needs a range of {_LEAST_RANGE}x"], True
    verdict = "met" if error <= TARGET else "MISSED"
    return [f"{line}, each application left out (target {TARGET:.0%}: {verdict})"], error <= TARGET


def _subjects(catalogues: Path, info: DeviceInfo) -> Iterator[SweptLaunch]:
    """The middle and the largest launch, by bytes, of each CUDA kernel that may be fitted on."""

    def size_bytes(case: Case) -> int:
        arguments = case.launch(info.sms).arguments
        return sum(each.size_bytes for each in arguments if isinstance(each, Buffer))

    cases = (
        case
        for case in read_catalogue("examples", catalogues)
        if case.split == "fit" and case.runs_on(info.arch) and case.entry.file.suffix == ".cu"
    )
    for _, alike in itertools.groupby(cases, lambda case: case.entry.kernel):
        ordered = sorted(alike, key=size_bytes)
        for case in (ordered[n] for n in sorted({len(ordered) // 2, len(ordered) - 1})):
            binary = case.binary(info)
            launch = StoredLaunch.of(case, info.sms, info.arch).launch()
            yield SweptLaunch(f"{case.entry.file.stem}/{case.name}", binary, launch)

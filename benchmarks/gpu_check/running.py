"""Runs parts of a check into an archive, and says where each stands."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import kernelcast
from gpu_check import case_study, sm_sweep, studies
from gpu_check.agreement import compare_suites
from gpu_check.archive import FORMAT_VERSION, Archive, Manifest, PartRun, Status
from gpu_check.catalogue import ROOT
from gpu_check.parts import PARTS, SUITES, Job
from kernelcast.errors import KernelcastError
from kernelcast.measure import DeviceInfo, is_busy, isolated
from kernelcast.views.layout import table

_MOST_ROUNDS = 10


def check(job: Job, parts: Sequence[str], path: Path | None = None) -> bool:
    """Run each named part once or, with none named, all to their end. True if all are done."""
    info = isolated(_idle_card, job)
    path = (path or _default_path(info)).absolute()
    _open_archive(path, info)
    statuses = []
    try:
        for name in parts or PARTS:
            for _ in range(1 if parts else _MOST_ROUNDS):
                if (status := _run_part(name, job, path, info)) != "unfinished":
                    break
            statuses.append(status)
    finally:
        print(*summary(Archive.read(path)), sep="\n", flush=True)
    return all(status == "done" for status in statuses)


def summary(archive: Archive) -> list[str]:
    runs, rows = archive.manifest.parts, archive.rows.values()
    cells = [
        (name, runs[name].status, f"{runs[name].seconds:.0f} s")
        if name in runs
        else (name, "not run", "")
        for name in PARTS
    ]
    results = [row.measurement for row in rows if row.measurement]
    verb = "simulated" if archive.manifest.device.simulated else "measured"
    lines = [
        f"\n{archive.path}: {archive.manifest.device.name}, {archive.path.stat().st_size:,} bytes",
        *table(cells, indent="  "),
        f"Launches: {len(results)} {verb}, "
        f"{sum(each.disturbed for each in results)} of them busy or throttled; "
        f"{len(rows) - len(results)} failed",
    ]
    if agreement := compare_suites(archive):
        lines += agreement.lines()
    if archive.comparisons:
        lines.append(f"Case study, {verb}:")
        lines += (line for each in archive.comparisons.values() for line in case_study.lines(each))
    return lines + sm_sweep.score(archive)[0] + studies.score(archive)[0]


def _idle_card(job: Job) -> DeviceInfo:
    with job.open_device(job.device) as device:
        if device.info.backend != "cuda":
            raise KernelcastError("gpu-check needs an NVIDIA card; give --device cuda:N")
        if is_busy(device):
            raise KernelcastError(f"another process is using {job.device}; wait until it is idle")
        return device.info


def _default_path(info: DeviceInfo) -> Path:
    if info.simulated:
        raise KernelcastError("simulated times do not belong in measurements/; give --archive")
    name = "-".join(re.findall(r"[a-z0-9]+", info.name.lower())).removeprefix("nvidia-")
    return ROOT / "measurements" / f"{name}.zip"


def _open_archive(path: Path, info: DeviceInfo) -> None:
    if not path.exists():
        Archive(path, Manifest(FORMAT_VERSION, kernelcast.__version__, info)).save()
    stored = Archive.read(path).manifest.device
    if (stored.name, stored.sms, stored.simulated) != (info.name, info.sms, info.simulated):
        raise KernelcastError(
            f"{path} is of another device ({stored.name}, {stored.sms} SMs); give another ARCHIVE="
        )


def _run_part(name: str, job: Job, path: Path, info: DeviceInfo) -> Status:
    print(f"== {name}", flush=True)
    archive = Archive.read(path)
    last = archive.manifest.parts.get(name)
    if name in SUITES and last:
        if last.status == "done":
            return "done"
        if (last.device_uuid, last.driver) != (info.uuid, info.driver):
            print("Its first points were measured on another card or driver, so it starts over.")
            archive.files.pop(f"{name}/gpu.results.jsonl", None)
    if name.startswith("examples"):
        _forget_spoilt_rows(archive, name.removeprefix("examples-"))
    if name == "case-study" and last and last.status != "unfinished":
        archive.comparisons = {
            shape: each
            for shape, each in archive.comparisons.items()
            if not (each.error or each.skipped or each.busy)
        }
    archive.save()
    status: Status = "unfinished"
    start_s = time.monotonic()
    try:
        status = PARTS[name](job, path)
    finally:
        ended = datetime.now(UTC).isoformat(timespec="seconds")
        run = PartRun(status, ended, time.monotonic() - start_s, info.uuid, info.driver)
        archive = Archive.read(path)
        archive.manifest = replace(archive.manifest, parts={**archive.manifest.parts, name: run})
        archive.save()
    return status


def _forget_spoilt_rows(archive: Archive, split: str) -> None:
    """Once a part has reached its end, a new run retries its failed and disturbed launches."""
    last = archive.manifest.parts.get(f"examples-{split}")
    if last and last.status != "unfinished":
        archive.rows = {
            name: row
            for name, row in archive.rows.items()
            if row.split != split or (row.measurement and not row.measurement.disturbed)
        }

"""Captures the steps of the models' tables, many to a process, into a launch file for each."""

import hashlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from downloads import package

from kernelcast import load_gpu
from kernelcast.capture import capture
from kernelcast.launch_files import (
    LaunchFile,
    LibraryEntry,
    compact_order,
    expand_order,
    read_launch_file,
    write_launch_file,
)
from kernelcast.launch_files.order import MARKS
from kernelcast.support.executor import run_tasks
from kernelcast.support.workers import Crash

_MARK = 7919
"""As in model_steps.py."""
_MOST_TOGETHER = 10
_COMMON = """
    torchvision==0.29.1 safetensors==0.8.0 regex==2026.12.32 tqdm==4.70.2 requests==2.34.2
    urllib3==2.8.1 idna==3.22 certifi==2026.10.19.post1 charset-normalizer==3.5.3
"""
_PACKAGES = {
    "transformers": "transformers==4.38.1 tokenizers==0.15.2 huggingface-hub==0.24.7",
    "energy": "transformers==4.51.3 tokenizers==0.21.1 huggingface-hub==0.30.2",
    "timm infer": "timm==1.0.22 huggingface-hub==0.30.2",
    "timm train": "timm==0.6.13 huggingface-hub==0.24.7",
}
"""The releases that the authors pin, or that are of their tables' dates."""


class Job(NamedTuple):
    table: str
    arch: str
    card: str
    """Any of that architecture."""
    settings: tuple[tuple[str, str], ...]

    @property
    def packages(self) -> str:
        return self.table + f" {dict(self.settings).get('mode')}" * (self.table == "timm")

    def path(self, folder: Path) -> Path:
        key = hashlib.sha256(repr((self.table, self.arch, self.settings)).encode()).hexdigest()
        return folder / f"{dict(self.settings)['model']}.{key[:10]}.toml"


def job_of(table: str, row: dict[str, str], keys: str) -> Job:
    settings = tuple((key, row[key]) for key in keys.split())
    return Job(table, load_gpu(row["card"]).arch, row["card"], settings)


def python_path(packages: str) -> str:
    return os.pathsep.join(str(package(x)) for x in f"{_PACKAGES[packages]} {_COMMON}".split())


def capture_all(jobs: Iterable[Job], folder: Path, processes: int | None = None) -> None:
    """Those that `folder` lacks. One that fails leaves its reason in a `.failed` file."""
    folder.mkdir(parents=True, exist_ok=True)
    groups: dict[object, list[Job]] = defaultdict(list)
    for path, job in {each.path(folder): each for each in jobs}.items():
        if not (path.exists() or path.with_suffix(".failed").exists()):
            alone = ("option", "fusion") in job.settings and path
            groups[job.packages, job.arch, alone].append(job)
    batches = [
        (group[start : start + _MOST_TOGETHER], folder, python_path(group[0].packages))
        for group in groups.values()
        for start in range(0, len(group), _MOST_TOGETHER)
    ]
    for done, (_, result) in enumerate(run_tasks(_capture, batches, processes), 1):
        print(f"Captured {done} of {len(batches)} groups of models", file=sys.stderr)
        if isinstance(result, Crash):
            print(result, file=sys.stderr)


def _capture(batch: tuple[Sequence[Job], Path, str]) -> None:
    jobs, folder, packages = batch
    whole, listed, failures = (
        jobs[0].path(folder).with_suffix(f".{each}") for each in ("all.toml", "jobs", "failures")
    )
    listed.write_text(json.dumps([(job.table, dict(job.settings)) for job in jobs]))
    script = sys.executable, "-P", Path(__file__).with_name("model_steps.py"), listed, failures
    command = ["env", f"PYTHONPATH={packages}", "HF_HUB_OFFLINE=1", *script]
    capture(command, jobs[0].card, whole, range_name="step")
    failed = {int(number): text for number, text in json.loads(failures.read_text()).items()}
    for number, content in _steps(read_launch_file(whole)):
        if number not in failed:
            write_launch_file(jobs[number].path(folder), content)
    for number, text in failed.items():
        jobs[number].path(folder).with_suffix(".failed").write_text(text)
    for each in (whole, listed, failures):
        each.unlink()


def _steps(whole: LaunchFile) -> Iterator[tuple[int, LaunchFile]]:
    names = [*(each.name for each in (*whole.launches, *whole.copies)), *MARKS]
    text = whole.order or " ".join(each.name for each in whole.launches)
    order = expand_order(text, {name: [n] for n, name in enumerate(names)}, int)
    starts = {
        each.name: each.writes[0].shape[1] - 1
        for each in whole.launches
        if isinstance(each, LibraryEntry) and each.kind == "fill"
        if each.writes[0].shape[:1] == (_MARK,)
    }
    steps: dict[int, list[str]] = {}
    for name in map(names.__getitem__, order):
        if name in starts:
            own = steps[starts[name]] = []
        else:
            own.append(name)
    for number, own in steps.items():
        used, own = set(own), own[: len(own) - (own[-1:] == ["|"])]
        launches = tuple(each for each in whole.launches if each.name in used)
        copies = tuple(each for each in whole.copies if each.name in used)
        has_kernels = not all(isinstance(each, LibraryEntry) for each in launches)
        parts = {"launches": launches, "copies": copies, "order": compact_order(own)}
        buffers = whole.buffers if has_kernels else {}
        yield number, replace(whole, **parts, buffers=buffers, card=None, peak_memory_bytes=None)

"""A short form of the symbolic studies, on the CUDA back end."""

import importlib.util
import runpy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from symbolic_studies import EXAMPLES, SIZES, TARGETS, Point, Sizes, overlaps, report, run_study

from gpu_check.archive import Archive, Status
from gpu_check.records import from_json, to_json
from kernelcast.errors import KernelcastError
from kernelcast.measure import Device
from kernelcast.symbolic.records import KernelCase
from kernelcast.symbolic.times import run_case

SHORT: Sizes = SIZES["gpu"]
_FOLDER = "studies/"
_ROUNDS = 3
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Outcome:
    study: str
    points: tuple[Point, ...] = ()
    skipped: str | None = None
    error: str | None = None


def run(sizes: Sizes, opener: Callable[[], Device], budget_s: float, path: Path) -> Status:
    """The studies that have no points yet."""
    archive, deadline = Archive.read(path), time.time() + budget_s
    done = {each.study for each in outcomes(archive) if each.points}
    for name in (each for each in sizes if each not in done):
        if time.time() > deadline:
            return "unfinished"
        outcome = Outcome(name, skipped="loopy is not installed")
        if importlib.util.find_spec("loopy"):
            try:
                with opener() as device:
                    if not device.info.simulated:
                        check_results(name, device)
                    points = run_study(name, sizes[name], device, overlaps(name, "gpu"), _ROUNDS)
                outcome = Outcome(name, tuple(points))
            except Exception as error:
                outcome = Outcome(name, error=f"{type(error).__name__}: {error}")
        archive.files[f"{_FOLDER}{name}.json"] = to_json(outcome) + "\n"
        archive.save()
    return "failed" if any(each.error for each in outcomes(archive)) else "done"


def check_results(name: str, device: Device) -> None:
    """Each variant of a study against NumPy, on a small problem."""
    study = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    size = 3 * study["STEP"]
    inputs, expected = study["reference"](size, np.random.default_rng(0))
    for variant, build in study["VARIANTS"].items():
        found = run_case(KernelCase(variant, build(), {study["SIZE"]: size}), device, inputs)
        for array, values in expected.items():
            if not np.allclose(found[array], values, rtol=0, atol=_TOLERANCE * abs(values).max()):
                raise KernelcastError(f"'{array}' of {name} {variant} differs from NumPy's")


def outcomes(archive: Archive) -> list[Outcome]:
    texts = (text for name, text in sorted(archive.files.items()) if name.startswith(_FOLDER))
    try:
        return [from_json(Outcome, text) for text in texts]
    except (ValueError, TypeError) as error:
        raise KernelcastError(f"{archive.path} has a damaged study: {error}") from error


def score(archive: Archive) -> tuple[list[str], bool]:
    """The lines of the report, and False if the three studies were measured and miss the target."""
    found = outcomes(archive)
    lines = [
        f"Study {each.study}: " + (f"failed: {each.error}" if each.error else f"skipped: {cause}")
        for each in found
        if (cause := each.error or each.skipped)
    ]
    if not (points := [point for each in found for point in each.points]):
        return lines, True
    simulated = archive.manifest.device.simulated
    whole = {point.study for point in points} == set(SHORT)
    scored, met = report(points, TARGETS["gpu"] if whole and not simulated else None)
    source = "on simulated times, which is not accuracy" if simulated else "measured"
    return [f"Symbolic studies, {source}:", *scored, *lines], met

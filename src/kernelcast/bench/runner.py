"""Runs the suite on a device, keeping each result as it comes."""

import contextlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from kernelcast.bench import fine_chase
from kernelcast.bench.inference.calibration import Calibration, calibrate
from kernelcast.bench.points import measure_idle, measure_point
from kernelcast.bench.results import Failure, Point, Results, ResultsHeader, ResultStore
from kernelcast.bench.suite import Case, SuiteTarget, plan
from kernelcast.bench.suite.target import cuda_only
from kernelcast.bench.workspace import Workspace, memory_budget_bytes
from kernelcast.errors import CompileError, LaunchError
from kernelcast.measure import Device, DeviceError, DeviceLostError, open_device

_AS_REPORTED = (
    *("backend", "name", "vendor", "driver", "sms", "core_mhz", "uuid", "mem_mhz"),
    *("memory_bytes", "l2_bytes", "power_limit_w", "simulated"),
)


def calibrate_device(
    device: str,
    results_path: str | Path,
    quick: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """Run the suite on `cuda:N` or `opencl:N`, and infer a GPU file's figures.

    Raw results go to `results_path` as they come, and a run resumes from those already there.
    """
    with open_device(device) as opened:
        results = run_suite(opened, Path(results_path), quick, progress)
    return calibrate(results)


def run_suite(
    device: Device,
    results_path: Path,
    quick: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Measure every point that `results_path` lacks, or has only as failed or disturbed.

    A point that fails is recorded with its reason, and the run goes on. A kernel that faults or
    hangs ends it with `DeviceLostError`; the next run leaves that kernel out. `progress` takes
    the points done and the points in all.
    """
    store = ResultStore(results_path, _header(device, quick))
    target = SuiteTarget(device.info, memory_budget_bytes(device), quick)
    entries = plan(target)
    entries.append(
        fine_chase.CASE if target.cuda else cuda_only(fine_chase.BENCHMARK, "cycle counter")
    )
    fatal_kernels = {
        entry.kernel for entry in entries if isinstance(entry, Case) and _was_fatal(store, entry)
    }
    with contextlib.closing(Workspace(device, target)) as workspace:
        idle_w = _idle_w(workspace, store)
        for done, entry in enumerate(entries):
            if progress:
                progress(done, len(entries))
            earlier = store.find(entry.benchmark, entry.parameters)
            if isinstance(entry, Failure):
                if entry != earlier:
                    store.add(entry)
            elif isinstance(earlier, Point) and not earlier.disturbed:
                continue
            elif entry.kernel not in fatal_kernels:
                _attempt(workspace, store, entry, idle_w)
            elif earlier is None:
                store.add(_failure(entry, f"not run, since {entry.kernel} faulted or hung before"))
    if progress:
        progress(len(entries), len(entries))
    return store.results


def _header(device: Device, quick: bool) -> ResultsHeader:
    info = device.info
    return ResultsHeader(
        **{name: getattr(info, name) for name in _AS_REPORTED},
        arch=info.arch or info.kind,
        warp_size=info.warp_threads or 32,
        quick=quick,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _was_fatal(store: ResultStore, case: Case) -> bool:
    earlier = store.find(case.benchmark, case.parameters)
    return isinstance(earlier, Failure) and earlier.fatal


def _idle_w(workspace: Workspace, store: ResultStore) -> float | None:
    point = store.find("idle", {})
    if not isinstance(point, Point) or point.disturbed:
        store.add(point := measure_idle(workspace))
    return None if point.disturbed else point.power_w


def _attempt(workspace: Workspace, store: ResultStore, case: Case, idle_w: float | None) -> None:
    try:
        if case is fine_chase.CASE:
            store.add(fine_chase.search_geometry(workspace, store))
        else:
            store.add(measure_point(workspace, case, idle_w))
    except DeviceLostError as error:
        store.add(_failure(case, str(error), fatal=True))
        raise DeviceLostError(
            f"the {case.benchmark} benchmark lost the device: {error}\nFinished results are in "
            f"{store.path}. Run the same command again to go on without that kernel."
        ) from error
    except (DeviceError, CompileError, LaunchError) as error:
        store.add(_failure(case, str(error)))


def _failure(case: Case, reason: str, fatal: bool = False) -> Failure:
    return Failure(case.benchmark, case.parameters, "failed", reason, fatal)

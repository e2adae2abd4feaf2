"""Reading the base runs that forecasts start from: table rows, profiler exports or a log."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.profiles import Decimal, GpuLog, Profile, ProfiledKernel, read_profile
from kernelcast.profiles.logs import mean_where
from kernelcast.scaling.equivalents import (
    implied_time_s,
    kernel_counters,
    log_counters,
    working_samples,
)
from kernelcast.scaling.records import AXES, BaseRuns, HardwareSetting, Run
from kernelcast.scaling.table import median_run, named, table_rows
from kernelcast.support.tables import DELIMITERS, column_key, read_table, split_cells, stream_lines

_HEADER_WITHIN_LINES = 100
_NVPROF_COLUMNS = {"invocations", "stream"}


def read_runs(
    paths: str | Path | Sequence[str | Path],
    *,
    kernel: str | None = None,
    setting: HardwareSetting | None = None,
    time_s: float | None = None,
    power_w: float | None = None,
    decimal: Decimal | None = None,
) -> BaseRuns:
    """The base runs in tables, or in the exports and logs of one program.

    Of a kernel's rows in a table, the one at `setting` is taken, or else the highest. Elsewhere
    `setting`, `time_s` and `power_w` supply or replace what the files say. `kernel` keeps the
    kernel of that name or, failing that, those whose names hold it.
    """
    files = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    setting = dict(setting or {})
    if unknown := setting.keys() - set(AXES):
        raise KernelcastError(f"{named(sorted(unknown))} is no setting; use {', '.join(AXES)}")
    for name, value in {**setting, "the time": time_s, "the power": power_w}.items():
        if value is not None and not 0 < value < math.inf:
            raise KernelcastError(f"{name} is {value:g}; it must be above 0")
    tables = [file for file in files if _is_table(file)]
    if tables and len(tables) < len(files):
        raise KernelcastError(
            f"{tables[0]} is a table and cannot be joined with exports; give them separately"
        )
    if tables:
        read = _from_tables(tables, kernel, setting)
    else:
        read = _from_profile(read_profile(files, decimal=decimal), files[0].stem, kernel)
    if time_s and len(read.runs) > 1:
        names = named(run.kernel for run in read.runs)
        raise KernelcastError(f"one time cannot be that of {names}; choose one with --kernel")
    runs = (
        replace(
            run,
            setting={**run.setting, **setting},
            time_s=time_s or run.time_s,
            power_w=power_w or run.power_w,
        )
        for run in read.runs
    )
    return replace(read, runs=tuple(runs))


def setting_text(setting: HardwareSetting) -> str:
    """As `--to` takes it."""
    return ",".join(f"{axis}={setting[axis]:g}" for axis in AXES if axis in setting)


def _is_table(path: Path) -> bool:
    for line in itertools.islice(stream_lines(path), _HEADER_WITHIN_LINES):
        for delimiter in DELIMITERS:
            keys = set(map(column_key, split_cells(line.strip("\r\n"), delimiter)))
            if "kernel" in keys and len(keys) > 1:
                return not keys & _NVPROF_COLUMNS
    return False


def _chosen(runs: Sequence[Run], kernel: str | None) -> list[Run]:
    if kernel is None:
        return list(runs)
    chosen = [run for run in runs if run.kernel == kernel] or [
        run for run in runs if kernel.casefold() in run.kernel.casefold()
    ]
    if not chosen:
        names = named(dict.fromkeys(run.kernel for run in runs))
        raise KernelcastError(f"no kernel's name holds '{kernel}'; there are {names}")
    return chosen


def _from_tables(paths: Sequence[Path], kernel: str | None, setting: HardwareSetting) -> BaseRuns:
    read = [table_rows(read_table(path, "kernel")) for path in paths]
    if not (rows := [run for table in read for run in table.runs]):
        raise KernelcastError(f"{paths[0]} has no runs under its header")
    notes = [note for table in read for note in table.notes]
    matching: dict[str, list[Run]] = {}
    for run in _chosen(rows, kernel):
        found = matching.setdefault(run.kernel, [])
        if all(run.setting.get(axis, value) == value for axis, value in setting.items()):
            found.append(run)
    if absent := [name for name, found in matching.items() if not found]:
        raise KernelcastError(
            f"no base row at {setting_text(setting)} for {named(absent)}; choose a setting that "
            "the table has, or another kernel with --kernel"
        )
    runs, repeated = [], []
    for name, found in matching.items():
        highest = max(found, key=_height).setting
        repeats = [run for run in found if run.setting == highest]
        runs.append(median_run(repeats))
        repeated += [name] * (len(repeats) > 1)
    top = max(runs, key=_height).setting
    if lower := [run.kernel for run in runs if run.setting != top]:
        notes.append(f"no row at {setting_text(top)} for {named(lower)}; the highest is the base")
    if repeated:
        notes.append(f"the base is the median of repeated runs for {named(repeated)}")
    return BaseRuns(tuple(runs), any(table.simulated for table in read), tuple(notes))


def _height(run: Run) -> tuple[float, ...]:
    return math.prod(run.setting.values()), *(run.setting.get(axis, 0) for axis in AXES)


def _from_profile(profile: Profile, name: str, kernel: str | None) -> BaseRuns:
    notes = list(profile.notes)
    log = profile.log.busiest if profile.log else None
    if not profile.kernels:
        if log is None:
            raise KernelcastError("the export holds no kernels; profile a run that launches one")
        return BaseRuns((_from_log(log, kernel or name),), False, tuple(notes))
    shapes = defaultdict(list)
    for launch in profile.kernels:
        shapes[launch.name, launch.grid, launch.block].append(launch)
    sizes = Counter(name for name, _, _ in shapes)
    logged = log_counters(log) if log else {}
    runs = []
    for (title, grid, block), launches in shapes.items():
        launch = _median_launch(launches)
        if launch.time_s is None and (time_s := implied_time_s(launch)):
            launch = replace(launch, time_s=time_s)
            notes.append("the export has no duration; transactions over their throughput give one")
        runs.append(
            Run(
                kernel=f"{title} <<<{grid}, {block}>>>" if sizes[title] > 1 else title,
                setting=_clocks(launch.core_mhz, launch.mem_mhz),
                time_s=launch.time_s,
                power_w=launch.power_w,
                counters=logged | kernel_counters(launch, profile.profiler),
            )
        )
    if len(shapes) < len(profile.kernels):
        notes.append("of a kernel's launches of one size, the one with the median time is the base")
    if logged:
        notes.append("counters that only the log has are the whole program's, not each kernel's")
    return BaseRuns(tuple(_chosen(runs, kernel)), False, tuple(dict.fromkeys(notes)))


def _median_launch(launches: Sequence[ProfiledKernel]) -> ProfiledKernel:
    most = max(len(launch.metrics) for launch in launches)
    counted = [launch for launch in launches if len(launch.metrics) == most]
    timed = [launch for launch in counted if launch.time_s] or counted
    return sorted(timed, key=lambda launch: launch.time_s or 0)[len(timed) // 2]


def _from_log(log: GpuLog, name: str) -> Run:
    """A log does not say how long the program ran."""
    working = working_samples(log)
    if not any(working):
        raise KernelcastError("the GPU is idle throughout the log; record while the program runs")
    power_w = mean_where(log.power_w, working)
    return Run(name, _clocks(log.core_mhz, log.mem_mhz), None, power_w, log_counters(log))


def _clocks(core_mhz: float | None, mem_mhz: float | None) -> HardwareSetting:
    clocks = {"core_mhz": core_mhz, "mem_mhz": mem_mhz}
    return {axis: float(round(mhz)) for axis, mhz in clocks.items() if mhz}

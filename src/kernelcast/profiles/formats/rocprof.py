"""AMD's CSV files: those of rocprof, rocprofv2, rocprofv3 and rocprof-compute (Omniperf)."""

import re
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal

from kernelcast.profiles.launches import ProfiledRow
from kernelcast.profiles.source import ExportFile, Format, HeaderLine

_NAME = ("kernel_name", "kernelname")
_NOT_COUNTERS = re.compile(
    r"(index|kernel_?name|kind|grd|wgr|lds|scr|fbar|sig|obj|[pt]id|\w+_id|queue_index|wave_size"
    r"|\w*[vs]gpr(_count)?|(grid|workgroup)_size\w*|\w+_per_work\w+|\w+_segment_size"
    r"|lds_block_size|scratch_size|\w+_timestamp|(dispatch|begin|end|complete|duration)ns"
    r"|unnamed|)(_\d+)?"
)
_ROUNDED = (
    "its timestamps were rounded, as a spreadsheet does when it saves them; "
    "use the file that the profiler wrote"
)


def _launch_maker(source: ExportFile) -> Callable[[Sequence[str]], ProfiledRow]:
    header, integer = source.header, source.numbers.integer
    cell = header.cell
    name, dispatch = cell(*_NAME), cell("dispatch_id", "index", "correlation_id")
    start, end = cell("start_timestamp", "beginns"), cell("end_timestamp", "endns")
    duration, registers = cell("durationns"), cell("arch_vgpr", "vgpr_count", "vgpr")
    shared = cell("lds_per_workgroup", "lds_block_size", "group_segment_size", "lds")
    grid, block = (
        [cell(f"{key}_{axis}") for axis in "xyz"] if header.has(f"{key}_x") else [cell(key, old)]
        for key, old in (("grid_size", "grd"), ("workgroup_size", "wgr"))
    )

    def make(row: Sequence[str]) -> ProfiledRow:
        launch = ProfiledRow(sys.intern(name(row)), dispatch=integer(dispatch(row)))
        launch.block = source.shape(*[size(row) for size in block])
        launch.grid = source.shape(*[size(row) for size in grid], per=launch.block)
        launch.registers, launch.shared_bytes = integer(registers(row)), integer(shared(row))
        if (time_ns := integer(duration(row))) and time_ns > 0:
            launch.time_s = time_ns / 1e9
        elif start(row) or end(row):
            launch.time_s, launch.time_reason = _elapsed(source, start(row), end(row))
        source.export.launches.append(launch)
        return launch

    return make


def _elapsed(source: ExportFile, start: str, end: str) -> tuple[float | None, str | None]:
    """Seconds between two timestamps, which have too many digits for a float."""
    if start.isdecimal() and end.isdecimal() and len(start) + len(end) < 100:
        time_ns, step_ns = int(end) - int(start), 1
    else:
        first, last = source.numbers.plain(start, True), source.numbers.plain(end, True)
        if first is None or last is None:
            return None, "its timestamps are not numbers"
        time_ns = round(Decimal(last) - Decimal(first))
        # Trailing zeros are dropped, so the longer of the two shows how many digits were kept.
        step_ns = 10 ** max(0, min(int(Decimal(t).as_tuple().exponent) for t in (first, last)))
    if step_ns > 1 and step_ns * 100 > time_ns:
        return None, _ROUNDED
    if time_ns <= 0:
        return None, "its end timestamp is not after its start"
    return time_ns / 1e9, None


def _read_dispatches(source: ExportFile) -> None:
    """A row for each launch, with a column for each counter."""
    header, make, value = source.header, _launch_maker(source), source.numbers.value
    name = header.cell(*_NAME)
    columns = [
        (at, header.cells[at])
        for at, key in enumerate(header.keys)
        if not _NOT_COUNTERS.fullmatch(key)
    ]
    for row in source.rows():
        if name(row):
            launch = make(row)
            for at, counter in columns:
                source.put(launch, counter, value(row[at]))


def _read_counter_rows(source: ExportFile) -> None:
    """A row for each counter of each launch, or for each hardware instance of the counter."""
    cell, make = source.header.cell, _launch_maker(source)
    name, counter, text = cell(*_NAME), cell("counter_name"), cell("counter_value")
    process, dispatch = cell("process_id"), cell("dispatch_id", "correlation_id")
    processes: dict[str, dict[int | None, ProfiledRow]] = {}
    for row in source.rows():
        if not name(row):
            continue
        launches = processes.setdefault(process(row), {})
        launch = launches.get(source.numbers.integer(dispatch(row)))
        if launch is None or launch.name != name(row):
            launch = make(row)
            launches[launch.dispatch] = launch
        if (value := source.numbers.value(text(row))) is not None:
            before = 0.0 if launch.metrics is None else launch.metrics.get(counter(row), 0.0)
            source.put(launch, counter(row), before + value)


def _read_stats(source: ExportFile) -> None:
    cell, numbers = source.header.cell, source.numbers
    name, count, mean, share = cell("name"), cell("calls"), cell("averagens"), cell("percentage")
    total = cell("totaldurationns")
    source.export.summary = True
    for row in source.rows():
        numbers.value(share(row))  # It shows the file's decimal mark.
        calls = numbers.integer(count(row))
        if calls and name(row) not in ("Total", "TOTAL"):  # A spreadsheet's sum.
            time_ns = numbers.value(mean(row), True) or (numbers.integer(total(row)) or 0) / calls
            launch = ProfiledRow(name(row), calls, time_s=time_ns / 1e9 if time_ns > 0 else None)
            source.export.launches.append(launch)


def _having(*keys: str) -> Callable[[HeaderLine], bool]:
    return lambda header: header.has(*keys)


_STATS = ("name", "calls", "totaldurationns")
_COUNTER_ROWS = _having("kernel_name", "counter_name", "counter_value")
_TRACE = _having("kernel_name", "start_timestamp", "grid_size_x")
_COMPUTE = _having("kernel_name", "dispatch_id")
FORMATS = (
    Format("rocprofv3 counter collection", "rocprofv3", _COUNTER_ROWS, _read_counter_rows),
    Format("rocprofv3 kernel trace", "rocprofv3", _TRACE, _read_dispatches),
    Format("rocprof-compute CSV", "rocprof-compute", _COMPUTE, _read_dispatches),
    Format("rocprof results", "rocprof", _having("kernelname", "index"), _read_dispatches),
    Format("rocprofv3 stats", "rocprofv3", _having(*_STATS, "minns"), _read_stats),
    Format("rocprof stats", "rocprof", _having(*_STATS), _read_stats),
)

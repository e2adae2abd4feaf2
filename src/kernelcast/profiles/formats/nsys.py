"""The CSV of `nsys stats`, for the reports `cuda_gpu_trace` and `cuda_gpu_kern_sum`."""

import re
import sys

from kernelcast.profiles.launches import ProfiledRow
from kernelcast.profiles.source import ExportFile, Format


def _read(source: ExportFile) -> None:
    cell, numbers = source.header.cell, source.numbers
    name, calls, device = cell("name"), cell("instances"), cell("device")
    time, registers = cell("duration_ns", "avg_ns"), cell("reg_trd")
    grid, block = ([cell(what + axis) for axis in "xyz"] for what in ("grd", "blk"))
    source.export.summary = source.header.has("instances")
    for row in source.rows():
        time_ns = numbers.value(time(row), whole=True)
        if time_ns and not name(row).startswith("["):
            launch = ProfiledRow(sys.intern(name(row)), numbers.integer(calls(row)) or 1)
            launch.time_s, launch.registers = time_ns / 1e9, numbers.integer(registers(row))
            launch.grid = source.shape(*[size(row) for size in grid])
            launch.block = source.shape(*[size(row) for size in block])
            source.export.launches.append(launch)
            if device(row):
                source.export.devices.add(re.sub(r" \(\d+\)$", "", device(row)))


FORMATS = (
    Format("nsys trace", None, lambda header: header.has("duration_ns", "grdx", "name"), _read),
    Format("nsys summary", None, lambda header: header.has("avg_ns", "instances", "name"), _read),
)

"""How long the kernels of captured programs take to trace and time."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from kernelcast.accuracy.suite.traced import measured_launches
from kernelcast.errors import KernelcastError
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.workload.launches import Launches


def public_times(captures: Path, table: Path, where: Sequence[str]) -> dict[tuple[str, str], float]:
    """By program and kernel, one run on the card of its first row. A refusal takes time too."""
    times_s = {}
    for each in measured_launches(captures, table, where=where):
        if (key := (each.measured.program, each.measured.name)) in times_s:
            continue
        launches = Launches(each.workload, each.gpu.sms)
        variant = launches.only_variant(launches.running[0], each.gpu.arch)
        start = time.perf_counter()
        try:
            forecast_launch(variant.binary, variant.launch, each.gpu)
        except KernelcastError as error:
            print(f"note: {key[0]} was refused: {error}", file=sys.stderr)
        times_s[key] = time.perf_counter() - start
    if not times_s:
        raise KernelcastError(f"no row of {table} has a launch in {captures}")
    return times_s

"""From a file and a launch as the user gives them, to a measurement on a real device."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.launch import CacheState
from kernelcast.measure import FULL, QUICK, Device, Effort, Measurement, isolated, open_device
from kernelcast.measure.code import check_language
from kernelcast.measure.sequence import measure_workload
from kernelcast.toolchain import DEFAULT_CUDA
from kernelcast.workload.inputs import Input, read_workload
from kernelcast.workload.notation import GivenArgument, Settings, Shape
from kernelcast.workload.record import Workload


def measure_launch(
    file: Input,
    device: str | Device,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    kernel: str | None = None,
    shared_bytes: int | str = 0,
    cluster: Shape = 1,
    defines: Settings | None = None,
    include_dirs: Iterable[str | Path] = (),
    flags: Iterable[str] = (),
    cuda: int = DEFAULT_CUDA,
    variables: Settings | None = None,
    cache: CacheState | None = None,
    quick: bool = False,
    timeout_s: float = FULL.timeout_s,
) -> Measurement:
    """Run a launch on a real device, and measure its time, power and energy.

    The launch is given as to `predict`; on OpenCL, `file` is OpenCL C. A `device` such as
    `"cuda:0"` is used in a child process, so a kernel that faults or hangs raises `DeviceLostError`
    and harms nothing. An open `Device` is used in this process. `quick` takes few samples and
    leaves power out. A launch file that holds a sequence gives a `SequenceMeasurement`.
    """
    if not 0 < timeout_s < math.inf:
        raise KernelcastError(f"--timeout must be a positive number of seconds, not {timeout_s}")
    workload = read_workload(
        file,
        grid,
        block,
        args,
        kernel=kernel,
        shared_bytes=shared_bytes,
        cluster=cluster,
        defines=defines,
        include_dirs=include_dirs,
        flags=flags,
        cuda=cuda,
        variables=variables,
        cache=cache,
    )
    workload.require_grids()
    effort = replace(QUICK if quick else FULL, timeout_s=timeout_s)
    if not isinstance(device, str):
        return measure_workload(device, workload, effort)
    kind = device.lower().partition(":")[0]
    if not workload.stored and kind in ("cuda", "opencl"):  # said even where there is no device
        check_language(workload.kernels[0], on_cuda=kind == "cuda")
    return isolated(_open_and_measure, device, workload, effort)


def _open_and_measure(name: str, workload: Workload, effort: Effort) -> Measurement:
    with open_device(name) as device:
        return measure_workload(device, workload, effort)

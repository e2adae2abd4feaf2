"""From a file and a launch as the user gives them, to a measurement on a real device."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from kernelcast.errors import KernelcastError
from kernelcast.launch import CacheState, Launch
from kernelcast.launch_files import is_launch_file, read_launch_file
from kernelcast.measure import (
    FULL,
    QUICK,
    Device,
    Effort,
    LoadedKernel,
    Measurement,
    isolated,
    measure_kernel,
    open_device,
)
from kernelcast.measure.sequence import (
    compile_opencl,
    measure_launch_file,
    older_compiler_notes,
)
from kernelcast.toolchain import DEFAULT_CUDA, BuildOptions, KernelBinary, build
from kernelcast.workload import argument_notation, notation
from kernelcast.workload.launches import Overrides, refuse_launch_options, required_grid
from kernelcast.workload.notation import GivenArgument, Settings, Shape
from kernelcast.workload.numba_arrays import with_numba_arrays
from kernelcast.workload.triton_launch import (
    TritonRequest,
    Variant,
    is_triton_input,
    listed,
    refuse_cuda_options,
    required_block,
)

_CUDA_SUFFIXES = (".cu", ".cuh", ".ptx", ".cubin", ".fatbin", ".so", ".o", ".a")


@dataclass(frozen=True)
class Request:
    """A launch whose expressions are still to be read, since they may use the device's `sms`."""

    file: Path
    grid: Shape
    block: Shape | None
    args: Iterable[GivenArgument]
    kernel: str | None
    shared_bytes: int | str
    variables: Settings
    cache: CacheState
    options: BuildOptions
    cluster: Shape = 1

    def launch(self, sms: int, arch: str | None = None) -> Launch:
        """Only a Triton kernel needs `arch`: its compiler settles the block and the arguments."""
        if is_triton_input(self.file):
            return self._triton_variant(arch, sms).launch
        names = self._names(sms)
        return Launch(
            grid=notation.shape("--grid", self.grid, names),
            block=notation.shape("--block", required_block(self.block), names),
            arguments=argument_notation.arguments(self.args, names),
            shared_bytes=notation.whole_number("--shared", self.shared_bytes, names, least=0),
            cache=self.cache,
            cluster=notation.shape("--cluster-dims", self.cluster, names),
        )

    def kernel_name(self, sms: int) -> str | None:
        return self.kernel and notation.kernel_name(self.kernel, self._names(sms))

    def binary(self, sms: int, arch: str) -> KernelBinary:
        if is_triton_input(self.file):
            return self._triton_variant(arch, sms).binary
        return build(self.file, arch, self.kernel_name(sms), self.options)

    def load(self, device: Device) -> LoadedKernel:
        if device.info.arch:
            return device.load(self.binary(device.info.sms, device.info.arch))
        return compile_opencl(device, self.file, self.kernel_name(device.info.sms), self.options)

    def _triton_variant(self, arch: str | None, sms: int) -> Variant:
        if not arch:
            raise KernelcastError(f"{self.file} is a Triton kernel; use --device cuda:0")
        refuse_cuda_options(self.block, self.shared_bytes, self.cluster, self.options.flags)
        names = (self.kernel, self.options.defines, self.variables)
        request = TritonRequest(self.file, self.grid, listed(self.args), {}, self.cache, *names)
        return request.only_variant(arch, sms)

    def _names(self, sms: int) -> notation.Names:
        return notation.known_names(self.options.defines, self.variables, sms)


def measure_launch(
    file: str | Path,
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
    if cache not in (None, *get_args(CacheState)):
        raise KernelcastError(f"the cache state is warm or cold, not '{cache}'")
    if not 0 < timeout_s < math.inf:
        raise KernelcastError(f"--timeout must be a positive number of seconds, not {timeout_s}")
    if isinstance(include_dirs, str | Path) or isinstance(flags, str):
        raise KernelcastError("include_dirs and flags must be lists")
    options = BuildOptions(
        defines={name: notation.c_text(value) for name, value in (defines or {}).items()},
        include_dirs=tuple(map(Path, include_dirs)),
        flags=tuple(flags),
        cuda=cuda,
    )
    effort = replace(QUICK if quick else FULL, timeout_s=timeout_s)
    if is_launch_file(file):
        refuse_launch_options(file, grid, block, args, kernel, shared_bytes, cluster)
        read_launch_file(file)  # a mistake in it is reported even where there is no device
        overrides = Overrides(options, dict(variables or {}), cache)
        if isinstance(device, str):
            return isolated(_open_and_measure_file, device, Path(file), overrides, effort)
        return measure_launch_file(device, Path(file), overrides, effort)
    request = Request(
        file=Path(file),
        grid=tuple(grid) if isinstance(grid, Iterator) else required_grid(grid),
        block=tuple(block) if isinstance(block, Iterator) else block,
        args=tuple(args) if isinstance(args, Iterator) else args,
        kernel=kernel,
        shared_bytes=shared_bytes,
        variables=dict(variables or {}),
        cache=cache or "warm",
        options=options,
        cluster=tuple(cluster) if isinstance(cluster, Iterator) else cluster,
    )
    _check_language(request.file, device if isinstance(device, str) else device.info.id)
    if isinstance(device, str):
        return isolated(_open_and_measure, device, request, effort)
    return _measure(device, request, effort)


def _check_language(file: Path, device: str) -> None:
    if file.suffix == ".cl" and device.lower().startswith("cuda"):
        raise KernelcastError(f"{file} is OpenCL C; measure it with --device opencl:0")
    if file.suffix in _CUDA_SUFFIXES and device.lower().startswith("opencl"):
        raise KernelcastError(f"{file} is CUDA; use --device cuda:0, or give OpenCL C (.cl)")


def _open_and_measure(name: str, request: Request, effort: Effort) -> Measurement:
    with open_device(name) as device:
        return _measure(device, request, effort)


def _open_and_measure_file(
    name: str, path: Path, overrides: Overrides, effort: Effort
) -> Measurement:
    with open_device(name) as device:
        return measure_launch_file(device, path, overrides, effort)


def _measure(device: Device, request: Request, effort: Effort) -> Measurement:
    asked, request = (
        request.options,
        replace(request, options=device.info.runnable(request.options)),
    )
    launch, kernel = request.launch(device.info.sms, device.info.arch), request.load(device)
    if kernel.binary:
        launch = with_numba_arrays(kernel.binary, launch)
    result = measure_kernel(device, kernel, launch, effort)
    return replace(result, notes=(*result.notes, *older_compiler_notes(device.info, asked)))

"""What a device runs for an entry of a workload: a cubin, or OpenCL C that it compiles itself."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from kernelcast.errors import LaunchError
from kernelcast.launch import Launch
from kernelcast.measure.device import Device, LoadedKernel
from kernelcast.toolchain import BuildOptions, KernelBinary
from kernelcast.toolchain.source import decode, read_file
from kernelcast.workload.launches import Launches
from kernelcast.workload.record import WrittenLaunch

_CUDA_SUFFIXES = (".cu", ".cuh", ".ptx", ".cubin", ".fatbin", ".so", ".o", ".a")


@dataclass(frozen=True)
class OpenClCode:
    file: Path
    kernel: str | None
    options: BuildOptions


DeviceCode: TypeAlias = KernelBinary | OpenClCode


def check_language(entry: WrittenLaunch, on_cuda: bool) -> None:
    if on_cuda and entry.language == "opencl":
        raise LaunchError(f"{entry.file} is OpenCL C; measure it with --device opencl:0")
    if not on_cuda and entry.language == "triton":
        raise LaunchError(f"{entry.file} is a Triton kernel; use --device cuda:0")
    if not on_cuda and entry.file.suffix in _CUDA_SUFFIXES:
        raise LaunchError(f"{entry.file} is CUDA; use --device cuda:0, or give OpenCL C (.cl)")


def device_code(launches: Launches, index: int, arch: str | None) -> tuple[DeviceCode, Launch]:
    """`arch` is None on OpenCL."""
    entry = launches.kernels[index]
    with launches.at(index):
        check_language(entry, on_cuda=bool(arch))
    if arch:
        variant = launches.only_variant(index, arch)
        return variant.binary, variant.launch
    code = OpenClCode(entry.file, launches.kernel_name(index), entry.options)
    return code, launches.launch(index)


def load_code(device: Device, code: DeviceCode) -> LoadedKernel:
    if isinstance(code, KernelBinary):
        return device.load(code)
    folders = (code.file.parent, *code.options.include_dirs)
    source = f'#line 1 "{code.file.name}"\n{decode(read_file(code.file))}'
    return device.compile(source, code.kernel, replace(code.options, include_dirs=folders))

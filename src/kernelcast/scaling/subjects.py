"""The distinct launches of launch files, fixed as they are on the whole card."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path

import numpy as np

from kernelcast.errors import InstallationError, KernelcastError, LaunchError
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.gpus import Gpu
from kernelcast.launch import Buffer, Launch, Pointer, memories
from kernelcast.launch_files import is_launch_file, read_launch_file
from kernelcast.measure import Device, LoadedKernel
from kernelcast.measure.sequence import compile_opencl
from kernelcast.toolchain import BuildOptions, KernelBinary
from kernelcast.toolchain.source import read_file
from kernelcast.workload.launches import FileLaunches, Overrides


@dataclass(frozen=True)
class OpenClCode:
    file: Path
    kernel: str | None
    options: BuildOptions


@dataclass(frozen=True)
class Subject:
    """A launch to sweep. It stays the same at every setting, even if its grid names `sms`."""

    name: str
    """`application/kernel`."""
    code: KernelBinary | OpenClCode
    launch: Launch

    def load(self, device: Device) -> LoadedKernel:
        if isinstance(code := self.code, KernelBinary):
            return device.load(code)
        return compile_opencl(device, code.file, code.kernel, code.options)

    def digest(self) -> str:
        """Of the code, the launch and its data, whatever the names of the buffers."""
        code, names = self.code, list[str]()

        def plain(value: object) -> object:
            if isinstance(value, np.ndarray):
                return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            if isinstance(value, Pointer):
                names.append(value.name)
                return names.index(value.name), value.offset_bytes, plain(value.buffer)
            if is_dataclass(value):
                return [plain(getattr(value, each.name)) for each in fields(value)]
            return list(map(plain, value)) if isinstance(value, tuple) else value

        if isinstance(code, KernelBinary):
            built: object = code.cubin, code.symbol
        else:
            built = read_file(code.file), code.kernel, code.options.defines, code.options.flags
        return hashlib.sha256(repr((built, plain(self.launch))).encode()).hexdigest()[:16]

    def counters(self, gpu: Gpu | None) -> Mapping[str, float | None]:
        """The counts traced on `gpu`. OpenCL cannot be traced, so it has only the launch's size."""
        launch = self.launch
        if isinstance(self.code, KernelBinary):
            assert gpu is not None
            return asdict(forecast_launch(self.code, launch, gpu).counts)
        sizes = (
            each.size_bytes if isinstance(each, Buffer) else each.nbytes
            for each in memories(launch.arguments)
        )
        return {
            "work_groups": launch.blocks,
            "work_items": launch.blocks * math.prod(launch.block),
            "buffer_bytes": sum(sizes),
        }


def applications(files: Iterable[str | Path]) -> dict[str, Path]:
    """Each launch file by its stem, with its folder's name in front where stems repeat."""
    paths = list({Path(file).resolve(): Path(file) for file in files}.values())
    stems, named = Counter(path.stem for path in paths), dict[str, Path]()
    for path in paths:
        if not is_launch_file(path):
            raise KernelcastError(f"{path} is not a launch file; describe the launch in a .toml")
        read_launch_file(path)
        name = path.stem if stems[path.stem] == 1 else f"{path.resolve().parent.name}-{path.stem}"
        if name in named:
            raise KernelcastError(f"{named[name]} and {path} would share a name; rename one")
        named[name] = path
    if not named:
        raise KernelcastError("no launch file was given; name at least one")
    return named


def read_subjects(
    files: Mapping[str, Path], sms: int, arch: str | None, overrides: Overrides
) -> tuple[list[Subject], list[str]]:
    """With why each launch that could not be built is missing. `arch` is None on OpenCL."""
    subjects, failures = dict[tuple[str, str], Subject](), []
    for application, path in files.items():
        file = FileLaunches(path, overrides, sms)
        for index in sorted(file.kernels.keys() & set(file.order)):
            name = f"{application}/{file.kernels[index].name}"
            try:
                subject = _subject(name, file, index, arch)
                subjects.setdefault((application, subject.digest()), subject)
            except InstallationError:
                raise
            except KernelcastError as error:
                failures.append(f"{name}: {error}")
    return list(subjects.values()), failures


def _subject(name: str, file: FileLaunches, index: int, arch: str | None) -> Subject:
    source = file.file(index)
    if arch is None:
        if source.suffix in (".cu", ".ptx", ".cubin", ".py"):
            raise LaunchError(f"{source} is not OpenCL C; use --device cuda:0")
        code = OpenClCode(source, file.kernel_name(index), file.options(index))
        return Subject(name, code, file.launch(index))
    if source.suffix == ".cl":
        raise LaunchError(f"{source} is OpenCL C; use scale collect --device opencl:0")
    first, *others = file.variants(index, arch)
    if others:
        raise LaunchError("the kernel is autotuned; name one config in its defines")
    return Subject(name, first.binary, first.launch)

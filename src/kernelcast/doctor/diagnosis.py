"""The `Diagnosis` record, and the looks that fill it."""

import functools
import itertools
import platform
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from kernelcast import __version__
from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.measure import NoDeviceError, open_device
from kernelcast.packages import extras, pip_install
from kernelcast.toolchain import DEFAULT_CUDA, locate
from kernelcast.toolchain.cache_contents import CacheUsage, cache_usage
from kernelcast.toolchain.nvrtc import nvrtc_name
from kernelcast.toolchain.triton import import_triton


@dataclass(frozen=True)
class Tool:
    name: str
    required: bool
    """Whether an ordinary forecast needs it."""
    path: Path | None = None
    version: str | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Extra:
    name: str
    missing: tuple[str, ...]
    """Its packages that are not installed."""
    install: str


@dataclass(frozen=True)
class FoundDevice:
    """A device, or why a back end has no more."""

    id: str
    name: str | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    version: str
    python: str
    toolchain: tuple[Tool, ...]
    extras: tuple[Extra, ...]
    devices: tuple[FoundDevice, ...]
    cache: CacheUsage

    @property
    def ready(self) -> bool:
        """Whether CUDA source can be forecast."""
        return not any(tool.required and tool.problem for tool in self.toolchain)


def diagnose() -> Diagnosis:
    """Look at the installation. What is missing or broken is reported, not raised."""
    devices = (*_devices("cuda"), *_devices("opencl"))
    python = platform.python_version()
    return Diagnosis(__version__, python, tuple(_tools()), tuple(_extras()), devices, cache_usage())


def _tools() -> Iterator[Tool]:
    yield _nvrtc(DEFAULT_CUDA)
    yield _tool("CUDA headers", True, _headers)
    yield _tool("nvdisasm", True, lambda: locate.find_utility("nvdisasm"), _release)
    yield _tool("cuobjdump", True, lambda: locate.find_utility("cuobjdump"), _release)
    yield _tool("nvcc", False, _nvcc, _release)
    yield _tool("g++", False, _host_compiler)
    yield _tool("Triton", False, _triton, lambda _: import_triton().__version__)
    yield from (_nvrtc(cuda) for cuda in reversed(locate.VERSIONS) if cuda != DEFAULT_CUDA)


def _nvrtc(cuda: int) -> Tool:
    find = functools.partial(locate.find_nvrtc, cuda)
    return _tool(f"NVRTC {cuda}", cuda == DEFAULT_CUDA, find, lambda p: nvrtc_name(p).split()[-1])


def _tool(
    name: str,
    required: bool,
    find: Callable[[], Path],
    version: Callable[[Path], str] | None = None,
) -> Tool:
    path = None
    try:
        path = find()
        return Tool(name, required, path, version(path) if version else None)
    except KernelcastError as error:
        return Tool(name, required, path, problem=_brief(error))


def _brief(error: KernelcastError) -> str:
    return (
        f"needs the '{error.extra}' extra" if isinstance(error, MissingExtraError) else str(error)
    )


def _release(program: Path) -> str:
    if not (release := locate.compiler_release(program)):
        raise KernelcastError(f"{program} does not give its version; reinstall it")
    return release


def _headers() -> Path:
    folders = locate.cuda_include_dirs(DEFAULT_CUDA)
    if locate.header_version(folders) is None:
        raise locate.missing_wheel("cuda_runtime_api.h", "runtime")
    return folders[0]


def _nvcc() -> Path:
    if not (found := locate.find_compiler("nvcc", DEFAULT_CUDA)):
        raise MissingExtraError("Compiling host code", "nvcc")
    return found


def _triton() -> Path:
    return Path(import_triton().__file__).parent


def _host_compiler() -> Path:
    if not (found := shutil.which("g++")):
        raise KernelcastError("not on PATH; nvcc and 'kernelcast capture' need it")
    return Path(found)


def _extras() -> Iterator[Extra]:
    for name, requirements in extras().items():
        if name != "dev":
            packages = (re.split(r"[<>=!~]", each)[0] for each in requirements)
            missing = tuple(p for p in packages if not any(metadata.distributions(name=p)))
            yield Extra(name, missing, pip_install(*requirements))


def _devices(backend: str) -> Iterator[FoundDevice]:
    for index in itertools.count():
        try:
            with open_device(f"{backend}:{index}") as device:
                yield FoundDevice(device.info.id, device.info.name)
        except KernelcastError as error:
            if not (index and isinstance(error, NoDeviceError)):
                yield FoundDevice(f"{backend}:{index}", problem=_brief(error))
            return

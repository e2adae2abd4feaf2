"""Finds NVIDIA's programs, libraries and headers: in the wheels first, then in a system toolkit."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from kernelcast.errors import InstallationError, KernelcastError, MissingExtraError
from kernelcast.packages import pip_install
from kernelcast.toolchain.cache import CacheEntry, stamp
from kernelcast.toolchain.process import run

VERSIONS = (11, 12, 13)
_INSTALL_FOLDER = Path("/usr/local")
_RUNTIME_HEADER = "cuda_runtime_api.h"


def check_version(cuda: int) -> None:
    if cuda not in VERSIONS:
        raise KernelcastError(f"CUDA {cuda} is not supported; use --cuda 11, 12 or 13")


def find_nvrtc(cuda: int) -> Path:
    """The NVRTC library of a major version."""
    if chosen := _chosen_nvrtc(cuda):
        return chosen
    file = f"libnvrtc.so.{'11.2' if cuda == 11 else cuda}"
    paths = (root / folder / file for root in _roots(cuda) for folder in ("lib", "lib64"))
    if found := next(filter(Path.is_file, paths), None):
        return found
    if cuda < 13:
        raise MissingExtraError(f"Compiling with CUDA {cuda}", f"cu{cuda}")
    raise missing_wheel("NVRTC 13", "nvrtc")


def missing_wheel(what: str, wheel: str) -> InstallationError:
    command = pip_install(f"nvidia-cuda-{wheel}>=13,<14")
    return InstallationError(f"{what} cannot be found. Run:\n  {command}")


def find_compiler(name: str, cuda: int) -> Path | None:
    """`nvcc` or `ptxas` of a major version."""
    programs = _programs(name, cuda)
    return next((path for path in programs if compiler_release(path).startswith(f"{cuda}.")), None)


def named_nvcc(path: Path) -> tuple[Path, int]:
    """The nvcc at `path`, or in the toolkit at `path`, and its major version."""
    for program in (path, path / "nvcc", path / "bin" / "nvcc"):
        if os.path.isfile(program) and os.access(program, os.X_OK):  # noqa: PTH113 (never raises)
            if not (release := compiler_release(program.absolute())):
                break
            if (major := int(release.partition(".")[0])) not in VERSIONS:
                raise KernelcastError(f"{program} is of CUDA {release}; use one of 11, 12 or 13")
            return program.absolute(), major
    raise KernelcastError(f"--nvcc {path} is not nvcc; give the program, or its toolkit's folder")


def find_utility(name: str) -> Path:
    """`nvdisasm` or `cuobjdump`, which read the output of every older compiler."""
    for cuda in reversed(VERSIONS):
        for path in _programs(name, cuda):
            return path
    raise missing_wheel(name, name)


def cuda_include_dirs(cuda: int) -> tuple[Path, ...]:
    """The folders of CUDA's own headers for a major version, in search order."""
    wheels = _include_dirs(list(_wheel_roots(cuda)))
    if header_version(wheels) == cuda:
        return wheels
    chosen = _chosen_nvrtc(cuda)
    for root in [*([chosen.parent.parent] if chosen else []), *_toolkits()]:
        if header_version(folders := _include_dirs([root])) == cuda:
            return folders
    # The wheels of CUDA 11 and 12 unpack into the same folders, and the last one installed wins.
    return wheels


def _chosen_nvrtc(cuda: int) -> Path | None:
    if not (value := os.environ.get("KERNELCAST_NVRTC")):
        return None
    path = Path(value).absolute()
    version = re.search(r"\.so\.(\d+)", f"{path.name} {path.resolve().name}")
    if not version or not path.is_file():
        raise KernelcastError(
            f"KERNELCAST_NVRTC is {value}, which is not an NVRTC library; "
            "set it to a file such as .../lib/libnvrtc.so.12, or unset it"
        )
    return path if int(version[1]) == cuda else None


def _wheel_roots(cuda: int) -> Iterator[Path]:
    older = ("cuda_nvrtc", "cuda_runtime", "cuda_nvcc", "cuda_cccl")
    for entry in sys.path:
        if (nvidia := Path(entry, "nvidia")).is_dir():
            yield from (nvidia.absolute() / name for name in (older if cuda < 13 else ("cu13",)))


def _toolkits() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if value := os.environ.get(variable):
            yield Path(value).absolute()
    yield _INSTALL_FOLDER / "cuda"
    for folder in os.get_exec_path():
        if os.access(nvcc := Path(folder, "nvcc"), os.X_OK):
            yield nvcc.resolve().parent.parent
    yield from sorted(_INSTALL_FOLDER.glob("cuda-*"), reverse=True)


def _roots(cuda: int) -> Iterator[Path]:
    yield from _wheel_roots(cuda)
    yield from _toolkits()


def _programs(name: str, cuda: int) -> Iterator[Path]:
    for root in _roots(cuda):
        if os.access(root / "bin" / name, os.X_OK):
            yield root / "bin" / name
    for folder in os.get_exec_path():
        if os.access(Path(folder, name), os.X_OK):
            yield Path(folder, name).absolute()


def _include_dirs(roots: list[Path]) -> tuple[Path, ...]:
    folders = (root / folder for root in roots for folder in ("include", "include/cccl"))
    return tuple(dict.fromkeys(folder for folder in folders if folder.is_dir()))


def header_version(folders: tuple[Path, ...]) -> int | None:
    """The major version of the CUDA runtime's headers in these folders."""
    for folder in folders:
        try:
            with (folder / _RUNTIME_HEADER).open("rb") as header:
                found = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", header.read(1 << 15))
        except OSError:
            continue
        return int(found[1]) // 1000 if found else None
    return None


def compiler_release(program: Path) -> str:
    """The full version, such as `13.0.88`. Asked once, then read from the cache."""
    entry = CacheEntry.of("releases", str(program), stamp(program))
    if stored := entry.read():
        return stored[0].decode()
    found = re.search(r"release [\d.]+, V([\d.]+)", run([program, "--version"]).output)
    if found:
        entry.write([found[1].encode()])
    return found[1] if found else ""

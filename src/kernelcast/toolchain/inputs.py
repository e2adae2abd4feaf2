"""Tells what kind of input a file is, and takes it to its kernels."""

import enum
import re
from pathlib import Path
from typing import TYPE_CHECKING

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.binary import BuildOptions, KernelBinary
from kernelcast.toolchain.described import split_described
from kernelcast.toolchain.kernels import Built, describe_kernels, load_kernel
from kernelcast.toolchain.module import Module
from kernelcast.toolchain.source import Source, decode, normalise, read_file
from kernelcast.toolchain.targets import Target

if TYPE_CHECKING:
    from kernelcast.toolchain.fatbin import HostBinary

_DEFAULTS = BuildOptions()
_HEAD_BYTES = 64
_ELF = b"\x7fELF"
_CUDA_MACHINE = (190).to_bytes(2, "little")
_CONTAINERS = (_ELF, b"!<arch>\n", b"\x50\xed\x55\xba", b"MZ\x90\0")
_BINARY_SUFFIXES = (".cubin", ".fatbin", ".so", ".o", ".a")
_CUPY_CHECKSUM = re.compile(rb"\A[0-9a-f]{40}(?=\x7fELF)")
"""What CuPy writes ahead of each cubin in its cache."""


class _Kind(enum.Enum):
    CUBIN = enum.auto()
    HOST_BINARY = enum.auto()
    TEXT = enum.auto()


def build(
    path: Path, arch: str, kernel: str | None = None, options: BuildOptions = _DEFAULTS
) -> KernelBinary:
    """One kernel of a file, as a card of architecture `arch` would run it."""
    card = Target.parse(arch)
    return load_kernel(module_with(path, card, kernel, options), card, kernel)


def module_with(path: Path, card: Target, kernel: str | None, options: BuildOptions) -> Built:
    """The module of a file that holds this kernel."""
    opened = open_input(path, card, kernel, options)
    return opened if isinstance(opened, Built) else opened.module_with(kernel)


def compile_source(
    source: str,
    arch: str,
    kernel: str | None = None,
    options: BuildOptions = _DEFAULTS,
    name: str = "kernel.cu",
) -> KernelBinary:
    """As `build`, for CUDA or PTX text that stands as if it were in the file `name`."""
    card = Target.parse(arch)
    built = _compile(Source(Path(name), normalise(source)), card, kernel, options)
    return load_kernel(built, card, kernel)


def list_kernels(path: Path, arch: str, options: BuildOptions = _DEFAULTS) -> list[KernelBinary]:
    """Every kernel of a file, in order of name, with `listing` left empty."""
    card = Target.parse(arch)
    best: dict[str, KernelBinary] = {}
    opened = open_input(path, card, None, options)
    for built in [opened] if isinstance(opened, Built) else opened.modules():
        for kernel in describe_kernels(built, card):
            best.setdefault(kernel.symbol, kernel)
    return sorted(best.values(), key=lambda kernel: (kernel.name, kernel.symbol))


def open_input(
    path: Path, card: Target, kernel: str | None, options: BuildOptions
) -> "Built | HostBinary":
    """A host binary, whose modules are taken out on demand, or the one module of any other file."""
    if (kind := _kind(path)) is _Kind.HOST_BINARY:
        from kernelcast.toolchain.fatbin import HostBinary

        return HostBinary(path, card, options)
    content = _CUPY_CHECKSUM.sub(b"", read_file(path))
    if kind is _Kind.CUBIN:
        cubin, description = split_described(content, str(path))
        return Built(description.module(cubin) if description else Module(cubin), str(path))
    return _compile(Source(path.absolute(), decode(content)), card, kernel, options)


def source_in(path: Path) -> Source | None:
    """None for PTX and binaries, and for a pipe, which can be read only once."""
    from kernelcast.toolchain.ptx import is_ptx

    if path.is_fifo() or path.suffix == ".ptx" or _kind(path) is not _Kind.TEXT:
        return None
    _check_text(text := decode(read_file(path)), str(path))
    return None if is_ptx(text) else Source(path.absolute(), text)


def built_for(path: Path) -> list[Target]:
    """The architectures that a file's code was built for; none for CUDA source."""
    from kernelcast.toolchain.cubin import Cubin
    from kernelcast.toolchain.fatbin import HostBinary
    from kernelcast.toolchain.ptx import is_ptx, ptx_target

    if path.is_fifo():
        return []
    if (kind := _kind(path)) is _Kind.HOST_BINARY:
        return HostBinary(path, Target(0), _DEFAULTS).targets()
    content = _CUPY_CHECKSUM.sub(b"", read_file(path))
    if kind is _Kind.CUBIN:
        return [Cubin(content, str(path)).target]
    target = ptx_target(text) if is_ptx(text := decode(content)) else None
    return [target] if target else []


def _kind(path: Path) -> _Kind:
    if path.is_fifo():  # it can be read only once
        return _Kind.TEXT
    head = _CUPY_CHECKSUM.sub(b"", read_file(path, _HEAD_BYTES))
    if head.startswith(_ELF) and head[18:20] == _CUDA_MACHINE:
        return _Kind.CUBIN
    if head.startswith(_CONTAINERS):
        return _Kind.HOST_BINARY
    if head and path.suffix in _BINARY_SUFFIXES:
        raise KernelcastError(
            f"{path} does not start as a {path.suffix} file does, so it is truncated or "
            "something else; build or copy it again"
        )
    return _Kind.TEXT


def _check_text(text: str, origin: str) -> None:
    if not text.strip():
        raise KernelcastError(f"{origin} is empty; name a file that holds a kernel")
    if re.search(r"[\0-\x06]", text):
        raise KernelcastError(
            f"{origin} is neither text nor a binary of a known kind; "
            "name a .cu, .ptx or .cubin file, or a program or library"
        )


def _compile(source: Source, card: Target, kernel: str | None, options: BuildOptions) -> Built:
    from kernelcast.toolchain.compilers import compile_cuda
    from kernelcast.toolchain.ptx import is_ptx
    from kernelcast.toolchain.ptxas import compile_ptx

    _check_text(source.text, origin := str(source.path))
    if is_ptx(source.text) or source.path.suffix == ".ptx":
        return Built(compile_ptx(source.text, origin, card, options), origin)
    return compile_cuda(source, card, kernel, options)

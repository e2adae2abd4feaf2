"""Lists a file's kernels, reading only the cubins that hold those asked for."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.binary import BuildOptions, KernelBinary
from kernelcast.toolchain.cubin import Cubin
from kernelcast.toolchain.fatbin import HostBinary
from kernelcast.toolchain.inputs import open_input
from kernelcast.toolchain.kernels import (
    Built,
    describe_kernel,
    no_kernel,
    runnable_cubin,
    unused_templates,
)
from kernelcast.toolchain.names import Demangled, demangle, matching
from kernelcast.toolchain.source import without_comments
from kernelcast.toolchain.targets import Target


@dataclass(frozen=True)
class SurveyedKernel:
    binary: KernelBinary
    """With no listing and no cubin."""
    spill_bytes: int | None
    selector: str
    """The shortest of its name, signature and symbol that `--kernel` takes for it alone."""


@dataclass(frozen=True)
class Survey:
    kernels: tuple[SurveyedKernel, ...]
    total: int
    matched: int
    templates: tuple[str, ...] = ()
    """Kernel templates that nothing instantiates."""


def survey(
    path: Path, arch: str, pattern: str | None, limit: int | None, options: BuildOptions
) -> Survey:
    """The first `limit` kernels, in order of name, of those that fit `pattern`."""
    card = Target.parse(arch)
    opened = open_input(path, card, None if _is_glob(pattern) else pattern, options)
    code = ""
    if isinstance(opened, HostBinary):
        symbols = opened.symbols()
    else:
        code, cubin = without_comments(opened.text), runnable_cubin(opened, card)
        symbols, pattern = list(cubin.kernels), opened.module.instance_symbol or pattern
    every = sorted(map(demangle, symbols), key=lambda kernel: (kernel.name, kernel.symbol))
    templates = unused_templates(code, every) if code else []
    matched = _fitting(every, pattern)
    if not matched and not (templates and (not pattern or pattern in templates)):
        if not every:
            raise no_kernel(str(path))
        raise KernelcastError(
            f"no kernel of the {len(every):,} in {path} matches '{pattern}'; "
            "give --kernel a shorter part of the name, or leave it out"
        )
    chosen = {kernel.symbol: kernel for kernel in matched[:limit]}
    sources: Iterable[tuple[Built, Cubin, Sequence[str]]] = (
        ((each, runnable_cubin(each, card), held) for each, held in opened.modules_with([*chosen]))
        if isinstance(opened, HostBinary)
        else [(opened, cubin, list(chosen))]
    )
    described = {
        symbol: SurveyedKernel(
            replace(describe_kernel(built, holder, symbol, code), cubin=b""),
            holder.spill_bytes(symbol),
            _selector(chosen[symbol], every),
        )
        for built, holder, held in sources
        for symbol in held
    }
    return Survey(
        tuple(map(described.__getitem__, chosen)), len(every), len(matched), (*templates,)
    )


def _is_glob(pattern: str | None) -> bool:
    """A `*` after a type's name, as in `scale<float*>`, is a pointer's."""
    return bool(pattern and re.search(r"\?|(^|[<,])\s*\*|\*$", pattern))


def _fitting(kernels: Sequence[Demangled], pattern: str | None) -> Sequence[Demangled]:
    """As `--kernel` chooses them, or else by a part of the name, with `*` and `?` as wildcards."""
    if not pattern:
        return kernels
    if named := matching(kernels, pattern):
        return named
    glob = f"*{_plain(pattern)}*".replace("[", "[[]")
    return [kernel for kernel in kernels if fnmatch.fnmatchcase(_plain(kernel.name), glob)]


def _plain(name: str) -> str:
    return name.lower().replace(" ", "")


def _selector(kernel: Demangled, every: Sequence[Demangled]) -> str:
    rivals = [other for other in every if other.name == kernel.name and other is not kernel]
    if "{" in kernel.signature or any(other.signature == kernel.signature for other in rivals):
        return kernel.symbol
    return kernel.signature if rivals else kernel.name

"""What a compiler is given and what it gives back, and the caching of that."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kernelcast.toolchain.cache import CacheEntry, stamp
from kernelcast.toolchain.source import Source, encode

if TYPE_CHECKING:
    from kernelcast.toolchain.flags import Flags
    from kernelcast.toolchain.includes import Includes

SCAFFOLD = "kernelcast_scaffold_"
"""Starts the name of each kernel or variable that kernelcast adds to what the user wrote."""


@dataclass(frozen=True)
class Compilation:
    """One compilation of CUDA source."""

    source: Source
    target: str
    cuda: int
    flags: "Flags"
    includes: "Includes"
    cuda_dirs: tuple[Path, ...]
    instance: str | None
    """The template instance to compile, such as `gemm<128,8>`."""

    def entry(self, compiler: str, *inputs: object) -> CacheEntry | None:
        """Where the result is cached; None if what it depends on cannot be known."""
        if not self.includes.complete:
            return None
        source = (str(self.source.path), self.source.text)
        return CacheEntry.of(
            "modules", compiler, source, self.includes.key, self.target, self.instance, *inputs
        )


@dataclass(frozen=True)
class Module:
    """A cubin and its origin. If the compiler failed, `cubin` is empty and `log` says why."""

    cubin: bytes = field(default=b"", repr=False)
    ptx: str = field(default="", repr=False)
    compiler: str | None = None
    flags: tuple[str, ...] = ()
    log: str = ""
    instance_symbol: str | None = None
    """The symbol of the kernel that was asked for, where making the module already settled it."""
    source_path: str | None = None
    """The absolute path that the line information gives for the source."""
    system_headers: tuple[tuple[str, str], ...] = ()
    """The path and stamp of each header that was read but is not in the cache key."""
    declared: tuple[tuple[str, str | None], ...] = ()
    """Of a Triton kernel: the name and C type of each parameter."""
    callers: str = field(default="", repr=False)
    """Of a Triton kernel: its PTX, whose comments may name the callers of inlined code."""


def cached_module(entry: CacheEntry | None, compile_module: Callable[[], Module]) -> Module:
    """The stored result, or a new one. A rejection is stored too, if only the input is to blame."""
    if entry and (parts := entry.read()):
        facts = json.loads(parts[0])
        facts.update(cubin=parts[1], ptx=parts[2].decode(errors="replace"))
        facts["flags"] = tuple(facts["flags"])
        facts["system_headers"] = tuple(map(tuple, facts["system_headers"]))
        module = Module(**facts | {"declared": ()})
        if all(stamp(Path(path)) == known for path, known in module.system_headers):
            return module
    module = compile_module()
    if entry and (module.cubin or _is_repeatable(module)):
        facts = asdict(replace(module, ptx="")) | {"cubin": None}
        entry.write([json.dumps(facts).encode(), module.cubin, encode(module.ptx)])
    return module


def _is_repeatable(failure: Module) -> bool:
    # Only NVRTC's rejections qualify: a program also depends on the host's compiler and disk.
    in_process = (failure.compiler or "").startswith("NVRTC")
    return in_process and not re.search(r"(?i)out of memory|allocation fail", failure.log)

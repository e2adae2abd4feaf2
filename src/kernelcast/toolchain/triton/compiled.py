"""What Triton's compiler leaves behind: a cubin, its metadata, and the signature in its IR."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.binary import KernelBinary
from kernelcast.toolchain.kernels import Built, load_kernel
from kernelcast.toolchain.module import Module
from kernelcast.toolchain.source import decode, read_file
from kernelcast.toolchain.targets import Target
from kernelcast.toolchain.triton.paths import cached_cubins

_SCRATCH = ("global_scratch", "profile_scratch")
_ENTRY = re.compile(r"^\s*tt\.func public @.*", re.MULTILINE)
_C_TYPES = {
    **{"i1": "bool", "i8": "char", "i16": "short", "i32": "int", "i64": "long"},
    **{"f16": "__half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double"},
}
_LISTED = 12


@dataclass(frozen=True)
class MapFormat:
    """How the compiler wants a host tensor descriptor encoded."""

    box: tuple[int, ...]
    swizzle_bytes: int
    tiled: bool
    """False for im2col and for padded FP4."""


@dataclass(frozen=True)
class Compiled:
    binary: KernelBinary
    warps: int
    """Those that warp specialisation adds included."""
    ctas: int
    shared_bytes: int
    tensor_memory_columns: int
    scratch_bytes: tuple[int, ...]
    """Per block, for each hidden pointer after the kernel's own parameters."""
    maps: tuple[MapFormat, ...]
    """Empty where the card has no TMA, and descriptors become pointers."""
    divisible: tuple[int, ...]
    """The indices of the parameters that the code takes to be multiples of 16."""


def entry_line(ir: str) -> str:
    """The line of Triton's IR that declares the kernel."""
    return found[0] if (found := _ENTRY.search(ir)) else ""


def assemble(
    cubin: bytes, metadata: Mapping[str, Any], ir: str, ptx: str, card: Target, origin: str
) -> Compiled:
    """`metadata` is the JSON that Triton stores beside the cubin. `ir` and `ptx` may be empty."""
    version = metadata.get("triton_version")
    hidden = [name for name in _SCRATCH if f"{name}_size" in metadata]
    declared = re.findall(r"%([\w.$]+): ([^%]*)", entry_line(ir))
    typed = (*((n, _c_type(text)) for n, text in declared), *((n, "void*") for n in hidden))
    compiler = f"Triton {version}" if version else "Triton"
    module = Module(cubin, compiler=compiler, declared=typed, callers=ptx)
    binary = load_kernel(Built(module, origin), card, metadata["name"])
    if len(typed) != len(binary.parameters):
        declared = []
    return Compiled(
        binary=binary,
        warps=int(metadata["num_warps"]),
        ctas=int(metadata.get("num_ctas", 1)),
        shared_bytes=int(metadata["shared"]),
        tensor_memory_columns=metadata.get("tmem_size") or 0,
        scratch_bytes=tuple(metadata[f"{name}_size"] for name in hidden),
        maps=tuple(
            MapFormat(
                tuple(each["block_size"]),
                (0, 32, 64, 128)[each["swizzle"]],
                not (each.get("is_im2col") or each.get("fp4_padded")),
            )
            for each in metadata.get("tensordesc_meta") or ()
        ),
        divisible=tuple(n for n, (_, text) in enumerate(declared) if "divisibility = 16" in text),
    )


def _c_type(declared: str) -> str | None:
    if pointer := re.match(r"!tt\.ptr<(\w+)", declared):
        return f"{_C_TYPES.get(pointer[1], 'void')}*"
    if "tensordesc" in declared:
        return "CUtensorMap"
    return _C_TYPES.get(re.split(r"\W", declared)[0])


def cached_kernels(folder: Path) -> dict[Path, Target]:
    """Each cubin in one entry of a Triton cache or in the whole cache, with its architecture."""
    with _reading_metadata(folder):
        return {path: Target.parse(_arch(_metadata(path))) for path in cached_cubins(folder)}


def read_cache_folder(folder: Path, card: Target, wanted: str | None) -> Compiled:
    """The kernel in one entry of a Triton cache, or the only one of the whole cache that fits."""
    every = cached_cubins(folder)
    named = [path for path in every if wanted in (None, path.stem)]
    if not named:
        names = ", ".join(sorted({path.stem for path in every})[:_LISTED]) or "none"
        raise KernelcastError(f"{folder} has no kernel '{wanted}'; it has {names}")
    with _reading_metadata(folder):
        stored = {path: _metadata(path) for path in named}
        archs = {path: _arch(each) for path, each in stored.items()}
        fitting = [path for path in named if archs[path] == str(card)] or named
        if len(fitting) > 1:
            rows = [
                f"\n  {path.parent}: {path.stem}, {archs[path]}, {stored[path]['num_warps']} warps"
                for path in fitting[:_LISTED]
            ]
            raise KernelcastError(
                f"{folder} holds {len(fitting)} compiled kernels; choose with --kernel, or name "
                f"one's folder:{''.join(rows)}"
            )
        (path,) = fitting
        ir, ptx = _text_beside(path, ".ttir", ".ttgir"), _text_beside(path, ".ptx")
        return assemble(read_file(path), stored[path], ir, ptx, card, str(path))


def _metadata(cubin: Path) -> Any:
    return json.loads(read_file(cubin.with_suffix(".json")))


def _arch(metadata: Any) -> str:
    return f"sm_{metadata['target']['arch']}"


@contextlib.contextmanager
def _reading_metadata(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise KernelcastError(
            f"the metadata in {folder} is damaged or is not Triton's; compile the kernel again"
        ) from error


def _text_beside(cubin: Path, *suffixes: str) -> str:
    files = map(cubin.with_suffix, suffixes)
    return next((decode(read_file(each)) for each in files if each.exists()), "")

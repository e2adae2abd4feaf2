"""What a file holds: its kernels, their resources, and a launch to start from."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, load_gpu, shipped_gpus
from kernelcast.launch import Dim3
from kernelcast.toolchain import DEFAULT_CUDA, BuildOptions, KernelBinary, Parameter
from kernelcast.toolchain.inputs import built_for
from kernelcast.toolchain.survey import SurveyedKernel, survey
from kernelcast.toolchain.targets import Target
from kernelcast.workload import notation
from kernelcast.workload.notation import Settings
from kernelcast.workload.triton_launch import is_triton_input

DEFAULT_GPU = "a100-sxm4-80gb"
_ELEMENTS = 1 << 20
_THREADS = 256
_TENSOR_MAP_BYTES = 128
_ELEMENT_TYPES = {
    **{"float": "f32", "double": "f64", "half": "f16", "bfloat16": "bf16", "bool": "bool"},
    **{"fp8_e4m3": "e4m3", "fp8_e5m2": "e5m2", "char": "i8", "short": "i16", "int": "i32"},
    **{"long": "i64", "longlong": "i64", "signedchar": "i8", "uchar": "u8", "ushort": "u16"},
    **{"uint": "u32", "ulong": "u64", "ulonglong": "u64"},
}
_VECTOR = re.compile(r"(bfloat16|fp8_e\dm\d|[a-z]+)([1-4]?)")


@dataclass(frozen=True)
class StartingLaunch:
    """One thread for each of `N` elements, as `predict` takes it. Only the types are certain."""

    kernel: str
    grid: str
    block: str
    args: tuple[str, ...]
    variables: Settings


@dataclass(frozen=True)
class InspectedKernel:
    name: str
    symbol: str
    signature: str
    arch: str
    parameters: tuple[Parameter, ...]
    registers: int
    shared_bytes: int
    """Static shared memory per block."""
    stack_bytes: int
    """Local memory per thread: arrays, spills and call frames."""
    spill_bytes: int | None
    """The spill stores in its code; None where they cannot be told from arrays on the stack."""
    max_threads: int | None
    required_block: Dim3 | None
    required_cluster: Dim3 | None
    compiler: str | None
    launch: StartingLaunch


@dataclass(frozen=True)
class Inspection:
    file: Path
    gpu: Gpu
    kernels: tuple[InspectedKernel, ...]
    """In order of name, up to the limit."""
    total: int
    """The kernels in the file that the card can run."""
    matched: int
    templates: tuple[str, ...]
    """Kernel templates that nothing instantiates."""


def inspect(
    file: str | Path,
    gpu: str | Path | Gpu | None = None,
    *,
    kernel: str | None = None,
    limit: int | None = None,
    defines: Settings | None = None,
    include_dirs: Iterable[str | Path] = (),
    flags: Iterable[str] = (),
    cuda: int = DEFAULT_CUDA,
) -> Inspection:
    """Describe the kernels of a source, PTX, cubin or host binary file, without disassembling.

    `kernel` is a name as for `predict`, or a part of one with `*` and `?` as wildcards. With no
    `gpu`, the card is an A100 or, if that cannot run the file, a shipped card that can.
    """
    if limit is not None and limit < 1:
        raise KernelcastError(f"the limit must be at least 1, not {limit}")
    if isinstance(include_dirs, str | Path) or isinstance(flags, str):
        raise KernelcastError("include_dirs and flags must be lists")
    if is_triton_input(file):
        raise KernelcastError(
            f"{file} is Triton, whose code depends on the launch; predict gives its resources"
        )
    options = BuildOptions(
        defines={name: notation.c_text(value) for name, value in (defines or {}).items()},
        include_dirs=tuple(map(Path, include_dirs)),
        flags=tuple(flags),
        cuda=cuda,
    )
    path = Path(file)
    card = card_for(path) if gpu is None else load_gpu(gpu)
    if not card.arch.startswith("sm_"):
        raise KernelcastError(f"{card.name} does not run CUDA kernels; choose an NVIDIA card")
    found = survey(path, card.arch, kernel, limit, options)
    kernels = tuple(map(_inspected, found.kernels))
    return Inspection(path, card, kernels, found.total, found.matched, found.templates)


def card_for(path: Path) -> Gpu:
    default, targets = load_gpu(DEFAULT_GPU), built_for(path)
    if not targets or any(target.runs_on(Target.parse(default.arch)) for target in targets):
        return default
    described = (card for card in shipped_gpus() if card.timing)
    cards = sorted(described, key=lambda card: (Target.parse(card.arch), not card.validated))
    able = (card for card in cards if any(t.runs_on(Target.parse(card.arch)) for t in targets))
    return next(able, default)


def _inspected(found: SurveyedKernel) -> InspectedKernel:
    binary = found.binary
    return InspectedKernel(
        name=binary.name,
        symbol=binary.symbol,
        signature=binary.signature,
        arch=binary.arch,
        parameters=binary.parameters,
        registers=binary.registers,
        shared_bytes=binary.shared_bytes,
        stack_bytes=binary.stack_bytes,
        spill_bytes=found.spill_bytes,
        max_threads=binary.max_threads,
        required_block=binary.required_block,
        required_cluster=binary.required_cluster,
        compiler=binary.compiler,
        launch=_starting_launch(binary, found.selector),
    )


def _starting_launch(binary: KernelBinary, selector: str) -> StartingLaunch:
    block = binary.required_block or (binary.max_threads or _THREADS,)
    grid = f"cdiv(N,{math.prod(block)})"
    if cluster := binary.required_cluster:
        x, y, z = cluster
        grid = f"{x}*cdiv(N,{math.prod(block) * x * y * z}),{y},{z}"
    args = tuple(map(_argument, binary.parameters))
    return StartingLaunch(selector, grid, ",".join(map(str, block)), args, {"N": _ELEMENTS})


def _argument(parameter: Parameter) -> str:
    name = parameter.type or ""
    element, lanes = _element(name.partition("*")[0])
    if "tensormap" in name.lower() and parameter.size == _TENSOR_MAP_BYTES:
        return "tensormap(f16[N//1024,1024], box=[64,64])"
    if name.count("*") > 1:
        return "u64[N]"
    if "*" in name or (not name and parameter.size == 8):
        return f"{element or 'f32'}[{f'{lanes}*N' if lanes > 1 else 'N'}]"
    if element and lanes == 1:
        return "N" if element in ("i32", "u32", "i64", "u64") else "1"
    if not name and parameter.size == 4:
        return "i32(N)"
    return "{...}"


def _element(type_name: str) -> tuple[str | None, int]:
    """`float4 const` gives `f32` and 4."""
    plain = re.sub(r"\b(const|volatile)\b|\b__(nv_)?|\s", "", type_name).replace("unsigned", "u")
    found = _VECTOR.fullmatch(plain)
    return (_ELEMENT_TYPES.get(found[1]), int(found[2] or 1)) if found else (None, 1)

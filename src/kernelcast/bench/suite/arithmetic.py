"""Points for the arithmetic units."""

from collections.abc import Iterator
from dataclasses import dataclass

from kernelcast.bench.results import Failure
from kernelcast.bench.suite.case import Case, Element, Random
from kernelcast.bench.suite.target import SuiteTarget, cuda_only

_OPENCL_PER_STEP = 64
_MMAS_PER_STEP = 32


@dataclass(frozen=True)
class _Unit:
    name: str
    element: Element
    cuda_per_step: int
    lanes: int = 1
    """The operations in one thread's instruction."""
    cpu_lanes: int = 16


_UNITS = (
    _Unit("fp32", "f32", 256),
    _Unit("fp64", "f64", 128, cpu_lanes=8),
    _Unit("fp16", "f16", 256, lanes=2),
    _Unit("int32", "bits", 256),
    _Unit("int_logic", "bits", 256),
    _Unit("sfu", "f32", 128),
    _Unit("convert", "bits", 128),
)
_TENSOR_INPUTS: dict[str, Element] = {
    "tensor_fp16": "f16",
    "tensor_fp16_fp32": "f16",
    "tensor_bf16": "bf16",
    "tensor_tf32": "f32",
    "tensor_fp64": "f64",
    "tensor_int8": "bits",
    "tensor_fp8": "e4m3",
}


def arithmetic_cases(target: SuiteTarget) -> Iterator[Case | Failure]:
    for unit in _UNITS:
        if not {"fp16": target.info.fp16, "fp64": target.info.fp64}.get(unit.name, True):
            yield Failure(unit.name, {}, "unsupported", f"the device has no {unit.name.upper()}")
            continue
        per_step = unit.cuda_per_step if target.cuda else _OPENCL_PER_STEP
        per_warp = unit.cpu_lanes if target.cpu else unit.lanes * target.warp_threads
        yield from _sweep(target, unit.name, "arithmetic", unit.element, per_step, per_warp)
    for name, element in _TENSOR_INPUTS.items():
        if not target.cuda:
            yield cuda_only(name, "matrix instructions")
        elif fmas := _fmas_per_mma(name, target.sm):
            yield from _sweep(target, name, "tensor", element, _MMAS_PER_STEP, fmas)
        else:
            yield Failure(name, {}, "unsupported", f"sm_{target.sm} has no such mma.sync")
    yield from _register_banks(target)
    yield from _divergence(target)


def _fmas_per_mma(name: str, sm: int) -> int | None:
    """The shapes are those of `tensor.cu`."""
    if sm < 80:
        turing = {"tensor_fp16": 16 * 8 * 8, "tensor_fp16_fp32": 16 * 8 * 8}
        return 8 * 8 * 16 if name == "tensor_int8" else turing.get(name)
    match name:
        case "tensor_fp64":
            return (16 if sm == 90 else 8) * 8 * 4
        case "tensor_fp8":
            return 16 * 8 * 32 if sm == 89 or sm >= 120 else None
        case "tensor_int8":
            return 16 * 8 * 32
        case "tensor_tf32":
            return 16 * 8 * 8
    return 16 * 8 * 16


def _sweep(
    target: SuiteTarget, name: str, source: str, element: Element, per_step: int, per_warp: int
) -> Iterator[Case]:
    """`per_step` instructions, each of `per_warp` operations, over ILP and occupancy."""
    full = [(ilp, warps) for ilp in (1, 2, 4) for warps in (1, 4, 8, 16, 32)]
    for ilp, warps in target.choose(full, [(1, 1), (4, 32)]):
        threads_per_sm = warps * target.lockstep_threads
        threads = 1 if target.cpu else min(threads_per_sm, target.most_threads)
        yield Case(
            name,
            {"ilp": ilp, "warps_per_sm": warps},
            source,
            f"{name}_{ilp}",
            blocks=target.info.sms * threads_per_sm // threads,
            threads=threads,
            operations_per_step=target.info.sms * warps * per_step * per_warp,
            data=Random(element),
            serial_per_step=per_step / ilp if warps == 1 else None,
            counts_cycles=target.cuda,
            metered=(ilp, warps) == (4, 32),
        )


def _register_banks(target: SuiteTarget) -> Iterator[Case | Failure]:
    if not target.cuda:
        yield cuda_only("register_banks", "hold on register numbers")
        return
    for same_bank in (2, 3):
        yield Case(
            "register_banks",
            {"same_bank": same_bank},
            "arithmetic",
            f"register_banks_{same_bank}",
            blocks=target.info.sms,
            threads=256,
            operations_per_step=target.info.sms * 256 * 64,
            metered=True,
        )


def _divergence(target: SuiteTarget) -> Iterator[Case]:
    for paths in target.choose((1, 2, 4, 8, 16, 32), (1, 4)):
        yield Case(
            "divergence",
            {"paths": paths},
            "arithmetic",
            "divergence",
            target.blocks,
            target.threads,
            operations_per_step=target.blocks * target.threads * 32,
            arguments=(paths,),
            metered=paths in (1, 4),
        )

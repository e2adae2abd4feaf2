"""Points for the arithmetic units."""

from collections.abc import Iterator
from dataclasses import replace

from kernelcast.bench.results import Failure
from kernelcast.bench.suite.case import Case, Element, Random
from kernelcast.bench.suite.target import SuiteTarget, cuda_only

_OPENCL_PER_STEP = 64
_MMAS_PER_STEP = 32
_UNITS: dict[str, tuple[Element, int]] = {
    "fp32": ("f32", 256),
    "fp64": ("f64", 128),
    "fp16": ("f16", 256),
    "int32": ("bits", 256),
    "int_logic": ("bits", 256),
    "sfu": ("f32", 128),
    "convert": ("bits", 128),
}
"""Each one's input, and the instructions in a step of its CUDA kernel."""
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
    for name, (element, cuda_per_step) in _UNITS.items():
        if not {"fp16": target.info.fp16, "fp64": target.info.fp64}.get(name, True):
            yield Failure(name, {}, "unsupported", f"the device has no {name.upper()}")
            continue
        per_step = cuda_per_step if target.cuda else _OPENCL_PER_STEP
        lanes, cpu_lanes = 2 if name == "fp16" else 1, 8 if name == "fp64" else 16
        per_warp = cpu_lanes if target.cpu else lanes * target.warp_threads
        yield from _sweep(target, name, "arithmetic", element, per_step, per_warp)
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
    others = {
        "tensor_fp64": (16 if sm == 90 else 8) * 8 * 4,
        "tensor_fp8": 16 * 8 * 32 if sm == 89 or sm >= 120 else None,
        "tensor_int8": 16 * 8 * 32,
        "tensor_tf32": 16 * 8 * 8,
    }
    return others.get(name, 16 * 8 * 16)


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
        case = target.saturating("divergence", {"paths": paths}, "arithmetic", "divergence", 32)
        yield replace(case, arguments=(paths,), metered=paths in (1, 4))

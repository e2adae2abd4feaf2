"""Points for the latency of each memory, the TLBs and the instruction caches."""

from collections.abc import Iterator
from dataclasses import replace

from kernelcast.bench.results import Failure, Parameters
from kernelcast.bench.suite.case import LOADS_PER_CHASE_STEP, Case, PointerCycle
from kernelcast.bench.suite.target import GIB, KIB, MIB, SuiteTarget, cuda_only

_LARGEST_L1_BYTES = 512 * KIB
_CONSTANT_LINE_BYTES = 64
_SEGMENT_BYTES = 4 * KIB
_FMAS_PER_SEGMENT = 254
_SKEW_BYTES = 64
_CPU_CHASE_STEPS = 8192
"""A launch may land on another core, and must be long enough to make that core's caches its own."""


def latency_cases(target: SuiteTarget) -> Iterator[Case | Failure]:
    yield from _shared(target)
    yield from _constant(target)
    for space in ("global", "shared"):
        case = _lone(target, "atomic_latency", {"space": space}, f"atomic_latency_{space}")
        yield replace(case, metered=True)
    yield from _footprints(target)
    yield from _tlb(target)
    yield from _instruction_cache(target)


def _lone(target: SuiteTarget, benchmark: str, parameters: Parameters, kernel: str) -> Case:
    return target.serial(benchmark, parameters, "latency", kernel, LOADS_PER_CHASE_STEP)


def _shared(target: SuiteTarget) -> Iterator[Case]:
    threads = min(target.lockstep_threads, 32)
    for conflict in target.choose((1, 2, 4, 8, 16, 32), (1, 8)):
        case = _lone(target, "shared_latency", {"conflict": conflict}, "shared_latency")
        yield replace(case, threads=threads, arguments=(conflict,), metered=conflict == 1)


def _constant(target: SuiteTarget) -> Iterator[Case]:
    for cycle in target.choose(range(9), (1, 5)):
        if (size := 256 << cycle) > target.info.constant_bytes:
            continue
        case = _lone(target, "constant_latency", {"footprint_bytes": size}, "constant_latency")
        case = replace(case, metered=cycle == 1)
        if target.cuda:
            yield replace(case, arguments=(4 * cycle,))
        else:
            chain = PointerCycle(size // _CONSTANT_LINE_BYTES, _CONSTANT_LINE_BYTES)
            yield replace(case, kernel="constant_chase", data=chain)


def _footprints(target: SuiteTarget) -> Iterator[Case]:
    line_bytes = target.info.cache_line_bytes or 128
    largest = min(target.beyond_l2_bytes * (1 if target.quick else 2), target.budget_bytes)
    sizes = _geometric(4 * KIB, largest, per_doubling=2 if target.quick else 4)
    for size_bytes in sizes:
        chain = PointerCycle(size_bytes // line_bytes, line_bytes)
        # L1 does not last from one launch to the next.
        refill = chain.links if target.cuda and size_bytes <= _LARGEST_L1_BYTES else 0
        kernel = "chase_l1" if target.cuda else "chase"
        yield replace(
            _lone(target, "latency", {"footprint_bytes": chain.size_bytes}, kernel),
            data=chain,
            arguments=(refill,),
            steps=_CPU_CHASE_STEPS if target.cpu else None,
            setup_operations=refill,
            metered=size_bytes in (sizes[0], sizes[-1]),
        )


def _tlb(target: SuiteTarget) -> Iterator[Case]:
    """On CUDA the loads skip L1, where a hit needs no translation."""
    strides = (4 * KIB,) if target.cpu else target.choose((2 * MIB, 32 * MIB), (2 * MIB,))
    skew_bytes = _SKEW_BYTES if target.cpu else 2 * _SKEW_BYTES
    for stride_bytes in strides:
        most_links = min(8192, min(target.budget_bytes, 64 * GIB) // stride_bytes)
        for links in _geometric(16, most_links, per_doubling=1 if target.quick else 2):
            chain = PointerCycle(links, stride_bytes, skew_bytes)
            parameters = {"stride_bytes": stride_bytes, "footprint_bytes": chain.size_bytes}
            case = _lone(target, "tlb", parameters, "chase_l2" if target.cuda else "chase")
            yield replace(case, data=chain, metered=links == 16 and stride_bytes == strides[0])


def _instruction_cache(target: SuiteTarget) -> Iterator[Case | Failure]:
    if not target.cuda:
        yield cuda_only("instruction_cache", "hold on the size of the code")
        return
    full = (1, 2, 3, 4, 6, 8, 10, 11, 12, 14, 16, 20, 24, 28, 30, 32, 34, 36, 40, 48, 56, 64)
    for segments in target.choose(full, (1, 4, 8, 16, 31, 48, 64)):
        parameters, fmas = {"code_bytes": segments * _SEGMENT_BYTES}, segments * _FMAS_PER_SEGMENT
        case = target.serial("instruction_cache", parameters, "fetch", "instruction_cache", fmas)
        yield replace(case, threads=32, arguments=(segments,), metered=segments == 64)


def _geometric(first: int, most: int, per_doubling: int) -> list[int]:
    values: list[int] = []
    while (value := round(first * 2 ** (len(values) / per_doubling))) <= most:
        values.append(value)
    return values

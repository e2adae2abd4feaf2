"""Points for the throughput of each memory."""

from collections.abc import Iterator
from dataclasses import replace

from kernelcast.bench.results import Failure, Parameters
from kernelcast.bench.suite.case import SMALL_BYTES, Case, Random
from kernelcast.bench.suite.target import KIB, SuiteTarget, cuda_only

_WIDTHS_BYTES = (4, 8, 16)
_ELEMENTS_PER_THREAD = 8
_FLOATS_PER_ROOFLINE_THREAD = 16


def bandwidth_cases(target: SuiteTarget) -> Iterator[Case | Failure]:
    yield from _on_chip(target)
    yield from _atomics(target)
    yield from _l2(target)
    yield from _loaded(target, "l2_loaded", target.in_l2_bytes)
    if (size_bytes := target.dram_bytes) is None:
        yield from map(target.too_little_memory, ("dram", "dram_loaded", "roofline"))
        return
    yield from _loaded(target, "dram_loaded", size_bytes)
    yield from _roofline(target, size_bytes)
    yield from _dram(target, size_bytes)


def _on_chip(target: SuiteTarget) -> Iterator[Case]:
    conflicts = [(4, conflict) for conflict in target.choose((2, 4, 8, 16, 32), (8,))]
    widths = target.choose(_WIDTHS_BYTES, (4, 16))
    for width, conflict in [(width, 1) for width in widths] + conflicts:
        parameters = {"width_bytes": width, "conflict": conflict}
        case = target.saturating("shared", parameters, "bandwidth", f"shared_{width}", 32 * width)
        yield replace(case, arguments=(conflict,), metered=width == 4 and conflict in (1, 8))
    for width in target.choose(_WIDTHS_BYTES, (16,)):
        case = target.saturating(
            "l1", {"width_bytes": width}, "bandwidth", f"l1_{width}", 16 * width
        )
        yield replace(case, arguments=(1,), metered=width == 16)
    for addresses in target.choose((1, 2, 4, 8, 16, 32), (1, 8)):
        parameters = {"addresses": addresses}
        case = target.saturating("constant", parameters, "latency", "constant_rate", 16 * 4)
        data = Random("bits", 4 * KIB)
        yield replace(case, arguments=(addresses, 1), data=data, metered=addresses == 1)


def _atomics(target: SuiteTarget) -> Iterator[Case]:
    threads = target.blocks * target.threads
    for space in ("global", "shared"):
        for sharing in target.choose((1, 2, 4, 8, 32, 0), (1, 0)):
            parameters: Parameters = {"space": space, "sharing": sharing}
            yield replace(
                target.saturating("atomics", parameters, "bandwidth", f"atomics_{space}", 16),
                arguments=(sharing or threads,),
                output_bytes=max(4 * threads, SMALL_BYTES),
                metered=sharing == 1,
            )


def _l2(target: SuiteTarget) -> Iterator[Case]:
    data = Random("f32", target.in_l2_bytes)
    for width in target.choose(_WIDTHS_BYTES, (16,)):
        per_thread = _ELEMENTS_PER_THREAD * width
        tiles = data.size_bytes // (target.threads * per_thread)
        parameters = {"width_bytes": width}
        case = target.saturating("l2", parameters, "bandwidth", f"read_{width}", per_thread)
        yield replace(case, arguments=(tiles - 1, 1), data=data, metered=width == 16)


def _dram(target: SuiteTarget, size_bytes: int) -> Iterator[Case]:
    """Each launch goes once through the array, so nothing is found in a cache."""
    for access in ("read", "copy", "write"):
        strides = () if access == "copy" else (2, 4, 8, 16, 32)
        full = [(width, 1) for width in _WIDTHS_BYTES] + [(4, stride) for stride in strides]
        quick = [(16, 1), (4, 8)] if access == "read" else [(16, 1)]
        for width, stride in target.choose(full, quick):
            tile_bytes = target.threads * _ELEMENTS_PER_THREAD * width
            tiles = size_bytes // (tile_bytes * stride)
            yield Case(
                "dram",
                {"access": access, "width_bytes": width, "stride": stride},
                "bandwidth",
                f"{access}_{width}",
                tiles,
                target.threads,
                operations_per_step=tiles * tile_bytes * (2 if access == "copy" else 1),
                arguments=(tiles - 1, stride),
                data=Random("f32", SMALL_BYTES if access == "write" else size_bytes),
                output_bytes=SMALL_BYTES if access == "read" else size_bytes,
                steps=1,
                metered=width == 16 or stride == 8,
            )


def _loaded(target: SuiteTarget, benchmark: str, size_bytes: int) -> Iterator[Case | Failure]:
    if not target.cuda:
        yield cuda_only(benchmark, "cycle counter")
        return
    full = [(ilp, warps) for ilp in (1, 4) for warps in (1, 2, 4, 8, 12, 16, 24, 32)]
    for ilp, warps in target.choose(full, [(1, 1), (1, 16), (4, 8), (4, 16), (4, 32)]):
        yield Case(
            benchmark,
            {"ilp": ilp, "warps_per_sm": warps},
            "bandwidth",
            f"loaded_{ilp}",
            target.info.sms,
            32 * warps,
            operations_per_step=target.info.sms * warps * 8 * ilp * 128,
            arguments=(size_bytes // 4 - 1, 0),
            data=Random("f32", size_bytes),
            serial_per_step=8,
            counts_cycles=True,
            # At a light load, one launch reads so little that the next would find it in L2.
            cache="cold" if size_bytes > target.l2_bytes else "warm",
            metered=(ilp, warps) == (4, 32),
        )


def _roofline(target: SuiteTarget, size_bytes: int) -> Iterator[Case]:
    floats = size_bytes // 4
    for fmas in target.choose([1 << n for n in range(10)], (1, 8, 32) if target.cpu else (1, 256)):
        yield Case(
            "roofline",
            {"flops_per_byte": 2 * fmas / 4},
            "bandwidth",
            "roofline",
            floats // (_FLOATS_PER_ROOFLINE_THREAD * target.threads),
            target.threads,
            operations_per_step=2 * floats,
            data=Random("f32", size_bytes),
            steps=fmas,
            metered=fmas in (1, 32, 256),
        )

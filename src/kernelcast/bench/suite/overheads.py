"""Points for the fixed costs: launches, blocks, warps, branches and barriers."""

from collections.abc import Iterator
from dataclasses import replace

from kernelcast.bench.results import Failure
from kernelcast.bench.suite.case import Case
from kernelcast.bench.suite.target import SuiteTarget, cuda_only

_EMPTY_BLOCKS_PER_SM = 4096
_BRANCHES, _BARRIERS = 64, 32
"""In one step."""


def overhead_cases(target: SuiteTarget) -> Iterator[Case | Failure]:
    yield from _empty_kernels(target)
    for warps in target.choose((1, 2, 4, 8, 16, 32), (2,)):
        if (threads := warps * target.warp_threads) <= target.most_threads:
            case = target.serial("barrier", {"warps": warps}, "control", "barrier_cost", _BARRIERS)
            yield replace(case, threads=threads, metered=warps == 2)
    if target.cuda:
        case = target.serial("branch", {}, "control", "branch_cost", _BRANCHES)
        yield replace(case, threads=32, arguments=(0, 1), metered=True)
    else:
        yield cuda_only("branch", "way to keep a branch from being predicated")


def _empty_kernels(target: SuiteTarget) -> Iterator[Case | Failure]:
    launch = Case(
        "launch", {}, "control", "empty", 1, target.warp_threads, 1, steps=1, metered=True
    )
    yield launch
    blocks = target.info.sms * _EMPTY_BLOCKS_PER_SM
    many = replace(launch, blocks=blocks, operations_per_step=blocks)
    yield replace(many, benchmark="block_dispatch", serial_per_step=blocks)
    warps = max(target.threads // target.warp_threads, 1)
    yield replace(
        many,
        benchmark="warp_launch",
        threads=target.threads,
        operations_per_step=blocks * warps,
        serial_per_step=_EMPTY_BLOCKS_PER_SM * warps,
    )
    if target.cuda:
        yield replace(
            many,
            benchmark="block_launch",
            shared_bytes=target.info.shared_per_block_bytes,
            serial_per_step=_EMPTY_BLOCKS_PER_SM,
        )
    else:
        yield cuda_only("block_launch", "way to keep a compute unit to one work-group")

"""Points for the fixed costs: launches, blocks, warps, branches and barriers."""

from collections.abc import Iterator
from dataclasses import replace

from kernelcast.bench.results import Failure
from kernelcast.bench.suite.case import Case
from kernelcast.bench.suite.target import SuiteTarget, cuda_only

_EMPTY_BLOCKS_PER_SM = 4096
_BRANCHES_PER_STEP = 64
_BARRIERS_PER_STEP = 32


def overhead_cases(target: SuiteTarget) -> Iterator[Case | Failure]:
    yield from _empty_kernels(target)
    for warps in target.choose((1, 2, 4, 8, 16, 32), (2,)):
        if (threads := warps * target.warp_threads) <= target.most_threads:
            case = _in_one_block(target, "barrier", threads, _BARRIERS_PER_STEP)
            yield replace(case, parameters={"warps": warps}, metered=warps == 2)
    if target.cuda:
        yield replace(_in_one_block(target, "branch", 32, _BRANCHES_PER_STEP), arguments=(0, 1))
    else:
        yield cuda_only("branch", "way to keep a branch from being predicated")


def _empty_kernels(target: SuiteTarget) -> Iterator[Case | Failure]:
    launch = Case("launch", {}, "control", "empty", 1, target.warp_threads, 1, steps=1)
    yield replace(launch, metered=True)
    blocks = target.info.sms * _EMPTY_BLOCKS_PER_SM
    many = replace(launch, blocks=blocks, operations_per_step=blocks, metered=True)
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


def _in_one_block(target: SuiteTarget, benchmark: str, threads: int, per_step: int) -> Case:
    return Case(
        benchmark,
        {},
        "control",
        f"{benchmark}_cost",
        blocks=1,
        threads=threads,
        operations_per_step=per_step,
        serial_per_step=per_step,
        counts_cycles=target.cuda,
        metered=True,
    )

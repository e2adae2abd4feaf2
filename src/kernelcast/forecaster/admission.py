"""Refuses the launches that the card would refuse."""

import math

from kernelcast.errors import LaunchError
from kernelcast.forecast import Occupancy
from kernelcast.gpus import Gpu, occupancy
from kernelcast.launch import Buffer, Launch, memories
from kernelcast.sass.costs import timing_of
from kernelcast.toolchain import KernelBinary

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_CLUSTER = 16
_LARGEST_BLOCK = (1024, 1024, 64)


def check_launch(launch: Launch, gpu: Gpu, static_shared_bytes: int = 0) -> None:
    """What can be refused before the kernel is compiled."""
    timing_of(gpu)
    limits, threads = gpu.limits, launch.threads_per_block
    assert limits is not None
    for name, shape, largest in (
        ("grid", launch.grid, _LARGEST_GRID),
        ("block", launch.block, _LARGEST_BLOCK),
    ):
        for axis, size, most in zip("xyz", shape, largest, strict=True):
            if not 1 <= size <= most:
                raise LaunchError(f"the {name}'s {axis} is {size}; it must be from 1 to {most}")
    if threads > limits.threads_per_block:
        raise LaunchError(
            f"a block of {threads} threads is over the limit of {limits.threads_per_block}; "
            "use a smaller block"
        )
    shared = static_shared_bytes + launch.shared_bytes
    if launch.shared_bytes < 0:
        raise LaunchError(f"dynamic shared memory cannot be negative ({launch.shared_bytes})")
    if shared > limits.shared_per_block_bytes:
        raise LaunchError(
            f"a block needs {shared:,} bytes of shared memory, but {gpu.name} allows "
            f"{limits.shared_per_block_bytes:,}; use less, or another card"
        )
    needed = sum(
        each.size_bytes if isinstance(each, Buffer) else each.nbytes
        for each in memories(launch.arguments)
    )
    if gpu.memory_bytes is not None and needed > gpu.memory_bytes:
        raise LaunchError(
            f"the buffers take {needed / 2**30:.1f} GiB, but {gpu.name} has "
            f"{gpu.memory_bytes / 2**30:.0f}; use smaller ones, or another card"
        )


def admit(binary: KernelBinary, launch: Launch, gpu: Gpu) -> Occupancy:
    check_launch(launch, gpu, binary.shared_bytes)
    threads, shared = launch.threads_per_block, binary.shared_bytes + launch.shared_bytes
    if binary.max_threads is not None and threads > binary.max_threads:
        raise LaunchError(
            f"{binary.name} was compiled for at most {binary.max_threads} threads a block "
            f"(__launch_bounds__), not {threads}; use a smaller block"
        )
    if binary.required_block not in (None, launch.block):
        raise LaunchError(f"{binary.name} must be launched with a block of {binary.required_block}")
    _check_cluster(binary, launch, gpu)
    resident = occupancy(gpu, threads, binary.registers, shared, binary.barriers)
    if not resident.blocks_per_sm:
        raise LaunchError(
            f"a block of {threads} threads with {binary.registers} registers each does not fit "
            f"an SM (too many {resident.limited_by}); use a smaller block, __launch_bounds__, or "
            "--flag=-maxrregcount=N"
        )
    return resident


def _check_cluster(binary: KernelBinary, launch: Launch, gpu: Gpu) -> None:
    cluster, size = launch.cluster, math.prod(launch.cluster)
    if binary.required_cluster not in (None, cluster):
        raise LaunchError(f"{binary.name} was compiled for clusters of {binary.required_cluster}")
    if size > 1 and int(gpu.arch.removeprefix("sm_")) < 90:
        raise LaunchError(f"{gpu.name} has no clusters, which need Hopper or later")
    if min(cluster) < 1 or size > _LARGEST_CLUSTER:
        raise LaunchError(f"a cluster holds from 1 to {_LARGEST_CLUSTER} blocks, not {cluster}")
    if any(blocks % extent for blocks, extent in zip(launch.grid, cluster, strict=True)):
        raise LaunchError(f"the grid {launch.grid} must be a multiple of the cluster {cluster}")

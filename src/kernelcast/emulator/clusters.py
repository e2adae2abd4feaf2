"""Thread-block clusters: which one a block is in, and its rank there."""

import numpy as np

from kernelcast.launch import Launch
from kernelcast.support.arrays import Array
from kernelcast.support.sorting import without


def locate(launch: Launch, blocks: Array) -> tuple[Array, Array]:
    """For each block, the first block of its cluster and its own rank."""
    corner, rank = np.zeros((2, blocks.size), np.int64)
    if launch.blocks_per_cluster == 1:
        return corner + blocks, rank
    stride = ranks = 1
    for extent, size in zip(launch.grid, launch.cluster, strict=True):
        at = blocks // stride % extent
        corner += (at - at % size) * stride
        rank += at % size * ranks
        stride, ranks = stride * extent, ranks * size
    return corner, rank


def completed(launch: Launch, blocks: Array) -> Array:
    """`blocks`, followed by the other blocks of their clusters."""
    members = np.add.outer(locate(launch, blocks)[0], _offsets(launch))
    return np.concatenate([blocks, without(members, blocks)])


def count(launch: Launch) -> int:
    return launch.blocks // launch.blocks_per_cluster


def corners(launch: Launch, numbers: Array) -> Array:
    """By axis, the `blockIdx` of these clusters' first blocks. Clusters are numbered x fastest."""
    found = np.empty((3, numbers.size), np.int64)
    for axis, (extent, size) in enumerate(zip(launch.grid, launch.cluster, strict=True)):
        if extent == size:
            found[axis] = 0
        else:
            numbers, found[axis] = np.divmod(numbers, extent // size)
            found[axis] *= size
    return found


def members(launch: Launch, numbers: Array) -> Array:
    """By cluster and rank, the blocks."""
    first = np.ravel_multi_index(tuple(corners(launch, numbers)), launch.grid, order="F")
    return np.asarray(np.add.outer(first, _offsets(launch)))


def numbers_of(launch: Launch, blocks: Array) -> Array:
    """The cluster that each block is in."""
    if launch.blocks_per_cluster == 1:
        return blocks.astype(np.int64)
    places = zip(np.unravel_index(blocks, launch.grid, "F"), launch.cluster, strict=True)
    shape = [extent // size for extent, size in zip(launch.grid, launch.cluster, strict=True)]
    return np.asarray(np.ravel_multi_index([at // size for at, size in places], shape, order="F"))


def _offsets(launch: Launch) -> Array:
    (x, y, z), (width, height, _) = launch.cluster, launch.grid
    rows = np.add.outer(np.arange(z) * height, np.arange(y))
    return np.ravel(np.add.outer(rows * width, np.arange(x)))

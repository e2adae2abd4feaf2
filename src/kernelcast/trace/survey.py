"""The blocks that the timing looks at: how much each does, and where it reaches."""

from dataclasses import dataclass

import numpy as np

from kernelcast.support.arrays import Array
from kernelcast.support.sorting import distinct, median

_ALL_BLOCKS = 4096
_USUAL_WINDOW, _LONGEST_WINDOW, _WINDOW_ORIGINS = 1 << 13, 1 << 16, 1 << 19
_SPREAD_BLOCKS = 1024
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Survey:
    blocks: Array
    """In launch order."""
    window: int
    """So many of them are the grid's first blocks, with none left out."""
    population: Array
    """How many blocks of the grid each stands for."""
    work: Array
    longest: Array
    """The warp instructions of each, and those of its busiest warp."""
    origins: dict[int, Array]
    """By instruction, the first global address that each block reaches there, or -1."""


def spread_out(count: int, total: int, first: int = 0) -> Array:
    """Numbers below `total`. Steps of the golden ratio, unlike equal ones, cannot fall in with a
    row's length."""
    return (np.arange(first, first + count) * _GOLDEN % 1 * total).astype(np.int64)


def surveyed_blocks(total: int, reuse_distance: int, sites: int) -> tuple[Array, int, Array]:
    """The first few waves or rows, blocks spread evenly over the rest, and the last; as the first
    three fields of a `Survey`. Blocks with few `sites` in global memory touch little, so it takes
    more of them to fill L2."""
    window = max(min(3 * reuse_distance, _USUAL_WINDOW), _WINDOW_ORIGINS // max(sites, 1))
    window = min(window, _LONGEST_WINDOW)
    if total <= max(window + _SPREAD_BLOCKS + 1, _ALL_BLOCKS):
        return np.arange(total), total, np.ones(total)
    rest = total - 1 - window
    spread = distinct(window + spread_out(_SPREAD_BLOCKS, rest))
    population = np.concatenate([np.ones(window), np.full(spread.size, rest / spread.size), [1]])
    return np.concatenate([np.arange(window), spread, [total - 1]]), window, population


def octaves(longest: Array, usual: float | None = None) -> Array:
    """How many times each is double the usual, which by default is their median."""
    ratio = longest / (usual or median(longest))
    return np.asarray(np.log2(np.maximum(ratio, 1)).astype(np.int64))

"""A quick look at many blocks, two threads of each, to learn how the blocks of a grid differ."""

from dataclasses import dataclass

import numpy as np

from kernelcast.errors import TraceError
from kernelcast.trace.bounds import suspects
from kernelcast.trace.machine import Machine, Program
from kernelcast.trace.notes import Notes
from kernelcast.trace.plan import TracePlan
from kernelcast.trace.runner import Runner
from kernelcast.trace.values import Array

_ALL_BLOCKS = 4096
_LONGEST_WINDOW = 8192
_SPREAD_BLOCKS = 1024
_MOST_EFFORT = 40_000


@dataclass(frozen=True)
class Scouting:
    blocks: Array
    """The blocks looked at, in launch order."""
    window: int
    """So many of them are the grid's first blocks, with none left out."""
    population: Array
    """How many blocks of the grid each stands for."""
    work: Array
    """The instructions that the first and the last thread of each execute."""
    origins: dict[int, Array]
    """By instruction, the first global address that each block reaches there, or -1."""
    suspects: Array
    """At most two blocks in which a thread seems to reach outside a buffer."""


def survey(
    program: Program, plan: TracePlan, concurrent_blocks: int, every: bool = False
) -> Scouting:
    """With `every`, no block is left out, however many there are."""
    launch = program.launch
    blocks, window, population = _choose(
        launch.blocks,
        max(concurrent_blocks, launch.grid[0] * (launch.blocks > launch.grid[0])),
        every,
    )
    # Where one elected thread makes the copies, it can be the first of any warp.
    firsts = range(0, launch.threads_per_block, 32) if plan.asynchronous else [0]
    threads = np.array([*firsts, launch.threads_per_block - 1])[:, None]
    runner = Runner(
        Machine(program, blocks, threads), plan, Notes(), _MOST_EFFORT * threads.size / 2
    )
    try:
        lengths = np.array([block.stop - block.start for block in plan.kernel.flow.blocks])
        work = runner.run().instructions_per_row(lengths).reshape(blocks.size, -1)[:, [0, -1]]
    except TraceError:
        # Threads on their own can go astray. The trace of whole blocks finds the real faults.
        work = np.ones((blocks.size, 2))
    origins = {}
    for index, reached in runner.accesses.origins.items():
        by_thread = reached.reshape(blocks.size, -1)
        origins[index] = by_thread[:, (by_thread >= 0).sum(0).argmax()]
    straying = suspects(blocks, runner.accesses.origins.values(), program.memory)
    return Scouting(blocks, window, population, work, origins, straying)


def _choose(total: int, reuse_distance: int, every: bool) -> tuple[Array, int, Array]:
    """The first few waves or rows, blocks spread evenly over the rest, and the last."""
    if every or total <= _ALL_BLOCKS:
        return np.arange(total), total, np.ones(total)
    window = min(3 * reuse_distance, _LONGEST_WINDOW, total - _SPREAD_BLOCKS - 1)
    rest = total - 1 - window
    # Steps of the golden ratio, unlike equal ones, cannot fall in with a row's length.
    spread = np.unique(
        window + (np.arange(_SPREAD_BLOCKS) * 0.6180339887498949 % 1 * rest).astype(np.int64)
    )
    population = np.concatenate([np.ones(window), np.full(spread.size, rest / spread.size), [1]])
    return np.concatenate([np.arange(window), spread, [total - 1]]), window, population

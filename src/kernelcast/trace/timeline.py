"""What a set of blocks executed, step by step. A step is one run of one basic block."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kernelcast.sass.opcodes import Space
from kernelcast.trace import access_costs
from kernelcast.trace.access_costs import COLUMNS, SPACE
from kernelcast.trace.values import FALSE, Array

_ROW_SHIFT = 48
"""Above the number of any sector."""


@dataclass(frozen=True)
class Fold:
    """Iterations of a steady loop that were skipped. Steps `start` to `stop` stand in for them."""

    loop: int
    start: int
    stop: int
    repeats: Array
    """For each warp, how many more times those steps would have run."""


@dataclass(frozen=True)
class Timeline:
    blocks: Array
    """Each traced block's index in the grid, x fastest."""
    warps: int
    """Per block. Warp w of block b is row b * warps + w."""
    step_block: Array
    step_access: Array
    """The number of accesses before each step, and then their total."""
    lanes: Array
    """Active lanes, by step and row."""
    access_instruction: Array
    access_pattern: Array
    patterns: Array
    """By pattern, row and the columns of `coalescing`."""
    lines: Array
    folds: tuple[Fold, ...]
    conflicts: Mapping[int, Array]
    """For some instructions with bank conflicts: one warp's addresses, -1 in its idle lanes."""

    def stretches(self) -> Iterator[tuple[int, int, Array]]:
        """Runs of steps, each with the number of executions that a step stands for in each row."""
        edges = sorted({0, len(self.step_block)}.union(*((f.start, f.stop) for f in self.folds)))
        spans = np.array([(fold.start, fold.stop) for fold in self.folds]).reshape(-1, 2)
        for start, stop in pairwise(edges):
            weight = np.ones(self.lanes.shape[1])
            for index in np.flatnonzero((spans[:, 0] <= start) & (stop <= spans[:, 1])):
                weight *= 1 + self.folds[index].repeats
            yield start, stop, weight

    def instructions_per_row(self, block_lengths: Array) -> Array:
        """Warp instructions executed by each row, skipped iterations included."""
        total = np.zeros(self.lanes.shape[1])
        for start, stop, weight in self.stretches():
            lengths = block_lengths[self.step_block[start:stop]].astype(np.float32)
            total += weight * np.einsum("s,sr->r", lengths, self.lanes[start:stop] > 0)
        return total


class Recorder:
    """Builds a `Timeline`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.step_block: list[int] = []
        self.folds: list[Fold] = []
        self.conflicts: dict[int, Array] = {}
        self._step_access: list[int] = []
        self._lanes: list[Array] = []
        self._counted = FALSE, FALSE
        self._access_instruction: list[int] = []
        self._access_pattern: list[int] = []
        self._patterns: list[Array] = []
        self._lines = np.empty(1 << 16, np.int64)
        self._used = 0
        self._scratch = access_costs.bank_scratch()

    def step(self, block: int, mask: Array) -> None:
        self._lanes.append(self._count(mask))
        self.step_block.append(block)
        self._step_access.append(len(self._access_pattern))

    def access(self, instruction: int, pattern: int) -> None:
        self._access_instruction.append(instruction)
        self._access_pattern.append(pattern)

    def new_pattern(self) -> tuple[int, Array]:
        self._patterns.append(np.zeros((self.shape[0], COLUMNS), np.int32))
        return len(self._patterns) - 1, self._patterns[-1]

    def measure(
        self, pattern: Array, space: Space, address: Array, lanes: Array, size: int, merging: int
    ) -> None:
        """Fill `pattern` with the cost of `lanes` reaching for `size` bytes at `address`."""
        if address.shape != self.shape:
            address = np.broadcast_to(address, self.shape).copy()
        pattern[:, SPACE] = space
        if space is not Space.LOCAL:
            access_costs.count_wavefronts(address, lanes, size, merging, pattern, self._scratch)
        if space is not Space.SHARED:
            words = max(size // 4, 1) if space is Space.LOCAL else 0
            lines = self._room(address.size * max(words, 1))
            self._used = access_costs.list_lines(address, lanes, words, pattern, lines, self._used)
        if space is Space.LOCAL:
            pattern[:, access_costs.WAVEFRONTS] = pattern[:, access_costs.LINES]
            pattern[:, access_costs.LANES] = self._count(lanes)

    def note_conflict(
        self, instruction: int, pattern: Array, address: Array, lanes: Array, size: int
    ) -> None:
        row = pattern[:, access_costs.WAVEFRONTS].argmax()
        if pattern[row, access_costs.WAVEFRONTS] > max(size // 4, 1):
            own = np.broadcast_to(address, self.shape)[row].astype(np.int64)
            self.conflicts[instruction] = np.where(lanes[row], own, -1)

    def _count(self, mask: Array) -> Array:
        if mask is not self._counted[0]:
            self._counted = mask, mask.sum(1, dtype=np.uint8)
        return self._counted[1]

    def list_runs(self, pattern: Array, runs: Mapping[int, tuple[Array, int]]) -> None:
        """Fill `pattern` for rows that reach for whole runs of global memory: (starts, bytes)."""
        pattern[:, SPACE], pattern[:, access_costs.FIRST_LINE] = Space.GLOBAL, self._used
        for row, (starts, size) in runs.items():
            lines = self._room(starts.size * (size // 128 + 2))
            self._used = access_costs.list_runs(starts, size, pattern[row], lines, self._used)

    def list_texels(self, pattern: Array, taps: list[tuple[Array, Array]], lanes: Array) -> None:
        """Fill `pattern` for a fetch in which each lane reads several places: (address, lanes)."""
        row = np.arange(self.shape[0])[:, None] << _ROW_SHIFT
        keys = [np.broadcast_to(row | at >> 5, self.shape)[inside] for at, inside in taps]
        sectors = np.unique(np.concatenate(keys))
        lines, first = np.unique(sectors >> 2, return_index=True)
        masks = np.bitwise_or.reduceat(1 << (sectors & 3), first)
        entries = (lines & (1 << _ROW_SHIFT - 2) - 1) << access_costs.SECTOR_BITS | masks
        self._room(lines.size)[self._used : self._used + lines.size] = entries
        counts = np.bincount(lines >> _ROW_SHIFT - 2, minlength=self.shape[0])
        pattern[:, SPACE], pattern[:, access_costs.LANES] = Space.GLOBAL, self._count(lanes)
        pattern[:, access_costs.SECTORS] = np.bincount(sectors >> _ROW_SHIFT, None, self.shape[0])
        pattern[:, access_costs.WAVEFRONTS] = -(-pattern[:, access_costs.SECTORS] // 4)
        pattern[:, access_costs.LINES] = counts
        pattern[:, access_costs.FIRST_LINE] = self._used + np.cumsum(counts) - counts
        self._used += lines.size

    def _room(self, more: int) -> Array:
        if self._used + more > self._lines.size:
            self._lines = np.concatenate([self._lines, np.empty(self._used + more, np.int64)])
        return self._lines

    def finish(self, blocks: Array, warps: int) -> Timeline:
        patterns = np.array(self._patterns, np.int32).reshape(-1, self.shape[0], COLUMNS)
        return Timeline(
            blocks=blocks,
            warps=warps,
            step_block=np.array(self.step_block, np.int32),
            step_access=np.array([*self._step_access, len(self._access_pattern)], np.int32),
            lanes=np.array(self._lanes),
            access_instruction=np.array(self._access_instruction, np.int32),
            access_pattern=np.array(self._access_pattern, np.int32),
            patterns=patterns,
            lines=self._lines[: self._used],
            folds=tuple(self.folds),
            conflicts=self.conflicts,
        )

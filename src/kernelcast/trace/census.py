"""Counts what the whole grid does, a cluster at a time. Without clusters, that is a block.

One that is run with symbols shows which others do the same, and stands for them. What is left is
executed. What the budget does not reach is sampled, and the forecast says so.
"""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from kernelcast.emulator import clusters
from kernelcast.emulator.core.state import ADDRESSES, CONTROL
from kernelcast.emulator.decoder import Code
from kernelcast.emulator.execution import run_grid
from kernelcast.emulator.machine import Machine
from kernelcast.emulator.memory import Memory
from kernelcast.emulator.notes import Notes
from kernelcast.emulator.runs import BATCH_EFFORT, SECOND, START_EFFORT, batch_clusters
from kernelcast.errors import TraceError
from kernelcast.support.arrays import Array
from kernelcast.support.sorting import distinct
from kernelcast.trace.excerpt import instructions_by_row, site_spaces
from kernelcast.trace.folds import Experience, FoldingRun
from kernelcast.trace.origins import Origins
from kernelcast.trace.survey import spread_out

_MOST_CLUSTERS = 1 << 23
"""Of a larger grid, only so many are looked at."""
_PROVING = {CONTROL: SECOND, ADDRESSES: SECOND // 5}
_EXECUTING = {CONTROL: SECOND, ADDRESSES: SECOND // 5}
_ON_DATA = 4
"""The budgets, by what is in doubt. Where given data steers, executing gets so many times more."""
_SAMPLING = SECOND // 16
"""The least that is spent on samples. Those that differ get a third of the budget."""
_AGREEMENT = 0.005
_MOST_MISSES = 3
_FEWEST_SAMPLES = 4
_UNKNOWN = -1


class ReadsBackError(Exception):
    """The kernel is steered by given data that it also writes, so its stores must be followed."""


class _HelpedError(Exception):
    """The counts so far are those of blocks that did the others' work too."""


_share = ContextVar("share", default=1.0)


@contextlib.contextmanager
def smaller_samples() -> Iterator[None]:
    """For forecasts that only guide a choice: unproved blocks get an eighth of their budget."""
    token = _share.set(1 / 8)
    try:
        yield
    finally:
        _share.reset(token)


@dataclass
class _Stratum:
    """The clusters that are known to take one path, or all those that are not."""

    counts: Array
    costs: Array
    """Summed over its samples."""
    rows: list[int] = field(default_factory=list)


class Census:
    def __init__(self, code: Code, memory: Memory, surveyed: Array, concurrent_blocks: int) -> None:
        self.code, self.memory, self.concurrent_blocks = code, memory, concurrent_blocks
        self.experience, self.origins = Experience(), Origins(memory, code.plan.sites, surveyed)
        self.interacts = self._steered = False
        """Whether blocks can see each other's stores, and whether given data steers them."""
        self.effort = 0.0
        """Of one cluster."""
        self.spaces = np.zeros(len(code.plan.sites), np.int64)
        total = clusters.count(memory.launch)
        self.numbers = np.arange(min(total, _MOST_CLUSTERS))
        if total > _MOST_CLUSTERS:
            self.numbers = distinct(
                np.append(spread_out(_MOST_CLUSTERS >> 3, total), self.origins.clusters)
            )
        self._begin()

    def _begin(self) -> None:
        self.notes = Notes()
        self.counts = np.zeros((self.code.blocks.size, 2))
        self.costs = np.zeros((len(self.code.plan.sites), 4))
        self.row = np.full(self.numbers.size, _UNKNOWN, np.int32)
        """For each of `numbers`, the cluster that was run for it, as a row of `work`."""
        self._path = np.full(self.numbers.size, _UNKNOWN, np.int32)
        self._strata: dict[int, _Stratum] = {}
        self._work: list[Array] = []
        self._sizes: list[Array] = []
        self._rows = 0
        self.memory.reset()

    @property
    def work(self) -> Array:
        """By row and rank: a block's warp instructions, and those of its longest warp."""
        return np.concatenate(self._work)

    def take_exactly(self) -> None:
        self.numbers = np.arange(clusters.count(self.memory.launch))
        self._begin()
        for machine in run_grid(self.code, self.memory, self.notes, self.concurrent_blocks, True):
            count = machine.blocks.size // machine.core.ranks
            self._count(machine, self._rows + np.arange(count))
            self.interacts |= bool(machine.core.interacts)
            self.effort = machine.core.effort / count

    def take(self) -> None:
        try:
            self._take()
        except _HelpedError:
            self.effort = 0
            self._begin()
            self.take()

    def _take(self) -> None:
        plan, launch = self.code.plan, self.memory.launch
        # Alone, a block that waits for others goes astray. A grid that fits the card runs whole.
        self.interacts = plan.waits_on_grid and plan.follows_stores
        self.interacts &= 1 < launch.blocks <= self.concurrent_blocks
        if not self.interacts:
            self._prove()
        if self.interacts:
            self._begin()
        for role in (CONTROL, ADDRESSES):
            waiting = (self.row == _UNKNOWN) & ((self._path == _UNKNOWN) == (role == CONTROL))
            self._execute(np.flatnonzero(waiting), role)
        self._scale_up()

    def _run(self, machine: Machine, complete: bool) -> None:
        memory, run = self.memory, FoldingRun(machine, self.notes, complete, self.experience)
        try:
            run.finish(self._check_stores)
        except TraceError:
            self._check_stores()
            raise
        self._check_stores()
        changes = (memory.regions["steers"] > 0) & (memory.regions["written"] > 0)
        alone = run.cut_short and changes.any() and machine.blocks.size < memory.launch.blocks
        if alone and (helped := run.loops_on_memory() - self.experience.helped):
            self.experience.helped |= helped
            raise _HelpedError
        self.interacts |= bool(machine.core.interacts) and clusters.count(memory.launch) > 1
        self._steered |= bool(machine.core.given_reads)

    def _check_stores(self) -> None:
        regions = self.memory.regions
        doubtful = np.flatnonzero((regions["steers"] > 0) & (regions["skipped"] > 0))
        if not self.code.plan.follows_stores and any(map(self.memory.is_known, doubtful.tolist())):
            raise ReadsBackError

    def _count(self, machine: Machine, chosen: Array, times: int = 1) -> tuple[Array, Array]:
        """Add the machine's clusters, which are the chosen ones. Returns the counts of each."""
        m, size, ranks = machine.state, chosen.size, machine.core.ranks
        counts = m.counts[: machine.core.rows].reshape(size, -1, *self.counts.shape).sum(1)
        costs = m.costs[: machine.blocks.size].reshape(size, ranks, *self.costs.shape).sum(1)
        by_warp = instructions_by_row(machine).reshape(size, ranks, -1)
        self._work.append(np.stack([by_warp.sum(2), by_warp.max(2)], 2))
        self._sizes.append(np.stack([by_warp.sum((1, 2)), costs[..., 1:3].sum((1, 2))], 1))
        self.row[chosen], self._rows = self._rows + np.arange(size), self._rows + size
        self.counts += times * counts.sum(0)
        self.costs += times * costs.sum(0)
        reached = m.spaces[self.code.site_leader] > 0
        self.spaces = np.where(reached | (self.spaces == 0), site_spaces(machine), self.spaces)
        self.origins.take(machine)
        return counts, costs

    def _stratum(self, path: int) -> _Stratum:
        if path not in self._strata:
            self._strata[path] = _Stratum(np.zeros_like(self.counts), np.zeros_like(self.costs))
        return self._strata[path]

    def _prove(self) -> None:
        """Find classes of clusters that do the same, while that is cheaper than running them."""
        machine = Machine(self.code, self.memory, self.memory.launch.blocks_per_cluster)
        pending = np.arange(self.numbers.size)
        for role in (CONTROL, ADDRESSES):
            spent = misses = 0
            while misses < _MOST_MISSES:
                pool = pending[self._path[pending] == _UNKNOWN] if role == CONTROL else pending
                budget = min(max(_PROVING[role], 16 * self.effort), _PROVING[CONTROL])
                few = pool.size * self.effort <= max(8 * START_EFFORT, 3 * self.effort)
                if self._rows and (
                    few or spent > budget or (role == ADDRESSES and machine.core.broken[0])
                ):
                    break
                turn = spread_out(1, pool.size, self._rows)[0] + pool.size // 2
                own = int(pool[turn % pool.size])
                verdicts = self._classify(machine, own, pending)
                if self.interacts:
                    return
                same = pending[verdicts & 1 << ADDRESSES > 0]
                fresh = pending[(verdicts & 1 << CONTROL > 0) & (self._path[pending] == _UNKNOWN)]
                self._add_class(machine, own, same, fresh)
                found, cost = (fresh if role else same).size, machine.core.effort + START_EFFORT
                hopeless = found < 3 or pool.size / found * cost > 4 * (budget - spent)
                misses, spent = (misses + 1) * hopeless, spent + cost
                pending = pending[verdicts & 1 << ADDRESSES == 0]

    def _add_class(self, machine: Machine, own: int, same: Array, fresh: Array) -> None:
        """`same` do all that `own` did. `fresh` take its path, and had none before."""
        self._path[fresh] = self._rows if self._path[own] == _UNKNOWN else self._path[own]
        inferred = np.zeros(self.numbers.size, bool) | (not self._rows)
        inferred[fresh] = inferred[same] = True
        surveyed = np.flatnonzero(inferred[np.searchsorted(self.numbers, self.origins.clusters)])
        self.origins.infer(machine, int(self.numbers[own]), surveyed)
        (counts,), (costs,) = self._count(machine, np.array([own]), same.size)
        self.row[same] = self.row[own]
        self._strata.setdefault(int(self._path[own]), _Stratum(counts, costs, [self._rows - 1]))

    def _classify(self, machine: Machine, own: int, pending: Array) -> Array:
        """Run a cluster. For each pending one, a bit for each role in which it does the same."""
        launch, core, numbers = self.memory.launch, machine.core, self.numbers
        width = launch.grid[0] // launch.cluster[0]
        near = own + np.array(
            [0, 1, -1, 2, 3, width, -width, width * launch.grid[1] // launch.cluster[1]]
        )
        probes = np.r_[spread_out(23, numbers.size, 1), numbers.size - 1]
        here = clusters.corners(launch, numbers[[own]])
        machine.start(clusters.members(launch, numbers[[own]]).ravel())
        if pending.size > 1:
            machine.follow_blocks(
                clusters.corners(launch, numbers[np.r_[near % numbers.size, probes]]) - here
            )
        self._run(machine, complete=numbers.size == 1)
        self.effort = max(self.effort, core.effort - core.proving)
        verdicts = np.zeros(pending.size, np.int8)
        if pending.size > 1 and not core.broken[0] >> CONTROL and not self.interacts:
            limit = core.effort + _PROVING[CONTROL]
            for first in range(0, pending.size, 1 << 16):
                if core.effort < limit:
                    part = slice(first, first + (1 << 16))
                    verdicts[part] = machine.classify(
                        clusters.corners(launch, numbers[pending[part]]) - here
                    )
            verdicts &= ~core.broken[0]
        verdicts[np.searchsorted(pending, own)] = 1 << ADDRESSES | 1 << CONTROL
        return verdicts

    def _execute(self, waiting: Array, role: int) -> None:
        """All of them, if the budget allows; else a sample."""
        if not waiting.size:
            return
        launch, budget = self.memory.launch, _EXECUTING[role] * _share.get()
        budget *= _ON_DATA if self._steered or self.interacts else 1
        size, complete = batch_clusters(self.code, self.memory, self.concurrent_blocks)
        if not self.code.plan.waits_on_grid or size * self.effort > budget:
            fitting = int(BATCH_EFFORT / max(self.effort, 1)) + 1
            size, complete = min(size, fitting), complete and fitting >= size
        size = min(size, waiting.size)
        machine = Machine(self.code, self.memory, size * launch.blocks_per_cluster)
        in_order = waiting.size * self.effort <= budget * (1.5 if self.interacts else 0.25)
        stride = 1 if in_order else _coprime_stride(waiting.size)
        spent, first_row, agree, due = 0, self._rows, False, 0
        for done in range(0, waiting.size, size):
            turns = np.arange(done, min(done + size, waiting.size))
            chosen = waiting[
                turns if in_order else (waiting.size - 1 + turns * stride) % waiting.size
            ]
            machine.start(clusters.members(launch, self.numbers[chosen]).ravel())
            self._run(machine, complete and in_order and self.interacts)
            counts, costs = self._count(machine, chosen)
            self.effort = self.effort or machine.core.effort / chosen.size
            # The grid's last is run because it tends to differ, so it stands for no other.
            usual = chosen != self.numbers.size - 1
            for path in distinct(self._path[chosen[usual]]).tolist():
                own, stratum = (self._path[chosen] == path) & usual, self._stratum(path)
                stratum.counts = stratum.counts + counts[own].sum(0)
                stratum.costs = stratum.costs + costs[own].sum(0)
                stratum.rows += self.row[chosen[own]].tolist()
            spent, count = spent + machine.core.effort + START_EFFORT, done + chosen.size
            if spent / count * waiting.size > budget * (2 if in_order else 1):
                if count >= due:  # ever more rarely, as it goes through all samples
                    agree = self._error(np.arange(first_row, self._rows)) < _AGREEMENT
                    due = count + count // 32
                enough = _SAMPLING if agree else budget / 3
                satisfied = count >= _FEWEST_SAMPLES and spent > enough and not in_order
                if satisfied or (spent > budget and usual.any()):
                    break

    def _error(self, rows: Array) -> float:
        """Twice the standard error of these samples' mean instructions or costs, as a share."""
        sizes = np.concatenate(self._sizes)[rows]
        return float(2 * (sizes.std(0) / np.maximum(sizes.mean(0), 1)).max() / math.sqrt(rows.size))

    def _scale_up(self) -> None:
        """Clusters that were not run take the mean of their stratum's samples."""
        launch, left = self.memory.launch, np.flatnonzero(self.row == _UNKNOWN)
        paths, total = self._path[left], clusters.count(launch)
        for path in distinct(paths).tolist():
            own, stratum = left[paths == path], self._strata[path]
            self.counts += stratum.counts * own.size / len(stratum.rows)
            self.costs += stratum.costs * own.size / len(stratum.rows)
            self.row[own] = np.resize(stratum.rows, own.size)
            few = len(stratum.rows) < _FEWEST_SAMPLES
            error = self._error(np.arange(self._rows) if few else np.array(stratum.rows))
            error *= own.size / self.numbers.size
            self.notes.spread = math.hypot(self.notes.spread, error)
        self.counts *= total / self.numbers.size
        self.costs *= total / self.numbers.size
        if unseen := (total - self.numbers.size + left.size) * launch.blocks_per_cluster:
            cause = "their data" if self._steered or self.interacts else "their place in the grid"
            what = "what their accesses cost"
            if (paths == _UNKNOWN).any() or total > self.numbers.size:
                what = "what they run"
            self.notes.add(
                f"blocks may differ by {cause} in {what}; {unseen:,} of {launch.blocks:,} are "
                "counted from a sample. --exact executes them all"
            )


def _coprime_stride(count: int) -> int:
    """One that visits all of so many, well spread at every stage."""
    stride = int(spread_out(1, count, 1)[0])
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride

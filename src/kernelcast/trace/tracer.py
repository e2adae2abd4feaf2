"""Traces a launch: counts the whole grid, and records a few blocks that stand for it."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kernelcast.binding.arguments import PARAMETERS, REGION_BITS, Allocation, Arguments, bind
from kernelcast.emulator import clusters
from kernelcast.emulator.decoder import decode
from kernelcast.emulator.execution import run_grid
from kernelcast.emulator.machine import Machine
from kernelcast.emulator.memory import Memory, Pages
from kernelcast.emulator.notes import Notes
from kernelcast.emulator.plan import Plan
from kernelcast.emulator.runs import SECOND, batch_clusters
from kernelcast.errors import LaunchError
from kernelcast.launch import Launch
from kernelcast.sass.effects import Effects, Source
from kernelcast.sass.kernel import Kernel
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.support.sorting import median, without
from kernelcast.trace.block_groups import Sample, choose_blocks
from kernelcast.trace.census import Census, ReadsBackError
from kernelcast.trace.excerpt import instructions_by_row
from kernelcast.trace.folds import FoldingRun
from kernelcast.trace.survey import Survey, octaves, surveyed_blocks
from kernelcast.trace.timeline import Timeline
from kernelcast.trace.totals import Totals

_SAMPLED_THREADS = 4096
_RECORDING_EFFORT = SECOND // 4
_EVERY_BLOCK = 1 << 16
"""Up to so many, blocks that were all run and that differ are all surveyed."""
_UNLIKE = 0.1
COUNTER_BYTES = 16


@dataclass(frozen=True)
class Trace:
    """What a launch does."""

    kernel: Kernel
    launch: Launch
    allocations: tuple[Allocation, ...]
    """Indexed by an address's region."""
    survey: Survey
    sample: Sample
    timeline: Timeline
    """Of the sampled blocks."""
    totals: Totals
    assumptions: tuple[str, ...]
    guessed_data: bool
    spread: float
    """How far the totals may be off because they were sampled, as a share."""
    read: frozenset[int]
    steering: frozenset[int]
    written: frozenset[int]
    """The regions that it reads, those whose contents steer it, and those that it may write."""
    retried: frozenset[int] = frozenset()
    """The compare-and-swaps that are tried again with what they found."""
    polls: frozenset[int] = frozenset()
    """The loads by which it waits for other blocks."""
    records: frozenset[int] = frozenset()
    """Those of `retried` that a thread tries only while its value is the better."""
    stored: frozenset[int] = frozenset()
    """Those of `written` in which it was seen to store."""


Contents = Mapping[int, Pages | None]
"""By region: what earlier launches have stored there, or None if that is unknown."""


def trace(
    kernel: Kernel, launch: Launch, concurrent_blocks: int = 1024, left: Contents | None = None
) -> Trace:
    """`concurrent_blocks` is how many blocks the card runs at once."""
    arguments = bind(kernel.binary, launch)
    row = launch.grid[0] * (launch.blocks > launch.grid[0])
    sites = sum(each.op.space in (Space.GLOBAL, Space.GENERIC) for each in kernel.code)
    blocks, window, population = surveyed_blocks(launch.blocks, max(concurrent_blocks, row), sites)

    def census_of(everything: bool = False, follows_stores: bool = False) -> Census:
        whole_grid = everything or (follows_stores and launch.blocks <= concurrent_blocks)
        memory = _memory(kernel, launch, arguments, left or {}, whole_grid)
        plan = Plan(kernel, everything, follows_stores, multiplies=_has_matrices(memory))
        census = Census(decode(plan, memory), memory, blocks, concurrent_blocks)
        if plan.waits_on_grid and not plan.follows_stores and _has_contents(memory):
            raise ReadsBackError
        census.take_exactly() if everything else census.take()
        return census

    def taken() -> Census:
        try:
            return census_of()
        except ReadsBackError:
            return census_of(follows_stores=True)

    census = taken()
    if counters := _counters(census, left or {}):
        arguments = _zeroed(arguments, counters)
        census = taken()
    cooperative = census.memory.regions[census.memory.grid_barrier].read
    if cooperative and launch.blocks > concurrent_blocks:
        raise LaunchError(
            f"grid.sync() needs all {launch.blocks:,} blocks to run at once, but the card holds "
            f"{concurrent_blocks:,}; use a smaller grid"
        )
    if launch.exact:
        # Only a run that folds loops can show that one never ends, so that comes first.
        census = census_of(everything=True)
    notes, totals = census.notes, _totals(census)
    if cooperative:
        notes.add("the launch is taken as cooperative; the wait at grid.sync() is not timed")
    for name in counters.values():
        notes.add(f"{name} is taken to start at 0, as the loader leaves it")
    for name in arguments.unused_symbols:
        notes.add(f"the kernel's module has no variable named {name}; its contents were not used")
    for index in np.flatnonzero(totals.executions):
        if not (op := kernel.code[index].op).known:
            text = f"unknown opcode {op.opcode}; timed as an integer instruction"
            notes.add(text, kernel.code[index])
    survey = _survey(census, blocks, window, population)
    sample = choose_blocks(survey, _wanted_blocks(census))
    timeline = _timeline(census, survey.blocks[sample.chosen], survey.work[sample.chosen])
    survey = replace(survey, origins=census.origins.by_instruction(survey.blocks))
    regions, allocations = census.memory.regions, census.memory.allocations
    read, steering, stored = (
        frozenset(np.flatnonzero(regions[name][: len(allocations)]).tolist())
        for name in ("read", "steers", "written")
    )
    guessed = notes.guessed_data or notes.guessed_floats
    written = stored | _writable(kernel, arguments) if guessed else stored
    return Trace(
        kernel,
        launch,
        allocations,
        survey,
        sample,
        timeline,
        totals,
        notes.sentences(),
        notes.guessed_data,
        notes.spread,
        read,
        steering,
        written,
        census.code.plan.retried,
        census.code.plan.polls(),
        census.code.plan.records(),
        stored,
    )


def results_of(traced: Trace, concurrent_blocks: int, left: Contents) -> Contents:
    """Execute a launch, for what it leaves in the regions that it writes."""
    kernel, launch, notes = traced.kernel, traced.launch, Notes()
    arguments = replace(bind(kernel.binary, launch), allocations=traced.allocations[1:-1])
    memory = _memory(kernel, launch, arguments, left, whole_grid=True)
    code = decode(Plan(kernel, everything=True, multiplies=_has_matrices(memory)), memory)
    for _ in run_grid(code, memory, notes, concurrent_blocks):
        pass
    guessed = notes.guessed_data or notes.guessed_floats
    written = traced.written.union(np.flatnonzero(memory.regions["written"]).tolist())
    return {n: None if guessed else memory.stored(n) for n in written}


def _memory(
    kernel: Kernel, launch: Launch, arguments: Arguments, left: Contents, whole_grid: bool
) -> Memory:
    def as_left(region: int, allocation: Allocation) -> Allocation:
        pages = left.get(region)
        forgotten = region in left and (pages is None or not pages.over_contents)
        return replace(allocation, contents=None) if forgotten else allocation

    allocations = tuple(itertools.starmap(as_left, enumerate(arguments.allocations, 1)))
    stored = {region: pages for region, pages in left.items() if pages is not None}
    return Memory(kernel, launch, replace(arguments, allocations=allocations), stored, whole_grid)


def _writable(kernel: Kernel, arguments: Arguments) -> set[int]:
    """The regions that a store could reach on any path."""
    effects, raw = Effects(kernel), arguments.parameters
    words = np.frombuffer(raw, np.int64, len(raw) // 8).tolist()
    sources: list[tuple[Source, int]] = [(8 * n, word) for n, word in enumerate(words)]
    sources += arguments.symbols.items()
    found = {address >> REGION_BITS for at, address in sources if effects.of(at) & effects.written}
    return found.intersection(range(1, len(arguments.allocations) + 1))


def _counters(census: Census, left: Contents) -> dict[int, str]:
    """By region, the small variables with no given value that the kernel keeps and steers by."""
    memory = census.memory
    return {
        region: each.name
        for region, each in enumerate(memory.allocations)
        if each.name in memory.symbols and each.size_bytes <= COUNTER_BYTES
        if each.contents is None and region not in left
        if memory.regions[region].steers and memory.regions[region].written
    }


def _zeroed(arguments: Arguments, regions: Collection[int]) -> Arguments:
    allocations = (
        replace(each, contents=np.zeros(each.size_bytes, np.uint8)) if region in regions else each
        for region, each in enumerate(arguments.allocations, 1)
    )
    return replace(arguments, allocations=tuple(allocations))


def _given(memory: Memory) -> list[Allocation]:
    known = (each for n, each in enumerate(memory.allocations[:-1]) if memory.is_known(n))
    return [each for each in known if each.name != PARAMETERS]


def _has_contents(memory: Memory) -> bool:
    return bool(_given(memory))


def _has_matrices(memory: Memory) -> bool:
    """Whether anything is given that tensor cores could multiply."""
    return any(each.dtype not in ("i32", "u32", "i64", "u64") for each in _given(memory))


def _totals(census: Census) -> Totals:
    code, kernel = census.code, census.code.plan.kernel
    by_block = np.zeros((len(kernel.flow.blocks), 2))
    by_block[code.blocks["number"]] = census.counts
    lengths = [block.stop - block.start for block in kernel.flow.blocks]
    executions, threads = np.repeat(by_block, lengths, axis=0).T.copy()
    costs, space = np.zeros((4, len(kernel.code))), np.zeros(len(kernel.code), np.int64)
    costs[0] = threads
    costs[:, code.plan.sites], space[code.plan.sites] = (
        census.costs[code.site_leader].T,
        census.spaces,
    )
    return Totals(executions, *costs, space=space)  # type: ignore[misc]


def _survey(census: Census, blocks: Array, window: int, population: Array) -> Survey:
    """With every block, or with one more for each degree of heaviness that the others miss."""
    launch, work = census.memory.launch, census.work

    def work_of(chosen: Array) -> Array:
        at = np.searchsorted(census.numbers, clusters.numbers_of(launch, chosen))
        return np.asarray(work[census.row[at], clusters.locate(launch, chosen)[1]])

    if len(work) * launch.blocks_per_cluster == launch.blocks <= _EVERY_BLOCK and np.ptp(
        work[..., 0]
    ):
        blocks, population = np.arange(launch.blocks), np.ones(launch.blocks)
    elif blocks.size < launch.blocks:
        longest = work_of(blocks)[:, 1]
        heaviness = octaves(work[..., 1].max(1), usual := median(longest))
        for degree in without(heaviness[heaviness > 0], octaves(longest, usual)):
            if (heavy := np.flatnonzero(heaviness[census.row] == degree)).size:
                rank = work[census.row[heavy[0]], :, 1].argmax()
                block = clusters.members(launch, census.numbers[heavy[:1]])[0, rank]
                at = np.searchsorted(blocks, block)
                blocks, population = (
                    np.insert(blocks, at, block),
                    np.insert(population, at, heavy.size),
                )
        population = population * (launch.blocks / population.sum())
    return Survey(blocks, window, population, *work_of(blocks).T, origins={})  # type: ignore[misc]


def _wanted_blocks(census: Census) -> int:
    plan, launch = census.code.plan, census.memory.launch
    if plan.retried:
        return 1
    usual = (
        2 if plan.asynchronous else min(max(_SAMPLED_THREADS // launch.threads_per_block, 4), 16)
    )
    return int(np.clip(_RECORDING_EFFORT // max(census.effort, 1), 1, usual))


def _timeline(census: Census, chosen: Array, work: Array) -> Timeline:
    """Where blocks see each other's stores, the chosen ones run before all others or after them,
    whichever leaves them the work that they had."""
    launch, memory = census.memory.launch, census.memory
    blocks, experience = clusters.completed(launch, chosen), census.experience

    def run(machine: Machine, batch: Array) -> FoldingRun:
        machine.start(batch)
        machine.core.trusted = 0  # the census has found the real faults
        folding = FoldingRun(machine, Notes(), False, None if launch.exact else experience)
        folding.finish()
        return folding

    def recorded() -> tuple[float, Timeline]:
        folding = run(machine := Machine(census.code, memory, blocks.size, recording=True), blocks)
        census.origins.take(machine)
        own = instructions_by_row(machine).reshape(blocks.size, -1).sum(1)[: chosen.size]
        return float(np.abs(own - work).sum() / work.sum()), folding.excerpt.timeline()

    memory.reset()
    error, timeline = recorded()
    if census.interacts and error > _UNLIKE and len(census.work) == clusters.count(launch):
        memory.reset()
        others = without(census.numbers, clusters.numbers_of(launch, chosen))
        size = batch_clusters(census.code, memory, census.concurrent_blocks)[0]
        machine = Machine(census.code, memory, size * launch.blocks_per_cluster)
        for first in range(0, others.size, size):
            run(machine, clusters.members(launch, others[first : first + size]).ravel())
        error, timeline = min((error, timeline), recorded(), key=lambda pair: pair[0])
    return timeline

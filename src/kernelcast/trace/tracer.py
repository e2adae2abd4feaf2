"""Traces a launch: surveys the grid, runs a sample of its blocks, and sums them up."""

from dataclasses import dataclass, replace

import numpy as np

from kernelcast.errors import LaunchError
from kernelcast.launch import Launch, Pointer, TensorMap
from kernelcast.sass.kernel import Kernel
from kernelcast.trace import clusters
from kernelcast.trace.access_costs import SECTOR_BITS
from kernelcast.trace.arguments import PARAMETERS, Allocation, Arguments, bind
from kernelcast.trace.block_groups import Sample, choose_blocks
from kernelcast.trace.bounds import note_strays
from kernelcast.trace.machine import Machine, Program
from kernelcast.trace.memory import GRID_BARRIER, ConstantMemory, GlobalMemory
from kernelcast.trace.notes import Notes
from kernelcast.trace.plan import Purpose, TracePlan
from kernelcast.trace.runner import Runner
from kernelcast.trace.scout import Scouting, survey
from kernelcast.trace.slices import Slicer
from kernelcast.trace.timeline import Timeline
from kernelcast.trace.totals import Totals, sum_up
from kernelcast.trace.values import Array

_SAMPLED_THREADS = 4096
_BATCH_THREADS = 16384
_MOST_EFFORT = 300_000
_MOST_EFFORT_ON_DATA = 400_000
"""Beyond the sample, for kernels whose blocks differ by the data that the user gave."""
_ENOUGH_BATCHES = 16
_AGREEMENT = 0.01
"""Where no loop depends on the data, so many batches that agree this well stand for the rest."""


@dataclass(frozen=True)
class Trace:
    """What a launch does, from a sample of its blocks."""

    kernel: Kernel
    launch: Launch
    allocations: tuple[Allocation, ...]
    """Indexed by an address's region."""
    survey: Scouting
    sample: Sample
    timeline: Timeline
    """Of the sampled blocks."""
    totals: Totals
    assumptions: tuple[str, ...]
    guessed_data: bool


def trace(kernel: Kernel, launch: Launch, concurrent_blocks: int = 1024) -> Trace:
    """`concurrent_blocks` is how many blocks the card runs at once."""
    arguments = bind(kernel.binary, launch)
    slicer, notes = Slicer(kernel), Notes()
    for name in arguments.unused_symbols:
        notes.add(f"the kernel's module has no variable named {name}; its contents were not used")
    data_given = any(a.contents is not None and a.name != PARAMETERS for a in arguments.allocations)
    data_given |= bool(arguments.constants)
    scouting = TracePlan(slicer, Purpose.SCOUT, data_given)
    seen = survey(_program(kernel, launch, arguments), scouting, concurrent_blocks)
    wanted = (
        2
        if scouting.asynchronous
        else min(max(_SAMPLED_THREADS // launch.threads_per_block, 4), 16)
    )
    sample = choose_blocks(seen, wanted)
    effort = _MOST_EFFORT * (4 if scouting.asynchronous else 1)
    # Following global stores drags in all the arithmetic behind them. Pipelines have most of it,
    # and the arrays that they are given are schedules, which they only read.
    plan = TracePlan(slicer, Purpose.SAMPLE, data_given and not scouting.asynchronous)
    program = _program(kernel, launch, arguments)
    runner = _runner(program, plan, seen.blocks[sample.chosen], notes, effort)
    timeline = runner.run()
    if (timeline.lines >> SECTOR_BITS == GRID_BARRIER // 128).any():
        _check_cooperative(launch, concurrent_blocks, notes)
    counted = [(timeline, np.pad(sample.share, (0, timeline.blocks.size - sample.share.size)))]
    given = any(
        a.contents is not None and a.name not in arguments.symbols for a in arguments.allocations
    )
    differ = (given and runner.accesses.known_reads) or runner.queues.counters
    if differ and plan.asynchronous:
        notes.add(
            "blocks may differ by their data; counts are scaled from a few of them, and what they "
            "store is not read back"
        )
    elif differ and sample.chosen.size < launch.blocks:
        counted = _trace_widely(_program(kernel, launch, arguments), plan, notes)
        blocks, work = _work_by_warp(kernel, [traced for traced, _ in counted])
        if np.ptp(work.sum(1)):
            if seen.blocks.size < blocks.size == launch.blocks:
                seen = survey(_program(kernel, launch, arguments), scouting, 0, every=True)
            seen, longest = _with_work(seen, blocks, work)
            sample, program = (
                choose_blocks(seen, wanted, longest),
                _program(kernel, launch, arguments),
            )
            timeline = _runner(
                program, plan, seen.blocks[sample.chosen], notes, 4 * _MOST_EFFORT
            ).run()
    for traced, _ in counted:
        note_strays(kernel, traced, program.memory, notes)
    if seen.suspects.size:
        fresh = _program(kernel, launch, arguments)
        straying = _runner(fresh, plan, seen.suspects, Notes(), effort).run()
        note_strays(kernel, straying, fresh.memory, notes)
    totals = sum_up(kernel, counted)
    for index in np.flatnonzero(totals.executions):
        if not (op := kernel.code[index].op).known:
            notes.add(
                f"unknown opcode {op.opcode}; timed as an integer instruction", kernel.code[index]
            )
    allocations = program.memory.allocations
    return Trace(
        kernel,
        launch,
        allocations,
        seen,
        sample,
        timeline,
        totals,
        notes.sentences(),
        notes.guessed_data,
    )


def execute(kernel: Kernel, launch: Launch) -> list[Array | None]:
    """Run every instruction of every block, and return each array argument as it is afterwards.

    It is slow, and meant for checking results on small problems. Other arguments give None.
    Device variables start as the loader leaves them.
    """
    zeroed = tuple(
        replace(variable, initial=variable.initial or bytes(variable.size))
        for variable in kernel.binary.variables
    )
    arguments = bind(replace(kernel.binary, variables=zeroed), launch)
    program, plan = (
        _program(kernel, launch, arguments),
        TracePlan(Slicer(kernel), Purpose.EXECUTE, True),
    )
    leaders = np.flatnonzero(clusters.locate(launch, np.arange(launch.blocks))[1] == 0)
    batch = max(_BATCH_THREADS * leaders.size // (launch.threads_per_block * launch.blocks), 1)
    for first in range(0, leaders.size, batch):
        _runner(program, plan, leaders[first : first + batch], Notes(), 20 * _MOST_EFFORT).run()
    results: list[Array | None] = []
    for argument, region in zip(launch.arguments, arguments.regions, strict=True):
        array = argument.buffer if isinstance(argument, TensorMap) else argument
        array = array.buffer if isinstance(array, Pointer) else array
        if isinstance(array, np.ndarray) and (after := program.memory.contents(region or 0)):
            results.append(after.data[: array.nbytes].view(array.dtype).reshape(array.shape))
        else:
            results.append(None)
    return results


def _check_cooperative(launch: Launch, concurrent_blocks: int, notes: Notes) -> None:
    if launch.blocks > concurrent_blocks:
        raise LaunchError(
            f"grid.sync() needs all {launch.blocks:,} blocks to run at once, but the card holds "
            f"{concurrent_blocks:,}; use a smaller grid"
        )
    notes.add("the launch is taken as cooperative; no block waits for another at grid.sync()")


def _program(kernel: Kernel, launch: Launch, arguments: Arguments) -> Program:
    return Program(
        kernel, launch, GlobalMemory(arguments), ConstantMemory(kernel, launch, arguments)
    )


def _runner(
    program: Program, plan: TracePlan, blocks: Array, notes: Notes, effort: float
) -> Runner:
    threads = np.arange(program.launch.warps_per_block * 32).reshape(-1, 32)
    return Runner(
        Machine(program, clusters.completed(program.launch, blocks), threads), plan, notes, effort
    )


def _work_by_warp(kernel: Kernel, timelines: list[Timeline]) -> tuple[Array, Array]:
    """The traced blocks in order, and the instructions that each of their warps executed."""
    lengths = np.array([block.stop - block.start for block in kernel.flow.blocks])
    blocks, first = np.unique(np.concatenate([t.blocks for t in timelines]), return_index=True)
    rows = [t.instructions_per_row(lengths).reshape(-1, t.warps) for t in timelines]
    return blocks, np.concatenate(rows)[first]


def _with_work(seen: Scouting, blocks: Array, work: Array) -> tuple[Scouting, Array]:
    """The survey with whole blocks' work for that of two threads, and each one's longest warp.

    A block that was not traced takes after the next that was.
    """
    own = work[np.minimum(np.searchsorted(blocks, seen.blocks), blocks.size - 1)]
    return replace(seen, work=np.repeat(own.mean(1, keepdims=True), 2, 1)), own.max(1)


def _agree(kernel: Kernel, timelines: list[Timeline]) -> bool:
    """Whether the mean block of each does as much, and moves as much, as that of the others."""
    means = [sum_up(kernel, [(t, np.full(t.blocks.size, 1 / t.blocks.size))]) for t in timelines]
    sums = np.array([(m.executions.sum(), m.wavefronts.sum(), m.sectors.sum()) for m in means])
    return bool((sums.std(0) <= _AGREEMENT * sums.mean(0)).all())


def _trace_widely(program: Program, plan: TracePlan, notes: Notes) -> list[tuple[Timeline, Array]]:
    """Trace all blocks, in interleaved batches, or as many batches as the effort allows."""
    total = program.launch.blocks
    batches = -(-total // max(_BATCH_THREADS // program.launch.threads_per_block, 1)) | 1
    timelines, effort = [], 0.0
    for batch in range(min(batches, total)):
        runner = _runner(program, plan, np.arange(batch, total, batches), notes, 4 * _MOST_EFFORT)
        timelines.append(runner.run())
        if (effort := effort + runner.loops.effort) > _MOST_EFFORT_ON_DATA:
            break
        may_stop = len(timelines) == _ENOUGH_BATCHES < batches // 2 and not plan.data_sets_trips()
        if may_stop and _agree(program.kernel, timelines):
            break
    traced = sum(timeline.blocks.size for timeline in timelines)
    if traced < total:
        notes.add(f"blocks differ by their data; counts are scaled from {traced:,} of {total:,}")
    return [(timeline, np.full(timeline.blocks.size, total / traced)) for timeline in timelines]

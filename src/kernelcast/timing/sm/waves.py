"""Which blocks the busiest SM runs, and how many of them are worth simulating."""

import heapq
from dataclasses import dataclass

import numpy as np

from kernelcast.sass.opcodes import TENSOR_MEMORY_MMA
from kernelcast.support.arrays import Array
from kernelcast.timing.setting import Setting

_SIMULATED_INSTRUCTIONS = 400_000
_FEWEST_WAVES = 3
_MOST_WAVES = 16
_STRAGGLING = 8
_NEARLY_IDLE = 1 / 32
"""Of the work of the blocks that do most of it."""


@dataclass(frozen=True)
class Schedule:
    surveyed: Array
    """For each simulated block, the block of the survey whose addresses it takes."""
    sequence: Array
    """And the traced block that it repeats."""
    multiple: float
    """The busiest SM's work over that of the simulated blocks."""
    grid_share: float
    """The busiest SM's share of the grid's work."""
    traced_share: float
    """The share of a block's work that was traced, rather than skipped in loops."""


def schedules(setting: Setting) -> list[Schedule]:
    """One for the grid; or, where most blocks are nearly idle, one for the rest and one for them.
    A sample of all would hold too few of those that take the time."""
    survey, total = setting.trace.survey, float(setting.trace.totals.executions.sum())
    each = survey.work * (total / (survey.work @ survey.population))
    if _paired_products(setting).any():
        each = np.full(each.size, total / survey.population.sum())
    idle = each < _NEARLY_IDLE * np.average(each, weights=each * survey.population)
    apart = survey.population @ idle > setting.trace.launch.blocks / 2
    groups = (~idle, idle) if apart else (np.ones_like(idle),)
    return [_schedule(setting, each, np.flatnonzero(group)) for group in groups]


def _schedule(setting: Setting, each: Array, members: Array) -> Schedule:
    """For some blocks of the survey, as if they had the card to themselves."""
    trace, resident, sms = setting.trace, setting.resident_blocks, setting.sms
    timeline, survey, sample = trace.timeline, trace.survey, trace.sample
    lengths = np.array([block.stop - block.start for block in trace.kernel.flow.blocks])
    work = timeline.instructions_per_row(lengths).reshape(-1, timeline.warps).sum(1)
    population = survey.population[members]
    blocks, total = round(population.sum()), float(each[members] @ population)

    if survey.blocks.size == trace.launch.blocks:
        own = members[_busiest(each[members], setting)]
        count, load = own.size, float(each[own].sum())
    else:
        count = max(-(-blocks // sms), 1)
        load = count * total / population.sum()
        # Blocks drawn evenly from the grid; their addresses come from the first waves.
        spread = (0.5 + np.arange(min(count, 4096)) * 0.6180339887498949) % 1
        own = members[np.searchsorted(np.cumsum(population), spread * population.sum())]

    traced = lengths[timeline.step_block] @ (timeline.lanes > 0).mean(1) * timeline.warps
    waves = int(np.clip(_SIMULATED_INSTRUCTIONS // (traced * resident), _FEWEST_WAVES, _MOST_WAVES))
    simulated = min(count, waves * resident + count % resident)
    if survey.blocks.size == trace.launch.blocks:
        surveyed = own[:simulated]
        own = own[np.linspace(0, own.size - 1, simulated).astype(int)]
    else:
        turns = np.arange(simulated) * sms
        window = int(np.searchsorted(members, survey.window)) or members.size
        surveyed = members[(turns + turns // window) % window]
    sequence = sample.stands_for[own[:simulated]]
    multiple = load / work[sequence].sum()
    if (leading := _paired_products(setting)).any():
        # One block of a pair starts the products of both SMs, and the other keeps its pace.
        sequence = np.where(leading[sequence] > 0, sequence, leading.argmax())
        multiple = count / simulated
    return Schedule(surveyed, sequence, multiple, load / total, traced / work.mean())


def _paired_products(setting: Setting) -> Array:
    """By traced block."""
    kernel, timeline = setting.trace.kernel, setting.trace.timeline
    paired = [x.op.opcode in TENSOR_MEMORY_MMA and "2CTA" in x.op.modifiers for x in kernel.code]
    counts = np.add.reduceat(np.array(paired, int), [block.start for block in kernel.flow.blocks])
    by_block = timeline.instructions_per_row(counts).reshape(-1, timeline.warps).sum(1)
    return np.asarray(by_block[: setting.trace.sample.chosen.size])


def straggler(setting: Setting) -> Schedule | None:
    """The block with the longest warp, alone on the card, if that warp is far above the mean."""
    trace = setting.trace
    lengths = np.array([block.stop - block.start for block in trace.kernel.flow.blocks])
    by_row = trace.timeline.instructions_per_row(lengths)[
        : trace.sample.chosen.size * trace.timeline.warps
    ]
    mean = trace.totals.executions.sum() / (trace.launch.blocks * trace.timeline.warps)
    if by_row.max() < _STRAGGLING * mean:
        return None
    slot = np.array([by_row.argmax() // trace.timeline.warps])
    return Schedule(trace.sample.chosen[slot], slot, 1.0, 1.0, 1.0)


def _busiest(work: Array, setting: Setting) -> Array:
    """The first wave is dealt out in turn; each later block goes to the least loaded SM."""
    sms, dealt = setting.sms, setting.wave_blocks
    if not np.ptp(work):
        return np.arange(0, work.size, sms)
    home = np.arange(work.size) % sms
    loads = [(load, sm) for sm, load in enumerate(np.bincount(home[:dealt], work[:dealt], sms))]
    heapq.heapify(loads)
    for block, amount in enumerate(work[dealt:].tolist(), dealt):
        load, home[block] = loads[0]
        heapq.heapreplace(loads, (load + amount, loads[0][1]))
    return np.flatnonzero(home == max(loads)[1])

"""The `sim` model: simulates a few waves on the busiest SM, and extends them to the launch.

Whole launch = the simulated blocks, start and tail included, plus the other blocks at the steady
rate between them. Skipped loop iterations are priced by simulating again without the iterations
that stand for them, and scaling the difference.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from kernelcast.emulator.access_costs import TARGET
from kernelcast.support.arrays import Array, Records, zeros
from kernelcast.timing.bounds import throughput_bounds
from kernelcast.timing.estimate import Estimate, Movement
from kernelcast.timing.memory.l2 import Fate, Traffic
from kernelcast.timing.memory.placement import ABSENT, Placement
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm import state as records
from kernelcast.timing.sm.folded_loops import FoldedLoop, folded_loops, teams
from kernelcast.timing.sm.initial_state import initial_state
from kernelcast.timing.sm.instructions import encode
from kernelcast.timing.sm.scheduler import simulate_sm
from kernelcast.timing.sm.state import Action, Moved, Stall, Work
from kernelcast.timing.sm.waves import Schedule, schedules, straggler

_UNLIKE, _MOST_SPREAD = 0.1, 0.5
_UNLIKE_TRIPS = (
    "a long loop's trips differ; those that were not simulated are priced from the others"
)


class _Run(NamedTuple):
    """Everything in it is linear in the number of loop iterations."""

    cycles: Array
    """Of the simulated blocks: as they ran, and at the steady rate."""
    stalls: Array
    moved: Array


def simulate(setting: Setting, placement: Placement, traffic: Traffic) -> Estimate:
    plans = schedules(setting)
    runs, factors = zip(*(_whole(setting, placement, traffic, plan) for plan in plans), strict=True)
    each, stalls, moved = map(np.array, zip(*runs, strict=True))
    # Nearly idle blocks pass through the slots that the others leave free, or else follow them.
    beside = plans[0].sequence.size < setting.occupancy.blocks_per_sm
    cycles, stalls, moved = float(each.max() if beside else each.sum()), stalls.sum(0), moved.sum(0)
    if alone := straggler(setting):
        cycles = max(cycles, float(_whole(setting, placement, traffic, alone)[0].cycles))

    spilled = moved[Moved.LOCAL_DRAM_READ], moved[Moved.LOCAL_DRAM_WRITE]
    read, written = traffic.dram_read_bytes + spilled[0], traffic.dram_write_bytes + spilled[1]
    cost = (traffic.dram_read_bytes + traffic.dram_write_bytes) * traffic.dram_overhead
    cost += sum(spilled) * setting.timing.spill_dram_cost
    movement = Movement(
        # What L2 fetches unasked, or to complete a write, passes through it too.
        max(moved[Moved.L2_READ], read),
        max(moved[Moved.L2_WRITE], written),
        read,
        written,
        traffic.atomic_cycles,
        cost - read - written,
        max(moved[Moved.L2_READ_LOAD], read) - max(moved[Moved.L2_READ], read),
        max(moved[Moved.L2_WRITE_LOAD] - max(moved[Moved.L2_WRITE], written), 0),
        moved[Moved.SENT] / 32,
    )
    floor = max(throughput_bounds(setting, movement).values())
    # The scheduler charges the instruction that was held up. Users look for the barrier before it.
    stalls[:, Stall.BARRIER] = np.roll(stalls[:, Stall.BARRIER], -1)
    cycles, spread = max(cycles, floor), min(abs(math.log(factors[0])) / 2, _MOST_SPREAD)
    return Estimate(cycles, movement, stalls, None, (_UNLIKE_TRIPS,) * bool(spread), spread)


def issue_log(setting: Setting, placement: Placement, traffic: Traffic, most: int) -> Array:
    """The first `most` issues of one scheduler, as `Issue` records. Loops run as traced."""
    plan = schedules(setting)[0]
    work = _work(setting, placement, traffic, plan)
    work = work._replace(signals=_signals(setting, work))
    state = initial_state(setting, traffic, plan, work.signals.shape[1])
    state = state._replace(log=zeros(records.Issue, most))
    simulate_sm(work, state)
    return state.log[: state.sm[0].logged]


def _whole(
    setting: Setting, placement: Placement, traffic: Traffic, plan: Schedule
) -> tuple[_Run, float]:
    """The busiest SM's cycles and stalls, and the card's bytes; with the factor of `_refitted`."""
    run, factor = _refitted(setting, _unfolded(setting, placement, traffic, plan))
    cycles = run.cycles @ (min(plan.multiple, 1), max(plan.multiple - 1, 0))
    moved = 32 * run.moved * plan.multiple / plan.grid_share
    return _Run(cycles, run.stalls * plan.multiple, moved), factor


def _unfolded(setting: Setting, placement: Placement, traffic: Traffic, plan: Schedule) -> _Run:
    """The scheduled blocks, with their skipped iterations."""
    work = _work(setting, placement, traffic, plan)
    traced, loops = _run(setting, traffic, plan, work), folded_loops(setting.trace.timeline, work)

    def extended(lanes: Array, run: _Run, loops: list[FoldedLoop]) -> _Run:
        whole = run
        for loop in loops:
            short = _run(setting, traffic, plan, work._replace(lanes=lanes * loop.kept))
            parts = zip(whole, run, short, strict=True)
            whole = _Run(*(w + loop.factor * (t - s) for w, t, s in parts))
        return whole

    whole = extended(work.lanes, traced, loops)
    cycles = np.maximum(whole.cycles, traced.cycles)
    # Loops that other warps run at the same time hide each other, so each team is also run alone.
    for team in apart if len(apart := teams(loops)) > 1 else ():
        others = [loop.kept for other in apart if other is not team for loop in other]
        lanes = work.lanes * np.logical_and.reduce(others)
        alone = _run(setting, traffic, plan, work._replace(lanes=lanes))
        cycles = np.maximum(cycles, extended(lanes, alone, team).cycles)
    return _Run(cycles, np.maximum(whole.stalls, 0), np.maximum(whole.moved, traced.moved))


def _refitted(setting: Setting, run: _Run) -> tuple[_Run, float]:
    """Where stand-ins are unlike the trips that they stand for, each basic block's time follows
    its true load. Barriers only pass others' time on. With the factor on the whole."""
    if not (misfit := setting.trace.timeline.misfit):
        return run, 1.0
    lengths = [block.stop - block.start for block in setting.trace.kernel.flow.blocks]
    stalls = run.stalls * np.repeat(misfit.load, lengths)[:, None]
    before, after = (each.sum() - each[:, Stall.BARRIER].sum() for each in (run.stalls, stalls))
    if abs(math.log(factor := after / before)) < _UNLIKE:
        return run, 1.0
    return _Run(run.cycles * factor, stalls, run.moved * misfit.sectors), factor


def _work(setting: Setting, placement: Placement, traffic: Traffic, plan: Schedule) -> Work:
    trace = setting.trace
    timeline, blocks = trace.timeline, trace.kernel.flow.blocks
    there = placement.origins[plan.surveyed]
    here = placement.origins[trace.sample.chosen[plan.sequence]]
    apart = np.arange(1, plan.sequence.size + 1)[:, None] << 30
    return Work(
        code=encode(setting, placement),
        block_start=np.array([block.start for block in blocks] + [blocks[-1].stop]),
        step_block=timeline.step_block,
        step_access=timeline.step_access,
        lanes=np.ascontiguousarray(timeline.lanes.T),
        access_pattern=timeline.access_pattern,
        fates=cast("Records[Fate]", traffic.fates),
        patterns=timeline.patterns,
        lines=timeline.lines,
        signals=np.zeros((0, 0), np.int64),
        sequence=plan.sequence,
        shifts=np.where((there == ABSENT) | (here == ABSENT), apart, there - here >> 2),
        region_lines=placement.region_lines,
    )


def _signals(setting: Setting, work: Work) -> Array:
    """By traced block and mbarrier phase, the signals among the steps that `work` runs."""
    timeline = setting.trace.timeline
    action = work.code["action"][timeline.access_instruction]
    accesses = np.flatnonzero((action >= Action.BULK_LOAD) & (action <= Action.WAIT_PHASE))
    phase = timeline.patterns[timeline.access_pattern[accesses], :, TARGET]
    step = np.searchsorted(timeline.step_access, accesses, "right") - 1
    counts = (
        (phase >= 0)
        & (work.lanes[:, step].T > 0)
        & (action[accesses] != Action.WAIT_PHASE)[:, None]
    )
    signals = np.zeros((timeline.blocks.size, phase.max(initial=-1) + 1), np.int64)
    np.add.at(signals, (np.nonzero(counts)[1] // timeline.warps, phase[counts]), 1)
    return signals


def _run(setting: Setting, traffic: Traffic, plan: Schedule, work: Work) -> _Run:
    work = work._replace(signals=_signals(setting, work))
    state = initial_state(setting, traffic, plan, work.signals.shape[1])
    issued = simulate_sm(work, state)
    sm, resident, count = state.sm[0], state.blocks.size, plan.sequence.size
    cycles = steady = max(sm.end, sm.l2_free[0], sm.l2_free[1], sm.port_free[1], sm.dram_free)
    if count > 2 * resident:
        # Whole waves, during which the SM was full and its caches were warm.
        first = resident * max(count // resident // 3, 1) + (count - 1) % resident
        elapsed, progress = state.launches[count - 1] - state.launches[first]
        steady = issued * elapsed / progress if progress else steady
    return _Run(np.array([cycles, steady]), state.stalls, state.moved)

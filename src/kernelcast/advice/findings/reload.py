"""Data that is loaded again when it could be kept nearer: in shared memory, or in registers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelcast.advice.findings.narrow_access import mergeable
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, most_of
from kernelcast.emulator.access_costs import FIRST_LINE, LANES, LINES, SECTORS, SPACE, WAVEFRONTS
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.support.arrays import Array

_LEAST_REUSE = 3
_TILE = 4
"""The remedies are taken to give each thread a tile of this side, and so as many fewer loads."""
_ENOUGH_WORK = 12
"""With this many other instructions for each load, a larger register tile has little to give."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    invariant = _invariant(subject)
    if invariant.any():
        yield _same_address(subject, invariant)
    yield from _within_block(subject)
    yield from _from_shared(subject)


def _invariant(subject: Subject) -> Array:
    """Global accesses in a loop that keep their address: the register is not written in it."""
    flow, found = subject.trace.kernel.flow, np.zeros(len(subject.code), bool)
    chosen = subject.accesses(Space.GLOBAL) & subject.running("LDG", "STG", "LD", "ST")
    for loop in flow.loops.values():
        inside = [i for n in loop.body for i in range(flow.blocks[n].start, flow.blocks[n].stop)]
        written = 0
        for index in inside:
            written |= subject.code[index].op.writes
        for index in inside:
            if chosen[index] and subject.totals.executions[index] > 1.5 * subject.warps:
                op = subject.code[index].op
                found[index] |= not op.sources[0].registers & written or _stays(subject, index)
    return found


def _stays(subject: Subject, index: int) -> bool:
    """Whether the first warp reaches for the same full sectors each time."""
    timeline = subject.trace.timeline
    patterns = timeline.patterns[timeline.access_pattern[timeline.access_instruction == index], 0]
    patterns = patterns[patterns[:, LINES] > 0]
    dense = (patterns[:, SECTORS] * 32 == patterns[:, LANES] * subject.lane_bytes[index]).all()
    # One sector could as well hold a value that the warp shares, and the next iteration's.
    dense &= (patterns[:, SECTORS] > 1).all()
    return bool(
        len(patterns) > 2 and dense and np.ptp(timeline.lines[patterns[:, FIRST_LINE]]) == 0
    )


def _same_address(subject: Subject, chosen: Array) -> Suspect:
    executions = subject.totals.executions
    blame = executions * chosen * (1 + 0.01 * subject.loads)
    times = executions[chosen].sum() / subject.warps
    first = 32 * float(subject.trial.traffic.first_sectors[chosen].sum())
    remedy = "Load the value into a local variable before the loop"
    if (chosen & ~subject.loads).any():
        remedy = "Keep the value in a local variable and store it after the loop"
    return Suspect(
        blame,
        f"Each thread makes {times:,.0f} "
        f"accesses{subject.array(subject.worst(blame), ' to ')} at addresses that the loop "
        "does not change",
        remedy
        + subject.say(
            ", or mark the pointers __restrict__ so that the compiler can" * subject.may_alias,
            triton="",
            numba="",
        ),
        "high",
        float(8 * blame.sum() / executions.sum()),
        lambda: replace(subject.trial.without(chosen), more_l2_bytes=first),
    )


def _tileable(subject: Subject) -> Array:
    """Where a gather reaches is not known in advance, so no tile can hold it."""
    loads = subject.accesses(Space.GLOBAL) & subject.loads
    return np.asarray(loads & ~subject.gathers & ~_invariant(subject))


def rereads_rows(subject: Subject) -> bool:
    """Whether a block loads again what its warps' lanes spread over."""
    totals, first = subject.totals, subject.trial.traffic.first_sectors
    spread = _tileable(subject) & (totals.sectors > 1.5 * totals.executions)
    used = totals.threads * subject.lane_bytes / 32
    return bool(used[spread].sum() > _LEAST_REUSE * first[spread].sum())


def _within_block(subject: Subject) -> Iterator[Suspect]:
    """What a whole warp shares gains from a tile only if other warps load it too."""
    totals, first, loads = subject.totals, subject.trial.traffic.first_sectors, _tileable(subject)
    used = totals.threads * subject.lane_bytes / 32
    if not rereads_rows(subject):
        loads &= totals.sectors <= 1.5 * totals.executions
        by_warps = np.minimum(used, totals.executions * subject.lane_bytes / 32)
        if by_warps[loads].sum() <= _LEAST_REUSE * first[loads].sum():
            return
    reuse = used[loads].sum() / max(first[loads].sum(), 1e-9)

    def on_chip(patterns: Array, owners: Array) -> None:
        words = np.maximum(subject.lane_bytes[owners, None] // 4, 1)
        patterns[..., SPACE], patterns[..., SECTORS], patterns[..., LINES] = Space.SHARED, 0, 0
        patterns[..., WAVEFRONTS] = np.minimum(patterns[..., WAVEFRONTS], words)

    def trial() -> Trial:
        # From a tile, whose alignment it knows, the compiler merges neighbouring loads.
        merged = np.zeros_like(loads)
        for group in mergeable(subject):
            merged[group[1:]] = True
        tiled = subject.trial.with_patterns(loads, on_chip).without(merged & loads)
        # Filling the tile takes a load and a store for each new line, on the same pipe.
        setting = tiled.setting
        piped = setting.trace.totals.executions * setting.pipe_cycles * (setting.units == Unit.LSU)
        filling = (
            first[loads].sum() / 2 * max(setting.timing.lsu_issue_cycles, setting.wavefront_cycles)
        )
        least = subject.time_share(piped.sum() + filling) * subject.forecast.cycles
        least += _between_tiles(subject, loads)
        return replace(tiled, least_cycles=least, more_l2_bytes=32 * float(first[loads].sum()))

    yield Suspect(
        totals.sectors * loads,
        "A block loads each "
        f"byte{subject.array(subject.worst(totals.sectors * loads)) or ' of global memory'} "
        f"{reuse:,.0f} times",
        subject.say(
            "Load each tile into shared memory once, and read it from there",
            triton="Load each tile once, and use it again by broadcasting or in tl.dot",
            numba="Load each tile into a cuda.shared.array once, and read it from there",
        ),
        "medium",
        float(min(8 * totals.executions[loads].sum() / totals.executions.sum(), 0.9)),
        trial,
        symptom=True,
    )


def _between_tiles(subject: Subject, loads: Array) -> float:
    """The cycles that an SM loses at barriers, for tiles of one element a thread. Its blocks share
    the pipe evenly and so keep in step: none hides another's wait for the next tile."""
    setting, traffic, launch = subject.setting, subject.trial.traffic, subject.trace.launch
    first, timing = traffic.first_sectors * loads, setting.timing
    elements = 32 * (first / np.maximum(subject.lane_bytes, 1)).sum() / launch.blocks
    arrays = set(zip(subject.regions[loads], subject.trial.placement.column[loads], strict=True))
    tiles = max(elements / launch.threads_per_block / len(arrays), 1)
    missed = first @ traffic.miss_share / max(first.sum(), 1e-9)
    waiting = traffic.hit_latency_cycles * (1 - missed) + timing.dram_latency_cycles * missed
    barriers = 2 * launch.warps_per_block * timing.lsu_barrier_cycles
    return float(
        tiles * setting.blocks_on_busiest_sm * (barriers + waiting / setting.resident_blocks)
    )


def _from_shared(subject: Subject) -> Iterator[Suspect]:
    totals, shared = subject.totals, subject.accesses(Space.SHARED)
    loads, moved = shared & subject.running("LDS", "LD"), totals.threads * subject.lane_bytes
    for line in subject.by_line(totals.executions * 1.0):  # an emulated atomic makes loads too
        loads[line] &= "ATOMS" not in subject.names[line]
    stored = moved[(shared & ~subject.loads) | subject.running("LDGSTS")].sum()
    if not loads.any() or not stored or moved[loads].sum() < _LEAST_REUSE * stored:
        return
    reuse = moved[loads].sum() / stored
    others = totals.executions.sum() / totals.executions[loads].sum() - 1
    if others < _ENOUGH_WORK and subject.busy("shared") > 0.5 * subject.busy():
        keep_one_in = _TILE if others < _ENOUGH_WORK / _TILE else 2
        yield Suspect(
            totals.wavefronts * loads,
            "Each byte of shared "
            f"memory{subject.array(subject.worst(totals.wavefronts * loads), ' in ')} is "
            f"read {reuse:,.0f} times, with {others:.2g} other "
            "instructions for each load",
            f"Give each thread {keep_one_in} times as many outputs in each direction, so that a "
            "value in a register serves several of them"
            + subject.say("", triton=": raise the block sizes, or lower num_warps", numba=""),
            "medium",
            subject.busy("shared"),
            lambda: subject.trial.without(most_of(loads, keep_one_in)),
            symptom=True,
        )

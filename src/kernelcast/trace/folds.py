"""Skips the iterations of a steady loop.

A loop is steady when the comparisons that decide its exits change by the same amount in every
period of a few iterations. That tells how many periods pass before any comparison changes its
answer. Registers that also change linearly jump ahead by as many; the rest keep their values,
which are as typical as any. The last iterations then run as usual, so ragged ends are exact.

Where an inner loop grows or shrinks, as in a triangular nest, the jumps are short, and each is
counted half by the iterations before it and half by those after it.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kernelcast.sass.operands import PREDICATE, REGISTER_COUNT
from kernelcast.trace.machine import Machine
from kernelcast.trace.timeline import Fold
from kernelcast.trace.values import Array, join, to_words

FEWEST_ITERATIONS = 8
_LONGEST_PERIOD = 9
_SHORT_PATH_STEPS = 24
"""An iteration with more basic blocks than this may hold a folded loop, whose length is hidden."""
_NEVER = 1 << 40


class Inequality(NamedTuple):
    a: Array
    b: Array
    lanes: Array


class Iteration(NamedTuple):
    values: list[Array]
    """The registers at its start."""
    comparisons: dict[int, Inequality]
    """The first outcome of each integer comparison, by instruction."""


@dataclass
class Visit:
    """One stay in a loop."""

    trips: int = 0
    guessed: bool = False
    """Whether an exit depended on unknown data."""
    counted: bool = False
    """Whether an exit did not."""
    known_range: bool = False
    """Whether the first iteration halved a known number on the way to an exit."""
    bisects: bool = False
    """Whether unknown data then chose what is halved, as it does in a binary search."""
    stalls: int = 0
    stalled_lanes: int = 0
    """How often in a row so many lanes have let the others run."""
    owed: Array | None = None
    """For each row, skipped iterations that the next ones to run must stand for."""
    next_attempt: int = FEWEST_ITERATIONS
    instructions: int = 0
    effort: float = 0.0
    known_reads: int = 0
    """The runner's three totals at entry, or at the last fold."""
    steps: list[int] = field(default_factory=list)
    """The first step of each iteration since then."""
    recent: deque[Iteration] = field(default_factory=lambda: deque(maxlen=3 * _LONGEST_PERIOD + 1))


@dataclass(frozen=True)
class LoopFacts:
    header: int
    live: int
    """The registers needed at the header."""
    exits: frozenset[int]
    """The instructions that decide whether to leave it."""
    inner_exits: frozenset[int]
    """Those that decide whether to leave the loops inside it."""
    inner_bounds: int
    """The registers at the header that those depend on."""
    pairs: frozenset[int]
    """The low registers of the 64-bit values that it adds to, or uses as addresses."""


def is_stationary(visit: Visit, registers: int, lanes: Array) -> bool:
    """Whether the last iteration changed none of `registers`."""
    before, now = visit.recent[-2].values, visit.recent[-1].values
    return all(not ((before[r] != now[r]) & lanes).any() for r in _changed(before, now, registers))


def fold(machine: Machine, visit: Visit, facts: LoopFacts, lanes: Array) -> Fold | None:
    """Jump `machine` ahead if the loop is steady and long; else set when to try again."""
    done = len(visit.steps) - 1
    visit.next_attempt = done + max(done // 4, 2)
    history = list(visit.recent)
    owed, visit.owed = visit.owed, None
    uneven = facts.inner_bounds != 0 and not is_stationary(visit, facts.inner_bounds, lanes)
    uneven &= not _same_short_path(visit)
    for period in range(1, (len(history) - 1) // 3 + 1):
        window = history[-max(3 * period, FEWEST_ITERATIONS) - 1 :]
        if (periods := _safe_periods(window[:-1], period, facts, lanes)) is None:
            continue
        if uneven:
            left = -(-(FEWEST_ITERATIONS + 1) // period)
            periods = np.clip(periods - left, 0, visit.trips // 2 // period)
        if machine.whole_warps:
            periods = np.repeat(periods.reshape(-1, machine.warps).min(1), machine.warps)
        periods = np.where(lanes.any(1), periods, 0)
        sample = _sample_size(max(FEWEST_ITERATIONS, period) if uneven else done, period)
        skipped = periods * period
        if skipped.max() < (sample if machine.whole_warps else 1):
            break
        _advance(machine, window, period, periods, facts, lanes)
        visit.trips += int(skipped.max())
        if uneven:
            visit.owed = skipped = skipped / 2
        return _stand_for(visit, facts, sample, skipped if owed is None else skipped + owed)
    return None if owed is None else _stand_for(visit, facts, _sample_size(done, 1), owed)


def _same_short_path(visit: Visit) -> bool:
    """Whether the inner loops keep pace with their bounds, as one that prefetches does."""
    lengths = {later - earlier for earlier, later in pairwise(visit.steps[1:])}
    return len(lengths) == 1 and max(lengths) <= _SHORT_PATH_STEPS


def _sample_size(done: int, period: int) -> int:
    """How many of the latest iterations are typical. Tests such as `i & 3` show in no comparison,
    so a multiple of four is best."""
    most = max(done * 3 // 4, min(done, FEWEST_ITERATIONS), period)
    return most - most % math.lcm(period, 4) or most - most % period


def _stand_for(visit: Visit, facts: LoopFacts, sample: int, iterations: Array) -> Fold:
    return Fold(facts.header, visit.steps[-1 - sample], visit.steps[-1], iterations / sample)


def _safe_periods(
    window: list[Iteration], period: int, facts: LoopFacts, lanes: Array
) -> Array | None:
    """For each row, the periods that can be skipped; None unless an exit is drawing nearer."""
    limit = exit_limit = np.full(lanes.shape, _NEVER)
    for index in window[-1].comparisons:
        outcomes = [iteration.comparisons.get(index) for iteration in window]
        periods = _linear([o for o in outcomes if o], period, lanes) if all(outcomes) else None
        if periods is None:
            if index in facts.exits and index not in facts.inner_exits:
                return None
            continue
        limit = np.minimum(limit, periods)
        if index in facts.exits:
            exit_limit = np.minimum(exit_limit, periods)
    if (lanes & (exit_limit == _NEVER)).any():
        return None
    rows: Array = np.where(lanes, limit, _NEVER).min(1)
    return rows


def _linear(outcomes: list[Inequality], period: int, lanes: Array) -> Array | None:
    """The periods before a comparison changes or an operand wraps."""
    for outcome in outcomes:
        lanes = lanes if outcome.lanes is lanes else lanes & outcome.lanes
    a, b = (
        np.array(np.broadcast_arrays(*(outcome[side] for outcome in outcomes))).astype(np.int64)
        for side in (0, 1)
    )
    gap = a - b
    slope = gap[period:] - gap[:-period]
    if ((slope[period:] != slope[:-period]).any(0) & lanes).any():
        return None
    gap, slope = gap[-period:], slope[-period:]
    closing = (slope != 0) & (np.sign(gap) != np.sign(slope))
    periods = np.where(closing, (np.abs(gap) - 1) // np.maximum(np.abs(slope), 1), _NEVER)
    bounds = np.iinfo(outcomes[0].a.dtype)
    for operand in (a, b) if bounds.bits == 32 else ():
        step = operand[-period:] - operand[-2 * period : -period]
        room = np.where(step > 0, bounds.max - operand[-period:], operand[-period:] - bounds.min)
        periods = np.minimum(periods, np.where(step, room // np.maximum(np.abs(step), 1), _NEVER))
    return np.where(lanes, np.clip(periods.min(0), 0, _NEVER), _NEVER)


def _changed(before: list[Array], now: list[Array], live: int) -> list[int]:
    return [
        register
        for register, value in enumerate(before)
        if value is not now[register] and (register >= REGISTER_COUNT or live >> register & 1)
    ]


def _advance(
    machine: Machine,
    window: list[Iteration],
    period: int,
    periods: Array,
    facts: LoopFacts,
    lanes: Array,
) -> None:
    states = [iteration.values for iteration in window[::-period]]
    changed = _changed(states[-1], states[0], facts.live)
    for register in changed:
        if not PREDICATE <= register < REGISTER_COUNT:
            _extrapolate(machine, register, [s[register] for s in states], periods, lanes)
    for register in facts.pairs.intersection(changed):
        if facts.live >> register + 1 & 1:
            wide = [join(state[register], state[register + 1]) for state in states]
            _extrapolate(machine, register, wide, periods, lanes)


def _extrapolate(
    machine: Machine, first: int, values: list[Array], periods: Array, lanes: Array
) -> None:
    """Move a register, or a pair, ahead if its `values`, the latest first, lie on a line."""
    step = values[0] - values[1]
    if any(((later - earlier != step) & lanes).any() for later, earlier in pairwise(values[1:])):
        return
    ahead = values[0] + step * periods.astype(step.dtype)[:, None]
    for register, word in enumerate(to_words(ahead, ahead.itemsize // 4), first):
        machine.set(register, word, machine.taints[register], lanes)

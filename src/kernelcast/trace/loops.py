"""Keeps count of the loops that a run is in, and decides when to fold one or to give up."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kernelcast.errors import TraceError
from kernelcast.sass.instruction import Instruction
from kernelcast.trace import folds
from kernelcast.trace.accesses import Accesses
from kernelcast.trace.folds import Inequality, Iteration, Visit
from kernelcast.trace.meanings.integer import as_typed
from kernelcast.trace.plan import LoopPlan, TracePlan
from kernelcast.trace.values import Array, tainted

_KEPT_INSTRUCTIONS = 3000
"""A warp runs this much of a loop before it is folded, which is what the simulation gets to see.

Later folds in the same nest wait for a half, a quarter and then an eighth as much.
"""
_KEPT_TRIPS = 20
_LONG_BODY_FACTOR = 3
"""A long body runs for more, up to this many trips: with only a few, the code after the loop
overlaps them, and the skipped ones are priced too low."""
_MOST_TRIPS = 1 << 34
"""More than any 32-bit counter can take to meet its bound, and minutes on any card."""
_MOST_STALLS = 64
"""How often a loop that changes nothing lets the other lanes run before it counts as endless."""
_RARE = 8
"""A condition is rare if it changes less often than once in so many tests."""


class TooLongError(TraceError):
    """The run used up its effort."""


@dataclass
class _Outcomes:
    last: bytes
    tests: int = 0
    changes: int = 0


class Loops:
    """`effort` counts array operations, weighted by their size; one takes about 10 µs."""

    def __init__(self, accesses: Accesses, plan: TracePlan, most_effort: float) -> None:
        self.accesses, self.plan, self.most_effort = accesses, plan, most_effort
        self.machine, self.recorder, self.notes = (
            accesses.machine,
            accesses.recorder,
            accesses.notes,
        )
        self.visits: dict[int, Visit] = {}
        self.effort, self.instructions = 0.0, 0
        self.watched: set[int] = set()
        """The periodic conditions of the loops entered so far."""
        self._code, self._flow = plan.kernel.code, plan.kernel.flow
        self._folds: Counter[int] = Counter()
        self._outcomes: dict[int, _Outcomes] = {}

    def enter(self, header: int) -> None:
        self.visits[header] = self._restart(Visit())

    def note_comparison(
        self, index: int, instruction: Instruction, lanes: Array, around: list[int]
    ) -> None:
        machine, op = self.machine, instruction.op
        if tainted(machine.taint(op.sources[0]) | machine.taint(op.sources[1]), lanes):
            return
        a, b = (as_typed(op, machine.read(source)) for source in op.sources[:2])
        for header in around:
            if (visit := self.visits.get(header)) and visit.recent:
                visit.recent[-1].comparisons.setdefault(index, Inequality(a, b, lanes))

    def note_halving(
        self, index: int, instruction: Instruction, lanes: Array, around: list[int]
    ) -> None:
        header = min(around, key=lambda h: len(self._flow.loops[h].body))
        if (visit := self.visits.get(header)) and index in self.plan.loop(header).facts.exits:
            unknown = any(tainted(self.machine.taint(s), lanes) for s in instruction.op.sources)
            visit.known_range |= visit.trips == 1 and not unknown
            visit.bisects |= visit.known_range and unknown

    def note_outcome(self, index: int, lanes: Array) -> None:
        """The lanes in which a watched condition held."""
        now = lanes.tobytes()
        seen = self._outcomes.setdefault(index, _Outcomes(now))
        seen.tests, seen.changes, seen.last = seen.tests + 1, seen.changes + (now != seen.last), now

    def begin_iteration(self, header: int, lanes: Array) -> bool:
        """Count an iteration and fold if it is time. False if the lanes must wait for others."""
        visit, whole_warps = self.visits.setdefault(header, Visit()), self.machine.whole_warps
        visit.trips += 1
        self._mark(visit)
        if visit.trips == folds.FEWEST_ITERATIONS // 2 and whole_warps:
            self.watched |= self.plan.periodic(header)
        if len(visit.steps) <= visit.next_attempt:
            return True
        loop = self.plan.loop(header)
        # A count that is kept in memory shows only in the values that the loop reads.
        watched = -1 if loop.counts_in_memory else loop.facts.live
        if not visit.guessed and folds.is_stationary(visit, watched, lanes):
            return False
        earlier = sum(self._folds[around] for around in self.plan.loops_around[header])
        kept = (self.instructions - visit.instructions) << min(earlier, 3)
        wanted = _KEPT_INSTRUCTIONS * (_LONG_BODY_FACTOR if visit.trips < _KEPT_TRIPS else 1)
        early = whole_warps and kept < wanted and visit.owed is None
        inexact = (loop.erratic and not visit.guessed) or (
            self.accesses.known_reads > visit.known_reads and whole_warps
        )
        inexact |= loop.pipelined and not loop.around_pipeline and whole_warps
        patient = self.effort - visit.effort < self.most_effort / 4 and visit.owed is None
        waits = (early and not loop.around_pipeline) or (inexact and patient)
        if self.accesses.exact or loop.counts_in_memory or waits:
            visit.next_attempt = len(visit.steps) + len(visit.steps) // 8
        elif fold := folds.fold(self.machine, visit, loop.facts, lanes):
            self._note_doubts(loop, inexact)
            if visit.trips > _MOST_TRIPS:
                raise self.endless(header)
            self.recorder.folds.append(fold)
            self._folds[header] += 1
            self._mark(self._restart(visit))
        return True

    def resume(self, header: int, lanes: Array) -> int:
        """Where lanes go that let the others run: round the loop again, or at last out of it."""
        visit, loop = self.visits[header], self.plan.loop(header)
        count = int(np.count_nonzero(lanes))
        visit.stalls, visit.stalled_lanes = visit.stalls * (count == visit.stalled_lanes) + 1, count
        if visit.stalls < _MOST_STALLS:
            self._restart(visit)
            return header
        body, blocks = self._flow.loops[header].body, self._flow.blocks
        outside = [s for b in body for s in blocks[b].successors if s not in body]
        sampled = len(self.machine.blocks) < self.machine.program.launch.blocks
        if not (outside and loop.watches_global and sampled):
            raise self.endless(header, certain=True)
        first = self._code[blocks[header].start]
        self.notes.guess("a wait on blocks that were not traced; assumed to succeed", first)
        return min(outside)

    def endless(self, number: int, certain: bool = False) -> TraceError:
        around = self.plan.loops_around[number] or list(self.visits)
        if not around:
            return TooLongError("the kernel is too long to trace")
        header = max(around, key=lambda h: self.visits[h].trips if h in self.visits else 0)
        latch = max(self._flow.loops[header].body, key=self._flow.rank.__getitem__)
        where = self._code[self._flow.blocks[latch].stop - 1].where
        if certain:
            return TraceError(
                f"{where}: this loop never ends; check its condition and the arguments"
            )
        return TooLongError(
            f"{where}: this loop had not ended after {self.visits[header].trips:,} iterations, "
            "and may never end; check its condition and the arguments"
        )

    def _note_doubts(self, loop: LoopPlan, inexact: bool) -> None:
        if inexact:
            self.notes.guess(
                "a long loop that depends on data or other warps; assumed to go on as it began",
                self._code[self._flow.blocks[loop.facts.header].start],
            )
        for index in sorted(self.plan.periodic(loop.facts.header) & self._outcomes.keys()):
            if (seen := self._outcomes[index]).changes * _RARE < seen.tests:
                self.notes.add(
                    "a condition on a remainder or quotient of a long loop's counter; assumed to "
                    "hold as often as in the iterations that were traced",
                    self._code[index],
                )

    def _mark(self, visit: Visit) -> None:
        visit.steps.append(len(self.recorder.step_block))
        visit.recent.append(Iteration(self.machine.values.copy(), {}))

    def _restart(self, visit: Visit) -> Visit:
        visit.instructions, visit.effort = self.instructions, self.effort
        visit.known_reads, visit.next_attempt = self.accesses.known_reads, folds.FEWEST_ITERATIONS
        visit.steps.clear()
        visit.recent.clear()
        return visit

"""Forecasts a workload again with its calls changed. What is unchanged is not worked out twice."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.handover import Turns
from kernelcast.forecaster.sequence import KernelStep, Workings, stretches_of
from kernelcast.forecaster.sequence_total import total_of
from kernelcast.gpus import Gpu
from kernelcast.launch_files import CopyEntry, LibraryEntry
from kernelcast.launch_files.order import GRAPH_END, GRAPH_START, WAIT
from kernelcast.operators.plans import Plan
from kernelcast.workload.launches import MARK_TURNS, Launches
from kernelcast.workload.record import WrittenLaunch

_OPENS, _CLOSES, _WAITS = (MARK_TURNS[each] for each in (GRAPH_START, GRAPH_END, WAIT))
_MOST_SPREAD = 100_000
"""A copy with no name that runs more often is not among the calls."""


@dataclass(frozen=True, eq=False)
class Kernel:
    entry: WrittenLaunch
    step: KernelStep
    number: int
    """Its place in `Turns.distinct`."""


Work: TypeAlias = Kernel | LibraryEntry | CopyEntry


class Call(NamedTuple):
    """One turn of a launch or a copy. The turns of an entry share one `work`."""

    work: Work
    graph: int = 0
    """Neighbours with the same number, other than 0, are one launch of a CUDA graph."""
    waits: bool = False
    """Whether the host then waits for the card."""


class Editor:
    def __init__(self, file: Launches, turns: Turns, gpu: Gpu, kept: Workings) -> None:
        self._file, self._turns, self._gpu, self._kept = file, turns, gpu, kept
        self._indices = {id(each): n for n, each in enumerate(file.workload.entries)}
        copies = [(n, replace(x, bytes=size, repeat=runs)) for n, x, size, runs in file.transfers()]
        self._copies = {turn: each for turn, each in copies if each.name}
        unnamed = [each for _, each in copies if not each.name]
        self._spread = [each for each in unnamed if int(each.repeat) <= _MOST_SPREAD]
        self._unplaced = [each for each in unnamed if int(each.repeat) > _MOST_SPREAD]

    def calls(self, of_the_step: bool) -> list[Call]:
        """A copy's bytes are a number. Those that the order does not name are spread evenly."""
        calls, step = list(self._calls()), self._kept.repeated
        if not of_the_step or step is None:
            return self._with_unnamed_copies(calls)
        if step.stop == len(calls) and calls[step.start - 1].waits:
            calls[-1] = calls[-1]._replace(waits=True)  # the wait that ends a program is not stored
        return calls[step.start : step.stop]

    def plan(self, work: Work) -> Plan:
        """Of one of the workload's operators."""
        return self._kept.operators[self._indices[id(work)]].plan

    def _with_unnamed_copies(self, calls: list[Call]) -> list[Call]:
        """One to the card starts its share of the calls, and any other ends it."""
        if not self._spread:
            return calls
        places = [((n, 2), call) for n, call in enumerate(calls)]
        for each in self._spread:
            runs, ends = int(each.repeat), int(each.kind != "to_device")
            places += (
                (((n + ends) * len(calls) // runs, 1 - ends), Call(each)) for n in range(runs)
            )
        return [call for _, call in sorted(places, key=lambda pair: pair[0])]

    def _calls(self) -> Iterator[Call]:
        file, graphs, graph, last = self._file, 0, 0, None
        numbers = iter(self._turns.order)
        kernels = [
            Kernel(file.kernels[index], self._kept.kernels[n], n)
            for n, (index, _) in enumerate(self._turns.distinct)
        ]
        others: dict[int, Work] = {
            n: x for n, x in enumerate(file.workload.entries) if isinstance(x, LibraryEntry)
        }
        others |= self._copies
        for turn in file.turns:
            if turn == _WAITS:
                last = last and last._replace(waits=True)
            elif turn < 0:
                graph = (graphs := graphs + 1) * (turn == _OPENS)
            else:
                yield from [last] if last else ()
                last = Call(others[turn] if turn in others else kernels[next(numbers)], graph)
        yield from [last] if last else ()

    def forecast(self, calls: Sequence[Call], in_a_loop: bool) -> SequenceForecast:
        """Of calls that hold a launch. With `in_a_loop`, as a step is forecast."""
        works = {id(call.work): call.work for call in calls}
        entries, indices = list(self._file.workload.entries), dict(self._indices)
        for key, work in works.items():
            if isinstance(work, Kernel):
                indices[key] = self._turns.distinct[work.number][0]
            elif isinstance(work, LibraryEntry) and key not in indices:
                indices[key] = len(entries)
                entries.append(work)
        placed = {key: each for key, each in works.items() if isinstance(each, CopyEntry)}
        indices |= {key: number for number, key in enumerate(placed, len(entries))}
        transfers = *(replace(x, repeat=1, name=x.kind) for x in placed.values()), *self._unplaced
        file = copy.copy(self._file)
        file.workload = replace(
            file.workload, entries=tuple(entries), transfers=transfers, repeat=1
        )
        file.turns = list(_turns(calls, indices))
        file.order = [each for each in file.turns if 0 <= each < len(entries)]
        kernels = [call.work.number for call in calls if isinstance(call.work, Kernel)]
        turns = replace(self._turns, order=kernels)
        stretches, _ = stretches_of(file, turns, self._gpu, "sim", self._kept)
        contents = stretches.contents(range(len(calls)) if in_a_loop else None)
        return total_of(file, self._gpu, contents, (), 0, 0)


def _turns(calls: Sequence[Call], indices: dict[int, int]) -> Iterator[int]:
    graph = 0
    for call in calls:
        if call.graph != graph:
            yield from [_CLOSES] * bool(graph) + [_OPENS] * bool(call.graph)
            graph = call.graph
        yield indices[id(call.work)]
        if call.waits:
            yield _WAITS
    yield from [_CLOSES] * bool(graph)

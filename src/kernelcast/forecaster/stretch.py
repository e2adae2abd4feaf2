"""The forecast of a stretch of a workload's turns: all of them, or the step that repeats."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kernelcast.forecast import LibraryCall, RepeatedStep, SequenceForecast, SequenceLaunch
from kernelcast.forecaster import effort
from kernelcast.forecaster.copies import by_kind, timed_copies
from kernelcast.forecaster.flush import after_one_flush, flushes
from kernelcast.forecaster.operators import OperatorStep
from kernelcast.forecaster.power_limit import Paced, Turn, powered_together
from kernelcast.forecaster.repetition import Buffers, Call, find_step
from kernelcast.forecaster.schedule import Piece, Schedule, schedule
from kernelcast.forecaster.sequence_total import Contents
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry
from kernelcast.launch_files.order import GRAPH_END, GRAPH_START, MARKS, WAIT
from kernelcast.operators.passes import OPERATOR, libraries_of
from kernelcast.workload.launches import MARK_TURNS, Launches

_MARK_OF = {turn: mark for mark, turn in MARK_TURNS.items()}


@dataclass(frozen=True)
class Part:
    """An entry in one state of L2."""

    index: int
    launch: Paced
    resident_share: float
    host_s: float
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What its forecast says that others of the same trace do not."""
    notes: tuple[str, ...] = ()


class Stretches:
    """`runs` gives the part of each launch that gets a time."""

    def __init__(
        self, file: Launches, gpu: Gpu, parts: Sequence[Part], runs: Sequence[int]
    ) -> None:
        self._file, self._gpu, self._parts = file, gpu, parts
        self._copies = list(timed_copies(file, gpu))
        own, timed, count = iter(runs), {each.index for each in parts}, len(file.workload.entries)
        self._first_part = count + len(file.workload.transfers)
        known = {*range(-len(MARKS), count), *(turn for turn, _, _ in self._copies)}
        self.turns = [
            self._first_part + next(own) if x in timed else x for x in file.turns if x in known
        ]
        """As the file's, with a number after all of those for each part."""

    def contents(self, step: range | None = None) -> Contents:
        """Of the whole, or of a step in its loop."""
        gpu, workload, first = self._gpu, self._file.workload, self._first_part
        turns = self.turns if step is None else self._turns_of(step)
        counts, cache = Counter(turns), workload.cache if step is None else "warm"
        used = sorted(turn for turn in counts if turn >= first)
        parts, places = [self._parts[x - first] for x in used], {x: n for n, x in enumerate(used)}
        runs = [places[each] for each in turns if each >= first]
        copies = by_kind((x, counts[turn] + more * (not step)) for turn, x, more in self._copies)
        paces, between = [part.launch for part in parts], flushes(gpu, cache)
        if cache == "cold" and (len(runs) > 1 or paces[0].top.forecast.model == OPERATOR):
            paces = after_one_flush(paces, runs)

        def scheduled(times_s: Sequence[float]) -> Schedule:
            pieces = self._other_pieces(counts)
            for n, (turn, part, time_s) in enumerate(zip(used, parts, times_s, strict=True)):
                name, is_kernel = (
                    workload.entries[part.index].name,
                    part.index in self._file.kernels,
                )
                pieces[turn] = Piece(name, time_s - gpu.launch_s, part.host_s, n, is_kernel)
            ahead_s, in_graph = sum(each.time_s for each in between), workload.mode == "graph"
            return schedule(gpu, [pieces[x] for x in turns], in_graph, ahead_s, step is not None)

        times_s = [each.top.forecast.time_s for each in paces]
        found = scheduled(times_s)
        idle_s = found.gaps_s + found.host_wait_s - (len(runs) - 1) * gpu.launch_s
        spells = Counter(number for number, _ in itertools.groupby(runs))
        shared = [
            Turn(each, counts[turn], counts[turn] / spells[n])
            for n, (turn, each) in enumerate(zip(used, paces, strict=True))
        ]
        forecasts = powered_together(gpu, shared, between, idle_s + sum(x.total_s for x in copies))
        if times_s != (times_s := [each.time_s for each in forecasts]):
            found = scheduled(times_s)
        launches = []
        for part, turn, own in zip(parts, shared, forecasts, strict=True):
            entry, total_s = workload.entries[part.index], turn.runs * (own.time_s - gpu.launch_s)
            if part.fields or part.notes:
                own = replace(own, **part.fields, assumptions=(*part.notes, *own.assumptions))
            library = entry.library if isinstance(entry, LibraryEntry) else None
            place = library, entry.line or None, entry.module or None, entry.backward
            launches.append(
                SequenceLaunch(entry.name, turn.runs, total_s, part.resident_share, own, *place)
            )
        return Contents(launches, runs, copies, self._left_out(counts), found)

    def step_of(
        self, whole: SequenceForecast, operators: Mapping[int, OperatorStep]
    ) -> tuple[range, RepeatedStep] | None:
        """With its places in the timeline. Its `forecast` is yet to be replaced."""
        line, turns = whole.timeline, [each for each in self.turns if each >= 0]
        assert line is not None
        copies_ns = {turn: effort.copy_ns(each) for turn, each, _ in self._copies}
        known = {
            turn: (*self._call(turn), copies_ns.get(turn) or self._effort_ns(turn, operators))
            for turn in set(turns)
        }
        calls, buffers, efforts_ns = zip(*map(known.__getitem__, turns), strict=True)
        found = find_step(calls, efforts_ns, buffers)
        if not found or all(line.launches[n] is None for n in found.usual):
            return None
        before_s, until_s = (
            n and line.starts_s[n - 1] + line.card_s[n - 1] for n in (found.first, found.last)
        )
        after_s = line.starts_s[-1] + line.card_s[-1] - until_s
        return found.usual, RepeatedStep(found.steps, before_s, after_s, whole)

    def _effort_ns(self, turn: int, operators: Mapping[int, OperatorStep]) -> int:
        if turn < self._first_part:
            return effort.CALL_NS
        part = self._parts[turn - self._first_part]
        if own := operators.get(part.index):
            return effort.operator_ns(own.plan, sum(x.stop - x.start for x in own.footprint))
        return effort.kernel_ns(part.launch.top.forecast.counts)

    def _call(self, turn: int) -> tuple[Call, Buffers]:
        workload = self._file.workload
        index = turn if turn < self._first_part else self._parts[turn - self._first_part].index
        if index >= len(workload.entries):
            return Call(workload.transfers[index - len(workload.entries)].kind), Buffers()
        entry = workload.entries[index]
        place = entry.line, entry.module, entry.backward
        if not isinstance(entry, LibraryEntry):
            return Call(str(entry.kernel or entry.file), *place), Buffers()
        factors = entry.reads if entry.kind in ("product", "convolution") else ()
        names = (frozenset(each.buffer for each in own) for own in (factors, entry.writes))
        return Call(entry.library, *place), Buffers(*names)

    def _turns_of(self, step: range) -> list[int]:
        """With the marks that follow each piece, and with its graphs closed."""
        places = [n for n, turn in enumerate(self.turns) if turn >= 0] + [len(self.turns)]
        start, stop = places[step.start], places[step.stop]
        opening, closing, wait = (MARK_TURNS[each] for each in (GRAPH_START, GRAPH_END, WAIT))
        earlier = next((x for x in reversed(self.turns[:start]) if x in (opening, closing)), None)
        turns = [opening] * (earlier == opening) + self.turns[start:stop]
        if turns[-1] == opening:
            turns.pop()
        # The wait that ends a program is not stored.
        waited = wait in self.turns[places[step.start - 1] : start] and stop == len(self.turns)
        return turns + [closing] * (opening in turns) + [wait] * waited

    def _other_pieces(self, turns: Mapping[int, int]) -> dict[int, Piece | str]:
        entries, has_host = self._file.workload.entries, any(x.host_s for x in self._parts)
        host_s = libraries_of(self._gpu).host_operator_s * has_host
        pieces: dict[int, Piece | str] = {**_MARK_OF}
        pieces |= {n: Piece(entries[n].name, 0, host_s) for n in turns if 0 <= n < len(entries)}
        return pieces | {n: Piece(x.kind, x.total_s, host_s) for n, x, _ in self._copies}

    def _left_out(self, turns: Mapping[int, int]) -> tuple[LibraryCall, ...]:
        entries, calls = self._file.workload.entries, Counter[str]()
        for turn, count in turns.items():
            if 0 <= turn < len(entries) and isinstance(entry := entries[turn], LibraryEntry):
                calls[entry.library] += count
        return tuple(LibraryCall(name, count) for name, count in calls.items())

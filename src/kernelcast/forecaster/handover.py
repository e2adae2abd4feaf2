"""What one launch writes is what the next one reads: computed where it steers, or else unknown.

A capture is left as it is. It states the contents that each launch found, and the host may have
changed them in between.
"""

import hashlib
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from kernelcast.binding.arguments import bind
from kernelcast.emulator.memory import Pages
from kernelcast.forecaster.traces import SharedTrace, TracedVariant, trace_of
from kernelcast.gpus import Gpu
from kernelcast.trace import Contents
from kernelcast.trace.tracer import results_of
from kernelcast.workload.captured import is_captured
from kernelcast.workload.launches import Launches
from kernelcast.workload.variants import Variant

_MOST_INSTRUCTIONS = 40_000_000
"""Warp instructions to execute for results, in a whole workload: two or three seconds' worth."""
_LAUNCH_INSTRUCTIONS = 100_000
"""What starting an execution costs, in the same measure."""
_MOST_TRACES = 64
"""Of launches with contents that earlier ones left."""


@dataclass(frozen=True)
class Turns:
    distinct: list[tuple[int, TracedVariant]]
    """An entry, with its trace for one state of its buffers."""
    order: list[int]
    """Each launch that runs, as its place in `distinct`."""
    notes: tuple[str, ...] = ()


@dataclass(eq=False)
class _Run:
    """A launch that has written buffers."""

    number: int
    index: int
    traced: TracedVariant
    inputs: dict[int, "_Version"]
    results: Contents | None = None
    digests: dict[int, bytes] = field(default_factory=dict)


_Version = tuple[_Run, int]
"""A buffer as a launch left it, with the region that it had there."""


def hand_over(launches: Launches, chosen: Mapping[int, TracedVariant], gpu: Gpu) -> Turns:
    walk, order = _Walk(launches, dict(chosen), gpu), [i for i in launches.order if i in chosen]
    picked, numbers = launches.workload.picked, dict[tuple[int, SharedTrace], int]()
    if picked is not None and walk.steering():
        walk.launches = whole = Launches(replace(launches.workload, picked=None), gpu.sms)
        for index in whole.order[: whole.order.index(picked) if picked in whole.order else 0]:
            if index in whole.kernels:
                walk.take_turn(index)
    follows = picked is not None or not walk.steering().isdisjoint(walk.written())
    follows |= any(each.provisional for each in chosen.values())
    traced = [walk.take_turn(index) if follows else chosen[index] for index in order]
    distinct = {
        (index, each.trace): (index, each) for index, each in zip(order, traced, strict=True)
    }
    numbers.update((key, number) for number, key in enumerate(distinct))
    places = [numbers[index, each.trace] for index, each in zip(order, traced, strict=True)]
    note = (
        f"what earlier launches write to {', '.join(walk.lost)} was not computed; taken as unknown"
    )
    return Turns(list(distinct.values()), places, (note,) * bool(walk.lost))


class _Walk:
    def __init__(self, launches: Launches, chosen: dict[int, TracedVariant], gpu: Gpu) -> None:
        self.launches, self._chosen, self._gpu = launches, chosen, gpu
        self.lost: dict[str, None] = {}
        self._names: dict[int, dict[int, tuple[object, str]]] = {}
        self._versions: dict[Hashable, _Version] = {}
        self._traces: dict[Hashable, TracedVariant] = {}
        self._numbers = itertools.count()
        self._budget = float("inf") if launches.workload.exact else _MOST_INSTRUCTIONS

    def steering(self) -> set[Hashable]:
        return {self._buffers(i)[n] for i, x in self._chosen.items() for n in self._steering(i, x)}

    def written(self) -> set[Hashable]:
        regions = ((index, n) for index, x in self._chosen.items() for n in x.trace.trace.written)
        return {self._buffers(index).get(region) for index, region in regions}

    def _buffers(self, index: int) -> dict[int, tuple[object, str]]:
        """By region, those that outlast the launch: named buffers, and the variables of its file
        that the host does not fill for it."""
        if is_captured(self.launches.kernels[index].file):
            return {}
        if index not in self._names:
            entry, variant = self.launches.kernels[index], self._chosen[index].variant
            with self.launches.at(index):
                arguments = bind(variant.binary, variant.launch)
            variables = {each.name for each in variant.binary.variables} - entry.symbols.keys()
            self._names[index] = {
                region: (None, each.buffer) if each.buffer else (entry.file, each.name)
                for region, each in enumerate(arguments.allocations, 1)
                if (each.buffer or each.name in variables) and each.buffer not in entry.contents
            }
        return self._names[index]

    def _steering(self, index: int, traced: TracedVariant) -> set[int]:
        """Unknown contents that led to no assumption need not become known."""
        trace = traced.trace.trace
        regions = trace.steering & self._buffers(index).keys()
        doubtful = traced.provisional or trace.assumptions
        return {n for n in regions if doubtful or trace.allocations[n].contents is not None}

    def take_turn(self, index: int) -> TracedVariant:
        if index not in self._chosen:
            variants = self.launches.variants(index, self._gpu.arch)
            if not (variant := next((x for x in variants if isinstance(x, Variant)), None)):
                variant = self.launches.only_variant(index, self._gpu.arch)
            with self.launches.at(index):
                self._chosen[index] = TracedVariant(variant, trace_of(variant, self._gpu))
        traced, buffers = self._chosen[index], self._buffers(index)
        inputs = {n: self._versions[key] for n, key in buffers.items() if key in self._versions}
        needed: set[int] = set()
        while more := self._steering(index, traced) & inputs.keys() - needed:
            needed |= more
            traced = self._trace(index, inputs, needed)
        if traced.provisional:
            traced = self._trace(index, inputs, needed)
        trace = traced.trace.trace
        if written := trace.written & buffers.keys():
            used = {n: version for n, version in inputs.items() if n in trace.read | written}
            run = _Run(next(self._numbers), index, traced, used)
            self._versions.update((buffers[region], (run, region)) for region in written)
        return traced

    def _trace(self, index: int, inputs: dict[int, _Version], needed: set[int]) -> TracedVariant:
        left: dict[int, Pages | None] = dict.fromkeys(inputs)
        digests = dict.fromkeys(inputs, b"")
        affordable = len(self._traces) < _MOST_TRACES or self.launches.workload.exact
        for region in needed if affordable else ():
            run, there = inputs[region]
            left[region], digests[region] = (
                self._results(run).get(there),
                run.digests.get(there, b""),
            )
        self.lost.update((self._buffers(index)[n][1], None) for n in needed if left[n] is None)
        if (key := (index, *digests.items())) not in self._traces:
            variant = self._chosen[index].variant
            with self.launches.at(index):
                self._traces[key] = TracedVariant(variant, trace_of(variant, self._gpu, left))
        return self._traces[key]

    def _results(self, last: _Run) -> Contents:
        """Execute a launch, after those that it depends on. Where the budget does not reach back
        to the first of them, the inputs from before are unknown."""
        chain, pending = [], [last]
        while pending:
            if (run := pending.pop()).results is None:
                trace, run.results = run.traced.trace.trace, {}
                cost = trace.totals.executions.sum() + _LAUNCH_INSTRUCTIONS
                if cost <= self._budget and not trace.guessed_data:
                    self._budget -= cost
                    chain.append(run)
                    pending += [earlier for earlier, _ in run.inputs.values()]
        for run in sorted(chain, key=lambda each: each.number):
            left = {n: (x.results or {}).get(there) for n, (x, there) in run.inputs.items()}
            setting = run.traced.trace.setting(self._gpu)
            with self.launches.at(run.index):
                run.results = results_of(setting.trace, setting.wave_blocks, left)
            run.digests = {n: _digest(pages) for n, pages in run.results.items() if pages}
            run.inputs = {}
        return last.results or {}


def _digest(pages: Pages) -> bytes:
    parts = pages.numbers, pages.data * (pages.marks == 0), pages.marks
    return hashlib.sha256(b"".join(x.tobytes() for x in parts)).digest() + bytes(
        [pages.over_contents]
    )

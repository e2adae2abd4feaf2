"""The workload under advice, what a finding's detector returns, and the second forecast."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from kernelcast.advice.records import Confidence, Finding, savings
from kernelcast.advice.workloads.dataflow import Dataflow
from kernelcast.forecast import Forecast, SequenceForecast
from kernelcast.forecaster.edits import Call, Kernel, Work
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import Gpu
from kernelcast.launch_files import CopyEntry, LibraryEntry
from kernelcast.operators.tensors import own_name
from kernelcast.timing.memory.succession import gap_s
from kernelcast.toolchain.names import short
from kernelcast.workload.record import WrittenLaunch

LEAST_PROMISE = 0.01
"""A change is not tried if its calls take less of the time."""
WITH_THE_HOST = "to_device", "to_host"
_OTHER_LINE, _MOST_OTHER_LINES = 0.05, 5
_COMPILED_MODULE = "OptimizedModule"


@dataclass(frozen=True)
class Change:
    evidence: str
    remedy: str
    confidence: Confidence
    edits: Mapping[int, Call | None]
    """What takes the place of each of these calls. None drops it."""
    blame: Collection[int] = ()
    """The calls that give the line and the launch, if not the edited ones."""


class Run:
    """A script's step, or else the whole workload. Calls go by their places in `calls`."""

    def __init__(self, forecaster: Forecaster, gpu: Gpu, total: SequenceForecast) -> None:
        self.gpu, self.total, self.workload = gpu, total, forecaster.workload
        self.editor, self.is_step = forecaster.editor(gpu), total.script_step is not None
        self.calls = self.editor.calls(self.is_step)
        assert total.timeline is not None
        self.before = total
        if self.is_step or len(self.calls) != len(total.timeline.names):
            self.before = self.editor.forecast(self.calls, self.is_step)
        assert self.before.timeline is not None
        self.timeline = self.before.timeline
        entries = self.workload.entries
        self.is_script = total.is_script or any(
            "::" in x.library if isinstance(x, LibraryEntry) else x.triton is not None
            for x in entries
        )
        self.compiled_lines = {x.line for x in self.workload.kernels.values() if x.compiled}
        self.often = " a step" * self.is_step
        """Follows a count or a time."""

    @functools.cached_property
    def flow(self) -> Dataflow:
        return Dataflow(self.calls)

    @functools.cached_property
    def whole(self) -> list[Call]:
        """With the set-up and all the steps."""
        return self.editor.calls(of_the_step=False) if self.is_step else self.calls

    def operators(self) -> Iterator[tuple[int, LibraryEntry]]:
        """Those that get a time."""
        for place, call in enumerate(self.calls):
            if isinstance(call.work, LibraryEntry) and call.work.kind:
                yield place, call.work

    def launch(self, place: int) -> Forecast | None:
        number = self.timeline.launches[place]
        return None if number is None else self.before.launches[number].forecast

    def is_compiled(self, place: int) -> bool:
        """Whether `torch.compile` made the call."""
        entry = entry_of(self.calls[place].work)
        if isinstance(entry, WrittenLaunch):
            return entry.compiled
        if entry is None:
            return False
        is_with_kernels = bool(entry.line) and entry.line in self.compiled_lines
        return is_with_kernels or entry.module.startswith(_COMPILED_MODULE)

    def adds_a_gradient(self, place: int) -> bool:
        """Whether autograd adds to a parameter's `.grad`, which is none of the script's code."""
        work = self.calls[place].work
        if not isinstance(work, LibraryEntry) or not work.backward or own_name(work) != "add_":
            return False
        writers = (x.writer for read in self.flow.reads[place][:1] for x in read.values)
        return all(n is None or not self.flow.reads[n] for n in writers)

    def card_s(self, places: Iterable[int]) -> float:
        return sum(map(self.timeline.card_s.__getitem__, places))

    def share(self, places: Collection[int]) -> float:
        """Of the time: the most that it could save to drop these calls."""
        stops = any(self.calls[n].waits for n in places)
        host_s = self.before.time_s if stops else sum(self.timeline.host_s[n] for n in places)
        idle_s = len(places) * gap_s(self.gpu, "stream") + min(host_s, self.before.host_wait_s)
        return (self.card_s(places) + idle_s) / self.before.time_s

    def replaced(self, place: int, work: Work) -> Call:
        return self.calls[place]._replace(work=work)

    def tried(self, kind: str, change: Change) -> Finding | None:
        """None unless a forecast with the change is faster."""
        if self.share(change.edits) < LEAST_PROMISE:
            return None
        calls = self._edited(change.edits)
        if not any(is_timed(call.work) for call in calls):
            return None
        after = self.editor.forecast(calls, self.is_step)
        if after.time_s >= self.before.time_s:
            return None
        whole = self.total.script_step or self.total
        launch, file, lines = self._place(change.blame or change.edits)
        return Finding(
            kind=kind,
            file=file,
            line=lines[0] if lines else None,
            address=None,
            evidence=change.evidence,
            remedy=f"{change.remedy}.",
            confidence=change.confidence,
            **savings(whole, self.before, after),
            other_lines=tuple(sorted(lines[1:])),
            launch=launch,
        )

    def _edited(self, edits: Mapping[int, Call | None]) -> list[Call]:
        """A wait goes with its copy, but outlasts a launch."""
        calls: list[Call] = []
        for place, call in enumerate(self.calls):
            if edited := edits.get(place, call):
                calls.append(edited)
            elif call.waits and calls and not isinstance(call.work, CopyEntry):
                calls[-1] = calls[-1]._replace(waits=True)
        return calls

    def _place(self, blame: Iterable[int]) -> tuple[str | None, str | None, list[int]]:
        """The costliest entry on the costliest line, and that file's lines from the costliest."""
        spent_s: dict[tuple[str, str], float] = defaultdict(float)
        for place in blame:
            work = self.calls[place].work
            entry, time_s = entry_of(work), self.timeline.card_s[place]
            key = (entry.line, entry.name) if entry else ("", getattr(work, "name", ""))
            spent_s[key] += max(time_s, self.timeline.host_s[place])
        by_line: dict[str, float] = defaultdict(float)
        for (line, _), time_s in spent_s.items():
            by_line[line] += time_s
        parts = (x.rpartition(":") for x in sorted(by_line, key=lambda x: -by_line[x]))
        known = [(file, line) for file, _, line in parts if file and line.isdecimal()]
        own = [key for key in spent_s if not known or key[0] == ":".join(known[0])]
        launch = max(own, key=spent_s.__getitem__)[1] or None
        if not known:
            return launch, None, []
        least_s, (file, first) = _OTHER_LINE * sum(by_line.values()), known[0]
        others = [int(n) for x, n in known[1:] if x == file and by_line[f"{x}:{n}"] >= least_s]
        return launch, file, [int(first), *others[:_MOST_OTHER_LINES]]


def entry_of(work: Work) -> WrittenLaunch | LibraryEntry | None:
    return (
        work.entry if isinstance(work, Kernel) else work if isinstance(work, LibraryEntry) else None
    )


def is_timed(work: Work) -> bool:
    """Whether it is a launch that gets a time."""
    return isinstance(work, Kernel) or (isinstance(work, LibraryEntry) and bool(work.kind))


def name_of(work: Work) -> str:
    if isinstance(work, Kernel):
        return short(work.step.trace.trace.kernel.binary.name)
    return own_name(work) if isinstance(work, LibraryEntry) else work.kind

"""The sequence that a capture builds up, from all the processes of a command."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from kernelcast.capture.channel import Stop
from kernelcast.capture.device.code import DeviceKernel
from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.device.store import Store
from kernelcast.capture.device.values import Recorded
from kernelcast.launch_files import CopyEntry, LibraryEntry
from kernelcast.launch_files.order import GRAPH_END, GRAPH_START, WAIT

_MOST_UNKNOWN_READS = 20_000


@dataclass(frozen=True, eq=False)
class RecordedOperator:
    entry: LibraryEntry
    buffers: Mapping[str, Allocation]
    """By the names that its operands have until they are written."""

    @property
    def library(self) -> str:
        return self.entry.library


Step: TypeAlias = Recorded | RecordedOperator | LibraryEntry | CopyEntry | str
"""An entry gets its name when it is written. Text is one of the marks of an order."""


@dataclass(frozen=True)
class Choices:
    """As the parameters of `capture`."""

    budget_s: float
    data_limit_bytes: int | None
    kernels: Sequence[str] = ()
    skip: int = 0
    stop_after: int | None = None
    range_name: str | None = None
    first: int | None = None


@dataclass
class Recording:
    choices: Choices
    store: Store
    steps: list[Step] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    kept: int = 0
    operators: int = 0
    """The library calls that get a time."""
    peak_memory_bytes: int = 0
    refused_bytes: int = 0
    """What it would have held but for a failed allocation, if it has launched nothing since."""
    from_graphs: int = 0
    passed_over: int = 0
    left_out: int = 0
    """The launches, calls and copies that were not kept, for whatever reason."""
    unknown_reads: int = 0
    """How often the host has read results that were not computed."""
    first_unknown_read: int = 0
    """The launches that had been kept by then."""
    too_costly: dict[str, None] = field(default_factory=dict)
    """The kernels whose results were needed, and beyond the budget."""
    incomplete: dict[str, None] = field(default_factory=dict)
    """Those that were run on known inputs, and yet left unknown results."""
    told: dict[str, int] = field(default_factory=dict)
    """What the program has learnt of the card."""
    asked: dict[str, int] = field(default_factory=dict)
    """What it had learnt by its last launch. A later answer can have shaped none."""
    range_names: dict[str, None] = field(default_factory=dict)
    lineage: tuple[int, ...] = (0,)
    """The process that is being answered, and those above it, whose ranges hold for it too."""
    _open_ranges: Counter[int] = field(default_factory=Counter)
    _skipped: int = 0
    _in_graph: bool = False
    _named: dict[DeviceKernel, bool] = field(default_factory=dict)
    _kept_of: Counter[Hashable] = field(default_factory=Counter)
    _distinct: dict[Step, Step] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def enter(self, range_name: str) -> None:
        self.range_names[range_name] = None
        self._open_ranges[self.lineage[0]] += range_name == self.choices.range_name

    def leave(self, range_name: str) -> None:
        self._open_ranges[self.lineage[0]] -= range_name == self.choices.range_name

    @property
    def is_astray(self) -> bool:
        """Whether the program may be waiting for a result that it will never get."""
        return self.unknown_reads > _MOST_UNKNOWN_READS

    @property
    def in_range(self) -> bool:
        inside = (self._open_ranges[pid] > 0 for pid in self.lineage)
        return self.choices.range_name is None or any(inside)

    def wants(self, kernel: DeviceKernel) -> bool:
        """Asked once for each launch."""
        self.left_out += not (wanted := self._wants_launch(kernel))
        return wanted

    def _wants_launch(self, kernel: DeviceKernel) -> bool:
        if not self.in_range:
            return False
        choices = self.choices
        if kernel not in self._named:
            self._named[kernel] = not choices.kernels or any(map(kernel.is_named, choices.kernels))
        if self._named[kernel]:
            if self._skipped >= choices.skip:
                return self._is_among_first(kernel.binary.symbol)
            self._skipped += 1
        self.passed_over += 1
        return False

    def add(self, launch: Recorded, from_graph: bool) -> None:
        self.mark_graph(from_graph)
        self._append(launch)
        self.kept += 1
        self.from_graphs += from_graph
        if self.kept == self.choices.stop_after:
            raise Stop

    def add_call(self, call: LibraryEntry) -> None:
        if self._wants_other(call.library):
            self._append(call)

    def add_operator(self, operator: RecordedOperator, from_graph: bool) -> None:
        if self._wants_other(operator.library):
            self.mark_graph(from_graph)
            self._append(operator)
            self.operators += bool(operator.entry.kind)
            self.from_graphs += bool(operator.entry.kind) and from_graph

    @property
    def not_forecast(self) -> tuple[str, ...]:
        calls = (x.entry if isinstance(x, RecordedOperator) else x for x in self.steps)
        return tuple(x.library for x in calls if isinstance(x, LibraryEntry) and not x.kind)

    def add_copy(self, copy: CopyEntry) -> None:
        if self._wants_other(copy):
            self.steps.append(self._distinct.setdefault(copy, copy))

    def add_wait(self) -> None:
        if self.steps and self.steps[-1] != WAIT and self.in_range:
            self.steps.append(WAIT)

    def mark_graph(self, inside: bool) -> None:
        if inside != self._in_graph:
            self._in_graph = inside
            self.steps.append(GRAPH_START if inside else GRAPH_END)

    def hold(self, size_bytes: int) -> None:
        """So much of the card's memory is in use now."""
        if self.in_range:
            self.peak_memory_bytes = max(self.peak_memory_bytes, size_bytes)

    def _wants_other(self, kind: Hashable) -> bool:
        """Work that is no kernel's launch."""
        has_begun = self.in_range and self._skipped >= self.choices.skip
        wanted = has_begun and not self.choices.kernels and self._is_among_first(kind)
        self.left_out += not wanted
        return wanted

    def _is_among_first(self, kind: Hashable) -> bool:
        if self._kept_of[kind] == self.choices.first:
            self.passed_over += 1
            return False
        self._kept_of[kind] += 1
        return True

    def _append(self, step: Step) -> None:
        self.steps.append(self._distinct.setdefault(step, step))
        self.refused_bytes = 0
        self.asked |= self.told

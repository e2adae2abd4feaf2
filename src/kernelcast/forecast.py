"""The `Forecast` record: how long a launch takes, what it draws, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from kernelcast.counts import Counts
from kernelcast.launch import CacheState, Dim3

Limiter: TypeAlias = Literal[
    "dram", "l2", "l1", "shared", "constant", "fp16", "fp32", "fp64", "int", "sfu", "tensor",
    "issue", "fetch", "latency", "barrier", "atomics", "launch", "copies", "host",
]  # fmt: skip
Resource: TypeAlias = Literal["warps", "blocks", "registers", "shared", "barriers"]

_PHRASES: Mapping[Limiter, str] = {
    "dram": "DRAM bandwidth",
    "l2": "L2 bandwidth",
    "l1": "L1 throughput",
    "shared": "shared memory throughput",
    "constant": "the constant cache",
    "fp16": "FP16 arithmetic",
    "fp32": "FP32 arithmetic",
    "fp64": "FP64 arithmetic",
    "int": "integer arithmetic",
    "sfu": "the special function units",
    "tensor": "the tensor cores",
    "issue": "instruction issue",
    "fetch": "instruction fetch",
    "latency": "latency",
    "barrier": "barriers",
    "atomics": "atomics",
    "launch": "the cost of launching",
    "copies": "copies and memsets",
    "host": "the host",
}


def phrase_of(limiter: Limiter) -> str:
    return _PHRASES[limiter]


@dataclass(frozen=True)
class Occupancy:
    """What is resident on one SM. No blocks means that the card would refuse the launch."""

    blocks_per_sm: int
    warps_per_sm: int
    limited_by: Resource
    """Of resources that tie, the first of warps, blocks, registers, shared and barriers."""


@dataclass(frozen=True)
class Hotspot:
    """A source line where warps spend their time."""

    file: str | None
    line: int | None
    """Both are None where the kernel has no line information."""
    address: int
    """Of the SASS instruction on that line at which they wait longest."""
    share: float
    """Of all the cycles that warps are resident."""
    reason: str


@dataclass(frozen=True)
class Forecast:
    kernel: str
    gpu: str
    model: str
    core_mhz: float
    cache: CacheState
    compiler: str | None
    flags: tuple[str, ...]
    grid: Dim3
    block: Dim3

    time_s: float
    """As device events would time it, the cost of the launch included."""
    time_range_s: tuple[float, float]
    """Holds the measured time four times in five."""
    cycles: float
    limiter: Limiter
    registers: int
    shared_bytes: int
    """Static and dynamic, per block."""
    occupancy: Occupancy
    counts: Counts
    assumptions: tuple[str, ...]
    power_w: float | None = None
    energy_j: float | None = None

    utilisation: Mapping[Limiter, float] = field(default_factory=dict)
    """The share of the time for which each resource is busy; for DRAM, at its sustained rate."""
    stalls: Mapping[str, float] = field(default_factory=dict)
    """The share of warps' resident cycles by reason. Only the simulation gives it."""
    hotspots: tuple[Hotspot, ...] = ()
    """The lines with the largest shares, largest first. Only the simulation gives them."""

    energy_by_component_j: Mapping[str, float] = field(default_factory=dict)
    """Adds up to `energy_j`. This and the power are missing if the card has no power figures."""
    power_basis: Literal["fitted", "scaled"] | None = None
    """Whether the power figures were fitted on this card, or scaled from another."""
    power_limit_w: float | None = None
    power_capped: bool = False
    """Whether the limit lowered the clock to `core_mhz`."""

    spill_bytes: int | None = None
    """Spill stores per thread, as `inspect` gives them; None where the cubin does not tell."""
    kernel_time_s: float | None = None
    """The duration that a profiler reports; for a workload, the sum over its launches."""
    burst_time_s: float | None = None
    """Where `power_capped`: the time of the first runs after a rest, before the clock settles."""

    power_range_w: tuple[float, float] | None = None
    energy_range_j: tuple[float, float] | None = None
    doubts: Mapping[str, float] = field(default_factory=dict)
    """What each cause adds to `time_range_s`. The root of their squares' sum is the natural
    logarithm of the factor either way."""

    @property
    def limiter_phrase(self) -> str:
        """Completes "limited by"."""
        return phrase_of(self.limiter)

    def _repr_html_(self) -> str:
        from kernelcast.support.templates import render

        return render("forecast.html", forecast=self)


@dataclass(frozen=True)
class SequenceLaunch:
    """An entry of a launch file, in one state of L2."""

    name: str
    count: int
    total_s: float
    """Of all `count` runs, without the cost of launching them."""
    resident_share: float
    """Of the bytes that it touches, the share that it finds in L2."""
    forecast: Forecast
    """Of one run, as device events around it would time it, without the host's cost."""
    operator: str | None = None
    """The library call, as in `aten::mm`. None for a kernel."""
    line: str | None = None
    module: str | None = None
    backward: bool = False
    """These three say where a script called it, as in a launch file."""


@dataclass(frozen=True)
class SequenceCopy:
    """All the copies or memsets of one kind."""

    kind: str
    """As in a launch file."""
    count: int
    bytes: int
    total_s: float
    """This and `bytes` are of all `count` of them."""


@dataclass(frozen=True)
class LibraryCall:
    name: str
    count: int


@dataclass(frozen=True)
class Timeline:
    """Columns with a row for each launch, each copy that the order names, and each call that has
    no forecast. Times count from the start of the workload."""

    names: Sequence[str]
    """An entry's name, or a copy's kind."""
    launches: Sequence[int | None]
    """Places in the forecast's `launches`."""
    starts_s: Sequence[float]
    card_s: Sequence[float]
    calls_s: Sequence[float]
    """When the host begins to hand it over, which may be before the start."""
    host_s: Sequence[float]


@dataclass(frozen=True)
class RepeatedStep:
    """What a whole program does over and over."""

    count: int
    setup_s: float
    """Before the first step."""
    after_s: float
    """After the last."""
    forecast: "SequenceForecast"
    """Of the step at the median of their time, as one of many in a row."""


@dataclass(frozen=True, kw_only=True)
class SequenceForecast(Forecast):
    """The totals of a launch file. The shape and resources are those of the costliest kernel."""

    mode: Literal["stream", "graph"]
    gaps_s: float
    """Between the launches, in all."""
    launches: tuple[SequenceLaunch, ...]
    order: tuple[int, ...]
    """For each launch that runs, its index in `launches`."""
    not_forecast: tuple[LibraryCall, ...]
    partial: str | None = None
    """If the launches are of a capture that ended early, the note that says so."""
    copies: tuple[SequenceCopy, ...] = ()
    host_wait_s: float = 0.0
    """For how long the card waits for the host to call the next operator, in all."""
    peak_memory_bytes: int | None = None
    fits: bool | None = None
    """Whether the card has so much memory."""
    step: RepeatedStep | None = None
    timeline: Timeline | None = field(default=None, repr=False, compare=False)

    @property
    def is_script(self) -> bool:
        """Whether PyTorch's calls made it, and not a CUDA program."""
        return any(each.line or each.module for each in self.launches)

    @property
    def script_step(self) -> "SequenceForecast | None":
        """A script's answer is its step, where one was found. A program's is its total."""
        return self.step.forecast if self.step and self.step.forecast.is_script else None


def partial_note(forecast: Forecast | None) -> tuple[str, ...]:
    """The forecast's `partial`, if it has one."""
    return (
        (forecast.partial,) if isinstance(forecast, SequenceForecast) and forecast.partial else ()
    )

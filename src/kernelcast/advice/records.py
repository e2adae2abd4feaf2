"""What the advisor says about a launch."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from kernelcast.forecast import Forecast, Limiter
from kernelcast.gpus import Gpu
from kernelcast.support.arrays import Array
from kernelcast.timing.setting import Setting

Confidence: TypeAlias = Literal["high", "medium", "low"]
SAVED = {
    "time": ("saves_s", "time_s"),
    "energy": ("saves_j", "energy_j"),
    "power": ("saves_w", "power_w"),
}
"""For each objective, its field of a finding and of a forecast."""
_NEAR = 1.3


@dataclass(frozen=True)
class Finding:
    """One cause of lost time, and what a forecast without it would save."""

    kind: str
    file: str | None
    line: int | None
    """Both are None where the kernel has no line information."""
    address: int | None
    """Of the SASS instruction that shows it best. None for a finding about a workload."""
    evidence: str
    remedy: str
    confidence: Confidence
    """How closely the remedy is likely to give the saving."""
    saves_s: float
    saves_j: float | None
    saves_w: float | None
    """Negative where the faster kernel draws more."""
    other_lines: tuple[int, ...] = ()
    """Further lines of `file` with the same cause. The saving is for all of them."""
    launch: str | None = None
    """Its entry in a launch file."""

    @property
    def text(self) -> str:
        return f"{self.evidence}. {self.remedy}"


def savings(whole: Forecast, before: Forecast, after: Forecast) -> dict[str, Any]:
    """A finding's three, if `whole` falls in the proportion of `before` to `after`."""
    found = {}
    for name, key in SAVED.values():
        own, old, new = (getattr(each, key) for each in (whole, before, after))
        found[name] = None if own is None else float(own * (1 - new / old))
    return found


@dataclass(frozen=True)
class BottleneckScores:
    """The scores of Zhou et al. (ICS 2017). 0 is best; None where nothing is to be scored."""

    ilp: float
    compute: float | None
    memory: float | None
    """Of all accesses; the next two are its parts."""
    memory_global: float | None
    memory_shared: float | None
    pipeline: float
    """Latency over what the resident warps can hide, so it may exceed 1."""


@dataclass(frozen=True)
class Reading:
    """A score in words."""

    name: str
    value: float | None
    measures: str
    lever: str
    """What would move it."""

    @property
    def shown(self) -> str:
        return "n/a" if self.value is None else f"{self.value:.2f}"

    @property
    def text(self) -> str:
        return f"{self.measures} {self.lever}".strip()


@dataclass(frozen=True)
class Floor:
    """The least time of one run of a kernel, with the types and the formulas that it has."""

    time_s: float
    """The launch, and the longer of the memory and the arithmetic."""
    forecast_s: float
    launch_s: float
    memory_s: float
    unique_bytes: int
    """Read and written."""
    arithmetic_s: float
    unit: Limiter
    """The one that the arithmetic needs for longest."""

    @property
    def ratio(self) -> float:
        return self.forecast_s / self.time_s

    @property
    def is_near(self) -> bool:
        return self.ratio <= _NEAR


@dataclass(frozen=True)
class Change:
    """A mechanical change that was tried."""

    kind: str
    text: str
    saves_s: float | None = None
    """Of one run, after the changes before it."""
    error: float | None = None
    """The largest relative difference from the original's results. 0 for the same bits."""
    refused: str | None = None
    """Why it is not offered."""


@dataclass(frozen=True)
class Patch:
    """The changes to one kernel that compile, agree with it on the emulator, and are faster."""

    kernel: str
    before_s: float
    after_s: float
    diff: str = ""
    """Unified. Bytes that are not UTF-8 are surrogates, as `surrogateescape` makes them."""
    folder: str = "."
    """Where `patch -p1` applies it."""
    changes: tuple[Change, ...] = ()
    refused: tuple[Change, ...] = ()
    checked: str | None = None
    """What was run."""
    obstacle: str | None = None
    """Why nothing could be tried."""


@dataclass(frozen=True)
class Assessment:
    """All that `Advice` says, which is what its views take. What is about one kernel is about a
    launch file's costliest, and is None if that runs only libraries' operators."""

    forecast: Forecast
    gpu: Gpu
    objective: Literal["time", "energy", "power"]
    scores: BottleneckScores | None
    findings: tuple[Finding, ...]
    """Best first. Savings overlap, so they do not add up."""
    notes: tuple[str, ...]
    setting: Setting | None = field(repr=False, compare=False)
    """The traced launch. It is not a stable interface."""
    stalls: Array | None = field(repr=False, compare=False)
    """Its warp cycles on the busiest SM, by instruction and `Stall`."""
    floor: Floor | None = None
    costliest_line: Finding | None = None
    """Its saving is that of removing the line."""
    readings: tuple[Reading, ...] = ()
    patch: Patch | None = None
    """If one was asked for."""

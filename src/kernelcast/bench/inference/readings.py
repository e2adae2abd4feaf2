"""The undisturbed points of a run, in the units that a GPU file uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from kernelcast.bench.results import Point, Results, Value
from kernelcast.errors import KernelcastError


@dataclass(frozen=True)
class Figure:
    """One measured value of a GPU file."""

    key: str
    """As in the file: `rates.fp32`."""
    value: float
    method: str


@dataclass(frozen=True)
class Readings:
    """No throttled or busy point gets through any of its methods."""

    results: Results

    def points(self, benchmark: str, **parameters: Value) -> list[Point]:
        return [p for p in self.results.select(benchmark, **parameters) if not p.disturbed]

    @cached_property
    def observed_mhz(self) -> float | None:
        """The clock under load, where the device has a sensor for it."""
        loaded = [p for p in self.results.points if not p.disturbed and p.benchmark != "idle"]
        clocks = [point.core_mhz for point in loaded if point.core_mhz and point.core_mhz > 0]
        return median(clocks) if clocks else None

    @property
    def core_mhz(self) -> float:
        header = self.results.header
        if (mhz := self.observed_mhz or header.core_mhz) and mhz > 0:
            return mhz
        raise KernelcastError(
            f"{header.name} reports no clock, and a GPU file counts in cycles; put the clock in "
            "MHz as core_mhz in the first line of the raw results, and run `kernelcast bench infer`"
        )

    @cached_property
    def launch_s(self) -> float | None:
        return next((p.time_s for p in self.points("launch") if p.time_s and p.time_s > 0), None)

    def working_share(self, point: Point) -> float:
        """The share of a point's time that is not the launch, which forecasts add themselves."""
        if self.launch_s and point.time_s and point.time_s > 2 * self.launch_s:
            return 1 - self.launch_s / point.time_s
        return 1.0

    def rate_per_s(self, point: Point) -> float:
        return max(point.rate_per_s or 0, 0) / self.working_share(point)

    def per_cycle(self, point: Point) -> float:
        """Operations per cycle and SM, at the clock that the point ran at."""
        hertz = 1e6 * (point.core_mhz or self.core_mhz)
        return self.rate_per_s(point) / hertz / self.results.header.sms

    def peak_per_cycle(self, benchmark: str, **parameters: Value) -> float | None:
        rates = map(self.per_cycle, self.points(benchmark, **parameters))
        return max(rates, default=0) or None

    def latency_cycles(self, benchmark: str, **parameters: Value) -> float | None:
        points = self.points(benchmark, **parameters)
        latencies = [p.latency_cycles for p in points if p.latency_cycles and p.latency_cycles > 0]
        return median(latencies) if latencies else None

    def latencies(self, benchmark: str, over: str, **fixed: Value) -> list[tuple[float, float]]:
        """(The parameter `over`, cycles), in order."""
        return series(self.points(benchmark, **fixed), over, lambda p: p.latency_cycles or 0)


def series(
    points: Iterable[Point], over: str, value: Callable[[Point], float]
) -> list[tuple[float, float]]:
    """(The parameter `over`, the value) of the points where both are positive, in order."""
    pairs = ((point.parameters.get(over, ""), value(point)) for point in points)
    return sorted((float(x), y) for x, y in pairs if not isinstance(x, str) and x > 0 and y > 0)

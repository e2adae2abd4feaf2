"""The range of a time, from its doubts.

A doubt is what one cause adds to the range, as the natural logarithm of a factor either way. It is
the cause's width in `widths.toml`, times how far the launch is exposed to it. Different causes are
independent, so their doubts add as squares. One cause misleads all launches of a workload alike, so
over those its doubts add plainly.
"""

import math
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from kernelcast.forecast import Forecast

Doubts: TypeAlias = Mapping[str, float]

WIDTHS_FILE = Path(__file__).with_name("widths.toml")
WIDTHS: Mapping[str, float] = {
    cause: width
    for by_origin in tomllib.loads(WIDTHS_FILE.read_text(encoding="utf-8")).values()
    for cause, width in by_origin.items()
}
UNPROFILED = "launch", "flush"
"""The causes that lie outside a profiler's duration."""


def doubts_of(exposures: Mapping[str, float]) -> dict[str, float]:
    return {cause: WIDTHS[cause] * float(x) for cause, x in exposures.items() if x > 0}


def summed(parts: Iterable[tuple[float, Doubts]]) -> dict[str, float]:
    """Each part comes with its share of the time."""
    total: dict[str, float] = {}
    for share, doubts in parts:
        for cause, doubt in doubts.items():
            total[cause] = total.get(cause, 0) + share * doubt
    return total


def spread_of(doubts: Doubts) -> float:
    return math.hypot(*doubts.values())


def around(value: float, spread: float) -> tuple[float, float]:
    return value * math.exp(-spread), value * math.exp(spread)


def time_range(time_s: float, doubts: Doubts) -> tuple[float, float]:
    return around(time_s, spread_of(doubts))


def profiled_doubts(forecast: Forecast) -> dict[str, float]:
    """Those of a kernel's `kernel_time_s`."""
    assert forecast.kernel_time_s is not None
    scale = forecast.time_s / forecast.kernel_time_s
    return {cause: scale * x for cause, x in forecast.doubts.items() if cause not in UNPROFILED}

"""Corrects a forecast by the measured time of a related launch.

A forecast's error has a part that all launches on the machine share, above all an unknown clock,
and a part of its own. The first goes to every forecast, and the second to those like the anchor.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.answer import answer_of
from kernelcast.forecaster.saved import opened, script_step
from kernelcast.gpus import Gpu, shipped_gpus

_NOISE = 0.04
_MOST_SHARED = 0.12
"""As logarithms of measured over forecast time: below the first, a difference is mostly the
anchor's own error, and beyond the second it is no clock's. Fitted on the convolution tables."""
_LIKENESS_SCALE = 0.2
_SUSPECT_RATIO = 2.0
_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9}
_DURATION = re.compile(rf"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*({'|'.join(_UNITS_S)})\s*")


@dataclass(frozen=True)
class Anchor:
    """What was forecast for one launch, and what was then measured."""

    kernel: str
    gpu: str
    model: str
    cache: str
    limiter: str
    registers: int | None
    warps_per_sm: int | None
    """Both are None for a saved sequence."""
    utilisation: Mapping[str, float]
    forecast_s: float
    measured_s: float
    is_step: bool = False
    """Whether both times are of one step of a script."""

    def __post_init__(self) -> None:
        if not 0 < self.measured_s < math.inf:
            raise KernelcastError(f"an anchor's time must be positive, not {self.measured_s}")

    @classmethod
    def of(cls, forecast: Forecast, measured_s: float) -> "Anchor":
        """Of a script with a step, `measured_s` is the time of one step."""
        whole, forecast = forecast, answer_of(forecast)
        return cls(
            kernel=whole.kernel,
            gpu=forecast.gpu,
            model=forecast.model,
            cache=whole.cache,
            limiter=forecast.limiter,
            registers=forecast.registers,
            warps_per_sm=forecast.occupancy.warps_per_sm,
            utilisation=dict(forecast.utilisation.items()),
            forecast_s=forecast.time_s,
            measured_s=measured_s,
            is_step=forecast is not whole,
        )

    @property
    def ratio(self) -> float:
        """Measured over forecast."""
        return self.measured_s / self.forecast_s


@dataclass(frozen=True)
class Anchored:
    """A forecast's time after the correction; for a script with a step, that of the step."""

    time_s: float
    time_range_s: tuple[float, float]
    factor: float
    """Anchored over raw."""
    likeness: float
    """From 0 to 1: how much of the anchor's own error was carried over."""
    warnings: tuple[str, ...]
    anchor: Anchor


def parse_anchor(text: str) -> tuple[Path, float]:
    """`saved.json=1.83ms` as a path and seconds."""
    path, _, time = text.rpartition("=")
    if not path or not (found := _DURATION.fullmatch(time)):
        raise KernelcastError(
            f"--anchor '{text}' is not FILE=TIME; write it as in saved.json=1.83ms, "
            "with a unit of s, ms, us or ns"
        )
    return Path(path).expanduser(), float(found[1]) * _UNITS_S[found[2]]


def read_anchor(saved: str | Path, measured_s: float) -> Anchor:
    """`saved` holds what `predict --json` printed for the launch that took `measured_s`."""
    with opened(saved) as facts:
        if partial := facts.get("partial"):
            raise KernelcastError(f"{saved} cannot be an anchor, since {partial}; capture it whole")
        timed = script_step(facts) or facts
        return Anchor(
            kernel=str(facts["kernel"]),
            gpu=str(facts["gpu"]),
            model=str(facts["model"]),
            cache=str(facts["cache"]),
            limiter=str(timed["limiter"]),
            registers=_count(facts["registers"]),
            warps_per_sm=_count(facts["occupancy"] and facts["occupancy"]["warps_per_sm"]),
            utilisation={name: _share(share) for name, share in timed["utilisation"].items()},
            forecast_s=_positive(timed["time_s"]),
            measured_s=measured_s,
            is_step=timed is not facts,
        )


def anchored(forecast: Forecast, gpu: Gpu, anchor: Anchor) -> Anchored:
    """`forecast`, which was made for `gpu`, corrected by the anchor."""
    cards = (gpu,) if gpu.id == anchor.gpu else shipped_gpus()
    home = next((card for card in cards if card.id == anchor.gpu), None)
    cache, forecast = forecast.cache, answer_of(forecast)
    likeness = _likeness(forecast, anchor)
    anchor_launch_s = (home or gpu).launch_s
    if anchor.forecast_s > 2 * anchor_launch_s and anchor.measured_s > 1.5 * anchor_launch_s:
        error = math.log(
            (anchor.measured_s - anchor_launch_s) / (anchor.forecast_s - anchor_launch_s)
        )
        launch_factor = 1.0
        work_factor = math.exp(likeness * error + (1 - likeness) * _shared_part(error))
    else:  # so short a launch measures little but the cost of launching
        launch_factor, work_factor = anchor.ratio, anchor.ratio**likeness
    time_s = gpu.launch_s * launch_factor + (forecast.time_s - gpu.launch_s) * work_factor
    factor, (low, high) = time_s / forecast.time_s, forecast.time_range_s
    # An unlike anchor brings an error of its own, as large as the forecast's.
    spread = math.sqrt(high / low) ** math.hypot(1, 1 - likeness)
    warnings = tuple(_warnings(forecast, cache, gpu, anchor, home))
    return Anchored(time_s, (time_s / spread, time_s * spread), factor, likeness, warnings, anchor)


def _shared_part(error: float) -> float:
    shrunk = error**3 / (error**2 + _NOISE**2)
    return max(-_MOST_SHARED, min(shrunk, _MOST_SHARED))


def _likeness(forecast: Forecast, anchor: Anchor) -> float:
    """1 for equal registers, occupancy and use of each resource, as at another large size."""
    own = Anchor.of(forecast, forecast.time_s)
    resources = {*own.utilisation, *anchor.utilisation}
    gaps = (  # of squares, since a resource that is mostly idle has little say in the time
        abs(own.utilisation.get(name, 0) ** 2 - anchor.utilisation.get(name, 0) ** 2)
        for name in resources
    )
    distance = (
        max(gaps, default=0)
        + _log_gap(own.registers, anchor.registers)
        + _log_gap(own.warps_per_sm, anchor.warps_per_sm) / 2
    )
    return math.exp(-distance / _LIKENESS_SCALE)


def _log_gap(one: int | None, other: int | None) -> float:
    return abs(math.log(one / other)) if one and other else 0.0


def _warnings(
    forecast: Forecast, cache: str, gpu: Gpu, anchor: Anchor, home: Gpu | None
) -> Iterator[str]:
    doubt = "so its error may not carry over"
    if forecast.limiter != anchor.limiter:
        yield f"the anchor's limiter is {anchor.limiter}, not {forecast.limiter}, {doubt}"
    if home is None:
        yield f"the anchor is from {anchor.gpu}, whose architecture is not known, {doubt}"
    elif home.arch != gpu.arch:
        yield f"the anchor's architecture is {home.arch} ({home.id}), not {gpu.arch}, {doubt}"
    if forecast.model != anchor.model:
        yield f"the anchor's model is {anchor.model}, not {forecast.model}, {doubt}"
    if cache != anchor.cache:
        yield f"the anchor's L2 was {anchor.cache}, not {cache}, {doubt}"
    if not 1 / _SUSPECT_RATIO <= anchor.ratio <= _SUSPECT_RATIO:
        yield (
            f"the anchor's measured time is {anchor.ratio:.3g} times its forecast; "
            "check the unit, and that both are of "
            + ("one step" if anchor.is_step else "the same launch")
        )


def _count(value: int | None) -> int | None:
    return None if value is None else math.ceil(_positive(value))


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(value)
    return float(value)


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(value)
    return float(value)

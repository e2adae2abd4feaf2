"""One launch over a card's clocks, SM count and power limit, and the best of those settings."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, Unpack, cast, get_args

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.answer import answer_of
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import Gpu, adjusted, load_gpu
from kernelcast.workload.inputs import Input, LaunchKeywords, read_workload
from kernelcast.workload.notation import GivenArgument, Shape

Objective: TypeAlias = Literal["time", "energy", "power", "edp"]

AXES = ("core_mhz", "mem_mhz", "sms", "power_limit_w")
_DEFAULT_SHARES = {
    "core_mhz": (0.4, 13),
    "mem_mhz": (0.5, 6),
    "sms": (0.125, 8),
    "power_limit_w": (0.4, 7),
}
"""An axis without values runs from this share of the card's own figure, in so many steps."""
_MOST_POINTS = 2000


@dataclass(frozen=True)
class OperatingPoint:
    gpu: Gpu
    """As it is set. The forecast has the clock that the power limit leaves."""
    forecast: Forecast

    @property
    def answer(self) -> Forecast:
        """What it is judged by: the forecast, or that of a script's step."""
        return answer_of(self.forecast)


@dataclass(frozen=True)
class SettingSweep:
    axes: tuple[str, ...]
    points: tuple[OperatingPoint, ...]
    default: OperatingPoint
    """The card as it was given. Slowdowns are measured from it."""
    objective: Objective = "energy"
    max_slowdown: float | None = None

    def best(
        self, objective: Objective | None = None, max_slowdown: float | None = None
    ) -> OperatingPoint:
        """Among the points and the default. `max_slowdown` is a share: 0.05 allows 5% more time."""
        allowed = (
            point for point in (self.default, *self.points) if self._within(point, max_slowdown)
        )
        return min(allowed, key=lambda point: cost(point.answer, objective or self.objective))

    @property
    def by_step(self) -> bool:
        """Whether the settings are judged by a script's step."""
        return self.default.answer is not self.default.forecast

    @property
    def chosen(self) -> OperatingPoint:
        return self.best(self.objective, self.max_slowdown)

    def _within(self, point: OperatingPoint, slowdown: float | None) -> bool:
        limit_s = self.default.answer.time_s * (1 + (math.inf if slowdown is None else slowdown))
        return point.answer.time_s <= limit_s


class Costed(Protocol):
    @property
    def time_s(self) -> float: ...
    @property
    def power_w(self) -> float | None: ...
    @property
    def energy_j(self) -> float | None: ...


def cost(forecast: Costed, objective: Objective) -> float:
    """Lower is better. `edp` is energy × delay."""
    if objective == "time":
        return forecast.time_s
    if forecast.energy_j is None or forecast.power_w is None:
        raise KernelcastError(
            "the card has no power figures, so the objective must be time; add a [power] "
            "table to its GPU file, or give the file a base"
        )
    if objective == "power":
        return forecast.power_w
    return forecast.energy_j * (forecast.time_s if objective == "edp" else 1)


def sweep_settings(
    file: Input,
    gpu: str | Path | Gpu,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    axes: Mapping[str, Iterable[float] | None],
    objective: Objective = "energy",
    max_slowdown: float | None = None,
    progress: Callable[[int, int], None] | None = None,
    model: str = "sim",
    **options: Unpack[LaunchKeywords],
) -> SettingSweep:
    """Forecast a launch, given as to `predict`, at every combination of the values in `axes`.

    The axes are `core_mhz`, `mem_mhz`, `sms` and `power_limit_w`. With None for its values, an
    axis runs up to the card's own figure.
    """
    if objective not in get_args(Objective):
        raise KernelcastError(f"the objective is time, energy, power or edp, not '{objective}'")
    if max_slowdown is not None and not max_slowdown >= 0:
        raise KernelcastError(f"the slowdown budget must be 0 or more, not {max_slowdown:.0%}")
    card = load_gpu(gpu)
    values = {name: axis_values(card, name, given) for name, given in axes.items()}
    if not 0 < (total := math.prod(map(len, values.values()))) <= _MOST_POINTS or not values:
        raise KernelcastError(f"a sweep takes 1 to {_MOST_POINTS:,} settings, not {total:,}")
    cards = [
        _set(card, dict(zip(values, chosen, strict=True)))
        for chosen in itertools.product(*values.values())
    ]
    forecaster = Forecaster(read_workload(file, grid, block, args, **options))

    def point(at: Gpu) -> OperatingPoint:
        return OperatingPoint(at, forecaster.forecast(at, model))

    default, points = point(card), []
    cost(default.forecast, objective)
    for at in cards:
        points.append(default if at == card else point(at))
        if progress:
            progress(len(points), total)
    return SettingSweep(tuple(values), tuple(points), default, objective, max_slowdown)


def _set(card: Gpu, chosen: Mapping[str, float]) -> Gpu:
    sms = cast(int | None, chosen.get("sms"))
    return adjusted(
        card, chosen.get("core_mhz"), chosen.get("mem_mhz"), sms, chosen.get("power_limit_w")
    )


def axis_values(card: Gpu, name: str, given: Iterable[float] | None) -> tuple[float, ...]:
    if name not in AXES:
        raise KernelcastError(f"'{name}' is not a setting; use {', '.join(AXES)}")
    if given is not None:
        return tuple(given)
    if (own := getattr(card, name)) is None:
        raise KernelcastError(f"{card.name} has no {name}; add it to its GPU file")
    least, steps = _DEFAULT_SHARES[name]
    lower = (round(own * (least + (1 - least) * step / (steps - 1))) for step in range(steps - 1))
    return tuple(dict.fromkeys([*filter(None, lower), own]))

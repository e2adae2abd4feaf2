"""One launch over the values of a name, such as the problem size."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Unpack

from kernelcast.errors import CompileError, InstallationError, KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.anchor import Anchor, Anchored, anchored
from kernelcast.forecaster.answer import all_have_steps, answer_of, without_step
from kernelcast.forecaster.cards import distinct_cards
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.forecaster.operating_points import AXES
from kernelcast.forecaster.prediction import CardChoice
from kernelcast.gpus import Gpu
from kernelcast.workload import brackets, notation
from kernelcast.workload.captured_card import OtherCardError
from kernelcast.workload.inputs import Input, LaunchKeywords, read_workload
from kernelcast.workload.notation import GivenArgument, Shape

_SETTINGS = {name: name for name in AXES} | {"power_limit": "power_limit_w"}
_MOST_VALUES = 1000
_MOST_PARAMETER_VALUES = 100_000
_FORMS = "N=256..8192 (doubling), N=256..8192:x4, N=256..1024:+256 or N=100,200,500"


@dataclass(frozen=True)
class SweepPoint:
    """The forecast at one value on one card, or the reason that there is none."""

    value: float
    gpu: Gpu
    """At the clocks and size of the forecast."""
    forecast: Forecast | None = None
    reason: str | None = None
    anchored: Anchored | None = None


@dataclass(frozen=True)
class Sweep:
    name: str
    curves: tuple[tuple[SweepPoint, ...], ...]
    """For each card, a point for each value. At least one point has a forecast."""

    @property
    def points(self) -> list[SweepPoint]:
        return [point for curve in self.curves for point in curve]

    @cached_property
    def by_step(self) -> bool:
        """Whether the answers and anchored times are of a script's step, which each then has."""
        return all_have_steps(point.forecast for point in self.points)

    @property
    def answers(self) -> "Sweep":
        """With each point's step as its forecast, if the sweep goes by the step."""
        if not self.by_step:
            return self
        curves = (
            (replace(x, forecast=x.forecast and answer_of(x.forecast)) for x in curve)
            for curve in self.curves
        )
        return Sweep(self.name, tuple(map(tuple, curves)))


def parse_sweep(text: str) -> tuple[str, tuple[float, ...]]:
    """`N=256..1024` as a name and its values. A range holds both of its ends."""
    name, _, written = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not written:
        raise KernelcastError(f"--sweep '{text}' is not NAME=VALUES; write {_FORMS}")
    every = itertools.chain.from_iterable(map(_values, brackets.items(written)))
    values = tuple(itertools.islice(every, _MOST_VALUES + 1))
    if len(values) > _MOST_VALUES:
        raise KernelcastError(f"--sweep has over {_MOST_VALUES} values; take a larger step")
    return name, tuple(dict.fromkeys(values))


def parse_parameter(text: str) -> tuple[str, list[int | float | str]]:
    """As `parse_sweep`, for `--param`, whose values may also be words such as `float` or `true`."""
    name, _, written = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not written:
        raise KernelcastError(f"--param '{text}' is not NAME=VALUES; write {_FORMS}")
    values: list[int | float | str] = []
    for item in brackets.items(written):
        try:
            values += itertools.islice(_values(item), _MOST_PARAMETER_VALUES + 1)
        except KernelcastError as error:
            if ".." in item or not item.strip():
                raise KernelcastError(str(error).replace("--sweep", f"--param {name}")) from error
            values.append(item.strip())
        if len(values) > _MOST_PARAMETER_VALUES:
            raise KernelcastError(f"--param {name} has over {_MOST_PARAMETER_VALUES:,} values")
    return name, values


def parse_setting_sweeps(
    texts: Iterable[str], expressions: Iterable[str] = ()
) -> dict[str, tuple[float, ...] | None]:
    """The values of each card setting that `texts` sweep, or None for its usual range.

    A name that one of `expressions` uses is the user's own variable, except for `sms`.
    """
    used = set(re.findall(r"\w+", " ".join(expressions))) - {"sms"}
    axes, others = dict[str, tuple[float, ...] | None](), []
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if name in used or (axis := _SETTINGS.get(name.replace("-", "_"))) is None:
            others.append(name)
        else:
            axes[axis] = parse_sweep(f"{axis}={values}")[1] if equals else None
    if axes and others:
        raise KernelcastError(
            f"--sweep {others[0]} cannot combine with settings; fix it with --set"
        )
    if len(set(others)) > 1:
        raise KernelcastError(
            f"--sweep takes one name, not both {others[0]} and {others[-1]}; "
            "'kernelcast tune' varies several with --param"
        )
    return axes


def sweep(
    file: Input,
    gpus: str | Path | Gpu | Iterable[str | Path | Gpu],
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    name: str,
    values: Iterable[float],
    anchor: Anchor | None = None,
    core_mhz: float | str | None = None,
    mem_mhz: float | str | None = None,
    sms: int | str | None = None,
    power_limit_w: float | str | None = None,
    progress: Callable[[int, int], None] | None = None,
    model: str = "sim",
    **options: Unpack[LaunchKeywords],
) -> Sweep:
    """Forecast a launch, given as to `predict`, with `name` at each of `values`, on each card.

    `name` is a macro where the source leaves it open, and any expression can use it. A value that
    cannot run gets the reason in place of a forecast; an error is raised only if none can.
    `progress` is told the points done and the points in all.
    """
    from kernelcast.workload.varied import Varied

    cards = distinct_cards([gpus] if isinstance(gpus, str | Path | Gpu) else gpus)
    workload = read_workload(file, grid, block, args, **options)
    choice = CardChoice(core_mhz, mem_mhz, sms, power_limit_w)
    if not (values := tuple(values)):
        raise KernelcastError(f"there are no values of {name} to sweep; give at least one")
    varied = Varied(workload, [name], also_in=(core_mhz, mem_mhz, sms, power_limit_w))
    errors: list[KernelcastError] = []

    def point(card: Gpu, value: float) -> SweepPoint:
        chosen = varied.at({name: value})
        try:
            card = choice.of(card, chosen)
            forecast = Forecaster(chosen).forecast(card, model)
        except (InstallationError, OtherCardError):
            raise
        except KernelcastError as error:
            errors.append(error)
            return SweepPoint(value, card, reason=str(error))
        return SweepPoint(value, card, forecast)

    points = []
    for card, value in itertools.product(cards, values):
        points.append(point(card, value))
        if progress:
            progress(len(points), len(cards) * len(values))
    if len(errors) == len(points):
        if len(set(map(str, errors))) == 1:
            raise errors[0]
        at = next((n for n, each in enumerate(errors) if isinstance(each, CompileError)), 0)
        raise type(errors[at])(f"no value of {name} can run. At {points[at].value}: {errors[at]}")
    by_step = all_have_steps(each.forecast for each in points)
    for number, each in enumerate(points):
        if anchor and each.forecast:
            raw = each.forecast if by_step else without_step(each.forecast)
            points[number] = replace(each, anchored=anchored(raw, each.gpu, anchor))
    starts = range(0, len(points), len(values))
    return Sweep(name, tuple(tuple(points[start : start + len(values)]) for start in starts))


def _values(item: str) -> Iterator[float]:
    span, _, step = (part.strip() for part in item.partition(":"))
    start, dots, end = span.partition("..")
    if not dots:
        yield _number(item)
        return
    first, last = _number(start), _number(end)
    multiplies = not step or step[0] in "x*"
    size = _number(step.lstrip("x*+")) if step else 2
    if first > last:
        raise KernelcastError(f"--sweep: '{item}' runs backwards; put the smaller end first")
    if size <= (1 if multiplies else 0) or (multiplies and first <= 0):
        raise KernelcastError(f"--sweep: '{item}' never reaches its end; write {_FORMS}")
    value = first
    for count in itertools.count(1):
        if value >= last:
            break
        whole = isinstance(first, int) and isinstance(last, int) and multiplies
        yield round(value) if whole else _tidy(value)
        value = value * size if multiplies else first + count * size
    yield last


def _number(text: str) -> float:
    value = notation.number("--sweep", text, {})
    if not abs(value) < 2**63:
        raise KernelcastError(f"--sweep: '{text}' is too large; keep values below 2**63")
    return _tidy(value)


def _tidy(value: float) -> float:
    """`1e6` as an integer, and `0.1 + 0.2` as 0.3."""
    return int(value) if value == int(value) else float(f"{value:.12g}")

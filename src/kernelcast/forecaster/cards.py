"""One workload on several cards: which is fastest, and which is cheapest."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Unpack

from kernelcast.errors import CompileError, KernelcastError
from kernelcast.forecast import Forecast, SequenceForecast
from kernelcast.forecaster.answer import all_have_steps, answer_of, is_too_large
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.forecaster.prediction import CardChoice
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.workload import notation
from kernelcast.workload.captured_card import OtherCardError
from kernelcast.workload.inputs import Input, LaunchKeywords, read_workload
from kernelcast.workload.notation import GivenArgument, Shape

_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class ComparedCard:
    """A card's forecast, or the reason that it has none."""

    gpu: Gpu
    """At the clocks and size of the forecast."""
    forecast: Forecast | None = None
    reason: str | None = None
    relative_speed: float | None = None
    """The fastest card's `time_s` over this one's. None if the work does not fit."""
    price_per_hour: float | None = None
    step_speed: float | None = None
    """The same for one step, where the cards are ranked by that."""

    @property
    def cost_per_million(self) -> float | None:
        """Of a million launches, or runs of a workload, in the currency of the price."""
        return self._cost(self.forecast)

    @property
    def cost_per_million_steps(self) -> float | None:
        step = self.forecast.step if isinstance(self.forecast, SequenceForecast) else None
        return self._cost(step.forecast if step else None)

    @property
    def can_run(self) -> bool:
        """Whether it has a forecast, and the memory for it."""
        return self.forecast is not None and not is_too_large(self.forecast)

    def _cost(self, forecast: Forecast | None) -> float | None:
        if forecast is None or self.price_per_hour is None:
            return None
        return 1e6 * forecast.time_s * self.price_per_hour / _SECONDS_PER_HOUR


@dataclass(frozen=True)
class Comparison:
    """Only a card that has the memory for the work can be the fastest or the best otherwise."""

    cards: tuple[ComparedCard, ...]
    """In the order given. At least one has a forecast."""

    @cached_property
    def by_step(self) -> bool:
        """Whether the cards are ranked by a script's step, which each of them then has."""
        return all_have_steps(card.forecast for card in self.cards)

    def ranked_by(self, card: ComparedCard) -> Forecast:
        """The card's forecast, or that of its step."""
        assert card.forecast is not None
        return answer_of(card.forecast) if self.by_step else card.forecast

    def cost_of(self, card: ComparedCard) -> float | None:
        """Of a million of what the cards are ranked by."""
        return card.cost_per_million_steps if self.by_step else card.cost_per_million

    @property
    def fastest(self) -> ComparedCard | None:
        return self._least(lambda card: self.ranked_by(card).time_s)

    @property
    def least_energy(self) -> ComparedCard | None:
        return self._least(lambda card: self.ranked_by(card).energy_j or None)

    @property
    def cheapest(self) -> ComparedCard | None:
        """Of those with a price."""
        return self._least(self.cost_of)

    def _least(self, figure: Callable[[ComparedCard], float | None]) -> ComparedCard | None:
        known = (card for card in self.cards if card.can_run and figure(card) is not None)
        return min(known, key=lambda card: figure(card) or 0, default=None)


def compare(
    file: Input,
    gpus: Iterable[str | Path | Gpu],
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    prices: Mapping[str, float | str] | None = None,
    core_mhz: float | str | None = None,
    mem_mhz: float | str | None = None,
    sms: int | str | None = None,
    power_limit_w: float | str | None = None,
    model: str = "sim",
    **options: Unpack[LaunchKeywords],
) -> Comparison:
    """Forecast one launch on each card. It is given as to `predict`, and `sms` is each card's own.

    `prices` holds the price of an hour, by any name of a card. A card that cannot run the launch
    gets the reason in place of a forecast; an error is raised only if none can.
    """
    cards, choice = distinct_cards(gpus), CardChoice(core_mhz, mem_mhz, sms, power_limit_w)
    workload = read_workload(file, grid, block, args, **options)
    return compared(
        cards,
        prices or {},
        lambda card: choice.of(card, workload),
        lambda card: Forecaster(workload).forecast(card, model),
    )


def compared(
    cards: Sequence[Gpu],
    prices: Mapping[str, float | str],
    setting_of: Callable[[Gpu], Gpu],
    forecast_on: Callable[[Gpu], Forecast],
) -> Comparison:
    hourly, rows, errors = _hourly_prices(prices, cards), [], []
    for card, price in zip(cards, hourly, strict=True):
        try:
            forecast = forecast_on(card := setting_of(card))
        except OtherCardError:  # it may well be the fastest
            raise
        except KernelcastError as error:
            errors.append(error)
            rows.append(ComparedCard(card, reason=str(error), price_per_hour=price))
        else:
            rows.append(ComparedCard(card, forecast, price_per_hour=price))
    if len(errors) == len(cards):
        raise _joint_error(cards, errors)
    return _with_speeds(Comparison(tuple(rows)))


def _with_speeds(comparison: Comparison) -> Comparison:
    fastest, cards = comparison.fastest, []
    for card in comparison.cards:
        if fastest and fastest.forecast and card.forecast and card.can_run:
            ranked = comparison.ranked_by(fastest).time_s / comparison.ranked_by(card).time_s
            whole = fastest.forecast.time_s / card.forecast.time_s
            step = ranked if comparison.by_step else None
            cards.append(replace(card, relative_speed=whole, step_speed=step))
        else:
            cards.append(card)
    return Comparison(tuple(cards))


def distinct_cards(gpus: Iterable[str | Path | Gpu]) -> list[Gpu]:
    if isinstance(gpus, str | Path | Gpu):
        raise KernelcastError("gpus must be a list, as in ['t4', 'l4']")
    cards: list[Gpu] = []
    for card in map(load_gpu, gpus):
        if card not in cards:
            cards.append(card)
    if not cards:
        raise KernelcastError("there is no card to compare; give at least one")
    return cards


def _hourly_prices(prices: Mapping[str, float | str], cards: Sequence[Gpu]) -> list[float | None]:
    hourly: list[float | None] = [None] * len(cards)
    for name, given in prices.items():
        price = notation.number(f"--price {name}", given, {})
        if not 0 <= price < math.inf:
            raise KernelcastError(f"--price {name}: a price must be 0 or more, not {price}")
        named = [card for card in cards if card.id == name] or [load_gpu(name)]
        if named[0] not in cards:
            raise KernelcastError(
                f"--price {name}: that card is not among those compared; add --gpu {name}"
            )
        for card in named:
            hourly[cards.index(card)] = price
    return hourly


def _joint_error(cards: Sequence[Gpu], errors: Sequence[KernelcastError]) -> KernelcastError:
    """A mistake in the input reads the same for every card, and is reported once."""
    by_reason: dict[str, list[str]] = {}
    for card, error in zip(cards, errors, strict=True):
        by_reason.setdefault(str(error), []).append(card.id)
    if len(by_reason) == 1:
        return errors[0]
    lines = (f"{', '.join(ids)}: {reason}" for reason, ids in by_reason.items())
    compiling = any(isinstance(error, CompileError) for error in errors)
    kind = CompileError if compiling else KernelcastError
    return kind("\n".join(["none of the cards can run this launch.", *lines]))

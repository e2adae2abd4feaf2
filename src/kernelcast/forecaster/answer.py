"""What a forecast is judged by: a script's step where it has one, and otherwise the total."""

from collections.abc import Iterable
from dataclasses import replace

from kernelcast.forecast import Forecast, SequenceForecast


def answer_of(forecast: Forecast) -> Forecast:
    step = forecast.script_step if isinstance(forecast, SequenceForecast) else None
    return step or forecast


def without_step(forecast: Forecast) -> Forecast:
    """So that its total is its answer."""
    return replace(forecast, step=None) if isinstance(forecast, SequenceForecast) else forecast


def is_too_large(forecast: Forecast | None) -> bool:
    """Whether the card lacks the memory for it."""
    return isinstance(forecast, SequenceForecast) and forecast.fits is False


def all_have_steps(forecasts: Iterable[Forecast | None]) -> bool:
    """If not, their totals are compared, since a step is no match for a whole run."""
    return all(answer_of(each) is not each for each in forecasts if each)

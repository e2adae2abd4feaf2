"""One workload on several cards: a row for each."""

from typing import NamedTuple

from kernelcast.forecast import Forecast, SequenceForecast
from kernelcast.forecaster.cards import ComparedCard, Comparison
from kernelcast.forecaster.view import verdict
from kernelcast.forecaster.view.forecast import assumption_lines, forecast_document, warnings
from kernelcast.forecaster.view.sequence import sequence_lines
from kernelcast.gpus.evidence import scores_of
from kernelcast.gpus.view import error_cell
from kernelcast.support.documents import Document
from kernelcast.support.terminal import duration, energy, figures, paragraph, percent, size, table
from kernelcast.toolchain.names import short

_NUMBERS = ("Time", "Step", "Memory", "Energy", "Speed", "Per million")
_MOST_REASON_CHARACTERS = 240


class CardTable(NamedTuple):
    rows: list[list[str]]
    """The headings, then the cards that can run it, fastest first."""
    numbers: set[int]
    """The columns that hold them."""
    failures: list[tuple[str, str]]
    """Each other card, with the reason."""


def comparison_document(comparison: Comparison) -> Document:
    best = {name: getattr(comparison, name) for name in ("fastest", "cheapest", "least_energy")}
    return {
        **{name: card and card.gpu.id for name, card in best.items()},
        "by_step": comparison.by_step,
        "forecasts": [_entry(card) for card in comparison.cards],
    }


def comparison_text(comparison: Comparison) -> list[str]:
    lines = [line for text in comparison_answers(comparison) for line in paragraph(text)]
    lines += (x for text in comparison_warnings(comparison) for x in paragraph(text, "Warning: "))
    lines += ["", *_table_lines(card_table(comparison))]
    fastest = comparison.fastest
    if fastest and isinstance(best := comparison.ranked_by(fastest), SequenceForecast):
        assert fastest.forecast is not None
        title = f"Where {'a step' if comparison.by_step else 'the time'} goes on {fastest.gpu.id}"
        lines += ["", *paragraph(title)]
        lines += (line for text in verdict.host_hint(best) for line in paragraph(text))
        lines += ["", *sequence_lines(best)]
        if facts := verdict.step_facts(fastest.forecast):
            lines += ["", *table(facts)]
    rows = [(card.forecast.gpu, card.forecast) for card in comparison.cards if card.forecast]
    lines += assumption_lines(rows, "On")
    return [*lines, "", *(x for text in comparison_notes(comparison) for x in paragraph(text))]


def comparison_answers(comparison: Comparison) -> tuple[str, str]:
    fastest, cheapest, least = comparison.fastest, comparison.cheapest, comparison.least_energy
    whole = _main_forecast(comparison)
    subject = short(whole.kernel) + f", {whole.cache} L2" * (not comparison.by_step)
    if not fastest:
        needs = (x.forecast for x in comparison.cards if isinstance(x.forecast, SequenceForecast))
        least_bytes = min(each.peak_memory_bytes or 0 for each in needs)
        return f"It fits on none of these cards: it needs at least {size(least_bytes)}", subject
    best = comparison.ranked_by(fastest)
    answer = f"Fastest: {fastest.gpu.id}, at {verdict.time_phrase(best, comparison.by_step)}"
    if cheapest:
        cost = f"{_cost(comparison, cheapest)} per million {_unit(comparison)}"
        answer += f". Cheapest: {cheapest.gpu.id}, at {cost}"
    return answer, subject + (f". Least energy: {least.gpu.id}" if least else "")


def comparison_warnings(comparison: Comparison) -> list[str]:
    return [
        f"on {card.gpu.id}, {text}"
        for card in comparison.cards
        if isinstance(card.forecast, SequenceForecast)
        for text in warnings(card.forecast, card.gpu)
    ]


def comparison_notes(comparison: Comparison) -> list[str]:
    whole, unit = _main_forecast(comparison), _unit(comparison)
    legend = "Time and energy are those of one step. " * comparison.by_step
    legend += "Speed is relative to the fastest card."
    if comparison.cheapest:
        legend += f" Costs are for {unit} back to back, in the currency of --price."
    basis = f"These figures are forecasts, not measurements (model {whole.model})."
    if not isinstance(whole, SequenceForecast):
        return [f"{legend} Scored is the median error on so many measured launches.", basis]
    legend += " Memory is the peak, and its share of the card's."
    kinds = set(verdict.kinds_of(whole))
    others = ", ".join(x.gpu.id for x in comparison.cards if not kinds & scores_of(x.gpu).keys())
    unscored = f"No measured work of this kind has been scored on {others}."
    notes = [basis, *verdict.model_notes(whole), *[unscored] * bool(others)]
    return [legend] * bool(comparison.fastest) + notes


def card_table(comparison: Comparison) -> CardTable:
    able = [card for card in comparison.cards if card.can_run]
    able.sort(key=lambda card: comparison.ranked_by(card).time_s)
    cells = [_cells(comparison, card) for card in able]
    headings = list(cells[0]) if cells else []
    return CardTable(
        [headings] * bool(cells) + [list(each.values()) for each in cells],
        {number for number, heading in enumerate(headings) if heading in _NUMBERS},
        [(card.gpu.id, _failure(card)) for card in comparison.cards if not card.can_run],
    )


def _main_forecast(comparison: Comparison) -> Forecast:
    cards = (comparison.fastest, *comparison.cards)
    return next(card.forecast for card in cards if card and card.forecast)


def _unit(comparison: Comparison) -> str:
    whole = _main_forecast(comparison)
    several = isinstance(whole, SequenceForecast) and len(whole.order) > 1
    return "steps" if comparison.by_step else "runs" if several else "launches"


def _entry(card: ComparedCard) -> Document:
    own = "relative_speed step_speed price_per_hour cost_per_million cost_per_million_steps reason"
    return {
        "gpu": card.gpu.id,
        **forecast_document(card.forecast, card.gpu),
        "gpu_validated": card.gpu.validated,
        **{name: getattr(card, name) for name in own.split()},
    }


def _cells(comparison: Comparison, card: ComparedCard) -> dict[str, str]:
    shown = comparison.ranked_by(card)
    is_workload = isinstance(shown, SequenceForecast)
    cells = {
        "GPU": card.gpu.id,
        "Step" if comparison.by_step else "Time": duration(shown.time_s),
        "80% range": " to ".join(map(duration, shown.time_range_s)),
        "Memory": _memory(shown, card) if isinstance(shown, SequenceForecast) else None,
        "Energy": energy(shown.energy_j),
        "Limiter": shown.limiter,
        "Speed": f"{card.step_speed or card.relative_speed:.2f}",
        "Per million": _cost(comparison, card) if comparison.cheapest else None,
        "Scored": None if is_workload else error_cell(card.gpu),
    }
    return {heading: text for heading, text in cells.items() if text is not None}


def _memory(forecast: SequenceForecast, card: ComparedCard) -> str:
    peak, room = forecast.peak_memory_bytes or 0, card.gpu.memory_bytes
    return size(peak) + (f" {percent(peak / room):>3}" if room else "")


def _failure(card: ComparedCard) -> str:
    if isinstance(card.forecast, SequenceForecast):
        return f"does not fit: {verdict.shortage(card.forecast, card.gpu)}"
    return f"cannot run it: {brief_reason(card.reason or '', 'card')}"


def _table_lines(cards: CardTable) -> list[str]:
    width = max(len(row[0]) for row in (*cards.rows, *cards.failures))
    lines = table([[name.ljust(width), *rest] for name, *rest in cards.rows], right=cards.numbers)
    for name, reason in cards.failures:
        lines += paragraph(reason, f"{name:<{width}}  ")
    return lines


def _cost(comparison: Comparison, card: ComparedCard) -> str:
    return "n/a" if (cost := comparison.cost_of(card)) is None else figures(cost)


def brief_reason(reason: str, row: str) -> str:
    """A compiler's reason can run to pages, so only its start is kept."""
    lines = [" ".join(line.split()) for line in reason.splitlines() if line.strip()]
    text = " ".join(lines[:2])
    if len(lines) <= 2 and len(text) <= _MOST_REASON_CHARACTERS:
        return text
    return f"{text[:_MOST_REASON_CHARACTERS]} ... (give this {row} alone for the whole message)"

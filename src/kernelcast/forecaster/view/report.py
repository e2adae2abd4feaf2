"""A workload's forecast, on one card or several, as one HTML page that needs no network."""

from kernelcast import __version__
from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.cards import Comparison
from kernelcast.forecaster.view import cards, verdict
from kernelcast.forecaster.view.forecast import assumption_texts, warnings
from kernelcast.forecaster.view.sequence import copies_note, left_out_list
from kernelcast.forecaster.view.split_tables import split_tables
from kernelcast.forecaster.view.timeline_picture import timeline_picture
from kernelcast.gpus.view import power_note
from kernelcast.support.templates import render

_MOST_SUMS = 20


def workload_html(comparison: Comparison) -> str:
    """The details are those of the fastest card that fits or, if none does, of the first."""
    card = comparison.fastest or next(each for each in comparison.cards if each.forecast)
    total, shown, gpu = card.forecast, comparison.ranked_by(card), card.gpu
    assert isinstance(total, SequenceForecast) and isinstance(shown, SequenceForecast)
    if is_alone := len(comparison.cards) == 1 and card.price_per_hour is None:
        answers = [*verdict.answers(total, gpu), verdict.subject(total, gpu)]
        alarms = list(warnings(total, gpu))
        notes = [*verdict.basis(total), verdict.evidence(total, gpu), power_note(gpu)]
    else:
        answers = list(cards.comparison_answers(comparison))
        alarms, notes = cards.comparison_warnings(comparison), cards.comparison_notes(comparison)
    rows = [(each.gpu.id, each.forecast) for each in comparison.cards if each.forecast]
    return render(
        "forecaster/view/report.html",
        total=total,
        shown=shown,
        gpu=gpu,
        is_step=comparison.by_step,
        answers=answers,
        warnings=alarms,
        hints=verdict.host_hint(shown),
        steps=verdict.step_facts(total),
        cards=None if is_alone else cards.card_table(comparison),
        tables=split_tables(shown, _MOST_SUMS),
        left_out=left_out_list(shown),
        picture=timeline_picture(shown),
        assumptions=[*assumption_texts(rows, "On"), *filter(None, [copies_note(total)])],
        notes=notes,
        version=__version__,
    )

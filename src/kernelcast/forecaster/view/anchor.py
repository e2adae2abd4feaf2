"""Forecasts beside their anchored values."""

from collections.abc import Sequence
from dataclasses import asdict

from kernelcast.forecast import Forecast
from kernelcast.forecaster.anchor import Anchor, Anchored
from kernelcast.forecaster.answer import answer_of
from kernelcast.forecaster.cards import Comparison
from kernelcast.support.documents import Document
from kernelcast.support.terminal import duration, paragraph, percent, table
from kernelcast.toolchain.names import short


def anchored_document(result: Anchored) -> Document:
    shown = ("kernel", "gpu", "limiter", "forecast_s", "measured_s", "is_step")
    anchor = {name: getattr(result.anchor, name) for name in shown}
    return {**asdict(result), "anchor": anchor}


def anchored_text(forecast: Forecast, result: Anchored) -> list[str]:
    """The lines that go above the raw forecast."""
    low, high = map(duration, result.time_range_s)
    raw = answer_of(forecast)
    return [
        f"{duration(result.time_s)}{' a step' * (raw is not forecast)} anchored "
        f"(80% range {low} to {high}), {duration(raw.time_s)} raw",
        *anchor_note(result.anchor),
        f"The correction is {result.factor - 1:+.1%}, "
        f"at a likeness to the anchor of {percent(result.likeness)}.",
        "",
        "Raw forecast",
    ]


def anchored_cards_document(raw: Document, results: Sequence[Anchored | None]) -> Document:
    """A comparison's document, with each card's anchored values."""
    entries = [
        {**entry, "anchored": result and anchored_document(result)}
        for entry, result in zip(raw["forecasts"], results, strict=True)
    ]
    return {**raw, "forecasts": entries}


def anchored_cards_text(comparison: Comparison, results: Sequence[Anchored | None]) -> list[str]:
    """The lines that go above a comparison of cards."""
    pairs = zip(
        (comparison.ranked_by(x) if x.can_run else None for x in comparison.cards),
        results,
        strict=True,
    )
    ranked = sorted(
        ((raw, result) for raw, result in pairs if raw and result), key=lambda pair: pair[1].time_s
    )
    if not ranked:
        return []
    rows = [
        (raw.gpu, duration(result.time_s), duration(raw.time_s), percent(result.likeness))
        for raw, result in ranked
    ]
    return [
        f"Fastest when anchored: {rows[0][0]}, at {rows[0][1]}" + " a step" * comparison.by_step,
        *anchor_note(ranked[0][1].anchor),
        "",
        *table([("GPU", "Anchored", "Raw", "Likeness"), *rows], right=(1, 2, 3)),
        "",
        "Raw forecasts",
    ]


def anchor_note(anchor: Anchor) -> list[str]:
    return paragraph(
        f"Anchor: {short(anchor.kernel)} on {anchor.gpu}, forecast at "
        f"{duration(anchor.forecast_s)}{' a step' * anchor.is_step} "
        f"and measured at {duration(anchor.measured_s)}."
    )

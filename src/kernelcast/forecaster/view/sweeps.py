"""A sweep: a table for each card, with a row for each value."""

from collections.abc import Sequence

from kernelcast.forecaster.answer import is_too_large
from kernelcast.forecaster.rates import throughput
from kernelcast.forecaster.sweeps import Sweep, SweepPoint
from kernelcast.forecaster.view.anchor import anchor_note, anchored_document
from kernelcast.forecaster.view.cards import brief_reason
from kernelcast.forecaster.view.forecast import assumption_lines, forecast_document
from kernelcast.forecaster.view.verdict import evidence
from kernelcast.support.documents import Document
from kernelcast.support.terminal import duration, energy, figures, paragraph, table
from kernelcast.toolchain.names import short


def sweep_document(sweep: Sweep) -> Document:
    return {
        "sweep": sweep.name,
        "by_step": sweep.by_step,
        "points": list(map(_entry, sweep.points)),
    }


def sweep_text(sweep: Sweep) -> list[str]:
    rows = [(str(point.value), point.forecast) for point in sweep.points if point.forecast]
    _, first = rows[0]
    curves = sweep.answers.curves
    lines = [line for curve in curves for line in _answer(sweep, curve)]
    lines += paragraph(f"{short(first.kernel)}, {first.cache} L2")
    if anchored := next((point.anchored for point in sweep.points if point.anchored), None):
        lines += anchor_note(anchored.anchor)
    for curve in curves:
        title = curve[0].gpu.name + ", for one step" * sweep.by_step
        lines += ["", *paragraph(title), *_table(sweep.name, curve, bool(anchored))]
    lines += assumption_lines(rows, f"At {sweep.name} =")
    lines += ["", f"These figures are forecasts, not measurements (model {first.model})."]
    cards = [curve[0].gpu for curve in sweep.curves]
    notes = (f"{card.id}: " * (len(cards) > 1) + evidence(first, card) for card in cards)
    return [*lines, *(line for note in notes for line in paragraph(note))]


def _entry(point: SweepPoint) -> Document:
    return {
        "value": point.value,
        "gpu": point.gpu.id,
        **forecast_document(point.forecast, point.gpu),
        "anchored": point.anchored and anchored_document(point.anchored),
        "reason": point.reason,
    }


def _answer(sweep: Sweep, curve: Sequence[SweepPoint]) -> list[str]:
    times = [
        f"{duration(result.time_s)}{' a step' * sweep.by_step} at {sweep.name}={point.value}"
        for point in curve
        if (result := point.anchored or point.forecast) and not is_too_large(point.forecast)
    ]
    text = " to ".join(dict.fromkeys(times[:1] + times[-1:])) or "No value can run"
    anchored = ", anchored" * any(point.anchored for point in curve)
    return paragraph(f"{text} on {curve[0].gpu.id}{anchored}")


def _table(name: str, curve: Sequence[SweepPoint], anchored: bool) -> list[str]:
    times = ("Anchored", "Raw") if anchored else ("Time",)
    ranges = "Raw 80% range" if anchored else "80% range"
    width = max(len(name), *(len(str(point.value)) for point in curve))
    rows = [[name.rjust(width), *times, ranges, "Energy", "DRAM GB/s", "TFLOP/s", "Limiter"]]
    for point in curve:
        if forecast := point.forecast:
            rates = throughput(forecast, point.gpu)
            rows.append(
                [
                    str(point.value).rjust(width),
                    *(duration(each.time_s) for each in (point.anchored, forecast) if each),
                    " to ".join(map(duration, forecast.time_range_s)),
                    energy(forecast.energy_j),
                    _scaled(rates.dram_bytes_per_s, 1e9),
                    _scaled(rates.flops_per_s, 1e12),
                    "does not fit" if is_too_large(forecast) else forecast.limiter,
                ]
            )
    laid_out = iter(table(rows, right=range(len(rows[0]) - 1)))
    lines = [next(laid_out)]
    for point in curve:
        if point.forecast:
            lines.append(next(laid_out))
        else:
            reason = brief_reason(point.reason or "", "value")
            lines += paragraph(f"cannot run: {reason}", f"{point.value!s:>{width}}  ")
    return [*lines, *laid_out]


def _scaled(rate: float | None, unit: float) -> str:
    if rate is None:
        return "n/a"
    return "<0.001" if 0 < rate / unit < 0.001 else figures(rate / unit)

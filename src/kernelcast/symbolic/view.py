"""Symbolic counts, calibration kernels, fitted formulas and their predictions."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    counted,
    duration,
    energy,
    figures,
    paragraph,
    percent,
    table,
)
from kernelcast.symbolic.counting import SymbolicCounts
from kernelcast.symbolic.descriptions import describe
from kernelcast.symbolic.fitted import FittedModel, Prediction
from kernelcast.symbolic.on_card import CardEstimate
from kernelcast.symbolic.records import KernelCase

Sizes = Mapping[str, int]


def counts_document(
    counts: SymbolicCounts, sizes: Sizes | None, card: CardEstimate | None
) -> Document:
    keys = ("kind", "dtype", "op", "space", "direction", "array", "tags", "granularity", "exact")
    entries = [
        {
            **{key: getattr(entry, key) for key in keys},
            "local_strides": [None if s is None else str(s) for s in entry.local_strides],
            "group_strides": [None if s is None else str(s) for s in entry.group_strides],
            "afr": entry.afr and str(entry.afr),
            "formula": entry.formula,
            "value": value,
        }
        for entry, value in zip(counts.entries, _values(counts, sizes), strict=True)
    ]
    return {
        "kernel": counts.name,
        "parameters": counts.parameters,
        "sizes": sizes,
        "subgroup_size": counts.subgroup_size,
        "entries": entries,
        "roofline": card and dataclasses.asdict(card),
    }


def counts_text(
    counts: SymbolicCounts, sizes: Sizes | None, card: CardEstimate | None
) -> list[str]:
    title = f"{counts.name}{_at(sizes or {})}, in sub-groups of {counts.subgroup_size}"
    lines = [*paragraph(f"Counts of {title}"), ""]
    for entry, value in zip(counts.entries, _values(counts, sizes), strict=True):
        what, pattern, per, formula = describe(entry)
        total = "" if value is None or formula.endswith(f"{value}") else f" = {value:,}"
        lines += paragraph(f"{what}, per {per}: {formula}{total}", later="    ")
        lines += paragraph(pattern, "    ") if pattern else []
    if card:
        answer = f"Roofline on {card.gpu}: {duration(card.time_s)}, limited by {card.limiter}"
        if card.power_w is not None:
            answer += f"; {figures(card.power_w)} W, {energy(card.energy_j)}"
        lines += ["", *paragraph(answer), *_notes("Assumed", card.assumptions)]
    return lines


def kernels_document(cases: Sequence[KernelCase]) -> Document:
    return {"kernels": [{"name": c.name, "tags": c.tags, "sizes": c.sizes} for c in cases]}


def kernels_text(cases: Sequence[KernelCase]) -> list[str]:
    tags = dict.fromkeys(tag for case in cases for tag in case.tags if ":" not in tag)
    names = [line for case in cases for line in paragraph(case.name, later="    ")]
    title = counted(len(cases), "calibration kernel")
    return [title, "", *names, "", *paragraph(", ".join(tags), "Tags: ")]


def fitted_document(fitted: FittedModel, path: Path) -> Document:
    return {
        "model": str(path),
        "formula": fitted.formula,
        "device": fitted.device,
        "parameters": {name: dataclasses.asdict(p) for name, p in fitted.parameters.items()},
        "mean_error": fitted.mean_error,
        "kernels": [dataclasses.asdict(each) for each in fitted.calibration],
        "warnings": fitted.warnings,
    }


def fitted_text(fitted: FittedModel, path: Path) -> list[str]:
    rows = [["parameter", "value", "std. error", "unit"]]
    for name, each in fitted.parameters.items():
        error = "n/a" if each.standard_error is None else f"{each.standard_error:.2g}"
        rows.append([name, f"{each.value:.3g}", error, each.unit or "n/a"])
    worst = max(fitted.calibration, key=lambda each: abs(each.error))
    return [
        f"Fitted {counted(len(fitted.parameters), 'parameter')} to "
        f"{counted(len(fitted.calibration), 'kernel')}, "
        f"with a mean error of {percent(fitted.mean_error, 1)} on them",
        *(paragraph(fitted.device, "Device: ") if fitted.device else []),
        *paragraph(f"{worst.name}, {worst.error:+.1%}", "Worst: "),
        "",
        *table(rows, right=(1, 2)),
        "",
        *_notes("Warning", fitted.warnings),
        *paragraph(f"Saved to {path}", whole_words=True),
    ]


def predictions_document(
    name: str, fitted: FittedModel, sizes: Sequence[Sizes], found: Sequence[Prediction]
) -> Document:
    """One prediction's keys are at the top; a sweep's are in `points`."""
    points = [
        {"sizes": at, **dataclasses.asdict(each)} for at, each in zip(sizes, found, strict=True)
    ]
    about = {"kernel": name, "device": fitted.device, "warnings": fitted.warnings}
    return {**about, **(points[0] if len(points) == 1 else {}), "points": points}


def predictions_text(
    name: str, fitted: FittedModel, sizes: Sequence[Sizes], found: Sequence[Prediction]
) -> list[str]:
    first = found[0]
    if len(found) == 1:
        title = f"{name}{_at(sizes[0])}: {_time(first)}, predicted"
        terms = sorted(first.terms_s.items(), key=lambda term: -term[1])
        rows = [["-" * (s < 0) + duration(abs(s)), term] for term, s in terms if s]
        body = table(rows, right=(0,))
    else:
        title = f"{name} at {len(found)} sizes, predicted"
        rows = [
            [
                _at(at).removeprefix(" at "),
                _time(each),
                max(each.terms_s, key=each.terms_s.__getitem__),
            ]
            for at, each in zip(sizes, found, strict=True)
        ]
        body = table([["size", "time", "largest term"], *rows], right=(1,))
    warnings = [f"{feature} is only an upper bound" for feature in first.upper_bounds]
    if first.unpriced:
        warnings.append(f"the formula has no cost for: {', '.join(first.unpriced)}")
    if any(each.uncertainty_s is None for each in found):
        warnings += ["the calibration does not settle this prediction", *fitted.warnings]
    device = paragraph(fitted.device, "Device: ") if fitted.device else []
    return [*paragraph(title), *device, "", *body, *_notes("Warning", warnings)]


def _time(prediction: Prediction) -> str:
    spread = prediction.uncertainty_s
    return duration(prediction.time_s) + ("" if spread is None else f" +/- {duration(spread)}")


def _at(sizes: Sizes) -> str:
    return " at " * bool(sizes) + ", ".join(f"{name}={value}" for name, value in sizes.items())


def _values(counts: SymbolicCounts, sizes: Sizes | None) -> Sequence[int | None]:
    return [None] * len(counts.entries) if sizes is None else counts.entry_values(sizes)


def _notes(label: str, notes: Sequence[str]) -> list[str]:
    return [line for note in notes for line in paragraph(note, f"{label}: ")]

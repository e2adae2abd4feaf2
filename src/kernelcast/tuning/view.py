"""A ranked tuning space: the best configuration, the shortlist, and what matters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from kernelcast.forecaster.view.cards import brief_reason
from kernelcast.gpus.view import evidence_note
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
from kernelcast.toolchain.names import short
from kernelcast.tuning.records import RankedConfig, Tuning

_MOST_ROWS = 8
_GOALS = {"time": "time", "energy": "energy", "power": "power", "edp": "energy x delay"}


def tuning_document(tuning: Tuning, top: int | None) -> Document:
    return {
        "kernel": tuning.kernel,
        "gpu": tuning.gpu.id,
        "objective": tuning.objective,
        "combinations": tuning.combinations,
        "budget": tuning.budget,
        "forecast": len(tuning.ranked),
        "distinct": len({each.identity for each in tuning.ranked}),
        "reused": tuning.reused,
        "confirmed_on": tuning.confirmed_on,
        "notes": tuning.notes,
        "ranked": [asdict(each) for each in tuning.ranked[:top]],
        "pareto": [asdict(each) for each in tuning.pareto],
        "importance": [asdict(each) for each in tuning.importance],
        "rejected": [asdict(each) for each in tuning.rejected],
    }


def tuning_text(tuning: Tuning, top: int) -> list[str]:
    best, varied = tuning.ranked[0], [each.parameter for each in tuning.importance]
    names = [name for name in best.config if name in varied] or list(best.config)
    measured_s = best.measured.time_s if best.measured else None
    result = (
        f"measured at {duration(measured_s)}"
        if measured_s
        else f"forecast at {duration(best.time_s)}"
    )
    if tuning.objective != "time":
        result += f", {energy(best.energy_j)}" + " forecast" * bool(measured_s)
    lines = [
        *paragraph(f"Least {_GOALS[tuning.objective]}: {_values(best, names)}, {result}"),
        *paragraph(f"{short(tuning.kernel)} on {tuning.gpu.name}: {_tally(tuning)}"),
        *(line for note in tuning.notes for line in paragraph(note, "Note: ")),
        "",
        *_table(tuning.ranked[:top], names),
    ]
    if len(tuning.pareto) > 1:
        step = -(-len(tuning.pareto) // _MOST_ROWS)
        shown = list(
            {id(each): each for each in (*tuning.pareto[::step], tuning.pareto[-1])}.values()
        )
        lines += ["", "Pareto front of time and energy", *_table(shown, names)]
    if tuning.importance:
        rows = [
            (percent(e.share), e.parameter, f"best {e.best}")
            for e in tuning.importance[:_MOST_ROWS]
        ]
        lines += ["", "Share of the variation that each parameter explains alone"]
        lines += table(rows, right=(0,), indent="  ")
    lines += _rejections(tuning)
    if best.assumptions:
        lines += ["", "Assumptions for the best"]
        lines += (line for text in best.assumptions for line in paragraph(text, "  - "))
    basis = f"Figures are forecasts (compiled by {best.compiler or 'an unknown compiler'})"
    basis += (
        f", except those measured on {tuning.confirmed_on}."
        if tuning.confirmed_on
        else ", not measurements."
    )
    return [*lines, "", *paragraph(basis), *paragraph(evidence_note(tuning.gpu))]


def _tally(tuning: Tuning) -> str:
    parts = [f"{counted(len(tuning.ranked), 'configuration')} forecast"]
    if (distinct := len({each.identity for each in tuning.ranked})) < len(tuning.ranked):
        parts[0] += f" ({distinct:,} distinct)"
    parts += [f"{len(tuning.rejected):,} rejected"] * bool(tuning.rejected)
    parts += [f"{tuning.reused:,} from an earlier run"] * bool(tuning.reused)
    return ", ".join(parts) + f", of {counted(tuning.combinations, 'combination')}"


def _values(each: RankedConfig, names: Sequence[str]) -> str:
    return " ".join(f"{name}={each.config[name]}" for name in names)


def _table(ranked: Sequence[RankedConfig], names: Sequence[str]) -> list[str]:
    measured = any(each.measured for each in ranked)
    rows = [[*["Measured"] * measured, "Time", "Energy", "Watts", "Limiter", "Configuration"]]
    for each in ranked:
        found = each.measured
        cell = "" if found is None else duration(found.time_s) if found.time_s else "failed"
        watts = "n/a" if each.power_w is None else figures(each.power_w)
        figures_ = duration(each.time_s), energy(each.energy_j), watts
        rows.append([*[cell] * measured, *figures_, each.limiter, _values(each, names)])
    return table(rows, right=range(3 + measured), indent="  ")


def _rejections(tuning: Tuning) -> list[str]:
    """By stage, with the commonest reason of each."""
    rows: list[tuple[str, str, str]] = []
    for stage, count in Counter(each.stage for each in tuning.rejected).most_common():
        reasons = Counter(each.reason for each in tuning.rejected if each.stage == stage)
        reason = brief_reason(reasons.most_common(1)[0][0], "configuration")
        rows.append((f"{count:,}", stage, "such as: " * (len(reasons) > 1) + reason))
    for each in tuning.ranked:
        if each.measured and each.measured.failure:
            rows.append(("1", "measuring", brief_reason(each.measured.failure, "configuration")))
    return ["", "Rejected", *table(rows, right=(0,), indent="  ")] if rows else []

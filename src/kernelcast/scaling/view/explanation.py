"""What `scale explain` prints."""

import dataclasses

from kernelcast.scaling.explanation import CardComparison, ScalingExplanation
from kernelcast.scaling.forests import Forest, Influence
from kernelcast.scaling.records import Run
from kernelcast.scaling.view.forecast import remarks
from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    counted,
    duration,
    figures,
    paragraph,
    percent,
    shortened,
    table,
)

_SHOWN, _WEAK_R2 = 6, 0.5


def explanation_document(explanation: ScalingExplanation) -> Document:
    document = dataclasses.asdict(explanation)
    for pair in document["comparison"]["kernels"] if explanation.comparison else ():
        for side in ("first", "second"):
            run = pair[side]
            pair[side] = {**run["setting"], "time_s": run["time_s"], "power_w": run["power_w"]}
    return document


def explanation_text(explanation: ScalingExplanation) -> list[str]:
    forests = list(filter(None, (explanation.throughput, explanation.power)))
    leaders = "; ".join(f"for {one.quantity}, {one.influences[0].feature}" for one in forests)
    kind = " (simulated)" * explanation.simulated
    lines = paragraph(f"Most telling{kind}: {leaders}")
    for forest in forests:
        lines += ["", *_forest(forest)]
    lines += ["", f"{counted(len(explanation.groups), 'group')} of similar kernels"]
    for group in explanation.groups:
        traits = [
            f"{word} {' and '.join(names)}"
            for word, names in (("high", group.high), ("low", group.low))
            if names
        ]
        lines += paragraph(f"{group.representative} stands for {len(group.kernels)}", "  ")
        lines += paragraph("; ".join(traits), "    ") if traits else []
        if others := [name for name in group.kernels if name != group.representative]:
            lines += paragraph(", ".join(others), "    with ")
    if explanation.comparison:
        lines += ["", *_comparison(explanation.comparison)]
    warnings = [
        f"the {forest.quantity} forest forecasts unseen applications poorly, so its importances "
        "are weak evidence; more applications would help"
        for forest in forests
        if forest.r2 < _WEAK_R2
    ]
    closing = [*remarks("warning", warnings), *remarks("note", explanation.notes)]
    return [*lines, "", *closing] if closing else lines


def _forest(forest: Forest) -> list[str]:
    rows = [["feature", "R2 lost if shuffled", f"{forest.quantity}, from its low to high values"]]
    rows += [
        [shortened(one.feature, 42), f"{one.importance:z.3f}", _trend(one)]
        for one in forest.influences[:_SHOWN]
    ]
    title = (
        f"{forest.quantity.capitalize()} ({forest.unit}), on held-out applications: "
        f"R2 {forest.r2:z.2f}, median error {percent(forest.median_error)}"
    )
    return [*paragraph(title), *table(rows, right=(1,), indent="  ")]


def _trend(influence: Influence) -> str:
    curve = influence.dependence
    return f"{curve[-1][1] / curve[0][1] - 1:+z.0%}" if len(curve) > 1 else ""


def _times(ratio: float | None) -> str:
    return "n/a" if ratio is None else f"{figures(ratio)}x"


def _time(run: Run) -> str:
    return duration(run.time_s) if run.time_s else "n/a"


def _comparison(comparison: CardComparison) -> list[str]:
    rows = [["kernel", "first", "second", "time", "power", "energy", ""]]
    for pair in comparison.kernels:
        ratios = map(_times, (pair.time_ratio, pair.power_ratio, pair.energy_ratio))
        times = _time(pair.first), _time(pair.second)
        rows.append([shortened(pair.kernel, 32), *times, *ratios, "*" * (pair.same_work is False)])
    title = (
        f"{comparison.second} over {comparison.first}, at their highest settings: time "
        f"{_times(comparison.time_ratio)}, power {_times(comparison.power_ratio)}, energy "
        f"{_times(comparison.energy_ratio)} (geometric means of "
        f"{counted(len(comparison.kernels), 'kernel')})"
    )
    lines = [*paragraph(title), *table(rows, right=range(1, 6), indent="  ")]
    if any(pair.same_work is False for pair in comparison.kernels):
        lines.append("  * The problem sizes differ, so time and energy are per warp instruction.")
    if any(pair.same_work is None for pair in comparison.kernels):
        lines.append("  Without instruction counts, equal problem sizes are assumed.")
    return lines

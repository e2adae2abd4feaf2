"""Advice: the best change first, then each finding, where the time goes, and the scores."""

from dataclasses import asdict
from pathlib import PurePath

from kernelcast.advice.records import SAVED, Assessment, Finding, Floor
from kernelcast.forecast import SequenceForecast, phrase_of
from kernelcast.forecaster.view.forecast import cost_phrase, forecast_document
from kernelcast.forecaster.view.split_tables import SplitTable, split_tables
from kernelcast.forecaster.view.verdict import evidence
from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    bulleted,
    counted,
    duration,
    energy,
    figures,
    paragraph,
    percent,
    shortened,
    size,
    table,
)
from kernelcast.toolchain.names import short

_MOSTLY = 0.9
_MOST_ROWS, _NAME_WIDTH = 5, 48
_WORK = {"issue": "arithmetic", "sfu": "special functions and conversions", "tensor": "products"}


def advice_document(advice: Assessment) -> Document:
    def written(finding: Finding) -> Document:
        return {**asdict(finding), "text": finding.text}

    floor, line = advice.floor, advice.costliest_line
    return {
        "objective": advice.objective,
        "verdict": verdict(advice),
        "findings": list(map(written, advice.findings)),
        "floor": floor and {**asdict(floor), "ratio": floor.ratio, "is_near": floor.is_near},
        "costliest_line": line and written(line),
        "scores": advice.scores and asdict(advice.scores),
        "readings": list(map(asdict, advice.readings)),
        "notes": advice.notes,
        **({"patch": asdict(advice.patch)} if advice.patch else {}),
        "forecast": forecast_document(advice.forecast, advice.gpu),
    }


def advice_text(advice: Assessment) -> list[str]:
    forecast = advice.forecast
    subject, limiter = f"{short(forecast.kernel)} on {advice.gpu.name}", forecast.limiter_phrase
    lines = paragraph(verdict(advice))
    lines += paragraph(f"{subject}: {cost_phrase(forecast)}, limited by {limiter}")
    for number, finding in enumerate(advice.findings, 1):
        lines += ["", *paragraph(f"{finding.kind} {place(finding, more=True)}", f"{number}. ")]
        lines += paragraph(f"{finding.evidence}.", "   ")
        lines += paragraph(finding.remedy, "   Fix:   ")
        lines += paragraph(
            f"{_savings(advice, finding)}; {finding.confidence} confidence", "   Saves: "
        )
    lines += ["", "Where the time goes"]
    if split := time_table(advice, _MOST_ROWS):
        rows = [
            (
                shortened(row.name, _NAME_WIDTH),
                duration(row.total_s),
                percent(row.share),
                row.limiter,
            )
            for row in split.rows
        ]
        lines += table(rows, (1, 2), "  ")
    for name, text in time_facts(advice):
        lines += paragraph(text, f"  {name:<7}")
    if advice.readings:
        lines += ["", f"Scores{_of_kernel(advice)}, of which 0 is best"]
        lines += table([(x.name, x.shown, x.text) for x in advice.readings], (1,), "  ")
    lines += bulleted("Notes", advice.notes) + bulleted("Assumptions", forecast.assumptions)
    basis = "Savings are forecasts, not measurements. They overlap, so they do not add up."
    return [*lines, "", basis, *paragraph(evidence(forecast, advice.gpu))]


def verdict(advice: Assessment) -> str:
    forecast, floor = advice.forecast, advice.floor
    if advice.findings:
        best = advice.findings[0]
        saved, whole = map(getattr, (best, forecast), SAVED[advice.objective])
        share = f"{percent(saved / whole)} of the {advice.objective}"
        if best == advice.costliest_line and floor:
            return (
                f"No known pattern explains why it takes {floor.ratio:,.1f} times its floor. "
                f"Removing the line {place(best)} would save {share}"
            )
        return (
            f"{counted(len(advice.findings), 'finding')}. Fixing {best.kind} {place(best)} would "
            f"save {share}"
        )
    text = f"No known change would save 2% of the {advice.objective}"
    if advice.objective == "power":
        return text
    if (split := time_table(advice, _MOST_ROWS)) or not floor:
        largest = max(split.rows, key=lambda row: row.share) if split else None
        return text + (
            f". The largest part of the time, {percent(largest.share)}, is {largest.name}"
            if largest
            else ""
        )
    if floor.is_near:
        return f"{text}, and little is left: it takes {floor.ratio:.2f} times its floor"
    text = (
        f"No known pattern, and no one line, explains why it takes {floor.ratio:,.1f} times "
        "its floor"
    )
    return text + ". It is short, and mostly the launch" * (forecast.limiter == "launch")


def time_table(advice: Assessment, most: int) -> SplitTable | None:
    """Of a workload, unless that is little but its one kernel."""
    if not isinstance(forecast := advice.forecast, SequenceForecast):
        return None
    name = advice.costliest_line and advice.costliest_line.launch
    own_s = sum(each.total_s for each in forecast.launches if each.name == name)
    alone = advice.floor and (len(forecast.order) == 1 and not forecast.copies)
    return None if alone or own_s >= _MOSTLY * forecast.time_s else split_tables(forecast, most)[0]


def time_facts(advice: Assessment) -> list[tuple[str, str]]:
    """The kernel's floor and, unless it is among the findings, its costliest line."""
    if not advice.floor or not (line := advice.costliest_line):
        return []
    facts = [("Floor", _floor_text(advice.floor, line.launch))]
    if line not in advice.findings:
        saving = f"would save {_savings(advice, line)}"
        if line.saves_s < 0.005 * advice.forecast.time_s:
            saving = "would save next to nothing"
        where = place(line).removeprefix("at ")
        facts.append(
            ("Line", f"{where}. {line.evidence}. With the data still moved, removing it {saving}.")
        )
    return facts


def _floor_text(floor: Floor, launch: str | None) -> str:
    takes = (
        f"One run of {launch} takes {duration(floor.forecast_s)}," if launch else "The forecast is"
    )
    arithmetic = (
        f"{duration(floor.arithmetic_s)} for its {_WORK.get(floor.unit, phrase_of(floor.unit))}"
    )
    return (
        f"{takes} {figures(floor.ratio)} times the floor of {duration(floor.time_s)}. That is "
        f"{duration(floor.launch_s)} to launch it, and the longer of "
        f"{duration(floor.memory_s)} for its "
        f"{size(floor.unique_bytes)} of unique data and {arithmetic}."
    )


def _of_kernel(advice: Assessment) -> str:
    launch = advice.costliest_line and advice.costliest_line.launch
    return f" of {launch}" if launch else ""


def place(finding: Finding, more: bool = False) -> str:
    """With its preposition."""
    if finding.file is not None:
        where = f"at {PurePath(finding.file).name}:{finding.line}"
    elif finding.address is not None:
        where = f"at SASS address {finding.address:#06x}"
    else:
        return f"in {finding.launch or 'the workload'}"
    if more and finding.other_lines:
        where += f" (also {', '.join(map(str, finding.other_lines))})"
    return where + (f" in {finding.launch}" if more and finding.launch else "")


def _savings(advice: Assessment, finding: Finding) -> str:
    forecast = advice.forecast
    sign = "-" * (finding.saves_s < 0)
    parts = [
        f"{sign}{duration(abs(finding.saves_s))} ({percent(finding.saves_s / forecast.time_s)})"
    ]
    if finding.saves_j is not None and forecast.energy_j:
        parts.append(f"{energy(finding.saves_j)} ({percent(finding.saves_j / forecast.energy_j)})")
    if advice.objective == "power" and finding.saves_w is not None:
        parts.append(f"{figures(finding.saves_w)} W")
    return ", ".join(parts)

"""A profile over core clocks: the best one, then a row for each."""

from kernelcast.forecaster.view.operating_points import goal_phrase
from kernelcast.gpus.view import power_note
from kernelcast.profiles.analysis.clocks import ClockPoint, ClockSweep
from kernelcast.support.documents import Document
from kernelcast.support.terminal import duration, energy, figures, paragraph, table


def clocks_document(sweep: ClockSweep) -> Document:
    return {
        "sweep": "core_mhz",
        "gpu": sweep.gpu.id,
        "objective": sweep.objective,
        "max_slowdown": sweep.max_slowdown,
        "best": _entry(sweep, sweep.chosen),
        "default": _entry(sweep, sweep.default),
        "points": [_entry(sweep, point) for point in sweep.points],
        "assumptions": sweep.assumptions,
    }


def clocks_text(sweep: ClockSweep) -> list[str]:
    best, default = sweep.chosen, sweep.default
    time_change, energy_change = _changes(sweep, best)
    choice = f"a core clock of {best.core_mhz:g} MHz ({energy_change} energy, {time_change} time)"
    goal = goal_phrase(sweep.objective, sweep.max_slowdown)
    lines = paragraph(f"Least {goal}: {'the default clock' if best is default else choice}")
    lines += paragraph(f"On {sweep.gpu.name}, against its default of {default.core_mhz:g} MHz")
    headings = ["Core MHz", *("Time", "Energy") * sweep.timed, "Power"]
    headings += ["Time change", "Energy change"]
    rows = [[*headings, ""], *(_row(sweep, point) for point in sweep.points)]
    lines += ["", *table(rows, right=range(len(headings)))]
    if sweep.assumptions:
        lines += ["", "Assumptions"]
        lines += (line for text in sweep.assumptions for line in paragraph(text, "  - "))
    basis = "These figures are estimates from one profiled clock, not measurements."
    return [*lines, "", basis, power_note(sweep.gpu).replace("Its", "This card's", 1)]


def _entry(sweep: ClockSweep, point: ClockPoint) -> Document:
    return {
        "core_mhz": point.core_mhz,
        "time_s": point.time_s if sweep.timed else None,
        "power_w": point.power_w,
        "energy_j": point.energy_j if sweep.timed else None,
        "time_ratio": point.time_s / sweep.default.time_s,
        "energy_ratio": point.energy_j / sweep.default.energy_j,
        "power_capped": point.power_capped,
    }


def _changes(sweep: ClockSweep, point: ClockPoint) -> tuple[str, str]:
    entry = _entry(sweep, point)
    return f"{entry['time_ratio'] - 1:+z.0%}", f"{entry['energy_ratio'] - 1:+z.0%}"


def _row(sweep: ClockSweep, point: ClockPoint) -> list[str]:
    return [
        f"{point.core_mhz:g}",
        *(duration(point.time_s), energy(point.energy_j)) * sweep.timed,
        f"{figures(point.power_w)} W",
        *_changes(sweep, point),
        ("capped " * point.power_capped + "<- best" * (point == sweep.chosen)).strip(),
    ]

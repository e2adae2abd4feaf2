"""A sweep over a card's settings: the best one, then a row for each."""

from kernelcast.forecaster.answer import is_too_large
from kernelcast.forecaster.operating_points import OperatingPoint, SettingSweep
from kernelcast.forecaster.view.forecast import cost_phrase
from kernelcast.forecaster.view.verdict import answers, evidence
from kernelcast.gpus.view import power_note
from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    bulleted,
    duration,
    energy,
    figures,
    paragraph,
    percent,
    table,
)
from kernelcast.toolchain.names import short

LABELS = {
    "core_mhz": "Core MHz",
    "mem_mhz": "Memory MHz",
    "sms": "SMs",
    "power_limit_w": "Limit W",
}
_PHRASES = {
    "core_mhz": "a core clock of {:g} MHz",
    "mem_mhz": "a memory clock of {:g} MHz",
    "sms": "{:g} SMs",
    "power_limit_w": "a limit of {:g} W",
}
_GOALS = {"time": "time", "energy": "energy", "power": "power", "edp": "energy x delay"}


def settings_document(sweep: SettingSweep) -> Document:
    powered = sweep.default.forecast.energy_j is not None
    return {
        "sweep": ",".join(sweep.axes),
        "kernel": sweep.default.forecast.kernel,
        "gpu": sweep.default.gpu.id,
        "by_step": sweep.by_step,
        "objective": sweep.objective,
        "max_slowdown": sweep.max_slowdown,
        "best": _entry(sweep.chosen),
        "least_energy": _entry(sweep.best("energy")) if powered else None,
        "least_edp": _entry(sweep.best("edp")) if powered else None,
        "default": _entry(sweep.default),
        "points": [_entry(point) for point in sweep.points],
        "assumptions": _assumptions(sweep),
    }


def settings_text(sweep: SettingSweep) -> list[str]:
    default, gpu = sweep.default.forecast, sweep.default.gpu
    goal = goal_phrase(sweep.objective, sweep.max_slowdown)
    lines = paragraph(answers(default, gpu)[0]) if is_too_large(default) else []
    lines += paragraph(f"Least {goal}: {_choice(sweep, sweep.chosen)}")
    if default.energy_j is not None:
        for other in ("energy", "edp"):
            if other != sweep.objective or sweep.max_slowdown is not None:
                lines += paragraph(f"Least {_GOALS[other]}: {_choice(sweep, sweep.best(other))}")
    cost = cost_phrase(sweep.default.answer) + " a step" * sweep.by_step
    lines += paragraph(f"{short(default.kernel)} on {gpu.name}, against its default of {cost}")
    headings = [*(LABELS[axis] for axis in sweep.axes), "Runs at", "Time", "Power", "Energy"]
    rows = [[*headings, "Limiter"], *(_row(sweep, point) for point in sweep.points)]
    lines += ["", *table(rows, right=range(len(headings)))]
    lines += bulleted("Assumptions", _assumptions(sweep))
    basis = f"These figures are forecasts, not measurements (model {default.model})."
    return [*lines, "", basis, *paragraph(f"{evidence(default, gpu)} {power_note(gpu)}")]


def goal_phrase(objective: str, max_slowdown: float | None) -> str:
    budget = f" within a {percent(max_slowdown, 1).replace('.0%', '%')} slowdown"
    return _GOALS[objective] + budget * (max_slowdown is not None)


def _assumptions(sweep: SettingSweep) -> list[str]:
    return list(dict.fromkeys(text for p in sweep.points for text in p.forecast.assumptions))


def _entry(point: OperatingPoint) -> Document:
    keys = "core_mhz time_s time_range_s power_w power_range_w energy_j energy_range_j"
    keys += " power_capped limiter"
    setting = {axis: getattr(point.gpu, axis) for axis in LABELS}
    whole, step = (
        {key: getattr(each, key) for key in keys.split()} for each in (point.forecast, point.answer)
    )
    return {"setting": setting, **whole, "step": None if point.answer is point.forecast else step}


def _choice(sweep: SettingSweep, point: OperatingPoint) -> str:
    own, default = point.answer, sweep.default.answer
    if point is sweep.default:
        return "the default setting"
    setting = " and ".join(_PHRASES[axis].format(getattr(point.gpu, axis)) for axis in sweep.axes)
    changes = [f"{own.time_s / default.time_s - 1:+.0%} time"]
    if own.energy_j and default.energy_j:
        changes.insert(0, f"{own.energy_j / default.energy_j - 1:+.0%} energy")
    return f"{setting} ({', '.join(changes)})"


def _row(sweep: SettingSweep, point: OperatingPoint) -> list[str]:
    forecast = point.answer
    return [
        *(f"{getattr(point.gpu, axis):g}" for axis in sweep.axes),
        f"{forecast.core_mhz:.0f} MHz",
        duration(forecast.time_s),
        "n/a" if forecast.power_w is None else f"{figures(forecast.power_w)} W",
        energy(forecast.energy_j),
        forecast.limiter
        + ", capped" * forecast.power_capped
        + "  <- best" * (point is sweep.chosen),
    ]

"""The budgets that a new forecast must keep."""

import math
import re
from collections import UserDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kernelcast.comparison.changes import by_name, counterpart
from kernelcast.errors import KernelcastError
from kernelcast.forecaster.saved import Figure, SavedForecast
from kernelcast.support.expressions import evaluate
from kernelcast.support.terminal import counted

_OLD = re.compile(r"\bold\.(?=[A-Za-z_])")


@dataclass(frozen=True)
class Gate:
    rule: str
    """fail-over or require."""
    condition: str
    passed: bool
    values: Mapping[str, Figure]
    """The figures that decided it. One that is None is unknown, and fails the gate."""
    launch: str | None = None
    gpu: str | None = None
    """Its card, if the forecasts are for several."""


def slowdown_gates(old: SavedForecast, new: SavedForecast, most: float) -> list[Gate]:
    """A long set-up would hide a slower step, and the step says nothing of the rest of the run."""
    if not 0 <= most < math.inf:
        raise KernelcastError("--fail-over is the slowdown to allow; give 0 or more, as in 5")

    def gate(name: str, old_s: float, new_s: float, of: str = "") -> Gate:
        passed = new_s <= old_s * (1 + most) * (1 + 1e-12)
        values = {name: new_s, f"old.{name}": old_s}
        return Gate("fail-over", f"at most {100 * most:g}% slower{of}", passed, values)

    if not ((was := old.script_step) and (now := new.script_step)):
        return [gate("time_s", old.time_s, new.time_s)]
    run_s = new.time_s + (new.time_s - now.outside_s) * (was.count / now.count - 1)
    steps = f" with {counted(round(was.count), 'step')}" * (was.count != now.count)
    return [
        gate("step_time_s", was.time_s, now.time_s, " in a step"),
        gate("total_time_s", old.time_s, run_s, f" over the whole run{steps}"),
    ]


def requirement_gates(old: SavedForecast, new: SavedForecast, condition: str) -> Iterator[Gate]:
    """One for each name in a launch file: that of its first launch to fail, if any does."""
    if not new.launches:
        yield _checked(condition, _names(new, new), _names(old, old), None)
        return
    before = by_name(old)
    for name, group in by_name(new).items():
        namesakes = before.get(name) or [old] * (not old.launches and len(new.launches) == 1)
        gates = []
        for each in group:
            was = _names(counterpart(each, namesakes) if namesakes else None, old)
            gates.append(_checked(condition, _names(each, new), was, name))
        yield min(gates, key=lambda gate: gate.passed)


def _names(launch: SavedForecast | None, whole: SavedForecast) -> dict[str, Figure]:
    own = launch.figures if launch else dict.fromkeys(whole.figures)
    step = whole.script_step
    return {
        **own,
        "total_time_s": whole.time_s,
        "total_energy_j": whole.figures["energy_j"],
        "step_time_s": step.time_s if step else None,
        "step_energy_j": step.energy_j if step else None,
    }


def coverage_gates(old: SavedForecast, new: SavedForecast) -> list[Gate]:
    """The times say nothing of work that has lost its forecast, or that no longer fits."""
    was, now = old.script_step, new.script_step
    most = max(now.count / was.count, 1) if was and now else 1
    added = {
        name: count
        for name, count in new.not_forecast.items()
        if count > most * old.not_forecast.get(name, 0) * (1 + 1e-12)
    }
    values: dict[str, Figure] = {}
    for name, count in added.items():
        values |= {name: count, f"old.{name}": old.not_forecast.get(name, 0)}
    gates = [Gate("fail-over", "no more calls without a forecast", False, values)] * bool(added)
    peaks = {"peak_memory_bytes": new.peak_memory_bytes}
    return gates + [Gate("fail-over", "it still fits", False, peaks)] * (old.fits > new.fits)


class _UnknownError(Exception):
    """The condition asked for a figure that was not saved."""


class _Watched(UserDict[str, Any]):
    """Figures by name, with a record of those that were read."""

    def __init__(self, figures: Mapping[str, Figure]) -> None:
        super().__init__(figures)
        self.read: dict[str, Figure] = {}

    def __getitem__(self, name: str) -> Figure:
        value: Figure = self.data[name]
        self.read[name.replace("old_", "old.")] = value
        if value is None:
            raise _UnknownError
        return value


def _checked(
    condition: str, new: Mapping[str, Figure], old: Mapping[str, Figure], launch: str | None
) -> Gate:
    names = _Watched({**new, **{f"old_{name}": value for name, value in old.items()}})
    try:
        passed = evaluate(_OLD.sub("old_", condition), names)
    except _UnknownError:
        passed = False
    except KernelcastError as error:
        message = re.sub(r"\bold_", "old.", str(error))
        raise KernelcastError(f"--require: {message}") from error
    if not isinstance(passed, bool):
        raise KernelcastError(
            f"--require '{condition}' is not true or false; compare, as in 'registers<=64'"
        )
    return Gate("require", condition, passed, names.read, launch)

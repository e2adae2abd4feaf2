"""Compares two saved forecasts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelcast.comparison.changes import Change, by_name, changes
from kernelcast.comparison.gates import Gate, coverage_gates, requirement_gates, slowdown_gates
from kernelcast.errors import KernelcastError
from kernelcast.forecaster.saved import Figure, SavedForecast, read_saved

_CONDITIONS = {
    "gpu": "card",
    "model": "model",
    "kernelcast_version": "version of kernelcast",
    "compiler": "compiler",
    "flags": "set of compiler flags",
    "cache": "state of L2",
}


@dataclass(frozen=True)
class Difference:
    time_ratio: float
    """New over old. This and the energy's are of one step if `by_step`."""
    energy_ratio: float | None
    changes: tuple[Change, ...]
    """Most important first."""
    gates: tuple[Gate, ...]
    warnings: tuple[str, ...]
    """What else than the kernels may have moved the time."""
    old: SavedForecast = field(repr=False)
    new: SavedForecast = field(repr=False)
    """The files as read. They are not a stable interface."""
    cards: Mapping[str, "Difference"] = field(default_factory=dict)
    """Of forecasts for several cards, each one's own. `gates` and `warnings` are then those of all,
    and the rest is of the card that has lost most or gained least."""

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    @property
    def by_step(self) -> bool:
        """Whether both forecasts are of scripts with a step."""
        return bool(self.old.script_step and self.new.script_step)


def compared(own: SavedForecast, other: SavedForecast) -> tuple[float, Figure]:
    """The time and energy that go against `other`'s: of a step if both have one."""
    if (step := own.script_step) and other.script_step:
        return step.time_s, step.energy_j
    return own.time_s, own.figures["energy_j"]


def diff(
    old: str | Path,
    new: str | Path,
    *,
    max_slowdown: float | None = None,
    require: Iterable[str] = (),
) -> Difference:
    """What changed between two files that `predict`, `run` or `advise` wrote with `--json`.

    `max_slowdown` is a share, such as 0.05. Each of `require` is a condition that every new launch
    must meet, such as `"registers <= old.registers"`.
    """
    if isinstance(require, str):
        raise KernelcastError(f"require must be a list, as in ['{require}']")
    before, after, require = read_saved(old), read_saved(new), list(require)
    gated = bool(require) or max_slowdown is not None
    for path, by_card in ((old, before), (new, after)):
        for saved in by_card.values():
            if gated and isinstance(saved, SavedForecast) and saved.partial:
                raise KernelcastError(
                    f"no gate can be judged on {path}, since {saved.partial}; capture it whole"
                )
    several = len(before) > 1 or len(after) > 1
    if not several:
        before = dict(zip(after, before.values(), strict=True))
    cards, gates, warnings = {}, list[Gate](), list[str]()
    for gpu in before | after:
        was, now = before.get(gpu), after.get(gpu)
        if isinstance(was, SavedForecast) and isinstance(now, SavedForecast):
            own = cards[gpu] = _of_one_card(was, now, max_slowdown, require)
            gates += (replace(gate, gpu=gpu) for gate in own.gates)
            warnings += own.warnings
        elif isinstance(was, SavedForecast):
            warnings.append(f"{gpu} has no forecast now: {now or 'it was left out'}")
            gates += [Gate("fail-over", "it has a forecast", False, {}, None, gpu)] * gated
        elif isinstance(now, SavedForecast):
            warnings.append(f"{gpu} had no forecast before")
            own = _of_one_card(now, now, None, [x for x in require if "old." not in x])
            gates += (replace(gate, gpu=gpu) for gate in own.gates)
    if not cards:
        raise KernelcastError(f"{old} and {new} have no card in common; give both the same --gpu")
    worst = max(cards.values(), key=lambda each: each.time_ratio)
    if not several:
        return worst
    return replace(worst, gates=tuple(gates), warnings=tuple(dict.fromkeys(warnings)), cards=cards)


def _of_one_card(
    before: SavedForecast, after: SavedForecast, max_slowdown: float | None, require: list[str]
) -> Difference:
    for one, other in ((before, after), (after, before)):
        if one.script_step and other.findings is not None:
            raise KernelcastError(
                "advise saves one step of a script, and predict and run save its whole run too; "
                "make both files with the same command"
            )
    gates: list[Gate] = []
    if max_slowdown is not None:
        gates += [*slowdown_gates(before, after, max_slowdown), *coverage_gates(before, after)]
    for condition in require:
        gates += requirement_gates(before, after, condition)
    (old_s, was), (new_s, now) = compared(before, after), compared(after, before)
    return Difference(
        time_ratio=new_s / old_s,
        energy_ratio=float(now) / float(was) if was and now else None,
        changes=changes(before, after),
        gates=tuple(gates),
        warnings=tuple(_warnings(before, after)),
        old=before,
        new=after,
    )


def _warnings(old: SavedForecast, new: SavedForecast) -> Iterator[str]:
    for side, saved in (("old", old), ("new", new)):
        if saved.partial:
            yield f"in the {side} forecast, {saved.partial}"
        if not saved.fits:
            yield f"in the {side} forecast, the work does not fit on {saved.conditions['gpu']}"
    # A launch file's own compiler and flags are only those of its costliest launch.
    before, after = by_name(old), by_name(new)
    pairs = [(before[name][0], group[0]) for name, group in after.items() if name in before]
    for key, noun in _CONDITIONS.items():
        matched = pairs if pairs and key in ("compiler", "flags") else [(old, new)]
        for values in dict.fromkeys((a.conditions[key], b.conditions[key]) for a, b in matched):
            if values[0] != values[1]:
                was, now = ("not recorded" if each is None else each or "none" for each in values)
                yield f"the {noun} differs: {was} before, {now} now"
    if old.script_step and new.script_step:
        if len(set(counts := [old.script_step.count, new.script_step.count])) > 1:
            yield "the number of steps differs: {:,.0f} before, {:,.0f} now".format(*counts)
    elif old.script_step or new.script_step:
        yield "only one forecast has a step, so whole runs are compared"
    if bool(old.launches) != bool(new.launches):
        yield "only one forecast is of a launch file, so totals are compared"
    elif not new.launches and old.name != new.name:
        yield f"the kernel differs: {old.name} before, {new.name} now"

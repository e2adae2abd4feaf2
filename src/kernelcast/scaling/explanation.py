"""What drives throughput and power in a table, which kernels are alike, and two cards compared.

The method follows Zhang et al. (2011, 2014).
"""

import importlib.util
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.scaling.forests import Forest, explain_by_forest, varying_features
from kernelcast.scaling.records import Run, ScalingTable
from kernelcast.scaling.table import named

_INSTRUCTIONS = ("inst_executed", "warp_instructions")
_TOTAL = re.compile(
    r"^(warps|cf_executed|flop_count_.*|inst_(?!per_|replay).*)$"
    r"|^(?!pcie).*_(transactions|instructions|ops|fmas|sectors|wavefronts|bytes)$"
)
_SPEED = re.compile(r"throughput|ipc|per_cycle|per_second|utili[sz]ation")
_LEAST_APPLICATIONS = 4
_SAME_WORK_WITHIN = 2.0
_MOST_GROUPS, _LEAST_GROUPS, _TRAITS = 8, 3, 2


@dataclass(frozen=True)
class SimilarKernels:
    representative: str
    """The kernel nearest to the group's centre."""
    kernels: tuple[str, ...]
    high: tuple[str, ...]
    """This and `low` are the counters that set the group apart most."""
    low: tuple[str, ...]


@dataclass(frozen=True)
class KernelPair:
    """A kernel at each card's highest setting. Ratios are the second card's over the first's."""

    kernel: str
    first: Run
    second: Run
    same_work: bool | None
    """None if the tables count no instructions. If False, time and energy are per instruction."""
    time_ratio: float
    power_ratio: float | None
    energy_ratio: float | None


@dataclass(frozen=True)
class CardComparison:
    first: str
    second: str
    kernels: tuple[KernelPair, ...]
    time_ratio: float
    """This and the next two are geometric means."""
    power_ratio: float | None
    energy_ratio: float | None


@dataclass(frozen=True)
class ScalingExplanation:
    table: str
    throughput: Forest
    power: Forest | None
    groups: tuple[SimilarKernels, ...]
    comparison: CardComparison | None
    simulated: bool
    notes: tuple[str, ...]


def explain(
    table: ScalingTable, other: ScalingTable | None = None, seed: int = 0
) -> ScalingExplanation:
    """Forests and groups for `table`, and with `other` the two side by side."""
    if importlib.util.find_spec("sklearn") is None:
        raise MissingExtraError("Explaining a table", "learn")
    comparison = compare_tables(table, other) if other else None
    applications = sorted({run.application for run in table.runs})
    if len(applications) < _LEAST_APPLICATIONS:
        raise KernelcastError(
            f"{table.name} has too few applications ({named(applications)}); measure at least "
            f"{_LEAST_APPLICATIONS}, so that some can be held out"
        )
    if not any(run.counters for run in table.runs):
        raise KernelcastError(f"{table.name} has no counters that vary; add a column for each")
    bases = _bases(table)
    counted = all(map(_instructions, bases.values()))
    # A table may hold counters in its base rows only.
    runs = [replace(r, counters={**bases[r.kernel].counters, **r.counters}) for r in table.runs]
    powered = [run for run in runs if run.power_w]
    power = None
    if len({run.application for run in powered}) >= _LEAST_APPLICATIONS:
        rates = [_divided(run, run.time_s, "per_s") for run in powered]
        watts = [run.power_w or math.nan for run in powered]
        power = explain_by_forest("power", "W", powered, rates, watts, seed)
    mixes = [_mix(run, counted) for run in bases.values()]
    notes = [*table.notes, *(f"{other.name}: {note}" for note in other.notes)] if other else None
    return ScalingExplanation(
        table=table.name,
        throughput=_throughput(runs, bases, counted, seed),
        power=power,
        groups=similar_kernels(list(bases), *varying_features(mixes)),
        comparison=comparison,
        simulated=table.simulated or bool(other and other.simulated),
        notes=tuple(notes or table.notes),
    )


def compare_tables(first: ScalingTable, second: ScalingTable) -> CardComparison:
    """The kernels that two tables share by name, each at its highest setting."""
    theirs = {name.casefold(): run for name, run in _bases(second).items()}
    pairs = [
        _pair(run, theirs[name.casefold()])
        for name, run in _bases(first).items()
        if name.casefold() in theirs
    ]
    if not pairs:
        raise KernelcastError(
            f"{first.name} and {second.name} share no kernel; name the same kernels alike"
        )
    powers = [pair.power_ratio for pair in pairs if pair.power_ratio]
    energies = [pair.energy_ratio for pair in pairs if pair.energy_ratio]
    return CardComparison(
        first.name,
        second.name,
        tuple(sorted(pairs, key=lambda pair: pair.time_ratio)),
        statistics.geometric_mean(pair.time_ratio for pair in pairs),
        statistics.geometric_mean(powers) if powers else None,
        statistics.geometric_mean(energies) if energies else None,
    )


def similar_kernels(
    kernels: Sequence[str], names: Sequence[str], features: NDArray[np.float64]
) -> tuple[SimilarKernels, ...]:
    """Ward's clustering of the counters' ranks, cut where the silhouette is best."""
    from scipy.stats import rankdata
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.metrics import silhouette_score

    if not names:
        return (SimilarKernels(kernels[0], tuple(kernels), (), ()),)
    # Counters span orders of magnitude; ranks keep one outlier from deciding the groups.
    ranks = rankdata(features, axis=0) - (len(kernels) + 1) / 2
    most = min(_MOST_GROUPS, len(kernels) // 2, len(np.unique(ranks, axis=0)))
    cuts = (
        AgglomerativeClustering(count).fit_predict(ranks)
        for count in range(min(_LEAST_GROUPS, most), most + 1)
    )
    labels = max(cuts, key=lambda cut: silhouette_score(ranks, cut))
    groups = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        centre = ranks[members].mean(axis=0)
        nearest = members[np.linalg.norm(ranks[members] - centre, axis=1).argmin()]
        order = np.argsort(centre, kind="stable")
        groups.append(
            SimilarKernels(
                kernels[int(nearest)],
                tuple(kernels[member] for member in members.tolist()),
                tuple(names[at] for at in order[::-1][:_TRAITS] if centre[at] > 0),
                tuple(names[at] for at in order[:_TRAITS] if centre[at] < 0),
            )
        )
    return tuple(sorted(groups, key=lambda group: (-len(group.kernels), group.representative)))


def _pair(first: Run, second: Run) -> KernelPair:
    time_ratio = (second.time_s or math.nan) / (first.time_s or math.nan)
    same_work = None
    if (ours := _instructions(first)) and (theirs := _instructions(second)):
        # Compilers differ between cards, so equal work need not be equally many instructions.
        warps = {run.counters["warps"] for run in (first, second) if "warps" in run.counters}
        same_work = len(warps) < 2 and max(ours / theirs, theirs / ours) < _SAME_WORK_WITHIN
        time_ratio *= 1 if same_work else ours / theirs
    power_ratio = second.power_w / first.power_w if first.power_w and second.power_w else None
    energy_ratio = time_ratio * power_ratio if power_ratio else None
    return KernelPair(first.kernel, first, second, same_work, time_ratio, power_ratio, energy_ratio)


def _bases(table: ScalingTable) -> dict[str, Run]:
    rising = sorted(table.runs, key=lambda run: (run.kernel, math.prod(run.setting.values())))
    return {run.kernel: run for run in rising}


def _instructions(run: Run) -> float | None:
    return next(
        (run.counters[name] for name in _INSTRUCTIONS if run.counters.get(name, 0) > 0), None
    )


def _divided(run: Run, by: float | None, suffix: str) -> dict[str, float]:
    """The counters, with totals made independent of the problem's size."""
    return dict(
        (f"{name}_{suffix}", value / by) if by and _TOTAL.match(name) else (name, value)
        for name, value in run.counters.items()
    )


def _mix(run: Run, counted: bool) -> dict[str, float]:
    if counted:
        mix = _divided(run, _instructions(run), "per_inst")
        if "inst_per_warp" in mix:  # Its inverse would take half of its importance.
            mix.pop("warps_per_inst", None)
        return mix
    return _divided(run, run.time_s, "per_s")


def _throughput(runs: Sequence[Run], bases: Mapping[str, Run], counted: bool, seed: int) -> Forest:
    if not counted:
        speeds = [(bases[run.kernel].time_s or math.nan) / (run.time_s or math.nan) for run in runs]
        mixes = [_mix(bases[run.kernel], counted) for run in runs]
        unit = "share of that at the top setting"
        return explain_by_forest("speed", unit, runs, mixes, speeds, seed)
    # Rates would restate the answer.
    mixes = [{k: v for k, v in _mix(run, counted).items() if not _SPEED.search(k)} for run in runs]
    rates = [(_instructions(run) or math.nan) / (run.time_s or math.nan) for run in runs]
    return explain_by_forest("throughput", "warp instructions/s", runs, mixes, rates, seed)

"""A random forest of one quantity, judged on applications that it was not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError
from kernelcast.scaling.records import Run

_FOLDS, _TREES, _SHUFFLES = 5, 60, 4
_CURVES, _CURVE_POINTS = 4, 9
_Array = NDArray[np.float64]


@dataclass(frozen=True)
class Influence:
    """What one counter or setting does to the quantity."""

    feature: str
    importance: float
    """How far the held-out R² falls when the feature is shuffled."""
    dependence: tuple[tuple[float, float], ...]
    """For the leading features, the typical forecast with the feature held at each value."""


@dataclass(frozen=True)
class Forest:
    quantity: str
    unit: str
    r2: float
    """Of the quantity's logarithm, on held-out applications. At 0 a constant does as well."""
    median_error: float
    """On held-out applications, as a share of the measured value."""
    influences: tuple[Influence, ...]
    """The most important first."""


def explain_by_forest(
    quantity: str,
    unit: str,
    runs: Sequence[Run],
    counters: Sequence[Mapping[str, float]],
    values: Sequence[float],
    seed: int,
) -> Forest:
    """Every figure comes from rows whose application the forest has not seen."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.model_selection import GroupKFold

    rows = [{**run.setting, **own} for run, own in zip(runs, counters, strict=True)]
    names, features = varying_features(rows)
    known = np.isfinite(values)
    features, logs = features[known], np.log(np.array(values)[known])
    applications = np.array([run.application for run in runs])[known]
    if not names or not np.ptp(logs):
        raise KernelcastError(f"{quantity} is the same in every run, so nothing explains it")
    folds: list[tuple[Any, NDArray[np.intp]]] = []
    splits = GroupKFold(min(_FOLDS, len(set(applications)))).split(features, logs, applications)
    for fitted, held in splits:
        forest = RandomForestRegressor(_TREES, max_features=0.4, random_state=seed)
        folds.append((forest.fit(features[fitted], logs[fitted]), held))

    def held_out(column: int, versions: _Array) -> _Array:
        """The forecasts for each version of one column."""
        forecasts = np.empty(versions.shape)
        for forest, held in folds:
            rows = np.tile(features[held], (len(versions), 1))
            rows[:, column] = versions[:, held].ravel()
            forecasts[:, held] = forest.predict(rows).reshape(len(versions), -1)
        return forecasts

    def r2(forecasts: _Array) -> float:
        return float(1 - np.mean((forecasts - logs) ** 2) / logs.var())

    plain = held_out(0, features.T[:1])
    # Shuffled over the whole table: a fold's few kernels alone would hardly move a counter.
    random = np.random.default_rng(seed)
    orders = np.array([random.permutation(len(logs)) for _ in range(_SHUFFLES)])
    falls = [r2(plain) - r2(held_out(at, features[orders, at])) for at in range(len(names))]
    influences = []
    for rank, at in enumerate(sorted(range(len(names)), key=lambda at: -falls[at])):
        curve: tuple[tuple[float, float], ...] = ()
        if rank < _CURVES:
            shares = np.linspace(0.05, 0.95, _CURVE_POINTS)
            steps = np.unique(np.quantile(features[:, at], shares, method="nearest"))
            typical = np.exp(held_out(at, np.repeat(steps[:, None], len(logs), 1)).mean(axis=1))
            curve = tuple(zip(steps.tolist(), typical.tolist(), strict=True))
        influences.append(Influence(names[at], falls[at], curve))
    error = float(np.median(np.abs(np.expm1(plain - logs))))
    return Forest(quantity, unit, r2(plain), error, tuple(influences))


def varying_features(rows: Sequence[Mapping[str, float]]) -> tuple[list[str], _Array]:
    """The features that vary, with a column's median in its gaps."""
    names = sorted({name for row in rows for name in row})
    matrix = np.array([[row.get(name, np.nan) for name in names] for row in rows])
    matrix = np.where(np.isnan(matrix), np.nanmedian(matrix, axis=0), matrix)
    varies = np.ptp(matrix, axis=0) > 0
    return [name for name, keep in zip(names, varies, strict=True) if keep], matrix[:, varies]

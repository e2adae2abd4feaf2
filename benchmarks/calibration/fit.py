"""Fits the widths by quantile regression, and scales them by cross-conformal prediction."""

import tomllib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import brentq, minimize
from scored_rows import ScoredRow

from calibration.intervals import Intervals, Widths, of_energy, of_power, of_time
from calibration.rows import folder_of, grouped, program_of, weights_of

PLAN = tomllib.loads(Path(__file__).with_name("plan.toml").read_text())
HELD = 0.8
_PULL = 0.25
"""A width that is e times its start costs as much as a range that far off costs two programs."""
_SOFTNESS = 0.1
_AS_PROGRAMS = {"timings": 5, "operators": 10}
"""What a table of one program counts for on each card."""
_FOLDS = 10
_OF_CARDS = ("card", "architecture"), ("library_card", "library_architecture")
LEAST_ON_A_CARD = 0.75


def fitted(rows: Sequence[ScoredRow], assumed: Widths) -> dict[str, float]:
    """Those of time."""
    start = PLAN["kernels"] | PLAN["operators"] | PLAN["launches"]
    return _regressed(of_time(rows), _weights(rows), start, assumed)


def with_draws(rows: Sequence[ScoredRow], widths: Widths) -> dict[str, float]:
    found, drawn = dict(widths), [row for row in rows if row.drawing]
    for name, intervals in (("power", of_power), ("energy", of_energy)):
        found = _regressed(intervals(drawn, widths), _weights(drawn), PLAN[name], found)
    return found


def _weights(rows: Sequence[ScoredRow]) -> np.ndarray:
    sizes = Counter(row.place for row in rows)
    return np.array([_AS_PROGRAMS.get(folder_of(x), 1) / sizes[x.place] for x in rows])


def _regressed(
    at: Callable[[Widths], Intervals], weights: np.ndarray, start: Widths, others: Widths
) -> dict[str, float]:
    """The loss is a smooth pinball on the logarithm of error over width, so that narrow ranges
    count as much as wide ones."""

    def widths(shifts: np.ndarray) -> dict[str, float]:
        return {**others, **dict(zip(start, np.exp(shifts) * list(start.values()), strict=True))}

    def loss(shifts: np.ndarray) -> float:
        low, measured, high = at(widths(shifts))
        beyond = np.log(np.abs(measured) + 1e-9) - np.log(np.where(measured > 0, high, -low))
        pinball = _SOFTNESS * np.logaddexp(0, beyond / _SOFTNESS) - (1 - HELD) * beyond
        return float(weights @ pinball + _PULL * shifts @ shifts)

    return widths(minimize(loss, np.zeros(len(start)), method="L-BFGS-B").x)


def scaled(widths: Widths, factor: float) -> dict[str, float]:
    return {k: v * factor if k in PLAN["kernels"] else v for k, v in widths.items()}


def conformal_factor(rows: Sequence[ScoredRow], widths: Widths) -> float:
    """That by which kernels' widths hold enough of these programs, and of one more."""
    at, weights = of_time(rows), weights_of(rows)
    wanted = min(HELD * (weights.sum() + 1), weights.sum())
    return float(brentq(lambda x: weights @ at(scaled(widths, x)).holds - wanted, 1e-3, 1e3))


def held_on_each_card(rows: Sequence[ScoredRow], widths: Widths) -> dict[str, float]:
    """Widens the causes that concern cards, until every card that is left out holds enough.

    A card's rows err alike. So a width that suits their pool is too narrow for the worst card.
    """
    found = dict(widths)
    for causes in _OF_CARDS:
        exposed = (x for x in rows if x.place.left_out and x.exposures.get(causes[0]))
        for own in grouped(exposed, lambda x: x.place.card).values():
            at, weights = of_time(own), weights_of(own)
            while np.average(at(found).holds, weights=weights) < LEAST_ON_A_CARD:
                found |= {cause: 1.02 * found[cause] for cause in causes}
    return found


def cross_validated(
    unseen: Sequence[ScoredRow], others: Sequence[ScoredRow], widths: Widths, assumed: Widths
) -> list[ScoredRow]:
    """The rows, so exposed that `widths` gives each the range of a fit without its program."""
    programs, found = sorted(set(map(program_of, unseen))), []
    for first in range(_FOLDS):
        fold = set(programs[first::_FOLDS])
        own = fitted([*others, *(x for x in unseen if program_of(x) not in fold)], assumed)
        found += (
            row._replace(exposures={k: x * own[k] / widths[k] for k, x in row.exposures.items()})
            for row in unseen
            if program_of(row) in fold
        )
    return found

"""Nonlinear least squares on relative error, and what the kernels leave undecided."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse.csgraph import connected_components

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.derivatives import Array, Tape, derivative
from kernelcast.symbolic.dimensions import Dimensions
from kernelcast.symbolic.formula import Formula

_SHARPNESS_RANGE = (1.0, 64.0)
_STARTS, _MOST_EVALUATIONS = 6, 400
_BLIND = 1e-7
"""A direction is undecided where its singular value is below this, with columns of length 1."""
_ALIKE = 0.995
"""The correlation above which two parameters are named as hard to tell apart."""


class FitError(KernelcastError):
    """The measurements cannot calibrate the formula."""


@dataclass(frozen=True)
class Solution:
    values: Array
    fitted_s: Array
    scatter: float | None
    """The standard deviation of the relative errors. None with no kernel to spare."""
    spread: Array
    """Times `scatter`, a square root of the covariance: that is `spread.T @ spread`."""
    blind: Array
    """Each row is a change of the parameters that no calibration kernel would show."""
    warnings: tuple[str, ...]

    def standard_errors(self) -> list[float | None]:
        errors = np.linalg.norm(self.spread, axis=0)
        return [
            None if self.scatter is None or blind else float(self.scatter * error)
            for error, blind in zip(errors, np.asarray(self.blind.any(axis=0)), strict=True)
        ]


def solve(
    formula: Formula,
    rows: Array,
    times_s: Array,
    signed: Collection[str] = (),
    initial: Mapping[str, float] | None = None,
) -> Solution:
    """`rows` holds each kernel's value of each of the formula's features."""
    check_coverage(formula, rows)
    names, count, columns = formula.parameters, len(times_s), list(rows.T)
    inputs = (*names, *formula.features)
    value = Tape([formula.expression], inputs)
    slopes = Tape([derivative(formula.expression, name) for name in names], inputs)
    scale = _magnitudes(formula, rows, times_s)
    sharp = np.array([name in formula.sharpnesses for name in names])
    low = np.where(sharp, _SHARPNESS_RANGE[0], [-np.inf if n in signed else 0.0 for n in names])
    high = np.where(sharp, _SHARPNESS_RANGE[1], np.inf)

    def errors(x: Array) -> Array:
        return np.asarray(value.arrays([*(x * scale), *columns], count)[0] / times_s - 1)

    def jacobian(x: Array) -> Array:
        # Such as sqrt(p * f) has no slope where f is 0, and no change either.
        each = np.nan_to_num(slopes.arrays([*(x * scale), *columns], count), posinf=0, neginf=0)
        return np.asarray(each.T * scale / times_s[:, None])

    results: list[Any] = []
    for start in _starts(names, scale, sharp, initial or {}):
        start = np.clip(start, low, high)
        with np.errstate(all="ignore"):
            if np.isfinite(np.square(errors(start)).sum()):
                limits = {"max_nfev": _MOST_EVALUATIONS, "ftol": 1e-10, "gtol": 1e-12}
                results.append(least_squares(errors, start, jacobian, (low, high), **limits))
    best = _best(results, names)
    x = np.where(np.abs(best.x) < 1e-9, 0.0, best.x)
    x = x if np.isfinite(errors(x)).all() else best.x
    spread, blind = _directions(jacobian(x))
    spare = count - len(spread)
    scatter = float(np.sqrt(np.square(errors(x)).sum() / spare)) if spare else None
    warnings = list(_confusions(names, spread, blind))
    if idle := [name for name, each in zip(names, x, strict=True) if 0 <= each < 1e-6]:
        warnings.append(f"fitted as 0, since the times show no such cost: {', '.join(idle)}")
    if scatter is None:
        warnings.append("with as many parameters as kernels, no uncertainty is known; add kernels")
    elif scatter > 0.25:
        warnings.append(f"the formula misses its own kernels by {scatter:.0%}; it may lack a term")
    fitted_s = (errors(x) + 1) * times_s
    return Solution(x * scale, fitted_s, scatter, spread * scale, blind * scale, tuple(warnings))


def check_coverage(formula: Formula, rows: Array) -> None:
    if len(rows) < len(formula.parameters):
        raise FitError(
            f"too few kernels: {len(rows)} for {len(formula.parameters)} parameters; "
            "measure more kernels or sizes, or drop terms"
        )
    if idle := [
        name for name, each in zip(formula.features, rows.T, strict=True) if not each.any()
    ]:
        raise FitError(
            f"no calibration kernel exercises {', '.join(idle)}, so the cost cannot be fitted; "
            "add a kernel that does, or drop the term"
        )


def _magnitudes(formula: Formula, rows: Array, times_s: Array) -> Array:
    """The size that each parameter's dimension suggests: for a cost, the least time per unit."""
    logs = np.log(np.where(rows != 0, np.abs(rows), np.nan))
    logs = np.column_stack([np.log(times_s), logs])
    found = []
    for powers in Dimensions(formula).powers:
        each = logs[:, powers != 0] @ powers[powers != 0]
        each = each[np.isfinite(each)]
        found.append(0 if not len(each) else each.min() if powers[0] > 0 else np.median(each))
    return np.asarray(np.exp(np.clip(found, -300, 300)))


def _starts(
    names: Sequence[str], scale: Array, sharp: Array, initial: Mapping[str, float]
) -> Iterator[Array]:
    """In units of `scale`. A formula that is not linear can have several minima."""
    first = np.where(sharp, 3.0, 0.7)
    yield np.array([initial.get(n, x * s) / s for n, x, s in zip(names, first, scale, strict=True)])
    generator = np.random.default_rng(0)
    for _ in range(_STARTS - 1):
        yield first * np.exp(generator.uniform(-2, 1, len(names)))


def _best(results: Sequence[Any], names: Sequence[str]) -> Any:
    if not results:
        raise FitError(
            "the fit cannot start: the formula has no finite value for some kernel; look for a "
            "division by, or a log of, a feature that is 0, or give initial values"
        )
    best = min(results, key=lambda result: result.cost)
    settled = [each for each in results if each.success and each.cost <= 1.01 * best.cost + 1e-12]
    if not settled:
        furthest = names[int(np.argmax(np.abs(np.log(np.abs(best.x) + 1e-9))))]
        raise FitError(
            f"the fit did not converge in {_MOST_EVALUATIONS} steps: the error was still falling, "
            f"and {furthest} had moved furthest; put a number in its place, simplify the formula, "
            "or give initial values"
        )
    return min(settled, key=lambda result: result.cost)


def _directions(jacobian: Array) -> tuple[Array, Array]:
    """The changes of the parameters that the kernels show, each of unit effect, and the others."""
    lengths = np.linalg.norm(jacobian, axis=0)
    flat = lengths < 1e-9
    lengths[flat] = 1
    _, singular, axes = np.linalg.svd(jacobian * ~flat / lengths, full_matrices=False)
    seen = singular > _BLIND
    blind = np.where(np.abs(axes[~seen]) > 1e-6, axes[~seen], 0)
    return axes[seen] / singular[seen, None] / lengths, blind / lengths


def _confusions(names: Sequence[str], spread: Array, blind: Array) -> Iterator[str]:
    unit = spread / np.maximum(np.linalg.norm(spread, axis=0), 1e-300)
    undecided = np.asarray(blind.any(axis=0))
    alike = (np.abs(unit.T @ unit) > _ALIKE) & ~undecided & ~undecided[:, None]
    tied = np.abs(np.linalg.pinv(blind) @ blind) > 1e-9 if len(blind) else np.zeros_like(alike)
    _, groups = connected_components(alike | (tied & undecided & undecided[:, None]))
    for group in dict.fromkeys(groups):
        *others, last = (name for name, each in zip(names, groups, strict=True) if each == group)
        unseen = undecided[groups == group].any()
        if others:
            yield (
                f"the kernels {'cannot' if unseen else 'can hardly'} tell {', '.join(others)} and "
                f"{last} apart; add kernels that mix their features in other proportions"
            )
        elif unseen:
            yield f"no kernel's time depends on {last} at its fitted value, so that is arbitrary"

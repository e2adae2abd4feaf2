"""The number of integer points in an isl set, as a formula of its parameters.

Variables are summed out one at a time by Faulhaber's formula. Where a variable has several lower
or upper bounds, the set is cut into chambers in which one of each decides. A bound that divides
only parameters becomes a floor; one that divides variables is split by their remainders. isl
discards the empty chambers. A set that needs too many steps is counted by its bounding box.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import islpy as isl

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.polynomials import (
    ONE,
    ZERO,
    Atom,
    Floor,
    Polynomial,
    Step,
    atom,
    constant,
    floor,
)

Rows: TypeAlias = tuple[Polynomial, ...]
"""Affine expressions, none of which may be negative."""

MAX_STEPS = 600
"""Chambers for one independent part of a set. It bounds both the work and the formula's length."""
_SET, _PARAM, _DIV = isl.dim_type.set, isl.dim_type.param, isl.dim_type.div


class _TooHardError(Exception):
    pass


class PointCounter:
    """Counts sets for the sizes in `context`, a set of parameters that names them all."""

    def __init__(self, context: Any, max_steps: int = MAX_STEPS) -> None:
        self._context = context
        self._names = ", ".join(context.get_var_names(_PARAM))
        self._known: dict[frozenset[Polynomial], Polynomial | None] = {}
        self._max_steps = max_steps
        self._steps_left: float = 0

    def count(self, points: Any) -> tuple[Polynomial, bool]:
        """The formula, and whether it is exact. If not, it is an upper bound."""
        try:
            return self._exact(points, self._max_steps), True
        except _TooHardError:
            size = points.dim(_SET)
            sides = (
                points.project_out(_SET, axis + 1, size - axis - 1).project_out(_SET, 0, axis)
                for axis in range(size)
            )
            hulls = (isl.Set.from_basic_set(side.remove_divs().simple_hull()) for side in sides)
            return math.prod((self._exact(hull, math.inf) for hull in hulls), start=ONE), False

    def _exact(self, points: Any, max_steps: float) -> Polynomial:
        total = ZERO
        points = points.gist_params(self._context).compute_divs().coalesce()
        for piece in points.make_disjoint().get_basic_sets():
            rows = _normalised(_rows(piece))
            if rows is None or self._is_empty(rows):
                continue
            if any(not any(v in row.variables for row in rows) for v in range(piece.dim(_SET))):
                raise _unbounded()
            product = ONE
            for part in _independent_parts(rows):
                key = frozenset(part)
                if key not in self._known or max_steps == math.inf:
                    self._known[key] = None
                    self._steps_left = max_steps
                    self._known[key] = self._sum(ONE, _untiled(part))
                if (known := self._known[key]) is None:
                    raise _TooHardError
                product *= known
            total += product
        return total

    def _sum(self, summand: Polynomial, given: Iterable[Polynomial]) -> Polynomial:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise _TooHardError
        rows = _normalised(given)
        if rows is None or self._is_empty(rows):
            return ZERO
        rows = self._essential(rows)
        variables = sorted({v for row in rows for v in row.variables})
        if not variables:
            return math.prod((atom(Step(row)) for row in rows), start=summand)
        chosen = min(variables, key=lambda v: _effort(v, rows))
        if periods := _periods(chosen, rows):
            other, period = min(periods.items())
            shifts = (atom(other) * period + rest for rest in range(period))
            parts = (
                self._sum(summand.substitute(other, to), [r.substitute(other, to) for r in rows])
                for to in shifts
            )
            return sum(parts, ZERO)
        return sum(itertools.starmap(self._sum, self._chambers(summand, rows, chosen)), ZERO)

    def _chambers(
        self, summand: Polynomial, rows: Rows, variable: int
    ) -> Iterator[tuple[Polynomial, Rows]]:
        lows = [atom(variable) - row for row in rows if row.slope(variable) > 0]
        highs = [atom(variable) + row for row in rows if row.slope(variable) < 0]
        if not lows or not highs:
            raise _unbounded()
        others = [row for row in rows if not row.slope(variable)]
        for (i, low), (j, high) in itertools.product(enumerate(lows), enumerate(highs)):
            chamber = (
                *others,
                *(low - each - int(k < i) for k, each in enumerate(lows) if k != i),
                *(each - high - int(k < j) for k, each in enumerate(highs) if k != j),
            )
            if self._is_empty((*chamber, high - low)):
                continue
            total = ZERO
            for power, factor in summand.by_power(variable).items():
                below = _power_sum(power)
                total += factor * (below.substitute(-1, high + 1) - below.substitute(-1, low))
            # The formula is also right for a range that is just empty, which often saves a guard.
            never_negative = self._is_empty((*chamber, low - high - 2))
            yield total, chamber if never_negative else (*chamber, high - low)

    def _essential(self, rows: Rows) -> Rows:
        for row in rows:
            others = tuple(each for each in rows if each is not row)
            if self._is_empty((*others, row * -1 - 1)):
                rows = others
        return rows

    def _is_empty(self, rows: Rows) -> bool:
        variables = ", ".join(map(_isl_name, {v for row in rows for v in row.variables}))
        conditions = " and ".join(f"{row.text(_isl_name)} >= 0" for row in rows)
        points = isl.Set(f"[{self._names}] -> {{ [{variables}] : {conditions} }}")
        return bool(points.intersect_params(self._context).is_empty())


def _unbounded() -> KernelcastError:
    return KernelcastError("A loop has no lower or no upper bound. Give it both in its domain.")


def _isl_name(value: Atom) -> str:
    if isinstance(value, Floor):
        return f"floor(({value.numerator.text(_isl_name)})/{value.denominator})"
    return value if isinstance(value, str) else f"_x{value}"


def _rows(piece: Any) -> Iterator[Polynomial]:
    """A basic set's constraints. Each floor of variables becomes one more variable."""
    divs: list[Polynomial] = []

    def affine(aff: Any) -> Polynomial:
        total = constant(aff.get_constant_val().to_python())
        for kind, values in (
            (_PARAM, [atom(name) for name in piece.get_var_names(_PARAM)]),
            (isl.dim_type.in_, [atom(index) for index in range(piece.dim(_SET))]),
            (_DIV, divs),
        ):
            for index, value in enumerate(values):
                if slope := aff.get_coefficient_val(kind, index).to_python():
                    total += value * slope
        return total

    for index in range(piece.dim(_DIV)):
        quotient = piece.get_div(index)
        denominator = quotient.get_denominator_val()
        top, bottom = affine(quotient.scale_val(denominator)), denominator.to_python()
        if top.variables:
            divs.append(atom(piece.dim(_SET) + index))
            yield top - divs[-1] * bottom
            yield divs[-1] * bottom + (bottom - 1) - top
        else:
            divs.append(floor(top, bottom))
    for constraint in piece.get_constraints():
        yield (row := affine(constraint.get_aff()))
        if constraint.is_equality():
            yield row * -1


def _normalised(rows: Iterable[Polynomial]) -> Rows | None:
    """The rows with the smallest slopes that say the same, or None if one is plainly false."""
    kept: dict[Polynomial, None] = {}
    for row in rows:
        if not row.atoms:
            if row.offset < 0:
                return None
            continue
        leading: frozenset[Atom] = row.variables or row.atoms
        common = math.gcd(*(row.slope(each) for each in leading))
        if common > 1:
            head = sum((atom(each) * row.slope(each) for each in leading), ZERO)
            row = head * Fraction(1, common) + floor(row - head, common)
        kept[row] = None
    return tuple(kept)


def _independent_parts(rows: Rows) -> list[Rows]:
    parts: list[Rows] = []
    for row in rows:
        linked = [part for part in parts if any(row.variables & r.variables for r in part)]
        parts = [part for part in parts if part not in linked]
        parts.append((*itertools.chain(*linked), row))
    return parts


def _untiled(rows: Rows) -> Rows:
    """Undo `i = width*outer + inner` wherever only `i` matters, since it keeps the count."""
    variables = sorted({v for row in rows for v in row.variables})
    for inner, outer in itertools.permutations(variables, 2):
        own = [row for row in rows if row.atoms == {inner}]
        lows = [-row.offset for row in own if row.slope(inner) > 0]
        highs = [row.offset for row in own if row.slope(inner) < 0]
        if not lows or not highs or max(lows) > min(highs):
            continue
        low, high = max(lows), min(highs)
        width = int(high - low + 1)
        merged = []
        for row in (row for row in rows if row not in own):
            slope = row.slope(outer)
            rest = row - atom(outer) * slope
            if slope == width * row.slope(inner):
                merged.append(rest)
            elif abs(slope) == 1 and not row.slope(inner):
                merged.append(rest * width + (atom(inner) - (low if slope > 0 else high)) * slope)
            else:
                break
        else:
            if all(
                row.variables <= {outer} or row.slope(inner) for row in rows if row.slope(outer)
            ):
                return _untiled(tuple(merged))
    return rows


def _periods(variable: int, rows: Rows) -> dict[int, int]:
    """By how much other variables must be unrolled before this one's slopes are all 1 or -1."""
    periods: dict[int, int] = {}
    for row in rows:
        slope = abs(row.slope(variable))
        for other in row.variables if slope else ():
            if (period := slope // math.gcd(slope, row.slope(other))) > 1:
                periods[other] = math.lcm(periods.get(other, 1), period)
    return periods


def _effort(variable: int, rows: Rows) -> tuple[int, int]:
    slopes = [row.slope(variable) for row in rows]
    chambers = sum(slope > 0 for slope in slopes) * sum(slope < 0 for slope in slopes)
    return math.prod(_periods(variable, rows).values()), chambers


@functools.cache
def _power_sum(power: int) -> Polynomial:
    """The sum of k**power over 0 <= k < x, where x is variable -1."""
    lower = sum((_power_sum(k) * math.comb(power + 1, k) for k in range(power)), ZERO)
    return (atom(-1) ** (power + 1) - lower) * Fraction(1, power + 1)

"""A search space: parameters and restrictions, listed if it is small and sampled if it is not."""

import functools
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from kernelcast.errors import KernelcastError
from kernelcast.support.expressions import ExpressionError, evaluate, evaluate_counted
from kernelcast.tuning.problem import Config, TuningParameter

Point: TypeAlias = tuple[int, ...]
"""For each parameter, the position of its value."""

_MOST_TESTS = 3_000_000
"""Of one value against its restrictions, before a listing gives up. It takes a few seconds."""
_TESTS_PER_DRAW = 2000
_MOST_REMEMBERED = 500_000
_MOST_PARAMETERS = _MOST_CONDITIONS = 500
_USUAL_STEPS, _MOST_EXTRA_STEPS = 1000, 20_000_000
"""Of one test of a restriction, and beyond that of all the tests together."""


@dataclass(frozen=True)
class TuningSpace:
    parameters: tuple[TuningParameter, ...]
    conditions: tuple[str, ...] = ()
    rows: Sequence[Config] | None = None
    """If given, only these configurations are in it."""

    def __post_init__(self) -> None:
        if len(self.parameters) > _MOST_PARAMETERS or len(self.conditions) > _MOST_CONDITIONS:
            raise KernelcastError(
                f"a space may have at most {_MOST_PARAMETERS} parameters and {_MOST_CONDITIONS} "
                "restrictions; leave out those that do not matter"
            )
        for parameter in self.parameters:
            if not parameter.values:
                raise KernelcastError(f"the parameter {parameter.name} has no value; give it some")

    @classmethod
    def of_rows(cls, configs: Iterable[Config]) -> "TuningSpace":
        rows = list(configs)
        names = dict.fromkeys(name for row in rows for name in row)
        values = {name: list(dict.fromkeys(row.get(name) for row in rows)) for name in names}
        return cls(tuple(TuningParameter(n, tuple(v)) for n, v in values.items()), (), rows)  # type: ignore[arg-type]

    @property
    def combinations(self) -> int:
        """Before the restrictions."""
        if self.rows is not None:
            return len(self.rows)
        return math.prod(len(parameter.values) for parameter in self.parameters)

    def config(self, point: Point) -> Config:
        return {p.name: p.values[at] for p, at in zip(self.parameters, point, strict=True)}

    def allows(self, point: Point) -> bool:
        return all(self._holds(number, point) for number in range(len(self.conditions)))

    def listed(self, most: int) -> list[Point] | None:
        """Every point, in order; None if there are more than `most`, or too many to go through."""
        if self.rows is not None:
            return list(filter(self.allows, dict.fromkeys(self._row_points())))
        free = set(range(len(self.parameters))).difference(*self._uses)
        if math.prod(len(self.parameters[at].values) for at in free) > most:
            return None
        found: list[Point] = []
        for point in self._walk(_MOST_TESTS):
            if point is None or len(found) == most:
                return None
            found.append(point)
        return sorted(found)

    def draw(self, rng: random.Random, count: int) -> list[Point]:
        """Random points, each from a search that backs out of dead ends. There may be fewer."""
        found: dict[Point, None] = {}
        misses = 0
        for _ in range(count):
            if (point := next(self._walk(_TESTS_PER_DRAW, rng), None)) is not None:
                found[point] = None
            elif (misses := misses + 1) > 20 + len(found):
                break
        if not found and (point := next(self._walk(_MOST_TESTS // 4, rng), None)) is not None:
            found[point] = None
        return list(found)

    def neighbours(self, point: Point, rng: random.Random, most_values: int = 8) -> Iterator[Point]:
        """The allowed points that differ in one parameter."""
        for at, parameter in enumerate(self.parameters):
            count, own = len(parameter.values), point[at]
            others = {own - 1, own + 1, *rng.sample(range(count), min(count, most_values))}
            for other in sorted(others - {own, -1, count}):
                if self.allows(moved := (*point[:at], other, *point[at + 1 :])):
                    yield moved

    def emptied(self) -> KernelcastError:
        """The error for a space with no point. It names the first restriction that leaves none."""
        for count, condition in enumerate(self.conditions, 1):
            fewer = replace(self, conditions=self.conditions[:count])
            some = fewer.listed(0) if self.rows is not None else fewer.draw(random.Random(0), 30)
            if not some:
                before = f", after the {count - 1} before it" if count > 1 else ""
                return KernelcastError(
                    f"no configuration was found that meets the restriction '{condition}'{before}; "
                    "relax it, or give its parameters other values"
                )
        return KernelcastError("the space is empty: none of its rows has the parameters' values")

    def _row_points(self) -> Iterator[Point]:
        positions = [{value: at for at, value in enumerate(p.values)} for p in self.parameters]
        for row in self.rows or ():
            own = zip(self.parameters, positions, strict=True)
            point = tuple(where.get(row.get(p.name), -1) for p, where in own)  # type: ignore[arg-type]
            if -1 not in point:
                yield point

    @functools.cached_property
    def _uses(self) -> list[tuple[int, ...]]:
        """For each condition, the positions of its parameters."""
        words = (set(re.findall(r"\w+", condition)) for condition in self.conditions)
        return [tuple(at for at, p in enumerate(self.parameters) if p.name in own) for own in words]

    @functools.cached_property
    def _plan(self) -> list[tuple[int, list[int]]]:
        """The parameters, restricted ones first, each with the conditions that it completes."""
        order: list[int] = []
        waiting = list(self._uses)
        while waiting:
            placed = set(order)
            waiting.sort(key=lambda used: len(placed.intersection(used)) - len(used))
            order += [at for at in waiting.pop() if at not in placed]
        order += [at for at in range(len(self.parameters)) if at not in order]
        last = [max(map(order.index, used), default=0) for used in self._uses]
        return [(at, [n for n, end in enumerate(last) if end == k]) for k, at in enumerate(order)]

    @functools.cached_property
    def _outcomes(self) -> dict[tuple[int, ...], bool]:
        return {}

    @functools.cached_property
    def _extra_steps(self) -> list[int]:
        """For each condition, what its costly tests have taken."""
        return [0] * len(self.conditions)

    def _charge(self, number: int, steps: int) -> None:
        if steps > _USUAL_STEPS:
            self._extra_steps[number] += steps - _USUAL_STEPS
            if sum(self._extra_steps) > _MOST_EXTRA_STEPS:
                raise KernelcastError(
                    f"the restriction '{self.conditions[number]:.120}' takes too long to test "
                    "over the space; write it without long lists"
                )

    def _holds(self, number: int, point: Sequence[int]) -> bool:
        used = self._uses[number]
        key = (number, *(point[at] for at in used))
        if (known := self._outcomes.get(key)) is None:
            names = {self.parameters[at].name: self.parameters[at].values[point[at]] for at in used}
            choices = {self.parameters[at].name: self.parameters[at].values for at in used}
            try:
                value, steps = evaluate_counted(self.conditions[number], names, choices)
                self._charge(number, steps)
                known = bool(value)
            except ExpressionError as error:
                if "division by zero" not in str(error):
                    # It fails again with every name in scope, so that a typo gets the nearest one.
                    evaluate(self.conditions[number], self.config(tuple(point)))
                    raise
                known = False
            if len(self._outcomes) < _MOST_REMEMBERED:
                self._outcomes[key] = known
        return known

    def _walk(self, most_tests: int, rng: random.Random | None = None) -> Iterator[Point | None]:
        """Depth first. A last None says that the tests ran out."""
        plan, point, tests = self._plan, [0] * len(self.parameters), 0

        if not plan:
            yield from [()] if self.allows(()) else []
            return

        def choices(depth: int) -> Iterator[int]:
            count = len(self.parameters[plan[depth][0]].values)
            start = rng.randrange(count) if rng else 0
            return ((start + step) % count for step in range(count))

        stack = [choices(0)]
        while stack:
            at, conditions = plan[len(stack) - 1]
            if (value := next(stack[-1], None)) is None:
                stack.pop()
                continue
            point[at], known = value, len(self._outcomes)
            allowed = all(self._holds(number, point) for number in conditions)
            # An expression that has to be evaluated costs many lookups.
            fresh = len(self._outcomes) > known or known == _MOST_REMEMBERED
            if (tests := tests + (8 if fresh and conditions else 1)) > most_tests:
                yield None
                return
            if allowed and len(stack) == len(plan):
                yield tuple(point)
            elif allowed:
                stack.append(choices(len(stack)))

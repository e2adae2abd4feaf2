"""Formulas over counters. A result is unknown unless everything that it needs is known."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

TIME = "time_s"
"""Stands for the launch's duration in a formula."""

Evaluator = Callable[[Sequence[float], float], float]
"""From a launch's counters, in the order of an index, and its duration. NaN is unknown."""


@dataclass(frozen=True)
class FormulaStep:
    """A function of other formulas, or without one the first of them that is known."""

    parts: tuple["Formula", ...]
    function: Callable[..., float] | None = None
    partial: bool = False
    """Whether the function takes just those parts that are known."""


Formula = str | FormulaStep


def first(*choices: Formula) -> FormulaStep:
    """The first choice that is known. The very first is the one to tell users to collect."""
    return FormulaStep(choices)


def calc(function: Callable[..., float], *parts: Formula) -> FormulaStep:
    """A function of all the parts."""
    return FormulaStep(parts, function)


def total(*parts: Formula, times: float = 1) -> FormulaStep:
    """The sum of all the parts, scaled."""
    return FormulaStep(parts, lambda *values: times * sum(values))


def product(*parts: Formula) -> FormulaStep:
    """The product of all the parts."""
    return FormulaStep(parts, lambda *values: math.prod(values))


def ratio(above: Formula, below: Formula, times: float = 1) -> FormulaStep:
    """One part over another, scaled; unknown if the other is 0."""
    return FormulaStep((above, below), lambda a, b: times * a / b if b else math.nan)


def percent(*choices: Formula) -> FormulaStep:
    """The first known percentage, as a share."""
    return total(first(*choices), times=0.01)


def needs(formula: Formula) -> list[str]:
    """The counters to collect for a formula."""
    if isinstance(formula, str):
        return [formula]
    parts = formula.parts if formula.function else formula.parts[:1]
    return [name for part in parts for name in needs(part)]


def bind(formula: Formula, index: Mapping[str, int]) -> Evaluator | None:
    """What evaluates a formula for each launch; None if no launch has the counters."""
    if formula == TIME:
        return lambda cells, time_s: time_s
    if isinstance(formula, str):
        if (at := index.get(formula)) is None:
            return None
        return lambda cells, time_s: cells[at] if at < len(cells) else math.nan
    parts = [bound for part in formula.parts if (bound := bind(part, index))]
    function, partial = formula.function, formula.partial or formula.function is None
    if not parts or (not partial and len(parts) < len(formula.parts)):
        return None
    if function is None and len(parts) == 1:
        return parts[0]

    def evaluate(cells: Sequence[float], time_s: float) -> float:
        known = [value for part in parts if not math.isnan(value := part(cells, time_s))]
        if not known or (not partial and len(known) < len(parts)):
            return math.nan
        return function(*known) if function else known[0]

    return evaluate

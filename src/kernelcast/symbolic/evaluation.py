"""Counts compiled to straight-line integer arithmetic.

The generated source holds only numbers, operators and names made here, never a user's text.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.entries import CountEntry, Ratio
from kernelcast.symbolic.features import RELATIONS, Constraint, Feature
from kernelcast.symbolic.polynomials import Atom, Floor, Polynomial, Step

_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MAX_SIZE = 2**63 - 1
_TERMS_PER_LINE = 200


@dataclass(frozen=True)
class SizeSpace:
    """The sizes at which a kernel's counts hold."""

    parameters: tuple[str, ...]
    allowed: Polynomial
    """1 where the kernel's assumptions hold, and 0 elsewhere."""
    assumptions: str

    def read(self, sizes: Mapping[str, int]) -> list[int]:
        values = []
        for name in self.parameters:
            if name not in sizes:
                missing = ", ".join(each for each in self.parameters if each not in sizes)
                raise KernelcastError(
                    f"No value is given for the size {missing}. The kernel's sizes are "
                    f"{', '.join(self.parameters)}; given: {', '.join(map(repr, sizes)) or 'none'}."
                )
            values.append(_whole(name, sizes[name]))
        return values

    def refuse(self, sizes: Mapping[str, int]) -> None:
        given = ", ".join(f"{name}={sizes[name]}" for name in self.parameters)
        raise KernelcastError(
            f"The kernel assumes {self.assumptions}, which does not hold for {given}. "
            "Choose other sizes, or drop the assumption."
        )


def _whole(name: str, value: Any) -> int:
    try:
        number = (
            int(value) if isinstance(value, float) and value % 1 == 0 else operator.index(value)
        )
    except TypeError:
        number = -1
    if not 0 <= number <= _MAX_SIZE:
        raise KernelcastError(
            f"The size {name} is {value!r}. Give a whole number from 0 to 2**63 - 1."
        )
    return number


def decided(entry: CountEntry, constraint: Constraint) -> bool | None:
    """Whether the constraint holds, or None if that depends on the sizes.

    An unknown stride is taken as larger than any bound, and an unknown ratio as 1, so that features
    which divide the accesses between them still count each one once.
    """
    value, holds = entry.quantity(constraint.quantity), RELATIONS[constraint.relation]
    if value is None:
        return holds(1 if constraint.quantity == "afr" else math.inf, constraint.bound)
    if isinstance(value, Ratio):
        return holds(1, constraint.bound) if value.accesses == value.footprint else None
    return None if value.atoms else holds(int(value.offset), constraint.bound)


def selected(entries: Sequence[CountEntry], feature: Feature) -> list[CountEntry]:
    """The entries that count towards the feature, at least for some sizes."""
    return [
        entry
        for entry in entries
        if entry.may_match(feature)
        and all(decided(entry, each) is not False for each in feature.constraints)
    ]


class EvaluationSource:
    """Source in which every floor, condition and polynomial is computed once."""

    def __init__(self, space: SizeSpace) -> None:
        self._space = space
        self._names: dict[Atom | Polynomial, str] = {
            name: f"s{index}" for index, name in enumerate(space.parameters)
        }
        self._lines = [f"[{', '.join(self._names.values())}] = read(sizes)"]
        self._lines.append(f"if not {self.name(space.allowed)}: refuse(sizes)")

    def name(self, value: Atom | Polynomial) -> str:
        if value not in self._names:
            if isinstance(value, Floor):
                source = f"{self.name(value.numerator)} // {value.denominator}"
            elif isinstance(value, Step):
                source = f"{self.name(value.argument)} >= 0"
            else:
                assert isinstance(value, Polynomial)
                source = self._source(value)
            self._names[value] = name = f"v{len(self._names)}"
            self._lines.append(f"{name} = {source}")
        return self._names[value]

    def feature(self, entries: Sequence[CountEntry], feature: Feature) -> str:
        terms = []
        for entry in selected(entries, feature):
            tests = [self._test(entry, c) for c in feature.constraints if decided(entry, c) is None]
            count = self.name(entry.count)
            terms.append(f"{count} if {' and '.join(tests)} else 0" if tests else count)
        return f"float({terms[0] if len(terms) == 1 else 'sum([' + ', '.join(terms) + '])'})"

    def compile(self, results: Sequence[str]) -> Callable[[Mapping[str, int]], tuple[Any, ...]]:
        body = [*self._lines, f"return ({''.join(each + ', ' for each in results)})"]
        scope: dict[str, Any] = {"read": self._space.read, "refuse": self._space.refuse}
        exec("\n    ".join(["def evaluate(sizes):", *body]), scope)
        function: Callable[[Mapping[str, int]], tuple[Any, ...]] = scope["evaluate"]
        return function

    def _source(self, value: Polynomial) -> str:
        if len(value.terms) <= _TERMS_PER_LINE:
            return value.text(self.name, "//")
        # Python's compiler recurses once for each term of a sum.
        scale = math.lcm(*(factor.denominator for factor in value.terms.values()))
        terms = (Polynomial([term]).text(self.name) for term in (value * scale).terms.items())
        return f"sum([{', '.join(terms)}]) // {scale}"

    def _test(self, entry: CountEntry, constraint: Constraint) -> str:
        value = entry.quantity(constraint.quantity)
        assert value is not None
        if isinstance(value, Ratio):
            left = f"{self.name(value.accesses)} / ({self.name(value.footprint)} or 1)"
        else:
            left = self.name(value)
        return f"{left} {_SYMBOLS[constraint.relation]} {constraint.bound!r}"

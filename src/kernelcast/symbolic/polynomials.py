"""Piecewise quasi-polynomials: polynomials in sizes, in floors and in 0-or-1 conditions."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias


@dataclass(frozen=True)
class Floor:
    numerator: "Polynomial"
    denominator: int


@dataclass(frozen=True)
class Step:
    """1 where `argument` is not negative, and 0 elsewhere."""

    argument: "Polynomial"


Atom: TypeAlias = str | int | Floor | Step
"""A string is a size parameter, and an integer numbers a variable that is yet to be summed over."""
Monomial: TypeAlias = frozenset[tuple[Atom, int]]
Number: TypeAlias = int | Fraction


class Polynomial:
    """Immutable, with rational coefficients."""

    def __init__(self, terms: Iterable[tuple[Monomial, Number]] = ()) -> None:
        total: dict[Monomial, Number] = {}
        for monomial, factor in terms:
            total[monomial] = total.get(monomial, 0) + factor
        self.terms: Mapping[Monomial, Number] = {m: f for m, f in total.items() if f}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: "Polynomial | Number") -> "Polynomial":
        return Polynomial([*self.terms.items(), *_lifted(other).terms.items()])

    def __sub__(self, other: "Polynomial | Number") -> "Polynomial":
        return self + other * -1

    def __mul__(self, other: "Polynomial | Number") -> "Polynomial":
        right = _lifted(other).terms.items()
        return Polynomial((_times(m, n), f * g) for m, f in self.terms.items() for n, g in right)

    def __pow__(self, power: int) -> "Polynomial":
        return math.prod([self] * power, start=ONE)

    def __repr__(self) -> str:
        return self.text(_spell)

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(each for monomial in self.terms for each, _ in monomial)

    @cached_property
    def variables(self) -> frozenset[int]:
        return frozenset(each for each in self.atoms if isinstance(each, int))

    @property
    def offset(self) -> Number:
        return self.terms.get(frozenset(), 0)

    def slope(self, of: Atom) -> int:
        return int(self.terms.get(frozenset({(of, 1)}), 0))

    def by_power(self, of: Atom) -> dict[int, "Polynomial"]:
        """The coefficient of each power of one atom."""
        parts: dict[int, list[tuple[Monomial, Number]]] = {}
        for monomial, factor in self.terms.items():
            power = dict(monomial).get(of, 0)
            parts.setdefault(power, []).append((monomial - {(of, power)}, factor))
        return {power: Polynomial(terms) for power, terms in parts.items()}

    def substitute(self, of: Atom, value: "Polynomial") -> "Polynomial":
        if of not in self.atoms:
            return self
        return sum((part * value**power for power, part in self.by_power(of).items()), ZERO)

    def text(self, spell: Callable[[Atom], str], divide: str = "/") -> str:
        """With integer coefficients, over one denominator."""
        denominator = math.lcm(*(factor.denominator for factor in self.terms.values()))
        terms = []
        for monomial, factor in self.terms.items():
            names = sorted(
                (isinstance(each, Step), spell(each) + (f"**{power}" if power > 1 else ""))
                for each, power in monomial
            )
            size = abs(int(factor * denominator))
            parts = [str(size)] * (size != 1 or not names) + [name for _, name in names]
            degree = sum(power for each, power in monomial if not isinstance(each, Step))
            terms.append((-degree, " - " if factor < 0 else " + ", "*".join(parts)))
        body = "".join(sign + term for _, sign, term in sorted(terms)) or "0"
        body = "-" + body[3:] if body.startswith(" - ") else body.removeprefix(" + ")
        return body if denominator == 1 else f"({body}){divide}{denominator}"


def constant(value: Number) -> Polynomial:
    return Polynomial([(frozenset(), value)])


def atom(value: Atom) -> Polynomial:
    return Polynomial([(frozenset({(value, 1)}), 1)])


ZERO, ONE = constant(0), constant(1)


def floor(numerator: Polynomial, denominator: int) -> Polynomial:
    """The floor of a quotient, with its whole part taken out so that equal floors look alike."""
    varying = numerator - numerator.offset
    if varying.terms and all(factor < 0 for factor in varying.terms.values()):
        return floor(numerator * -1 + (denominator - 1), denominator) * -1
    common = math.gcd(denominator, *(int(factor) for factor in varying.terms.values()))
    denominator //= common
    whole, rest = divmod(numerator.offset // common, denominator)
    varying *= Fraction(1, common)
    return (varying if denominator == 1 else atom(Floor(varying + rest, denominator))) + whole


def _lifted(value: Polynomial | Number) -> Polynomial:
    return value if isinstance(value, Polynomial) else constant(value)


def _times(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    powers = dict(left)
    for each, power in right:
        powers[each] = 1 if isinstance(each, Step) else powers.get(each, 0) + power
    return frozenset(powers.items())


def _spell(value: Atom) -> str:
    if isinstance(value, Floor):
        top = value.numerator
        name = "floor"
        if top.offset == value.denominator - 1:
            name, top = "ceil", top - top.offset
        return f"{name}({top if len(top.terms) == 1 else f'({top})'}/{value.denominator})"
    if isinstance(value, Step):
        left, right = value.argument - value.argument.offset, -value.argument.offset
        if all(factor < 0 for factor in left.terms.values()):
            return f"[{left * -1} <= {-right}]"
        return f"[{left} >= {right}]"
    return value if isinstance(value, str) else f"_x{value}"

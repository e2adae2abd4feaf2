"""Differentiates formulas, and evaluates them as a flat list of steps with none repeated."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pymbolic.mapper.differentiator import DifferentiationMapper
from pymbolic.primitives import Call, Power, Product, Quotient, Sum, Variable

from kernelcast.symbolic.formula import Expression

Array: TypeAlias = NDArray[np.float64]
_TINY = 1e-300


def _call(name: str, *arguments: Expression) -> Expression:
    return Call(Variable(name), arguments)


def _slope(index: int, function: Variable, arguments: Sequence[Expression], **_: Any) -> Expression:
    """A function's derivative by its argument at `index`."""
    value = _call(function.name, *arguments)
    match function.name:
        case "tanh":
            return 1 - value * value
        case "exp":
            return value
        case "log":
            return Quotient(1, arguments[0])
        case "sqrt":
            return Quotient(0.5, value)
    *sides, sharpness = arguments
    shares = [Quotient(_call("positive", side), value) for side in sides]
    if index < 2:
        return Power(shares[index], sharpness - 1)
    entropy = Sum(tuple(Power(share, sharpness) * _call("log", share) for share in shares))
    return Quotient(value, sharpness) * entropy


def derivative(expression: Expression, name: str) -> Expression:
    slope: Any = _slope
    return DifferentiationMapper(Variable(name), slope)(expression)


_Step: TypeAlias = Callable[[Any, Any], Any]
_FUNCTIONS: dict[str, tuple[_Step, _Step]] = {
    "+": (operator.add, np.add),
    "*": (operator.mul, np.multiply),
    "/": (operator.truediv, np.divide),
    "**": (math.pow, np.power),
    "max": (max, np.maximum),
    "tanh": (lambda x, _: math.tanh(x), lambda x, _: np.tanh(x)),
    "exp": (lambda x, _: math.exp(x), lambda x, _: np.exp(x)),
    "log": (lambda x, _: math.log(x), lambda x, _: np.log(x)),
    "sqrt": (lambda x, _: math.sqrt(x), lambda x, _: np.sqrt(x)),
}
"""Each for numbers and for arrays."""


class Tape:
    """Several expressions of the same named inputs."""

    def __init__(self, expressions: Sequence[Expression], inputs: Sequence[str]) -> None:
        self._slots: dict[object, int] = {name: slot for slot, name in enumerate(inputs)}
        self._inputs = len(inputs)
        self._blank: list[float] = []
        self._steps: list[tuple[str, int, int, int]] = []
        self._seen: dict[int, int] = {}
        self._zero, self._one = self._constant(0), self._constant(1)
        self._results = [self._slot(expression) for expression in expressions]
        self._on_numbers = [(_FUNCTIONS[name][0], a, b, to) for name, a, b, to in self._steps]

    def numbers(self, inputs: Sequence[float]) -> list[float]:
        """Where an expression has no value, it is infinite or not a number."""
        values = [*inputs, *self._blank]
        try:
            for function, left, right, result in self._on_numbers:
                values[result] = function(values[left], values[right])
        except (ArithmeticError, ValueError):
            return [float(value) for value in self.arrays([*map(float, inputs)], 1)[:, 0]]
        return [values[slot] for slot in self._results]

    def arrays(self, inputs: Sequence[float | Array], length: int) -> Array:
        """A row of `length` values for each expression."""
        values = [*inputs, *self._blank]
        with np.errstate(all="ignore"):
            for name, left, right, result in self._steps:
                values[result] = _FUNCTIONS[name][1](values[left], values[right])
        rows = np.empty((len(self._results), length))
        for row, slot in zip(rows, self._results, strict=True):
            row[:] = values[slot]
        return rows

    def _constant(self, value: float) -> int:
        if value not in self._slots:
            self._slots[value] = self._inputs + len(self._blank)
            self._blank.append(float(value))
        return self._slots[value]

    def _step(self, name: str, left: int, right: int) -> int:
        if (name == "*" and self._zero in (left, right)) or (name == "/" and left == self._zero):
            return self._zero
        if (neutral := {"+": self._zero, "*": self._one}.get(name)) in (left, right):
            return right if left == neutral else left
        if (key := (name, left, right)) not in self._slots:
            self._slots[key] = self._inputs + len(self._blank)
            self._blank.append(0.0)
            self._steps.append((*key, self._slots[key]))
        return self._slots[key]

    def _slot(self, expression: Expression) -> int:
        if id(expression) not in self._seen:
            self._seen[id(expression)] = self._new_slot(expression)
        return self._seen[id(expression)]

    def _new_slot(self, node: Expression) -> int:
        if isinstance(node, Variable):
            return self._slots[node.name]
        if isinstance(node, Sum | Product):
            step = functools.partial(self._step, "+" if isinstance(node, Sum) else "*")
            return functools.reduce(step, map(self._slot, node.children))
        if isinstance(node, Quotient):
            return self._step("/", self._slot(node.numerator), self._slot(node.denominator))
        if isinstance(node, Power):
            return self._step("**", self._slot(node.base), self._slot(node.exponent))
        if not isinstance(node, Call):
            return self._constant(node)
        name, slots = str(node.function), [self._slot(each) for each in node.parameters]
        if name == "smooth_max":
            return self._smooth_max(*slots)
        return self._positive(*slots) if name == "positive" else self._step(name, *slots, *slots)

    def _positive(self, slot: int) -> int:
        return self._step("max", slot, self._constant(_TINY))

    def _smooth_max(self, first: int, second: int, sharpness: int) -> int:
        """(a^k + b^k)^(1/k), with the larger taken out so that no power overflows."""
        step, sides = self._step, (self._positive(first), self._positive(second))
        larger = step("max", *sides)
        total = step("+", *(step("**", step("/", side, larger), sharpness) for side in sides))
        return step("*", larger, step("**", total, step("/", self._one, sharpness)))

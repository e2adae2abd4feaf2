"""Each parameter's dimension, from the rules that a formula gives seconds and adds like to like."""

from collections.abc import Mapping

import numpy as np
from pymbolic.primitives import Call, Power, Product, Quotient, Sum, Variable

from kernelcast.symbolic.derivatives import Array
from kernelcast.symbolic.formula import Expression, Formula


class Dimensions:
    """`powers` has a row for each parameter: the power of seconds, then that of each feature."""

    def __init__(self, formula: Formula) -> None:
        self._formula, count = formula, len(formula.parameters)
        names = (*formula.parameters, "s", *formula.features)
        self._axes = dict(zip(names, np.eye(len(names)), strict=True))
        self._none: Array = np.zeros(len(names))
        self._rules: list[Array] = []
        self._fitted_power = False
        self._rules.append(self._of(formula.expression) - self._axes["s"])
        rules = np.array(self._rules)
        self._left, self._right = rules[:, :count], -rules[:, count:]
        self._inverse = np.linalg.pinv(self._left)
        self.powers: Array = (self._inverse @ self._right).round(6)

    def units(self, feature_units: Mapping[str, str]) -> dict[str, str | None]:
        """As in `s/operation`; `1` for a pure number, and None where the formula leaves it open."""
        each = ["s", *(feature_units[name] for name in self._formula.features)]
        bases = list(dict.fromkeys(each))
        right = self._right @ np.array([[unit == base for base in bases] for unit in each])
        powers = self._inverse @ right
        broken = np.abs(self._left @ powers - right).max(axis=1) > 1e-6
        free = np.diag(self._inverse @ self._left) < 1 - 1e-6
        unknown = free | self._left[broken].any(axis=0)
        unknown |= self._fitted_power & (np.abs(powers[:, 1:]) > 1e-6).any(axis=1)
        return {
            name: None if open_ else _spelled(dict(zip(bases, row.round(6), strict=True)))
            for name, row, open_ in zip(self._formula.parameters, powers, unknown, strict=True)
        }

    def _alike(self, nodes: tuple[Expression, ...]) -> Array:
        """A bare number takes the dimension of what it is added to."""
        named = [self._of(node) for node in nodes if not isinstance(node, int | float)]
        first, *others = named or [self._none]
        self._rules += [first - other for other in others]
        return first

    def _of(self, node: Expression) -> Array:
        if isinstance(node, Variable):
            return np.array(self._axes[node.name])
        if isinstance(node, Sum):
            return self._alike(node.children)
        if isinstance(node, Product):
            return sum(map(self._of, node.children), self._none)
        if isinstance(node, Quotient):
            return self._of(node.numerator) - self._of(node.denominator)
        if isinstance(node, Power):
            if isinstance(node.exponent, float) and abs(node.exponent) < 100:
                return node.exponent * self._of(node.base)
            self._fitted_power = True
            self._rules.append(self._of(node.exponent))
            return self._of(node.base)
        if not isinstance(node, Call):
            return self._none
        if str(node.function) == "sqrt":
            return self._of(node.parameters[0]) / 2
        self._rules.append(self._of(node.parameters[-1]))
        return self._alike(node.parameters[:-1])


def _spelled(powers: Mapping[str, float]) -> str:
    def side(sign: int) -> list[str]:
        return [
            unit if abs(power) == 1 else f"{unit}^{abs(power):g}"
            for unit, power in powers.items()
            if sign * power > 0 and unit != "1"
        ]

    return "/".join(["*".join(side(1)) or "1", *side(-1)])

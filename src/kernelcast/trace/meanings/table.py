"""The table from opcode to meaning.

A meaning is a function of the operation and its source operands, already read with their `-`, `~`
and `|..|`. It returns the destinations in order: one array, or a tuple. An operand of more than
two registers comes, and goes, as a list of them. A form of its opcode that it does not know is
an `UnknownFormError`.
"""

import enum
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import NONE
from kernelcast.trace.values import TRUE, Array

F = TypeVar("F", bound=Callable[..., Any])


class UnknownFormError(ValueError):
    """An instruction's modifiers or operands are not those that its meaning knows."""


class View(enum.Enum):
    """How register, constant and immediate sources are read."""

    BITS = enum.auto()
    """Unsigned integers of 32 or 64 bits."""
    FLOAT = enum.auto()
    """Floats of 32 or 64 bits."""
    HALVES = enum.auto()
    """Two 16-bit floats, low then high, stacked as float64."""
    WORDS = enum.auto()
    """A list of 32-bit registers."""


class Meaning(NamedTuple):
    function: Callable[..., Any]
    view: View
    across_lanes: bool
    """It takes the mask of active lanes before its sources."""
    sources: range
    """How many it can take."""


MEANINGS: dict[str, Meaning] = {}
_MOST_SOURCES = 64


def meaning(
    opcodes: str, view: View = View.BITS, across_lanes: bool = False, fewest: int = 0
) -> Callable[[F], F]:
    """Enter a function under each opcode and its uniform twin.

    Its parameters say how many sources it takes. With `*sources`, it needs `fewest` in all.
    """

    def enter(function: F) -> F:
        code, leading = function.__code__, 1 + across_lanes
        named = code.co_argcount - leading
        most = _MOST_SOURCES if code.co_flags & inspect.CO_VARARGS else named
        sources = range(max(named - len(function.__defaults__ or ()), fewest), most + 1)
        entry = Meaning(function, view, across_lanes, sources)
        for opcode in opcodes.split():
            MEANINGS[opcode] = MEANINGS["U" + opcode] = entry
        return function

    return enter


def modifier(op: Operation, position: int) -> str:
    """One that the opcode cannot do without."""
    if not -len(op.modifiers) <= position < len(op.modifiers):
        raise UnknownFormError(op.text)
    return op.modifiers[position]


def combine(op: Operation, test: Array, other: Array) -> Array:
    """A comparison's result joined with its predicate operand."""
    if other.dtype.kind == "f":
        raise UnknownFormError(op.text)
    if "OR" in op.modifiers:
        return test | other
    if "XOR" in op.modifiers:
        return test ^ other
    return test if other is TRUE else test & other


def both_senses(op: Operation, test: Array, other: Array) -> tuple[Array, ...]:
    """The results of a `SETP`: the test and, if it has somewhere to go, its opposite."""
    if op.destinations[-1].register == NONE:
        return (combine(op, test, other),)
    return combine(op, test, other), combine(op, ~test, other)


def compare(relation: str, a: Array, b: Array) -> Array:
    """`LT`, `GEU` (or unordered), `NAN` and the rest."""
    if relation in ("NAN", "NUM"):
        unordered: Array = (a != a) | (b != b)
        return unordered if relation == "NAN" else ~unordered
    if relation.endswith("U"):
        return ~compare(_OPPOSITE[relation[:2]], a, b)
    return _RELATIONS[relation](a, b)


_RELATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "LT": lambda a, b: a < b,
    "LE": lambda a, b: a <= b,
    "GT": lambda a, b: a > b,
    "GE": lambda a, b: a >= b,
    "EQ": lambda a, b: a == b,
    "NE": lambda a, b: (a < b) | (a > b),
}
_OPPOSITE = {"LT": "GE", "LE": "GT", "GT": "LE", "GE": "LT", "EQ": "NE", "NE": "EQ"}
_RELATION_NAMES = {*_RELATIONS, *(name + "U" for name in _RELATIONS), "NAN", "NUM"}


def relation_of(op: Operation) -> str:
    return next(m for m in op.modifiers if m in _RELATION_NAMES)

"""Python-like expressions from files and command lines, evaluated without running any code."""

import ast
import difflib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from kernelcast.errors import KernelcastError
from kernelcast.support.terminal import shortened

Value: TypeAlias = "bool | int | float | str | Sequence[Value]"

_MOST_CHARACTERS = 100_000
_MOST_DEPTH = 100
_MOST_BITS = 512
_MOST_ITEMS = 100_000
_MOST_STEPS = 1_000_000
_brief = functools.partial(shortened, most=120)


class ExpressionError(KernelcastError):
    """An expression is malformed, uses what is not allowed, or has no value."""


def evaluate(
    text: str, names: Mapping[str, Value], choices: Mapping[str, Sequence[Value]] | None = None
) -> Value:
    """The value of `text`. Tuples and ranges come back as lists.

    `choices` holds every value that a name can take; `min(name)` and `max(name)` range over them.
    """
    return evaluate_counted(text, names, choices)[0]


def evaluate_counted(
    text: str, names: Mapping[str, Value], choices: Mapping[str, Sequence[Value]] | None = None
) -> tuple[Value, int]:
    """The value of `text`, and the steps that it took."""
    text = " ".join(text.strip().splitlines())
    tree = _parse(text)
    evaluation = _Evaluation(text, choices or {})
    value: Value = evaluation.weighed(tree, evaluation.value(tree, names))
    return value, evaluation.steps


def evaluate_int(
    text: str, names: Mapping[str, Value], choices: Mapping[str, Sequence[Value]] | None = None
) -> int:
    """The value of `text`, which must be a whole number; `8 / 2` is one."""
    value = evaluate(text, names, choices)
    if isinstance(value, int | float) and value == int(value):
        return int(value)
    hint = "; round it with // or cdiv(a, b)" if isinstance(value, float) else ""
    raise ExpressionError(
        f"'{_brief(text)}' must be a whole number, but is {_brief(repr(value))}{hint}"
    )


def _error(text: str, column: int, cause: str) -> ExpressionError:
    return ExpressionError(f"in '{_brief(text)}' at column {column}: {cause}")


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    if not text:
        raise ExpressionError("an expression is empty; give a number or a formula")
    if len(text) > _MOST_CHARACTERS:
        raise _error(text, _MOST_CHARACTERS, "the expression is too long")
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError as error:
        hint = "; write 'and' and 'or' for && and ||" if "&&" in text or "||" in text else ""
        raise _error(text, error.offset or len(text), error.msg + hint) from None
    except ValueError as error:
        raise _error(text, 1, str(error)) from None
    except (RecursionError, MemoryError):
        raise _error(text, 1, "the expression is nested too deeply") from None
    level: list[ast.AST] = [tree]
    for _ in range(_MOST_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise _error(text, 1, "the expression is nested too deeply")
    return tree


def _numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        for operand in operands:
            if not isinstance(operand, int | float):
                raise TypeError(f"expected a number, not {_brief(repr(operand))}")
        return function(*operands)

    return checked


def _check_length(items: int) -> None:
    if items > _MOST_ITEMS:
        raise ValueError(f"a list may hold at most {_MOST_ITEMS} items")


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, list) and isinstance(right, list):
        _check_length(len(left) + len(right))
        return left + right
    return _numeric(operator.add)(left, right)


def _multiply(left: Any, right: Any) -> Any:
    for items, times in ((left, right), (right, left)):
        if isinstance(items, list) and isinstance(times, int):
            _check_length(len(items) * times)
            return items * times
    return _numeric(operator.mul)(left, right)


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > _MOST_BITS:
        raise OverflowError
    return base**exponent


def _shift_left(value: int, bits: int) -> int:
    if bits > _MOST_BITS:
        raise OverflowError
    return value << bits


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    _check_length(len(numbers))
    return list(numbers)


def _round(value: float, digits: int | None = None) -> float:
    if digits is not None and abs(digits) > _MOST_BITS:
        raise OverflowError
    return round(value, digits)


def _cdiv(dividend: float, divisor: float) -> int:
    return int(-(-dividend // divisor))


_OPERATORS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _add,
    ast.Mult: _multiply,
    ast.Sub: _numeric(operator.sub),
    ast.Div: _numeric(operator.truediv),
    ast.FloorDiv: _numeric(operator.floordiv),
    ast.Mod: _numeric(operator.mod),
    ast.Pow: _numeric(_power),
    ast.LShift: _numeric(_shift_left),
    ast.RShift: _numeric(operator.rshift),
    ast.BitAnd: _numeric(operator.and_),
    ast.BitOr: _numeric(operator.or_),
    ast.USub: _numeric(operator.neg),
    ast.UAdd: _numeric(operator.pos),
    ast.Invert: _numeric(operator.invert),
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}

_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "abs": _numeric(abs),
    "cdiv": _numeric(_cdiv),
    "ceil": _numeric(math.ceil),
    "floor": _numeric(math.floor),
    "int": _numeric(int),
    "list": list,
    "log2": _numeric(math.log2),
    "max": max,
    "min": min,
    "pow": _numeric(_power),
    "range": _numeric(_range),
    "round": _numeric(_round),
}

_TRUTHS = {"true": True, "false": False}


class _Evaluation:
    """One walk of a syntax tree, on a budget of steps that bounds both time and memory."""

    def __init__(self, text: str, choices: Mapping[str, Sequence[Value]]) -> None:
        self._text, self._choices, self.steps = text, choices, 0

    def value(self, node: ast.expr, names: Mapping[str, Value]) -> Any:
        self._spend(node, 1)
        try:
            value = self._compute(node, names)
            if isinstance(value, complex):
                raise ValueError("the result is not a real number")
            if isinstance(value, int | float) and not abs(value) <= 2.0**_MOST_BITS:
                raise OverflowError
        except ZeroDivisionError:
            raise self._error(node, "division by zero") from None
        except OverflowError:
            raise self._error(node, "the result is too large") from None
        except (TypeError, ValueError, IndexError) as error:
            raise self._error(node, str(error).lstrip("_")) from None
        return value

    def weighed(self, node: ast.expr, value: Any) -> Any:
        """`value`, charged by its whole size: nested lists that share items are cheap to build."""
        if isinstance(value, str):
            self._spend(node, len(value))
        elif isinstance(value, list | tuple):
            self._spend(node, len(value))
            for item in value:
                self.weighed(node, item)
        return value

    def _compute(self, node: ast.expr, names: Mapping[str, Value]) -> Any:
        match node:
            case ast.Constant(value=int() | float() | str() as constant):
                return constant
            case ast.Name(id=name) if name in names:
                known = names[name]
                return list(self.weighed(node, known)) if isinstance(known, tuple) else known
            case ast.Name(id=name) if name in _TRUTHS:
                return _TRUTHS[name]
            case ast.Name(id=name):
                raise self._unknown(node, "name", name, names)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item, names) for item in items]
            case ast.BinOp(op=ast.BitXor()):
                raise self._error(node, "'^' is not allowed; write a power as a ** b")
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                operands = self.value(left, names), self.value(right, names)
                return self._apply(node, _OPERATORS[type(op)], *operands)
            case ast.UnaryOp(op=unary, operand=operand):
                return self._apply(node, _OPERATORS[type(unary)], self.value(operand, names))
            case ast.BoolOp(op=connective, values=terms):
                for term in terms:
                    if bool(result := self.value(term, names)) == isinstance(connective, ast.Or):
                        break
                return result
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                return self._compare(node, names)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self.value(body if self.value(test, names) else orelse, names)
            case ast.Subscript(value=sequence, slice=index):
                return self.value(sequence, names)[self.value(index, names)]
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item):
                return [self.value(item, scope) for scope in self._scopes(node.generators, names)]
            case ast.Call(keywords=[]):
                return self._call(node, names)
        raise self._refused(node)

    def _apply(self, node: ast.expr, function: Callable[..., Any], *operands: Any) -> Any:
        return self.weighed(node, function(*(self.weighed(node, each) for each in operands)))

    def _compare(self, node: ast.Compare, names: Mapping[str, Value]) -> bool:
        left = self.value(node.left, names)
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.value(comparator, names)
            if not self._apply(node, _OPERATORS[type(op)], left, right):
                return False
            left = right
        return True

    def _call(self, node: ast.Call, names: Mapping[str, Value]) -> Any:
        match node.func:
            case ast.Name(id=function) | ast.Attribute(value=ast.Name(id="math"), attr=function):
                if function not in _FUNCTIONS:
                    raise self._unknown(node, "function", function, _FUNCTIONS)
            case _:
                raise self._refused(node)
        match function, node.args:
            case "min" | "max", [ast.Name(id=name)] if name in self._choices:
                arguments = [self._choices[name]]
            case _:
                arguments = [self.value(argument, names) for argument in node.args]
        return self._apply(node, _FUNCTIONS[function], *arguments)

    def _scopes(
        self, loops: Sequence[ast.comprehension], names: Mapping[str, Value]
    ) -> Iterator[Mapping[str, Value]]:
        if not loops:
            yield names
            return
        loop = loops[0]
        if not isinstance(loop.target, ast.Name) or loop.is_async or len(loops) > 4:
            raise self._error(loop.target, "a list may have up to four loops, of one name each")
        for item in self.value(loop.iter, names):
            self._spend(loop.iter, 1 + len(names) // 32)
            scope = {**names, loop.target.id: item}
            if all(self.value(condition, scope) for condition in loop.ifs):
                yield from self._scopes(loops[1:], scope)

    def _spend(self, node: ast.expr, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise self._error(node, f"the expression takes more than {_MOST_STEPS} steps")

    def _unknown(
        self, node: ast.expr, kind: str, name: str, known: Iterable[str]
    ) -> ExpressionError:
        by_lower = {each.lower(): each for each in known}
        if nearest := difflib.get_close_matches(name.lower(), by_lower, n=1):
            hint = f"did you mean '{by_lower[nearest[0]]}'?"
        else:
            hint = f"known {kind}s: {_brief(', '.join(known)) or 'none'}"
        return self._error(node, f"unknown {kind} '{name}'; {hint}")

    def _refused(self, node: ast.expr) -> ExpressionError:
        piece = _brief(ast.get_source_segment(self._text, node) or self._text)
        return self._error(
            node, f"'{piece}' is not allowed; use arithmetic, lists and {', '.join(_FUNCTIONS)}"
        )

    def _error(self, node: ast.expr, cause: str) -> ExpressionError:
        return _error(self._text, node.col_offset + 1, cause)

"""Reads a formula of features and parameters into pymbolic, without running any of it."""

import ast
import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from pymbolic.primitives import Call, Power, Product, Quotient, Sum, Variable

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.features import FeatureError, parse_feature

Expression: TypeAlias = Any
"""A pymbolic expression, or a number."""

OVERLAP = "hidden by overlap"
_ARGUMENTS = {"tanh": (1,), "exp": (1,), "log": (1,), "sqrt": (1,), "smooth_max": (2, 3)}
_SHARPNESS = 8.0
_MOST_CHARACTERS, _MOST_NODES, _MOST_DEPTH = 50_000, 5_000, 40
_DEFINITION = re.compile(r"\s*([A-Za-z_]\w*)\s*=(?!=)")
_OPERATORS = tuple("+-*/")


class FormulaError(KernelcastError):
    """A formula is malformed, or uses what is not allowed."""


@dataclass(frozen=True)
class Formula:
    text: str
    expression: Expression
    """With the definitions written out."""
    features: tuple[str, ...]
    parameters: tuple[str, ...]
    terms: Mapping[str, Expression]
    """By their text. They add up to `expression`."""
    sharpnesses: frozenset[str]
    """The parameters that are the third argument of a `smooth_max`."""


def parse_formula(text: str, own_features: Collection[str] = ()) -> Formula:
    """Definitions (`name = ...`), then the time. `own_features` are not counted in kernels."""
    if len(text) > _MOST_CHARACTERS:
        raise FormulaError(f"a formula may hold at most {_MOST_CHARACTERS:,} characters")
    reader = _Reader(text.replace("\r\n", "\n").replace("\r", "\n"), own_features)
    result = reader.statements()
    expression = reader.read(result)
    names = tuple(reader.names)
    parameters = tuple(name for name in names if name.startswith("p_"))
    if not parameters:
        raise FormulaError("the formula has nothing to fit; add a parameter such as p_cost")
    features = tuple(name for name in names if name.startswith("f_"))
    sharpnesses = frozenset(reader.sharpnesses)
    terms: dict[str, Expression] = {}
    for label, term in reader.terms(result):
        terms[label] = Sum((terms[label], term)) if label in terms else term
    return Formula(reader.text, expression, features, parameters, terms, sharpnesses)


def _addends(node: ast.expr) -> list[tuple[int, ast.expr]]:
    """With their signs. A long sum is a deep tree, so this does not recurse."""
    found = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        found.append((1 if isinstance(node.op, ast.Add) else -1, node.right))
        node = node.left
    return [(1, node), *reversed(found)]


def _signed(sign: int, expression: Expression) -> Expression:
    return expression if sign > 0 else Product((-1, expression))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Each statement. One goes on inside brackets, and over a line break beside an operator."""
    start = depth = 0
    for mark in re.finditer(r"[();\n]", text):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        before, after = text[start : mark.start()].rstrip(), text[mark.end() :].lstrip()
        goes_on = depth > 0 or before.endswith((*_OPERATORS, "=")) or after.startswith(_OPERATORS)
        if mark[0] == ";" or (mark[0] == "\n" and not goes_on):
            if before:
                yield start, mark.start()
            start = mark.end()
    if text[start:].strip():
        yield start, len(text)


class _Reader:
    def __init__(self, text: str, own_features: Collection[str]) -> None:
        self.text, self.own_features = text, own_features
        self.definitions: dict[str, ast.expr] = {}
        self.names: dict[str, None] = {}
        self.sharpnesses: set[str] = set()
        self._nodes = 0

    def error(self, offset: int, cause: str) -> FormulaError:
        lines = self.text[:offset].split("\n")
        line = f"line {len(lines)}, " if "\n" in self.text.strip() else ""
        return FormulaError(f"in the formula at {line}column {len(lines[-1]) + 1}: {cause}")

    def statements(self) -> ast.expr:
        """Keeps the definitions, and returns the last statement."""
        code = re.sub(r"#.*|\\(?=\n)|[^\S\n]", lambda found: " " * len(found[0]), self.text)
        if odd := re.search(r"[^\n -~]", code):
            raise self.error(odd.start(), f"{odd[0]!r} is not allowed; write plain ASCII")
        if not (spans := list(_spans(code))):
            raise FormulaError("the formula is empty; write one such as p_launch + p_a * f_...")
        for span in spans:
            named = _DEFINITION.match(code, *span)
            tree = self._tree(code, named.end() if named else span[0], span[1])
            if span == spans[-1]:
                break
            if not named:
                raise self.error(
                    tree.col_offset, "only the last line gives the time; join this one to it with +"
                )
            name = named[1]
            if name.startswith(("p_", "f_")) or name in _ARGUMENTS or name in self.definitions:
                raise self.error(
                    named.start(1), f"'{name}' is taken; define a new name without p_ or f_"
                )
            self.definitions[name] = tree
        return tree

    def _tree(self, code: str, start: int, end: int) -> ast.expr:
        """Parsed as one line, on which each node's column is its offset in the whole text."""
        line = code[start:end].replace("\n", " ")
        start += len(line) - len(line.lstrip())
        try:
            tree = ast.parse(line.strip(), mode="eval").body
        except SyntaxError as error:
            raise self.error(start + (error.offset or len(line)) - 1, error.msg) from None
        except (RecursionError, MemoryError):
            raise self.error(start, "it is nested too deeply") from None
        for node in ast.walk(tree):
            if isinstance(node, ast.expr):
                node.col_offset += start
            if isinstance(node, ast.Name):
                self._check_name(node)
        return tree

    def _check_name(self, node: ast.Name) -> None:
        name = node.id
        if name.startswith("p_") or name in (*self.definitions, *_ARGUMENTS, *self.own_features):
            return
        known = [*self.definitions, *_ARGUMENTS, *self.own_features]
        if name.startswith("f_"):
            try:
                parse_feature(name)
                return
            except FeatureError as error:
                cause, known = f"in {name}, {error.problem}", list(self.own_features)
                closest = difflib.get_close_matches(name, [*known, error.nearest or ""], 1)
                if error.nearest and closest in ([], [error.nearest]):
                    cause += f"; did you mean '{error.nearest}'?"
                    raise self.error(node.col_offset + error.offset, cause) from None
        else:
            cause = f"unknown name '{name}': parameters start with p_, and features with f_"
            known += re.findall(r"\b[pf]_\w+", self.text)
        if nearest := difflib.get_close_matches(name, known, 1):
            cause = f"unknown name '{name}'; did you mean '{nearest[0]}'?"
        raise self.error(node.col_offset, cause)

    def read(self, node: ast.expr, depth: int = 0) -> Expression:
        self._nodes = self._nodes + 1 if depth else 0
        if self._nodes > _MOST_NODES or depth > _MOST_DEPTH:
            raise self.error(node.col_offset, "written out, it is too large or nested too deeply")
        depth += 1
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                if abs(value) > 1e300 or math.isnan(value):
                    raise self.error(node.col_offset, "the number is too large")
                return float(value)
            case ast.Name(name) if name in self.definitions:
                return self.read(self.definitions[name], depth)
            case ast.Name(name) if name not in _ARGUMENTS:
                self.names[name] = None
                return Variable(name)
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return _signed(1 if isinstance(sign, ast.UAdd) else -1, self.read(operand, depth))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return Sum(tuple(_signed(s, self.read(n, depth)) for s, n in _addends(node)))
            case ast.BinOp(left, ast.Mult(), right):
                return Product((self.read(left, depth), self.read(right, depth)))
            case ast.BinOp(left, ast.Div(), right):
                return Quotient(self.read(left, depth), self.read(right, depth))
            case ast.BinOp(left, ast.Pow(), right):
                return Power(self.read(left, depth), self.read(right, depth))
            case ast.Call(ast.Name(name), given, []) if name in _ARGUMENTS:
                if len(given) not in _ARGUMENTS[name]:
                    wanted = "2 or 3 arguments" if name == "smooth_max" else "1 argument"
                    raise self.error(node.col_offset, f"{name} takes {wanted}")
                arguments = [self.read(each, depth) for each in given]
                arguments += [_SHARPNESS] * (len(arguments) == 2)
                if len(arguments) == 3 and isinstance(arguments[2], Variable):
                    self.sharpnesses.add(arguments[2].name)
                return Call(Variable(name), tuple(arguments))
        raise self.error(
            node.col_offset,
            "a formula holds only numbers, names, + - * / ** and calls of " + ", ".join(_ARGUMENTS),
        )

    def terms(self, node: ast.expr, sign: int = 1) -> Iterator[tuple[str, Expression]]:
        """A smooth maximum gives the terms of both sides in full, less what their overlap hides."""
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                for inner, addend in _addends(node):
                    yield from self.terms(addend, sign * inner)
            case ast.Name(name) if name in self.definitions:
                parts = list(self.terms(self.definitions[name], sign))
                yield from parts if len(parts) > 1 else [(name, parts[0][1])]
            case ast.Call(ast.Name("smooth_max"), [first, second, *_]):
                yield from self.terms(first, sign)
                yield from self.terms(second, sign)
                whole = self.read(node)
                sides = (_signed(-1, side) for side in whole.parameters[:2])
                yield OVERLAP, _signed(sign, Sum((whole, *sides)))
            case _:
                yield ast.unparse(node), _signed(sign, self.read(node))

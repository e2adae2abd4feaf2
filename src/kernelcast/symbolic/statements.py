"""The operations and memory accesses in one loopy instruction, and the conditions on each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import loopy as lp
import pymbolic.primitives as p
from loopy.symbolic import LinearSubscript, TypeAnnotation, TypeCast, get_dependencies
from loopy.type_inference import TypeReader

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.features import FUNCTIONS

Conditions: TypeAlias = tuple[Any, ...]

_FUNCTION_OPS = {
    **{name: name for name in FUNCTIONS},
    **dict.fromkeys(("max", "min", "fmax", "fmin"), "maxmin"),
    **{"fabs": "abs", "fma": "madd", "mad": "madd", "pow": "pow"},
}
_NODE_OPS = (
    ((p.Quotient, p.FloorDiv, p.Remainder), "div", ("numerator", "denominator")),
    ((p.LeftShift, p.RightShift), "shift", ("shiftee", "shift")),
    ((p.BitwiseNot,), "bitwise", ("child",)),
    ((p.Power,), "pow", ("base", "exponent")),
)


@dataclass(frozen=True)
class LoopyOperation:
    dtype: str
    op: str
    conditions: Conditions


@dataclass(frozen=True)
class LoopyAccess:
    array: str
    space: str
    direction: str
    index: tuple[Any, ...]
    flat: bool
    """The index is an offset into the array's storage, as in `a[[i]]`."""
    tags: tuple[str, ...]
    conditions: Conditions


Events: TypeAlias = Iterator[LoopyOperation | LoopyAccess]


class StatementReader:
    def __init__(self, kernel: Any, callables: Any) -> None:
        self._kernel = kernel
        self._type_of = TypeReader(kernel, callables)
        self._indices = set(kernel.all_inames()) | {
            arg.name
            for arg in kernel.args
            if isinstance(arg, lp.ValueArg) and arg.dtype.is_integral()
        }

    def events(self, instruction: Any) -> Events:
        if isinstance(instruction, (lp.NoOpInstruction, lp.BarrierInstruction)):
            return
        if not isinstance(instruction, lp.MultiAssignmentBase):
            raise KernelcastError(
                f"Instruction {instruction.id!r} is C source, which cannot be counted. "
                "Write it as loopy assignments."
            )
        guards = tuple(sorted(instruction.predicates, key=str))
        # Conditions on indices are tested first. The order of the others is the compiler's.
        plain = tuple(guard for guard in guards if get_dependencies(guard) <= self._indices)
        on_data = tuple(guard for guard in guards if guard not in plain)
        for guard in on_data:
            unordered = tuple(p.LogicalOr((g, p.LogicalNot(g))) for g in on_data if g != guard)
            yield from self._read(guard, plain + unordered)
        yield from self._read(instruction.expression, guards)
        for target in instruction.assignees:
            yield from self._access(target, "store", guards)

    def _read(self, node: Any, when: Conditions) -> Events:
        if isinstance(node, tuple):
            for child in node:
                yield from self._read(child, when)
        elif isinstance(node, (p.Variable, p.Subscript, LinearSubscript, p.Lookup)):
            yield from self._access(node, "load", when)
        elif not isinstance(node, p.ExpressionNode) or self._is_free(node):
            return
        elif isinstance(node, p.Sum):
            yield from self._sum(node, when)
        elif isinstance(node, p.Product):
            yield from self._chain("mul", _factors(node), when)
        elif isinstance(node, (p.Min, p.Max)):
            yield from self._chain("maxmin", node.children, when)
        elif isinstance(node, (p.BitwiseAnd, p.BitwiseOr, p.BitwiseXor)):
            yield from self._chain("bitwise", node.children, when)
        elif isinstance(node, p.If):
            yield from self._read(node.condition, when)
            yield from self._read(node.then, (*when, node.condition))
            yield from self._read(node.else_, (*when, p.LogicalNot(node.condition)))
        elif isinstance(node, (p.LogicalAnd, p.LogicalOr)):
            for child in node.children:
                yield from self._read(child, when)
                when = (*when, child if isinstance(node, p.LogicalAnd) else p.LogicalNot(child))
        elif isinstance(node, p.Comparison):
            yield from self._read((node.left, node.right), when)
        elif isinstance(node, (p.LogicalNot, p.CommonSubexpression, TypeCast, TypeAnnotation)):
            yield from self._read(node.child, when)
        elif isinstance(node, p.Call):
            yield from self._call(node, when)
        else:
            yield from self._single(node, when)

    def _single(self, node: Any, when: Conditions) -> Events:
        for types, op, fields in _NODE_OPS:
            if isinstance(node, types):
                square = op == "pow" and node.exponent == 2
                yield LoopyOperation(self._dtype(node), "mul" if square else op, when)
                yield from self._read(tuple(getattr(node, name) for name in fields), when)
                return
        raise KernelcastError(f"The expression {node} cannot be counted. Write it another way.")

    def _call(self, node: Any, when: Conditions) -> Events:
        name = str(node.function.name)
        stem, _, suffix = name.rpartition("_")
        name = stem if suffix.isdigit() else name
        if name != "make_tuple":
            result = self._type_of(node, return_tuple=True, return_dtype_set=True)
            dtype = result[0][0].numpy_dtype.name if result and result[0] else "void"
            yield LoopyOperation(dtype, _FUNCTION_OPS.get(name, "func"), when)
        yield from self._read(tuple(node.parameters), when)

    def _sum(self, node: Any, when: Conditions) -> Events:
        """Left to right, as C adds. Each addition absorbs one product of its own type."""
        terms = node.children
        fused = set()
        for index in range(1, len(terms)):
            partial = p.Sum(terms[: index + 1])
            if self._is_free(partial):
                continue
            dtype = self._dtype(partial)
            candidates = (1, 0) if index == 1 else (index,)
            product = next((k for k in candidates if self._is_product(terms[k], dtype)), None)
            fused.add(product)
            yield LoopyOperation(dtype, "add" if product is None else "madd", when)
        for index, term in enumerate(terms):
            if index in fused:
                *first, last = _factors(term)
                yield from self._chain("mul", tuple(first), when)
                yield from self._read(last, when)
            else:
                yield from self._read(term, when)

    def _is_product(self, node: Any, dtype: str) -> bool:
        return len(_factors(node)) > 1 and not self._is_free(node) and self._dtype(node) == dtype

    def _chain(self, op: str, operands: tuple[Any, ...], when: Conditions) -> Events:
        for count in range(2, len(operands) + 1):
            if not self._is_free(partial := p.Product(operands[:count])):
                yield LoopyOperation(self._dtype(partial), op, when)
        yield from self._read(operands, when)

    def _access(self, node: Any, direction: str, when: Conditions) -> Events:
        while isinstance(node, p.Lookup):
            node = node.aggregate
        variable, index = node, ()
        if not isinstance(node, p.Variable):
            variable = node.aggregate
            index = node.index if isinstance(node.index, tuple) else (node.index,)
        # An index can hold loads, which count, but its arithmetic does not.
        yield from (each for each in self._read(index, when) if isinstance(each, LoopyAccess))
        if space := self._space(variable.name):
            flat, tags = isinstance(node, LinearSubscript), tag_names(variable)
            yield LoopyAccess(variable.name, space, direction, index, flat, tags, when)

    def _space(self, name: str) -> str | None:
        variable = self._kernel.temporary_variables.get(name) or self._kernel.arg_dict.get(name)
        if variable is None or isinstance(variable, lp.ValueArg):
            return None
        space = getattr(variable, "address_space", lp.AddressSpace.GLOBAL)
        return {lp.AddressSpace.GLOBAL: "global", lp.AddressSpace.LOCAL: "local"}.get(space)

    def _is_free(self, node: Any) -> bool:
        """Constants, which the compiler folds, and integer arithmetic on indices and sizes."""
        names = get_dependencies(node)
        return not names or (names <= self._indices and self._type_of(node).is_integral())

    def _dtype(self, node: Any) -> str:
        return str(self._type_of(node).numpy_dtype.name)


def tag_names(variable: Any) -> tuple[str, ...]:
    return tuple(sorted(str(getattr(tag, "value", tag)) for tag in getattr(variable, "tags", ())))


def _factors(node: Any) -> tuple[Any, ...]:
    """Without changes of sign, which cost nothing."""
    if not isinstance(node, p.Product):
        return (node,)
    kept = tuple(c for c in node.children if isinstance(c, p.ExpressionNode) or c not in (1, -1))
    return _factors(kept[0]) if len(kept) == 1 else kept

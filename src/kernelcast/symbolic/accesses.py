"""Finds a kernel's loads and stores, for work removal."""

import functools
from dataclasses import dataclass
from typing import Any

import loopy as lp
from loopy.preprocess import find_temporary_address_space
from loopy.symbolic import WalkMapper
from pymbolic.primitives import LogicalNot

from kernelcast.symbolic.records import LoopyKernel
from kernelcast.symbolic.statements import tag_names


@dataclass(frozen=True)
class Access:
    """One load or store of global or local memory, as the kernel writes it."""

    array: str
    tags: frozenset[str]
    is_store: bool
    is_local: bool
    statement: str
    inames: frozenset[str]
    conditions: frozenset[Any]
    expression: Any

    @property
    def names(self) -> frozenset[str]:
        return self.tags | {self.array}


@functools.lru_cache(maxsize=16)
def prepared(kernel: LoopyKernel) -> LoopyKernel:
    """With substitution rules expanded, and types and address spaces known."""
    unit = lp.infer_unknown_types(lp.expand_subst(kernel), expect_completion=True)
    return unit.with_kernel(find_temporary_address_space(unit.default_entrypoint))


def accesses(unit: LoopyKernel) -> list[Access]:
    """The accesses that `remove_work` can keep."""
    kernel, found = prepared(unit).default_entrypoint, []
    spaces = {arg.name: arg.address_space for arg in kernel.args if isinstance(arg, lp.ArrayArg)}
    spaces |= {name: each.address_space for name, each in kernel.temporary_variables.items()}
    for statement in kernel.instructions:
        if not isinstance(statement, lp.MultiAssignmentBase):
            continue
        loads = _subscripts(statement.expression, statement.within_inames)
        stores = _subscripts(statement.assignees, statement.within_inames)
        for is_store, places in ((False, loads), (True, stores)):
            for node, inames, conditions in places:
                variable = node.aggregate
                space = spaces.get(variable.name, lp.AddressSpace.PRIVATE)
                if space != lp.AddressSpace.PRIVATE:
                    tags = frozenset(tag_names(variable))
                    is_local = space == lp.AddressSpace.LOCAL
                    where = (statement.id, inames, conditions | statement.predicates)
                    found.append(Access(variable.name, tags, is_store, is_local, *where, node))
    return found


def _subscripts(expression: Any, inames: frozenset[str]) -> list[tuple[Any, Any, Any]]:
    """The outermost subscripts, each with the loops and the conditions around it."""
    found = []

    class Finder(WalkMapper):  # type: ignore[misc]
        def map_subscript(self, expr: Any, loops: Any, conditions: Any) -> None:
            found.append((expr, loops, conditions))

        def map_reduction(self, expr: Any, loops: Any, conditions: Any) -> None:
            self.rec(expr.expr, loops | frozenset(expr.inames), conditions)

        def map_if(self, expr: Any, loops: Any, conditions: Any) -> None:
            self.rec(expr.condition, loops, conditions)
            self.rec(expr.then, loops, conditions | {expr.condition})
            self.rec(expr.else_, loops, conditions | {LogicalNot(expr.condition)})

    Finder()(expression, inames, frozenset())
    return found

"""Work removal: a kernel stripped down to chosen accesses, so that they are priced in place."""

import difflib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.extra import require_loopy
from kernelcast.symbolic.records import LoopyKernel

SINK = "sink"
"""The tag of the store that keeps a stripped kernel's loads alive."""
PADDINGS: dict[str, Callable[[Any], Any]] = {
    "add": lambda total: total + 0.001,
    "madd": lambda total: total * 0.999 + 0.001,
}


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


def accesses(kernel: LoopyKernel) -> list[Access]:
    """The accesses that `remove_work` can keep."""
    return list(_accesses(_prepared(kernel).default_entrypoint))


def remove_work(
    kernel: LoopyKernel,
    keep: Iterable[str] | str | None = None,
    remove: Iterable[str] | str | None = None,
    padding: Sequence[str] = (),
) -> LoopyKernel:
    """The same loops and launch, with only some accesses, named by array or by tag (`a$tag[i]`).

    By default every global access stays, less those in `remove`. Arithmetic and local memory go;
    a local array in `keep` stays with its barriers. Loads are summed into a private value, which
    the stores write. If no global store stays, each work-item stores it once, tagged `sink`.

    The sum is not free. `padding` lists further operations on it, `add` or `madd`, after each
    statement's loads, so that a fit can tell their price from that of the loads.
    """
    if keep is not None and remove is not None:
        raise KernelcastError("give keep or remove, not both")
    found = accesses(kernel)
    if keep is None:
        gone = _checked(remove or (), found)
        kept = [each for each in found if not each.is_local and not each.names & gone]
    else:
        names = _checked(keep, found)
        # Without its stores, a local array's loads are undefined and a compiler drops them.
        names |= {each.array for each in found if each.is_local and each.names & names}
        kept = [each for each in found if each.names & names]
    if not kept:
        raise KernelcastError("no access is left; keep at least one")
    return strip(kernel, kept, padding)


@functools.lru_cache(maxsize=16)
def _prepared(kernel: LoopyKernel) -> LoopyKernel:
    from loopy.preprocess import find_temporary_address_space

    lp = require_loopy()
    unit = lp.infer_unknown_types(lp.expand_subst(kernel), expect_completion=True)
    return unit.with_kernel(find_temporary_address_space(unit.default_entrypoint))


def _checked(names: Iterable[str] | str, found: list[Access]) -> set[str]:
    wanted = {names} if isinstance(names, str) else set(names)
    known = sorted({name for each in found for name in each.names})
    for name in sorted(wanted.difference(known)):
        near = difflib.get_close_matches(name, known, 1)
        fix = f"did you mean '{near[0]}'?" if near else f"it has {', '.join(known) or 'none'}"
        raise KernelcastError(f"the kernel accesses no array or tag {name!r}; {fix}")
    return wanted


def _accesses(kernel: Any) -> Iterator[Access]:
    lp = require_loopy()
    spaces = {arg.name: arg.address_space for arg in kernel.args if isinstance(arg, lp.ArrayArg)}
    spaces |= {name: each.address_space for name, each in kernel.temporary_variables.items()}
    for statement in kernel.instructions:
        if not isinstance(statement, lp.MultiAssignmentBase):
            continue
        loads = _subscripts(statement.expression, statement.within_inames)
        stores = _subscripts(statement.assignees, statement.within_inames)
        for is_store, places in ((False, loads), (True, stores)):
            for expression, inames, conditions in places:
                variable = expression.aggregate
                space = spaces.get(variable.name, lp.AddressSpace.PRIVATE)
                if space != lp.AddressSpace.PRIVATE:
                    tags = frozenset(_tag_name(tag) for tag in getattr(variable, "tags", ()))
                    is_local = space == lp.AddressSpace.LOCAL
                    where = (statement.id, inames, conditions | statement.predicates)
                    yield Access(variable.name, tags, is_store, is_local, *where, expression)


def _tag_name(tag: Any) -> str:
    return str(getattr(tag, "value", tag))


def _subscripts(expression: Any, inames: frozenset[str]) -> list[tuple[Any, Any, Any]]:
    """The outermost subscripts, each with the loops and the conditions around it."""
    from loopy.symbolic import WalkMapper
    from pymbolic.primitives import LogicalNot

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


def strip(whole: LoopyKernel, kept: Sequence[Access], padding: Sequence[str] = ()) -> LoopyKernel:
    """`remove_work`, for some of what `accesses` gives."""
    from pymbolic.primitives import Sum, Variable

    if unknown := [name for name in padding if name not in PADDINGS]:
        raise KernelcastError(f"there is no padding {unknown[0]!r}; use {' or '.join(PADDINGS)}")
    lp, unit = require_loopy(), _prepared(whole)
    kernel = unit.default_entrypoint
    fresh, fresh_id = kernel.get_var_name_generator(), kernel.get_instruction_id_generator()
    total = Variable(fresh("kept_total"))
    dtype = np.result_type(*(kernel.get_var_descriptor(each.array).dtype.dtype for each in kept))
    domains, axes, extents = _grid(unit, fresh)
    start = lp.Assignment(total, 0, id=fresh_id("start"), within_inames=frozenset(axes))

    made: dict[str, list[Any]] = {}
    for statement in kernel.instructions:
        own = [each for each in kept if each.statement == statement.id]
        loads: dict[tuple[Any, Any], list[Any]] = {}
        for each in own:
            if not each.is_store:
                loads.setdefault((each.inames, each.conditions), []).append(each.expression)
        steps = [
            (total, value, *where)
            for where, terms in loads.items()
            for value in (Sum((total, *terms)), *(PADDINGS[name](total) for name in padding))
        ]
        steps += [
            (each.expression, total, each.inames, each.conditions) for each in own if each.is_store
        ]
        made[statement.id] = [
            lp.Assignment(
                target, value, fresh_id("kept"), within_inames=inames, predicates=conditions
            )
            for target, value, inames, conditions in steps
        ]
        if isinstance(statement, lp.BarrierInstruction) and any(each.is_local for each in kept):
            made[statement.id] = [statement.copy(no_sync_with=frozenset())]

    statements, earlier = [start], kernel.recursive_insn_dep_map()
    for name, steps in made.items():
        after = {start.id, *(each.id for other in earlier[name] for each in made[other])}
        for step in steps:
            statements.append(step.copy(depends_on=frozenset(after), depends_on_is_final=True))
            after.add(step.id)

    arguments = list(kernel.args)
    if not any(each.is_store and not each.is_local for each in kept):
        sink = lp.TaggedVariable(fresh(SINK), frozenset({lp.LegacyStringInstructionTag(SINK)}))
        arguments.append(lp.GlobalArg(sink.name, dtype, shape=extents or (1,), order="C"))
        place = sink[tuple(map(Variable, axes)) or (0,)]
        last = lp.Assignment(place, total, fresh_id(SINK), within_inames=frozenset(axes))
        statements.append(last.copy(depends_on=frozenset(each.id for each in statements)))

    used = {name for each in statements for name in each.dependency_names()}
    written = {name for each in statements for name in each.assignee_var_names()}
    temporaries = {name: each for name, each in kernel.temporary_variables.items() if name in used}
    if needed := sorted(temporaries.keys() - written - {each.array for each in kept}):
        raise KernelcastError(
            f"a kept access needs the computed value '{needed[0]}', which work removal drops; "
            "write its index or condition in terms of loop indices, or remove that access"
        )
    temporaries[total.name] = lp.TemporaryVariable(total.name, dtype, (), lp.AddressSpace.PRIVATE)
    stripped = kernel.copy(
        domains=[*kernel.domains, *domains],
        instructions=statements,
        args=[
            each.copy(is_input=True, is_output=each.name in written)
            if isinstance(each, lp.ArrayArg)
            else each
            for each in arguments
            if each.name in used or not isinstance(each, lp.ArrayArg)
        ],
        temporary_variables=temporaries,
    )
    result = lp.tag_inames(unit.with_kernel(stripped), axes)
    # The order of the additions into the total does not matter.
    result = lp.set_options(result, enforce_variable_access_ordered="no_check")
    return lp.remove_unused_inames(result)


def _grid(unit: LoopyKernel, fresh: Any) -> tuple[list[Any], dict[str, str], tuple[Any, ...]]:
    """New loops over the whole launch: their domains, tags and extents, the slowest first."""
    import islpy as isl
    from loopy.symbolic import pw_aff_to_expr

    groups, items = unit.default_entrypoint.get_grid_size_upper_bounds(unit.callables_table)
    domains, axes, extents = [], {}, []
    for kind, sizes in (("g", groups), ("l", items)):
        for axis, size in reversed(list(enumerate(sizes))):
            iname = fresh(f"whole_{kind}{axis}")
            bound = size.get_pieces()[0][1] if size.n_piece() == 1 else None
            if bound is None:
                raise KernelcastError(
                    f"the launch's size along {kind}.{axis} has several cases; "
                    "narrow the sizes with loopy.assume"
                )
            bound = bound.add_dims(isl.dim_type.in_, 1)
            bound = bound.set_dim_name(isl.dim_type.in_, 0, iname)
            index = isl.Aff.var_on_domain(bound.get_domain_space(), isl.dim_type.set, 0)
            domains.append(index.ge_basic_set(index * 0) & index.lt_basic_set(bound))
            axes[iname] = f"{kind}.{axis}"
            extents.append(pw_aff_to_expr(size, int_ok=True))
    return domains, axes, tuple(extents)

"""Work removal: a kernel stripped down to chosen accesses, so that they are priced in place."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import islpy as isl
import loopy as lp
import numpy as np
from loopy.kernel.data import HardwareConcurrentTag
from loopy.symbolic import IdentityMapper, pw_aff_to_expr
from pymbolic.primitives import Sum, Variable

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.accesses import Access, accesses, prepared
from kernelcast.symbolic.records import LoopyKernel

SINK = "sink"
"""The tag of the store that keeps a stripped kernel's loads alive."""
_TOTAL = "kept_total"
PADDINGS: dict[str, Callable[[Any], Any]] = {
    "add": lambda total: total + 0.0078125,
    "madd": lambda total: total * 0.9921875 + 0.0078125,
}


def remove_work(
    kernel: LoopyKernel,
    keep: Iterable[str] | str | None = None,
    remove: Iterable[str] | str | None = None,
    padding: Sequence[str] = (),
    barriers: bool = False,
) -> LoopyKernel:
    """The same loops and launch, with only some accesses, named by array or by tag (`a$tag[i]`).

    By default every global access stays, less those in `remove`. Arithmetic and local memory go;
    a local array in `keep` stays with its barriers. Loads are summed into a private value, which
    the stores write. If no global store stays, each work-item stores it once, tagged `sink`.

    The sum is not free. `padding` lists further operations on it, `add` or `madd`, after each
    statement's loads, so that a fit can tell their price from that of the loads. With
    `barriers`, a barrier follows each dropped fetch to local memory, so that work-items still
    reach the accesses in the same order.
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
    return strip(kernel, kept, padding, barriers)


def _checked(names: Iterable[str] | str, found: list[Access]) -> set[str]:
    wanted = {names} if isinstance(names, str) else set(names)
    known = sorted({name for each in found for name in each.names})
    for name in sorted(wanted.difference(known)):
        near = difflib.get_close_matches(name, known, 1)
        fix = f"did you mean '{near[0]}'?" if near else f"it has {', '.join(known) or 'none'}"
        raise KernelcastError(f"the kernel accesses no array or tag {name!r}; {fix}")
    return wanted


def strip(
    whole: LoopyKernel, kept: Sequence[Access], padding: Sequence[str] = (), barriers: bool = False
) -> LoopyKernel:
    """`remove_work`, for some of what `accesses` gives."""
    if unknown := [name for name in padding if name not in PADDINGS]:
        raise KernelcastError(f"there is no padding {unknown[0]!r}; use {' or '.join(PADDINGS)}")
    unit = prepared(whole)
    kernel = unit.default_entrypoint
    fresh_id = kernel.get_instruction_id_generator()
    total = Variable(kernel.get_var_name_generator()(_TOTAL))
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
        if isinstance(statement, lp.BarrierInstruction) and (
            barriers or any(each.is_local for each in kept)
        ):
            made[statement.id] = [statement.copy(no_sync_with=frozenset())]

    local = [each for each in accesses(whole) if barriers and each.is_local and each not in kept]
    for store in (each for each in local if each.is_store):
        readers = [each.inames for each in local if each.array == store.array and not each.is_store]
        shared = store.inames.intersection(*readers)
        loops = frozenset(
            n for n in shared if not kernel.iname_tags_of_type(n, HardwareConcurrentTag)
        )
        barrier = lp.BarrierInstruction(
            fresh_id("kept"), within_inames=loops, synchronization_kind="local", mem_kind="local"
        )
        made[store.statement].append(barrier)
    return _assembled(unit, made, kept, {total.name: _dtype(kernel, kept or accesses(whole))})


def remove_global_loads(kernel: LoopyKernel) -> LoopyKernel:
    """The other half of `remove_work`: arithmetic, local memory, barriers and stores stay.

    A private value stands for each global load.
    """
    unit, found = prepared(kernel), accesses(kernel)
    inner = unit.default_entrypoint
    fresh, fresh_id = inner.get_var_name_generator(), inner.get_instruction_id_generator()
    types = {each.array: _dtype(inner, [each]) for each in found if not each.is_local}
    fillers = {
        dtype: Variable(fresh("filler"))
        for dtype in dict.fromkeys(types.values())
        if dtype.kind not in "iu"
    }

    class Filling(IdentityMapper):  # type: ignore[misc]
        def map_subscript(self, expr: Any) -> Any:
            if (dtype := types.get(expr.aggregate.name)) is None:
                return super().map_subscript(expr)
            return fillers.get(dtype, 0)  # an integer may serve as an index

    made: dict[str, list[Any]] = {}
    for statement in inner.instructions:
        step = statement.with_transformed_expressions(Filling(), assignee_f=lambda place: place)
        made[step.id] = [step.copy(no_sync_with=frozenset())]
        if isinstance(step, lp.Assignment) and step.assignee_name in types:
            # The fillers change, so that a compiler cannot reuse one result for the next.
            where = {"within_inames": step.within_inames, "predicates": step.predicates}
            made[step.id] += [
                lp.Assignment(each, each + 1, fresh_id("kept"), **where)
                for each in fillers.values()
            ]
    values = {fresh(_TOTAL): _dtype(inner, found)} | {x.name: kind for kind, x in fillers.items()}
    return _assembled(unit, made, [each for each in found if each.is_store], values)


def _dtype(kernel: Any, some: Sequence[Access]) -> np.dtype[Any]:
    types = [kernel.get_var_descriptor(each.array).dtype.numpy_dtype for each in some]
    return np.result_type(*([each for each in types if each.kind in "fc"] or types or ["f4"]))


def _assembled(
    unit: LoopyKernel, made: dict[str, list[Any]], kept: Sequence[Access], values: dict[str, Any]
) -> LoopyKernel:
    """`made` has what replaces each statement. `values` are new private ones, the total first."""
    kernel = unit.default_entrypoint
    fresh, fresh_id = kernel.get_var_name_generator(), kernel.get_instruction_id_generator()
    domains, axes, extents = _grid(unit, fresh)
    [(total, dtype), *fillers] = [(Variable(name), dtype) for name, dtype in values.items()]
    # It varies along every axis, or a compiler would share results between work-items.
    seed = sum(map(Variable, axes))
    starts = [
        lp.Assignment(name, value, fresh_id("start"), within_inames=frozenset(axes))
        for name, value in ((total, 0), *((x, seed) for x, _ in fillers))
    ]
    statements, earlier = list(starts), kernel.recursive_insn_dep_map()
    for name, steps in made.items():
        after = {each.id for each in starts}
        after |= {each.id for other in earlier[name] for each in made[other]}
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
    temporaries = {
        name: each for name, each in kernel.temporary_variables.items() if name in used | written
    }
    given = {name for name, each in temporaries.items() if each.initializer is not None}
    if needed := sorted(temporaries.keys() - written - given):
        raise KernelcastError(
            f"a kept access needs the computed value '{needed[0]}', which work removal drops; "
            "write its index or condition in terms of loop indices, or remove that access"
        )
    for name, kind in values.items():
        temporaries[name] = lp.TemporaryVariable(name, kind, (), lp.AddressSpace.PRIVATE)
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
    groups, items = unit.default_entrypoint.get_grid_size_upper_bounds(unit.callables_table)
    domains, axes, extents = [], {}, []
    for kind, sizes in (("g", groups), ("l", items)):
        for axis, size in reversed(list(enumerate(sizes))):
            iname = fresh(f"whole_{kind}{axis}")
            if size.n_piece() != 1:
                raise KernelcastError(
                    f"the launch's size along {kind}.{axis} has several cases; "
                    "narrow the sizes with loopy.assume"
                )
            bound = size.get_pieces()[0][1].add_dims(isl.dim_type.in_, 1)
            bound = bound.set_dim_name(isl.dim_type.in_, 0, iname)
            index = isl.Aff.var_on_domain(bound.get_domain_space(), isl.dim_type.set, 0)
            domains.append(index.ge_basic_set(index * 0) & index.lt_basic_set(bound))
            axes[iname] = f"{kind}.{axis}"
            extents.append(pw_aff_to_expr(size, int_ok=True))
    return domains, axes, tuple(extents)

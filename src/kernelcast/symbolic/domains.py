"""isl sets of a loopy kernel: who runs a statement, and which elements it touches."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import islpy as isl
import pymbolic.primitives as p
from loopy.diagnostic import ExpressionToAffineConversionError
from loopy.kernel.data import GroupInameTag, LocalInameTag
from loopy.kernel.tools import get_hw_axis_base_for_codegen
from loopy.symbolic import get_dependencies, guarded_pwaff_from_expr

from kernelcast.errors import KernelcastError

_SET, _PARAM = isl.dim_type.set, isl.dim_type.param
_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@dataclass(frozen=True)
class LoopyGrid:
    """One launch."""

    group_counts: tuple[Any, ...]
    """An `isl.PwAff` of the sizes for each axis."""
    local_size: tuple[int, ...]


def grid_of(kernel: Any, callables: Any, instruction_ids: Iterable[str]) -> LoopyGrid:
    ids = frozenset(instruction_ids)
    groups, local = kernel.get_grid_sizes_for_insn_ids(ids, callables) if ids else ((), ())
    extents = [_as_pwaff(size).max_val() for size in local]
    if not all(extent.is_int() for extent in extents):
        raise KernelcastError(
            "The size of a work-group depends on the kernel's sizes. Split the loop that is tagged "
            "as a local axis, or fix its length with loopy.fix_parameters."
        )
    return LoopyGrid(tuple(map(_as_pwaff, groups)), tuple(extent.to_python() for extent in extents))


def _as_pwaff(size: Any) -> Any:
    return isl.PwAff(f"{{ [({size})] }}") if isinstance(size, int) else size


def axis_inames(kernel: Any, inames: Iterable[str], local: bool) -> dict[int, str]:
    kind = LocalInameTag if local else GroupInameTag
    return {tag.axis: name for name in inames for tag in kernel.iname_tags_of_type(name, kind)}


def loop_domain(kernel: Any, inames: Iterable[str], context: Any) -> Any:
    """The values that these loops take together."""
    names = frozenset(inames)
    if not names:
        return isl.Set("{ [] }").intersect_params(context)
    domain = kernel.get_inames_domain(names)
    domain = isl.Set.from_basic_set(domain) if isinstance(domain, isl.BasicSet) else domain
    for kind in (_SET, _PARAM):
        for index, name in reversed(list(enumerate(domain.get_var_names(kind)))):
            if name not in names and name in kernel.all_inames():
                domain = domain.project_out(kind, index, 1)
    return domain.align_params(context.space).intersect_params(context)


def with_axis(points: Any, length: Any) -> Any:
    """Each point `length` times, along a new last dimension."""
    side = isl.Map.from_pw_aff(length.insert_domain(isl.Set("{ [] }").space)).range()
    below = side.apply(isl.Map("{ [n] -> [i] : 0 <= i < n }"))
    names, points = points.get_var_names(_SET), points.flat_product(below)
    for index, name in enumerate([*names, f"_axis{len(names)}"]):
        points = points.set_dim_name(_SET, index, name)
    return points


def work_items(
    kernel: Any, inames: frozenset[str], grid: LoopyGrid, context: Any
) -> tuple[Any, list[Any]]:
    """A statement's runs, and each local id as an `isl.PwAff` on them.

    A statement outside one of the launch's axes is repeated along it.
    """
    points = loop_domain(kernel, inames, context)
    groups, local = axis_inames(kernel, inames, False), axis_inames(kernel, inames, True)
    for axis, count in enumerate(grid.group_counts):
        if axis not in groups:
            points = with_axis(points, count)
    for axis, size in enumerate(grid.local_size):
        if axis not in local:
            points = with_axis(points, _as_pwaff(size))
            local[axis] = points.get_var_names(_SET)[-1]
    ids = []
    for axis in range(len(grid.local_size)):
        value = affine(points, p.Variable(local[axis]))
        if local[axis] in inames:
            first = isl.PwAff.from_aff(get_hw_axis_base_for_codegen(kernel, local[axis]))
            value = value.sub(first.project_domain_on_params().insert_domain(points.space))
        ids.append((local[axis], value))
    return points, ids


def affine(points: Any, expression: Any) -> Any:
    """The expression as an `isl.PwAff` on the set's space, or None if it is not one."""
    if not get_dependencies(expression) <= set(points.get_var_dict()):
        return None
    try:
        return guarded_pwaff_from_expr(points.space, expression, frozenset())
    except (ExpressionToAffineConversionError, NotImplementedError):
        return None


def restricted(points: Any, condition: Any, holds: bool = True) -> tuple[Any, bool]:
    """The points at which the condition may have that truth value, and whether it surely has."""
    if isinstance(condition, p.LogicalNot):
        return restricted(points, condition.child, not holds)
    if isinstance(condition, (p.LogicalAnd, p.LogicalOr)):
        parts = [restricted(points, child, holds) for child in condition.children]
        every = isinstance(condition, p.LogicalAnd) == holds
        joined = functools.reduce(
            isl.Set.intersect if every else isl.Set.union, (s for s, _ in parts)
        )
        return joined.coalesce(), all(exact for _, exact in parts)
    if not isinstance(condition, p.Comparison):
        condition = p.Comparison(condition, "!=", 0)
    left, right = affine(points, condition.left), affine(points, condition.right)
    if left is None or right is None:
        return points, False
    true = getattr(left, f"{_RELATIONS[condition.operator]}_set")(right)
    return (points.intersect(true) if holds else points.subtract(true)), True


def image(points: Any, values: Sequence[Any]) -> Any:
    """The tuples that the `isl.PwAff`s take on the points."""
    relation = isl.Map.from_domain(points)
    for value in values:
        relation = relation.flat_range_product(isl.Map.from_pw_aff(value))
    return relation.range()


def sub_groups(points: Any, ids: list[Any], grid: LoopyGrid, width: int) -> list[Any]:
    """Sets that together hold one point for each run by a sub-group with any active work-item."""
    local = {name for name, _ in ids}
    others = [affine(points, p.Variable(n)) for n in points.get_var_names(_SET) if n not in local]
    lanes = image(points, [*(value for _, value in ids), *others])
    names = [f"l{axis}" for axis in range(len(ids))]
    rest = [f"x{index}" for index in range(len(others))]

    def seen(kept: list[str], condition: str = "") -> Any:
        source, target = ", ".join(names + rest), ", ".join(kept + rest)
        return lanes.apply(isl.Map(f"{{ [{source}] -> [{target}] : {condition} }}"))

    if (box := _sub_group_box(grid.local_size, width)) is not None:
        return [seen([f"floor({name}/{side})" for name, side in zip(names, box, strict=True)])]
    # Sub-groups that straddle rows are taken one by one, each as a union of pieces of rows.
    row, parts = grid.local_size[0], []
    rows = list(itertools.product(*map(range, reversed(grid.local_size[1:]))))
    for start in range(0, math.prod(grid.local_size), width):
        pieces = []
        for index in range(start // row, min((start + width - 1) // row + 1, len(rows))):
            place = [f"{n} = {v}" for n, v in zip(names[:0:-1], rows[index], strict=True)]
            span = f"{start - index * row} <= l0 < {start + width - index * row}"
            pieces.append(seen([], " and ".join([span, *place])))
        parts.append(functools.reduce(isl.Set.union, pieces))
    return parts


def _sub_group_box(local_size: tuple[int, ...], width: int) -> list[int] | None:
    """The sides of a sub-group, if the sub-groups tile the work-group as boxes."""
    box = []
    for axis, size in enumerate(local_size):
        if size % width == 0 or math.prod(local_size[axis + 1 :]) == 1:
            box.append(width)
            width = 1
        elif width % size == 0:
            box.append(size)
            width //= size
        else:
            return None
    return box


def coordinates(points: Any, names: Iterable[str]) -> list[Any]:
    return [affine(points, p.Variable(name)) for name in names]


def is_product(points: Any, first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the two groups of dimensions vary independently."""
    left, right = coordinates(points, first), coordinates(points, second)
    product = image(points, left).flat_product(image(points, right))
    return bool(product.is_subset(image(points, left + right)))

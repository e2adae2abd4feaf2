"""The walk over a scheduled loopy kernel that collects its counts."""

import functools
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import islpy as isl
import loopy as lp
from loopy import schedule
from loopy.diagnostic import LoopyWarning
from loopy.kernel.function_interface import CallableKernel
from loopy.symbolic import get_dependencies

from kernelcast.errors import KernelcastError
from kernelcast.symbolic import domains
from kernelcast.symbolic.entries import CountEntry, Footprint, Ratio, Strides
from kernelcast.symbolic.evaluation import SizeSpace
from kernelcast.symbolic.lattice import PointCounter
from kernelcast.symbolic.polynomials import ONE, ZERO, Polynomial
from kernelcast.symbolic.records import LoopyKernel
from kernelcast.symbolic.statements import Conditions, LoopyAccess, LoopyOperation, StatementReader
from kernelcast.symbolic.strides import stride


@dataclass(frozen=True)
class _Runs:
    """Where a statement, or a branch of it, runs."""

    points: Any
    certain: bool
    """False under a condition on data: then it runs at no more than these points."""
    by_item: tuple[Polynomial, bool]
    by_sub_group: tuple[Polynomial, bool]


class Census:
    def __init__(self, unit: LoopyKernel, subgroup_size: int) -> None:
        self._kernel, self._callables = _scheduled(unit)
        self._width = subgroup_size
        self._sizes = sizes = _size_parameters(self._kernel)
        natural = isl.Set(
            f"[{', '.join(sizes)}] -> {{ : {' and '.join(f'{s} >= 0' for s in sizes)} }}"
        )
        assumed = isl.Set.from_basic_set(self._kernel.assumptions).params()
        assumed = assumed.project_out_except(sizes, [isl.dim_type.param])
        self._context = natural.intersect(assumed)
        self._counter = PointCounter(self._context)
        self._runs: dict[Any, _Runs] = {}
        self._touched: dict[tuple[str, str], list[Any]] = {}
        allowed, _ = PointCounter(natural).count(domains.loop_domain(None, (), self._context))
        self.name: str = self._kernel.name
        self.space = SizeSpace(sizes, allowed, str(assumed).partition(":")[2].strip(" }"))
        self.entries = _merged(self._walk())
        self.footprints = tuple(self._footprint(*key) for key in self._touched)

    def _walk(self) -> Iterator[CountEntry]:
        kernel, items = self._kernel, self._kernel.linearization
        reader = StatementReader(kernel, self._callables)
        loops: list[str] = []
        grid, ids = domains.LoopyGrid((), ()), frozenset[str]()
        for position, item in enumerate(items):
            if isinstance(item, schedule.EnterLoop):
                loops.append(item.iname)
            elif isinstance(item, schedule.LeaveLoop):
                loops.pop()
            elif isinstance(item, schedule.CallKernel):
                ids = schedule.get_insn_ids_for_block_at(items, position)
                grid = domains.grid_of(kernel, self._callables, ids)
                launches = domains.loop_domain(kernel, loops, self._context)
                groups = functools.reduce(domains.with_axis, grid.group_counts, launches)
                yield CountEntry(
                    "sync", "kernel", *self._counter.count(launches), op="kernel_launch"
                )
                yield CountEntry("thread_groups", "work-group", *self._counter.count(groups))
            elif isinstance(item, schedule.Barrier):
                yield self._barrier(item.synchronization_kind, loops, ids)
            elif isinstance(item, schedule.RunInstruction):
                instruction = kernel.id_to_insn[item.insn_id]
                for event, times in Counter(reader.events(instruction)).items():
                    entry = self._entry(event, instruction.within_inames, grid)
                    count, by_item = entry.count * times, entry.work_item_count * times
                    yield replace(entry, count=count, work_item_count=by_item)

    def _barrier(self, scope: str, loops: list[str], ids: frozenset[str]) -> CountEntry:
        kernel = self._kernel
        trips = domains.loop_domain(kernel, loops, self._context)
        count, exact = self._counter.count(trips)
        # Where the trips differ between work-groups, this counts those that any group makes.
        inside = [kernel.id_to_insn[each].within_inames for each in ids]
        for inames in {each for each in inside if loops and set(loops) <= each}:
            groups = list(domains.axis_inames(kernel, inames, local=False).values())
            joint = domains.loop_domain(kernel, [*loops, *groups], self._context)
            exact &= domains.is_product(joint, loops, groups)
        return CountEntry("sync", "work-item", count, exact, op=f"barrier_{scope}")

    def _entry(
        self, event: LoopyOperation | LoopyAccess, inames: frozenset[str], grid: domains.LoopyGrid
    ) -> CountEntry:
        runs = self._where(inames, event.conditions, grid)
        items, items_exact = runs.by_item
        count, exact = runs.by_sub_group
        entry = CountEntry("op", "sub-group", count, exact and runs.certain, work_item_count=items)
        if isinstance(event, LoopyOperation):
            return replace(entry, dtype=event.dtype, op=event.op)
        local_strides = self._strides(event, inames, len(grid.local_size), local=True)
        if event.space == "global" and (not local_strides or local_strides[0] != ZERO):
            exact = items_exact and runs.certain
            entry = replace(entry, granularity="work-item", count=items, exact=exact)
        index = [domains.affine(runs.points, each) for each in event.index]
        elements, afr = None, None
        if runs.certain and all(each is not None for each in index):
            elements = distinct = domains.image(runs.points, index)
            if event.space == "local":
                # Each work-group has a copy of its own.
                groups = domains.axis_inames(self._kernel, inames, local=False).values()
                copy = domains.coordinates(runs.points, groups)
                distinct = domains.image(runs.points, copy + index)
            footprint, footprint_exact = self._counter.count(distinct)
            if items_exact and footprint_exact:
                afr = Ratio(ONE, ONE) if items == footprint else Ratio(items, footprint)
        if event.space == "global":
            self._touched.setdefault((event.array, event.direction), []).append(elements)
        return replace(
            entry,
            kind="mem_access",
            dtype=self._dtype(event.array).name,
            space=event.space,
            direction=event.direction,
            array=event.array,
            tags=event.tags,
            local_strides=local_strides,
            group_strides=self._strides(event, inames, len(grid.group_counts), local=False),
            afr=afr,
        )

    def _strides(
        self, access: LoopyAccess, inames: frozenset[str], axes: int, local: bool
    ) -> Strides:
        by_axis = domains.axis_inames(self._kernel, inames, local)
        return tuple(stride(self._kernel, access, by_axis.get(k), self._sizes) for k in range(axes))

    def _where(
        self, inames: frozenset[str], conditions: Conditions, grid: domains.LoopyGrid
    ) -> _Runs:
        key = inames, conditions, str(grid)
        if key not in self._runs:
            points, ids = domains.work_items(self._kernel, inames, grid, self._context)
            certain = True
            for condition in conditions:
                points, known = domains.restricted(points, condition)
                certain &= known
            parts = [
                self._counter.count(s) for s in domains.sub_groups(points, ids, grid, self._width)
            ]
            by_sub_group = sum((count for count, _ in parts), ZERO), all(ok for _, ok in parts)
            self._runs[key] = _Runs(points, certain, self._counter.count(points), by_sub_group)
        return self._runs[key]

    def _footprint(self, array: str, direction: str) -> Footprint:
        sets = self._touched[array, direction]
        if any(each is None or each.n_dim() != sets[0].n_dim() for each in sets):
            return Footprint(array, direction, None)
        elements, exact = self._counter.count(functools.reduce(isl.Set.union, sets))
        return Footprint(
            array, direction, elements * self._dtype(array).itemsize if exact else None
        )

    def _dtype(self, array: str) -> Any:
        return self._kernel.get_var_descriptor(array).dtype.numpy_dtype


def _scheduled(unit: LoopyKernel) -> tuple[Any, Any]:
    """The kernel with its reductions spelled out and its barriers in place, and its callables."""
    kernels = [c.subkernel for c in unit.callables_table.values() if isinstance(c, CallableKernel)]
    if len(kernels) != 1:
        raise KernelcastError(
            f"The translation unit holds {len(kernels)} kernels, and counting needs one. "
            "Inline those that are called with loopy.inline_callable_kernel."
        )
    _refuse_data_bounds(kernels[0])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LoopyWarning)
            unit = lp.preprocess_kernel(lp.infer_unknown_types(unit, expect_completion=True))
            unit = lp.infer_unknown_types(unit, expect_completion=True)
            kernel = unit[kernels[0].name]
            if kernel.linearization is None:
                kernel = lp.get_one_linearized_kernel(kernel, unit.callables_table)
    except (lp.LoopyError, RuntimeError) as error:
        sizes = kernels[0].all_params()
        inputs = [arg for arg in kernels[0].args if arg.is_input and arg.name not in sizes]
        untyped = [arg.name for arg in inputs if arg.dtype is None]
        fix = f" Without a type: {', '.join(untyped)}. See loopy.add_dtypes." if untyped else ""
        cause = str(error).rstrip(".")
        raise KernelcastError(f"loopy cannot prepare {kernels[0].name!r}: {cause}.{fix}") from error
    return kernel, unit.callables_table


def _refuse_data_bounds(kernel: Any) -> None:
    scalars = {arg.name for arg in kernel.args if isinstance(arg, lp.ValueArg)}
    for domain in kernel.domains:
        for name in domain.get_var_names(isl.dim_type.param):
            if name not in scalars and name not in kernel.all_inames():
                loops = ", ".join(domain.get_var_names(isl.dim_type.set))
                raise KernelcastError(
                    f"The bounds of the loop over {loops} depend on data: {name!r} is a value in "
                    "memory, not a size, so the trips cannot be counted. Bound the loop by a size "
                    "parameter, such as its mean or greatest length."
                )


def _size_parameters(kernel: Any) -> tuple[str, ...]:
    """The integer arguments that bound a loop or lay out an array."""
    used = set(kernel.all_params())
    for array in [*kernel.args, *kernel.temporary_variables.values()]:
        for axis in getattr(array, "dim_tags", None) or ():
            if (step := getattr(axis, "stride", lp.auto)) is not lp.auto:
                used |= get_dependencies(step)
    return tuple(
        sorted(a.name for a in kernel.args if isinstance(a, lp.ValueArg) and a.name in used)
    )


def _merged(entries: Iterator[CountEntry]) -> tuple[CountEntry, ...]:
    totals: dict[CountEntry, tuple[Polynomial, Polynomial]] = {}
    for entry in entries:
        key = replace(entry, count=ZERO, work_item_count=ZERO)
        count, items = totals.get(key, (ZERO, ZERO))
        totals[key] = count + entry.count, items + entry.work_item_count
    order = ["op", "mem_access", "sync", "thread_groups"]
    merged = (
        replace(key, count=c, work_item_count=w) for key, (c, w) in totals.items() if c != ZERO
    )
    return tuple(sorted(merged, key=lambda entry: order.index(entry.kind)))

"""From a loopy kernel at one size to source text and a launch, for either back end."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from kernelcast.errors import KernelcastError
from kernelcast.launch import Dim3
from kernelcast.symbolic.extra import require_loopy
from kernelcast.symbolic.records import KernelCase, LoopyKernel

Backend = Literal["cuda", "opencl"]


@dataclass(frozen=True)
class ArrayArgument:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    is_written: bool

    @property
    def elements(self) -> int:
        """From its first element to its last, with any padding."""
        spans = ((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        return 1 + sum(spans) if all(self.shape) else 0


@dataclass(frozen=True)
class ScalarArgument:
    name: str
    value: np.generic


@dataclass(frozen=True)
class CaseSource:
    source: str
    kernel: str
    grid: Dim3
    block: Dim3
    arguments: tuple[ArrayArgument | ScalarArgument, ...]


def case_source(case: KernelCase, backend: Backend) -> CaseSource:
    """A floating-point scalar that `case.sizes` does not give is 1."""
    from pymbolic import evaluate

    lp = require_loopy()
    try:
        source, unit, name, passed = _generated(case.kernel, backend)
    except (lp.LoopyError, KernelcastError) as error:
        raise KernelcastError(f"cannot generate code for {case.name}: {error}") from error
    kernel = unit.default_entrypoint
    grid, block = launch_of(replace(case, kernel=unit))

    def numbers(expressions: Any) -> tuple[int, ...]:
        return tuple(int(evaluate(each, dict(case.sizes))) for each in expressions)

    arguments: list[ArrayArgument | ScalarArgument] = []
    for each in map(kernel.get_var_descriptor, passed):
        dtype = each.dtype.numpy_dtype
        if isinstance(each, lp.ValueArg):
            arguments.append(ScalarArgument(each.name, dtype.type(case.sizes.get(each.name, 1))))
        elif each.shape is None or None in each.shape:
            raise KernelcastError(f"{case.name}: give the array '{each.name}' a shape")
        else:
            strides = numbers(tag.stride for tag in each.dim_tags or ())
            written = each.name in kernel.get_written_variables()
            arguments.append(ArrayArgument(each.name, dtype, numbers(each.shape), strides, written))
    return CaseSource(source, name, grid, block, tuple(arguments))


def launch_of(case: KernelCase) -> tuple[Dim3, Dim3]:
    """The grid, in work-groups, and the work-group."""
    from pymbolic import evaluate

    kernel = case.kernel.default_entrypoint
    _check_sizes(case, kernel)
    grid, block = (
        (*(int(evaluate(each, dict(case.sizes))) for each in sizes), 1, 1, 1)
        for sizes in kernel.get_grid_size_upper_bounds_as_exprs(case.kernel.callables_table)
    )
    if min(grid) < 1:
        raise KernelcastError(f"{case.name} has no work-group at these sizes; use larger ones")
    return (grid[0], grid[1], grid[2]), (block[0], block[1], block[2])


def _check_sizes(case: KernelCase, kernel: Any) -> None:
    import islpy as isl

    lp = require_loopy()
    for each in kernel.args:
        if isinstance(each, lp.ValueArg) and each.dtype and each.dtype.is_integral():
            if each.name not in case.sizes:
                raise KernelcastError(f"{case.name} needs a value for its size '{each.name}'")
            limits = np.iinfo(each.dtype.numpy_dtype)
            if not limits.min <= case.sizes[each.name] <= limits.max:
                raise KernelcastError(f"{case.name}: {each.name} does not fit {limits.dtype}")
    allowed = kernel.assumptions
    for name, (kind, place) in allowed.get_var_dict().items():
        if name not in case.sizes:
            raise KernelcastError(f"{case.name} needs a value for its size '{name}'")
        allowed = allowed.fix_val(kind, place, isl.Val(str(case.sizes[name])))
    if allowed.is_empty():
        # The code has no bounds checks for such sizes.
        given = ", ".join(f"{name}={value}" for name, value in case.sizes.items())
        raise KernelcastError(
            f"{case.name} assumes {kernel.assumptions}, which {given} breaks; use other sizes"
        )


@functools.lru_cache(maxsize=256)
def _generated(kernel: LoopyKernel, backend: Backend) -> tuple[str, Any, str, tuple[str, ...]]:
    from loopy.schedule.tools import get_subkernel_arg_info

    lp = require_loopy()
    target = lp.CudaTarget() if backend == "cuda" else lp.OpenCLTarget()
    if kernel.state == lp.KernelState.CALLS_RESOLVED:
        # Type inference leaves a kernel in this state, in which loopy refuses another target.
        kernel = kernel.with_kernel(kernel.default_entrypoint.copy(state=lp.KernelState.INITIAL))
    unit = lp.linearize(lp.preprocess_kernel(kernel.copy(target=target)))
    code = lp.generate_code_v2(unit)
    if len(code.device_programs) != 1:
        raise KernelcastError("a global barrier makes it several launches; measure each by itself")
    name = code.device_programs[0].name
    passed = get_subkernel_arg_info(unit.default_entrypoint, name).passed_names
    return code.device_code(), unit, name, tuple(passed)

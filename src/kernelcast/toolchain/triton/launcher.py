"""Turns Triton's arguments and grid into those that its launcher hands to the driver."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from kernelcast.errors import LaunchError
from kernelcast.launch import Buffer, CacheState, Dim3, Launch, TensorMap
from kernelcast.toolchain.triton.compiled import Compiled, MapFormat
from kernelcast.toolchain.triton.tensors import Tensor, is_descriptor
from kernelcast.toolchain.triton.views import placed

_TENSOR_MEMORY_COLUMNS = 512


def lowered_launch(
    compiled: Compiled, values: Sequence[Any], grid: Dim3, cache: CacheState
) -> Launch:
    """`values` are the stand-ins for what is passed at run time, and `grid` counts programs."""
    check_tensor_memory(compiled.tensor_memory_columns)
    maps = iter(compiled.maps)
    flat = [part for value in values for part in _expanded(value, maps)]
    _check(compiled, flat)
    blocks = (grid[0] * compiled.ctas, grid[1], grid[2])
    arguments = placed(flat)
    for size in compiled.scratch_bytes:
        arguments.append(Buffer("u8", (size * math.prod(blocks),)) if size else 0)
    return Launch(
        grid=blocks,
        block=(32 * compiled.warps, 1, 1),
        arguments=tuple(arguments),
        shared_bytes=compiled.shared_bytes,
        cache=cache,
        cluster=(compiled.ctas, 1, 1),
    )


def check_tensor_memory(columns: int) -> None:
    if columns > _TENSOR_MEMORY_COLUMNS:
        raise LaunchError(
            f"a block needs {columns} columns of tensor memory, but an SM "
            f"has {_TENSOR_MEMORY_COLUMNS}; use smaller blocks"
        )


def _expanded(value: Any, maps: Iterator[MapFormat]) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _expanded(item, maps)
    elif is_descriptor(value):
        shape, strides = tuple(map(int, value.shape)), tuple(map(int, value.strides))
        if (wanted := next(maps, None)) is None:
            yield from (value.base, *shape, *strides, int(value.padding == "nan"))
            if hasattr(value, "round_f32_to_tf32"):
                yield int(value.round_f32_to_tf32)
        elif wanted.tiled:
            yield TensorMap(value.base.memory(), wanted.box, wanted.swizzle_bytes, shape, strides)
        else:
            raise LaunchError("im2col and padded FP4 tensor descriptors are not supported")
        yield from (*shape, *strides)
    elif isinstance(value, Tensor | int | float):
        yield int(value) if isinstance(value, bool) else value
    elif value is not None:
        raise LaunchError(
            f"a {type(value).__name__} cannot be passed to a Triton kernel; give a number, a "
            "tensor or a tensor descriptor"
        )


def _check(compiled: Compiled, flat: Sequence[Any]) -> None:
    """A kernel that was compiled beforehand may have been specialised for other arguments."""
    binary = compiled.binary
    own = binary.parameters[: len(binary.parameters) - len(compiled.scratch_bytes)]
    if len(flat) != len(own):
        names = ", ".join(parameter.name or f"<{parameter.size} bytes>" for parameter in own)
        raise LaunchError(
            f"{binary.name} takes {len(own)} arguments at run time, but got {len(flat)}. "
            f"Constexprs, None and integers equal to 1 are compiled in.\n  {binary.name}({names})"
        )
    for index in compiled.divisible:
        value = flat[index].data_ptr() if isinstance(flat[index], Tensor) else flat[index]
        if isinstance(value, int) and value % 16:
            raise LaunchError(
                f"{binary.name} was compiled for a multiple of 16 as {own[index].name}, not "
                f"{value}; forecast its @triton.jit function, or compile it again"
            )

"""cuDNN's descriptors of tensors and filters, and what its other descriptors share with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelcast.capture.programs.calls.handles import (
    UndescribedError,
    described,
    destroy,
    hand_out,
    require,
)
from kernelcast.capture.programs.calls.operators import Tensor, is_zero
from kernelcast.capture.programs.calls.table import Int, call, call_by_keyword
from kernelcast.capture.programs.process import Process
from kernelcast.launch_files.operators import OPERAND_BYTES

_DTYPES = {
    0: "f32", 1: "f64", 2: "f16", 3: "i8", 4: "i32", 5: "i8", 6: "u8", 7: "u8", 8: "i8", 9: "bf16",
    10: "i64", 11: "bool", 12: "e4m3", 13: "e5m2", 14: "f32", 19: "u32", 20: "c64", 21: "c128",
}  # fmt: skip
_MOST_DIMENSIONS = 8
_DESCRIPTORS = "Tensor Filter Pooling Activation OpTensor ReduceTensor LRN Dropout"


@dataclass(frozen=True)
class Layout:
    code: int
    """A `cudnnDataType_t`."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    format: int = 0

    @staticmethod
    def packed(code: int, shape: tuple[int, ...], format: int = 0) -> "Layout":
        """Channels in vectors count as NHWC."""
        require(0 <= format <= 2, f"{format} is no cudnnTensorFormat_t")
        order = sorted(range(len(shape)), key=lambda axis: bool(format) and axis == 1)
        inner = (order[order.index(axis) + 1 :] for axis in range(len(shape)))
        strides = tuple(math.prod(shape[axis] for axis in axes) for axes in inner)
        return Layout(code, shape, strides, format)

    def at(self, address: int) -> Tensor:
        if self.code not in _DTYPES:
            raise UndescribedError
        return Tensor(address, _DTYPES[self.code], self.shape, self.strides)


def tensor(process: Process, descriptor: int, address: int) -> Tensor:
    require(address, "a tensor's pointer is null")
    return described(process, descriptor, Layout).at(address)


def blended(process: Process, factor: int, added: Tensor) -> Tensor | None:
    """The tensor, unless its factor of zero keeps it from being read."""
    return None if is_zero(process, factor, 8 if added.dtype == "f64" else 4) else added


def numbers(process: Process, address: int, count: int) -> tuple[int, ...]:
    require(0 < count <= _MOST_DIMENSIONS, f"it is given {count} dimensions")
    require(address, "an array is null")
    return process.host.get(address, f"{count}i")


def tell(process: Process, answers: Sequence[int], values: Sequence[int]) -> None:
    """One integer at each address."""
    require(len(answers) == len(values), "the descriptor has another number of dimensions")
    for answer, value in zip(answers, values, strict=True):
        process.host.put(answer, "i", value)


def tell_array(process: Process, answer: int, room: int, values: Sequence[int]) -> None:
    fitting = values[: max(room, 0)]
    process.host.put(answer, f"{len(fitting)}i", *fitting)


@call(" ".join(f"cudnnCreate{each}Descriptor" for each in _DESCRIPTORS.split()))
def create(process: Process, answer: int) -> None:
    hand_out(process, answer, None)


call(" ".join(f"cudnnDestroy{each}Descriptor" for each in _DESCRIPTORS.split()))(destroy)


def _set(process: Process, descriptor: int, layout: Layout) -> None:
    require(min(*layout.shape, *layout.strides) > 0, "a size or a stride is not positive")
    process.objects[descriptor] = layout


@call("cudnnSetTensor4dDescriptor")
def set_4d(
    process: Process, descriptor: int, format: Int, code: Int, n: Int, c: Int, h: Int, w: Int
) -> None:
    _set(process, descriptor, Layout.packed(code, (n, c, h, w), format))


@call("cudnnSetTensor4dDescriptorEx")
def set_strided_4d(
    process: Process, descriptor: int, code: Int, n: Int, c: Int, h: Int, w: Int,
    step_n: Int, step_c: Int, step_h: Int, step_w: Int,
) -> None:  # fmt: skip
    _set(process, descriptor, Layout(code, (n, c, h, w), (step_n, step_c, step_h, step_w)))


@call("cudnnSetTensorNdDescriptorEx")
def set_nd(
    process: Process, descriptor: int, format: Int, code: Int, rank: Int, shape: int
) -> None:
    _set(process, descriptor, Layout.packed(code, numbers(process, shape, rank), format))


@call("cudnnSetTensorNdDescriptor")
def set_strided_nd(
    process: Process, descriptor: int, code: Int, rank: Int, shape: int, strides: int
) -> None:
    sizes, steps = (numbers(process, each, rank) for each in (shape, strides))
    _set(process, descriptor, Layout(code, sizes, steps))


call_by_keyword("cudnnSetFilter4dDescriptor", set_4d, "descriptor code format n c h w")
call_by_keyword("cudnnSetFilterNdDescriptor", set_nd, "descriptor code format rank shape")


@call("cudnnGetTensor4dDescriptor")
def get_4d(process: Process, descriptor: int) -> None:
    layout = described(process, descriptor, Layout)
    tell(process, process.words[1:10], (layout.code, *layout.shape, *layout.strides))


@call("cudnnGetFilter4dDescriptor")
def get_filter_4d(process: Process, descriptor: int) -> None:
    layout = described(process, descriptor, Layout)
    tell(process, process.words[1:7], (layout.code, layout.format, *layout.shape))


@call("cudnnGetTensorNdDescriptor")
def get_nd(
    process: Process, descriptor: int, room: Int, code: int, rank: int, shape: int, strides: int
) -> None:
    layout = described(process, descriptor, Layout)
    tell(process, (code, rank), (layout.code, len(layout.shape)))
    tell_array(process, shape, room, layout.shape)
    tell_array(process, strides, room, layout.strides)


@call("cudnnGetFilterNdDescriptor")
def get_filter_nd(
    process: Process, descriptor: int, room: Int, code: int, format: int, rank: int, shape: int
) -> None:
    layout = described(process, descriptor, Layout)
    tell(process, (code, format, rank), (layout.code, layout.format, len(layout.shape)))
    tell_array(process, shape, room, layout.shape)


@call("cudnnGetTensorSizeInBytes cudnnGetFilterSizeInBytes")
def get_size(process: Process, descriptor: int, answer: int) -> None:
    whole = described(process, descriptor, Layout).at(0)
    process.host.put(answer, "Q", whole.extent * OPERAND_BYTES[whole.dtype])

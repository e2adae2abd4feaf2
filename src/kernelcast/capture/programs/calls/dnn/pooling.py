"""cuDNN's pooling and its descriptors."""

from dataclasses import dataclass

from kernelcast.capture.programs.calls.dnn.tensors import (
    Layout,
    blended,
    numbers,
    tell,
    tell_array,
    tensor,
)
from kernelcast.capture.programs.calls.handles import described, require, stream_in
from kernelcast.capture.programs.calls.operators import Tensor, Tensors, record
from kernelcast.capture.programs.calls.table import Int, call
from kernelcast.capture.programs.process import Process

_MAXIMA = (0, 3)


@dataclass(frozen=True)
class _Pooling:
    mode: int
    nans: int
    window: tuple[int, ...]
    padding: tuple[int, ...]
    stride: tuple[int, ...]

    def __post_init__(self) -> None:
        require(min(self.padding) >= 0, "a padding is negative")
        require(min(self.window + self.stride) > 0, "a window or a stride is not positive")


@call("cudnnSetPooling2dDescriptor")
def set_2d(
    process: Process, descriptor: int, mode: Int, nans: Int, h: Int, w: Int, pad_h: Int, pad_w: Int,
    step_h: Int, step_w: Int,
) -> None:  # fmt: skip
    process.objects[descriptor] = _Pooling(mode, nans, (h, w), (pad_h, pad_w), (step_h, step_w))


@call("cudnnSetPoolingNdDescriptor")
def set_nd(
    process: Process, descriptor: int, mode: Int, nans: Int, rank: Int, window: int, padding: int,
    stride: int,
) -> None:  # fmt: skip
    arrays = (numbers(process, each, rank) for each in (window, padding, stride))
    process.objects[descriptor] = _Pooling(mode, nans, *arrays)


@call("cudnnGetPooling2dDescriptor")
def get_2d(process: Process, descriptor: int) -> None:
    x = described(process, descriptor, _Pooling)
    tell(process, process.words[1:9], (x.mode, x.nans, *x.window, *x.padding, *x.stride))


@call("cudnnGetPoolingNdDescriptor")
def get_nd(
    process: Process, descriptor: int, room: Int, mode: int, nans: int, rank: int, window: int,
    padding: int, stride: int,
) -> None:  # fmt: skip
    x = described(process, descriptor, _Pooling)
    tell(process, (mode, nans, rank), (x.mode, x.nans, len(x.window)))
    for answer, values in ((window, x.window), (padding, x.padding), (stride, x.stride)):
        tell_array(process, answer, room, values)


def _output(process: Process, descriptor: int, image: int) -> tuple[int, ...]:
    x, shape = described(process, descriptor, _Pooling), described(process, image, Layout).shape
    require(len(shape) == len(x.window) + 2, "its window does not fit the input's dimensions")
    axes = zip(shape[2:], x.window, x.padding, x.stride, strict=True)
    return *shape[:2], *(max(n + 2 * pad - k, 0) // step + 1 for n, k, pad, step in axes)


@call("cudnnGetPooling2dForwardOutputDim")
def output_2d(process: Process, descriptor: int, image: int) -> None:
    tell(process, process.words[2:6], _output(process, descriptor, image))


@call("cudnnGetPoolingNdForwardOutputDim")
def output_nd(process: Process, descriptor: int, image: int, room: Int, answer: int) -> None:
    tell_array(process, answer, room, _output(process, descriptor, image))


def _pool(
    process: Process, handle: int, pooling: _Pooling, reads: Tensors, beta: int, result: Tensor
) -> None:
    for each in filter(None, (*reads.values(), result)):
        fits = len(each.shape) == len(pooling.window) + 2 and each.shape[:2] == result.shape[:2]
        require(fits, "its tensors differ in batch, channels or dimensions")
    record(
        process, stream_in(process, handle), "pooling",
        {**reads, "destination": blended(process, beta, result)}, {"result": result},
        kernel_size=pooling.window, stride=pooling.stride, padding=pooling.padding,
    )  # fmt: skip


@call("cudnnPoolingForward")
def forward(
    process: Process, handle: int, descriptor: int, alpha: int, of_x: int, x: int, beta: int,
    of_y: int, y: int,
) -> None:  # fmt: skip
    pooling, reads = described(process, descriptor, _Pooling), {"self": tensor(process, of_x, x)}
    _pool(process, handle, pooling, reads, beta, tensor(process, of_y, y))


@call("cudnnPoolingBackward")
def backward(
    process: Process, handle: int, descriptor: int, alpha: int, of_y: int, y: int, of_dy: int,
    dy: int, of_x: int, x: int, beta: int, of_dx: int, dx: int,
) -> None:  # fmt: skip
    """An average may be given no input, whose shape is then the result's."""
    pooling, result = described(process, descriptor, _Pooling), tensor(process, of_dx, dx)
    is_maximum = pooling.mode in _MAXIMA
    reads = {
        "grad_output": tensor(process, of_dy, dy),
        "self": tensor(process, of_x, x) if is_maximum or (of_x and x) else result,
        "output": tensor(process, of_y, y) if is_maximum else None,
    }
    _pool(process, handle, pooling, reads, beta, result)

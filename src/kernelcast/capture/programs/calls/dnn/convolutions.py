"""cuDNN's convolutions and their descriptors."""

from dataclasses import dataclass, replace

from kernelcast.capture.programs.calls.dnn.tensors import (
    Layout,
    blended,
    numbers,
    tell,
    tell_array,
    tensor,
)
from kernelcast.capture.programs.calls.handles import described, hand_out, require, stream_in
from kernelcast.capture.programs.calls.operators import Tensor, Tensors, record
from kernelcast.capture.programs.calls.table import Int, call, call_by_keyword
from kernelcast.capture.programs.process import Process

_FMA_MATH = 3


@dataclass
class Convolution:
    padding: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    mode: int = 0
    compute: int = 0
    groups: int = 1
    math: int = 0

    def output(self, image: tuple[int, ...], weight: tuple[int, ...]) -> tuple[int, ...]:
        require(
            len(image) == len(weight) == len(self.stride) + 2,
            "its descriptors differ in their numbers of dimensions",
        )
        require(image[1] == weight[1] * self.groups, "the input's channels do not fit the filter")
        axes = zip(image[2:], weight[2:], self.padding, self.stride, self.dilation, strict=True)
        sizes = [(n + 2 * pad - (k - 1) * gap - 1) // step + 1 for n, k, pad, step, gap in axes]
        require(min(sizes, default=0) > 0, "the filter is larger than the padded input")
        return image[0], weight[0], *sizes


@call("cudnnCreateConvolutionDescriptor")
def create(process: Process, answer: int) -> None:
    hand_out(process, answer, Convolution())


def _set(
    process: Process, descriptor: int, padding: tuple[int, ...], stride: tuple[int, ...],
    dilation: tuple[int, ...], mode: int, compute: int,
) -> None:  # fmt: skip
    require(min(padding) >= 0, "a padding is negative")
    require(min(stride + dilation) > 0, "a stride or a dilation is not positive")
    old = described(process, descriptor, Convolution)
    new = Convolution(padding, stride, dilation, mode, compute, old.groups, old.math)
    process.objects[descriptor] = new


@call("cudnnSetConvolution2dDescriptor")
def set_2d(
    process: Process, descriptor: int, pad_h: Int, pad_w: Int, step_h: Int, step_w: Int,
    gap_h: Int, gap_w: Int, mode: Int, compute: Int,
) -> None:  # fmt: skip
    _set(process, descriptor, (pad_h, pad_w), (step_h, step_w), (gap_h, gap_w), mode, compute)


@call("cudnnSetConvolutionNdDescriptor")
def set_nd(
    process: Process, descriptor: int, rank: Int, padding: int, stride: int, dilation: int,
    mode: Int, compute: Int,
) -> None:  # fmt: skip
    pads, steps, gaps = (numbers(process, each, rank) for each in (padding, stride, dilation))
    _set(process, descriptor, pads, steps, gaps, mode, compute)


@call("cudnnGetConvolution2dDescriptor")
def get_2d(process: Process, descriptor: int) -> None:
    x = described(process, descriptor, Convolution)
    tell(process, process.words[1:9], (*x.padding, *x.stride, *x.dilation, x.mode, x.compute))


@call("cudnnGetConvolutionNdDescriptor")
def get_nd(
    process: Process, descriptor: int, room: Int, rank: int, padding: int, stride: int,
    dilation: int, mode: int, compute: int,
) -> None:  # fmt: skip
    x = described(process, descriptor, Convolution)
    tell(process, (rank, mode, compute), (len(x.stride), x.mode, x.compute))
    for answer, values in ((padding, x.padding), (stride, x.stride), (dilation, x.dilation)):
        tell_array(process, answer, room, values)


@call("cudnnSetConvolutionGroupCount")
def set_groups(process: Process, descriptor: int, groups: Int) -> None:
    require(groups > 0, "the number of groups is not positive")
    described(process, descriptor, Convolution).groups = groups


@call("cudnnGetConvolutionGroupCount")
def get_groups(process: Process, descriptor: int, answer: int) -> None:
    process.host.put(answer, "i", described(process, descriptor, Convolution).groups)


@call("cudnnSetConvolutionMathType")
def set_math(process: Process, descriptor: int, math: Int) -> None:
    described(process, descriptor, Convolution).math = math


@call("cudnnGetConvolutionMathType")
def get_math(process: Process, descriptor: int, answer: int) -> None:
    process.host.put(answer, "i", described(process, descriptor, Convolution).math)


def _output(process: Process, descriptor: int, image: int, weight: int) -> tuple[int, ...]:
    shapes = (described(process, each, Layout).shape for each in (image, weight))
    return described(process, descriptor, Convolution).output(*shapes)


@call("cudnnGetConvolution2dForwardOutputDim")
def output_2d(process: Process, descriptor: int, image: int, weight: int) -> None:
    tell(process, process.words[3:7], _output(process, descriptor, image, weight))


@call("cudnnGetConvolutionNdForwardOutputDim")
def output_nd(
    process: Process, descriptor: int, image: int, weight: int, room: Int, answer: int
) -> None:
    tell_array(process, answer, room, _output(process, descriptor, image, weight))


def convolve(
    process: Process, *, handle: int, descriptor: int, of_x: int, x: int, of_w: int, w: int,
    of_y: int, y: int, beta: int, gradient: str = "", of_z: int = 0, z: int = 0, of_bias: int = 0,
    bias: int = 0,
) -> None:  # fmt: skip
    """`gradient` names the operand that a backward pass writes. `y` is then the output's."""
    settings = described(process, descriptor, Convolution)
    image, weight, output = (tensor(process, *each) for each in ((of_x, x), (of_w, w), (of_y, y)))
    _check(settings.output(image.shape, weight.shape), output)
    factors = {"input": image, "weight": weight}
    written = factors.pop(gradient, output)
    added = blended(process, beta, written)
    reads: Tensors = {
        **({"grad_output": output} if gradient else {}),
        **factors,
        "bias": _by_channel(tensor(process, of_bias, bias)) if of_bias else None,
        "self": tensor(process, of_z, z) if added and of_z else added,
    }
    record(
        process, stream_in(process, handle), "convolution", reads, {gradient or "result": written},
        stride=settings.stride, padding=settings.padding, dilation=settings.dilation,
        groups=settings.groups,
        tf32=(image.dtype == "f32" and settings.math != _FMA_MATH) or None,
        output_mask=(gradient == "input", gradient == "weight", False) if gradient else None,
    )  # fmt: skip


def _check(whole: tuple[int, ...], output: Tensor) -> None:
    """An output may leave out the last rows and columns."""
    fits = len(whole) == len(output.shape) and whole[:2] == output.shape[:2]
    fits = fits and all(size <= most for size, most in zip(output.shape, whole, strict=True))
    require(fits, f"its output has the shape {list(output.shape)} and not {list(whole)}")


def _by_channel(bias: Tensor) -> Tensor:
    return replace(bias, shape=bias.shape[1:2], strides=bias.strides[1:2])


_PLAN = "descriptor _ _ _ beta"
call_by_keyword("cudnnConvolutionForward", convolve, f"handle _ of_x x of_w w {_PLAN} of_y y")
call_by_keyword(
    "cudnnConvolutionBiasActivationForward",
    convolve,
    f"handle _ of_x x of_w w {_PLAN} of_z z of_bias bias _ of_y y",
)
call_by_keyword(
    "cudnnConvolutionBackwardData",
    convolve,
    f"handle _ of_w w of_y y {_PLAN} of_x x",
    gradient="input",
)
call_by_keyword(
    "cudnnConvolutionBackwardFilter",
    convolve,
    f"handle _ of_x x of_y y {_PLAN} of_w w",
    gradient="weight",
)

"""The convolutions, and the passes around them, that an entry stands for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from kernelcast.errors import LaunchError
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.gemm import Arithmetic
from kernelcast.operators.products import arithmetic_for
from kernelcast.operators.streams import Stream, plain_stream
from kernelcast.operators.tensors import count, is_backward, named, needed, setting, sizes

Result: TypeAlias = Literal["output", "input", "filter"]


@dataclass(frozen=True)
class Convolution:
    """A transposed one is the gradient for the input of another."""

    result: Result
    """Which of the three it works out from the other two."""
    images: int
    channels: int
    filters: int
    groups: int
    input_sides: tuple[int, ...]
    output_sides: tuple[int, ...]
    window: tuple[int, ...]
    stride: int
    """Over all axes."""
    arithmetic: Arithmetic
    element_bytes: int
    is_planar: bool
    """NCHW, as against NHWC."""
    is_from_pytorch: bool = True


def convolutions_of(entry: LibraryEntry) -> Iterator[Convolution | Stream]:
    backward, tensors = is_backward(entry), (*entry.reads, *entry.writes)
    source, weight = needed(tensors, "input", 3), needed(tensors, "weight", 3)
    made = needed(entry.reads, "grad_output") if backward else max(entry.writes, key=count)
    if not len(source.shape) == len(weight.shape) == len(made.shape):
        raise LaunchError("the tensors of a convolution must have as many axes as each other")
    transposed, is_from_pytorch = bool(setting(entry, "transposed")), "::" in entry.library
    image, output = (made, source) if transposed else (source, made)
    if image.shape[1] % weight.shape[1] or output.shape[1] != weight.shape[0]:
        raise LaunchError("the channels of 'weight' do not suit those of the images")
    is_planar = not any(map(_has_channels_last, (source, weight)))
    whole = Convolution(
        "input" if transposed else "output",
        image.shape[0],
        image.shape[1],
        output.shape[1],
        image.shape[1] // weight.shape[1],
        image.shape[2:],
        output.shape[2:],
        weight.shape[2:],
        math.prod(sizes(entry, "stride", len(image.shape) - 2)),
        arithmetic_for(entry, source),
        source.element_bytes,
        is_planar,
        is_from_pytorch,
    )
    for each in (source, made)[: 1 + backward] * is_from_pytorch:
        if not _is_dense(each, is_planar):
            yield _strided_copy(each)
    made_bytes = count(made) * made.element_bytes
    if not backward:
        yield whole
        if is_from_pytorch and named(entry.reads, "bias") and not runs_natively(whole):
            yield replace(_strided_copy(made), axes=2 + is_planar)
        return
    given = setting(entry, "output_mask")
    wanted = (*given, False, False, False) if isinstance(given, tuple) else (True, True, False)
    if wanted[0]:
        yield replace(whole, result="output" if transposed else "input")
    if wanted[1]:
        yield replace(whole, result="filter")
    if wanted[2] or not any(wanted):
        yield plain_stream(made_bytes, made.shape[1] * made.element_bytes, made.element_bytes)


def is_depthwise(convolution: Convolution) -> bool:
    return convolution.groups == convolution.channels > 1


def runs_natively(own: Convolution) -> bool:
    """Whether PyTorch runs its own depthwise kernel, by the conditions in Convolution.cpp."""
    suits = own.stride == 1 and len(set(own.window)) == 1 and own.window[0] in (1, 3, 5)
    by_cudnn = own.arithmetic == "f16" and suits and own.channels >= 32
    return is_depthwise(own) and own.is_planar and own.is_from_pytorch and not by_cudnn


def _has_channels_last(operand: Operand) -> bool:
    sides = zip(operand.shape[2:], operand.strides[2:], strict=True)
    return operand.shape[1] > 1 and any(n > 1 and step > operand.strides[1] for n, step in sides)


def _is_dense(operand: Operand, is_planar: bool) -> bool:
    start, stop = operand.span_bytes
    either = operand.shape[1] == 1 or math.prod(operand.shape[2:]) == 1
    in_order = either or _has_channels_last(operand) != is_planar
    return in_order and stop - start == count(operand) * operand.element_bytes


def _strided_copy(operand: Operand) -> Stream:
    size_bytes, each_thread = (
        count(operand) * operand.element_bytes,
        8 // min(operand.element_bytes, 4),
    )
    blocks = -(-count(operand) // (128 * each_thread))
    return Stream(count(operand), size_bytes, size_bytes, blocks, rounds=each_thread, axes=3)

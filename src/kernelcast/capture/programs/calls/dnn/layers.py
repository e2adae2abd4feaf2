"""cuDNN's activations, arithmetic on tensors, reductions and softmax."""

import math
from dataclasses import replace

from kernelcast.capture.programs.calls.dnn.tensors import Layout, blended, tell, tensor
from kernelcast.capture.programs.calls.handles import described, require, stream_in
from kernelcast.capture.programs.calls.operators import Tensor, record
from kernelcast.capture.programs.calls.table import Int, call, call_by_keyword
from kernelcast.capture.programs.process import Process
from kernelcast.launch_files.operators import OperatorKind

_UNARY = (4, 5)
"""Of `cudnnOpTensorOp_t`."""
_WHOLE_INSTANCE = 0
_INDEX_BYTES = 4


class _Choices(tuple[int, ...]):
    """A descriptor that holds a few enumerations, in the order in which they are set."""


def _declare_choices(name: str, count: int) -> None:
    @call(f"cudnnSet{name}Descriptor")
    def choose(process: Process, descriptor: int) -> None:
        process.objects[descriptor] = _Choices(x & 0x7FFFFFFF for x in process.words[1:][:count])

    @call(f"cudnnGet{name}Descriptor")
    def recall(process: Process, descriptor: int) -> None:
        tell(process, process.words[1:][:count], described(process, descriptor, _Choices))


for _name, _count in (("Activation", 2), ("OpTensor", 3), ("ReduceTensor", 5)):
    _declare_choices(_name, _count)


def _spread(source: Tensor, over: Tensor) -> Tensor:
    """Along the dimensions in which it has one element."""
    fits = len(source.shape) == len(over.shape)
    fits = fits and all(n in (1, size) for n, size in zip(source.shape, over.shape, strict=True))
    require(fits, f"the shapes {list(source.shape)} and {list(over.shape)} do not fit")
    axes = zip(source.shape, over.shape, source.strides, strict=True)
    return replace(source, shape=over.shape, strides=tuple(s * (n == m) for n, m, s in axes))


def apply(
    process: Process, *, handle: int, beta: int, of_result: int, result: int, of_x: int, x: int,
    of_y: int = 0, y: int = 0, of_dy: int = 0, dy: int = 0, kind: OperatorKind = "elementwise",
) -> None:  # fmt: skip
    written = tensor(process, of_result, result)
    others = {"other": (of_y, y), "grad_output": (of_dy, dy)}
    given = {"self": (of_x, x)} | {name: pair for name, pair in others.items() if pair[0]}
    reads = {name: _spread(tensor(process, *pair), written) for name, pair in given.items()}
    if added := blended(process, beta, written):
        reads["destination"], kind = added, "elementwise"
    record(process, stream_in(process, handle), kind, reads, {"result": written})


_INTO = "beta of_result result"
call_by_keyword("cudnnAddTensor", apply, f"handle _ of_x x {_INTO}")
call_by_keyword("cudnnTransformTensor", apply, f"handle _ of_x x {_INTO}", kind="copy")
call_by_keyword("cudnnActivationForward", apply, f"handle _ _ of_x x {_INTO}")
call_by_keyword("cudnnActivationBackward", apply, f"handle _ _ of_y y of_dy dy of_x x {_INTO}")


@call("cudnnOpTensor")
def combine(
    process: Process, handle: int, descriptor: int, alpha: int, of_x: int, x: int, alpha_y: int,
    of_y: int, y: int, beta: int, of_result: int, result: int,
) -> None:  # fmt: skip
    is_unary = described(process, descriptor, _Choices)[0] in _UNARY
    apply(
        process, handle=handle, beta=beta, of_result=of_result, result=result, of_x=of_x, x=x,
        of_y=0 if is_unary else of_y, y=y,
    )  # fmt: skip


@call("cudnnScaleTensor")
def scale(process: Process, handle: int, of_y: int, y: int) -> None:
    changed = {"self": tensor(process, of_y, y)}
    record(process, stream_in(process, handle), "elementwise", changed, changed)


@call("cudnnSetTensor")
def fill(process: Process, handle: int, of_y: int, y: int) -> None:
    record(process, stream_in(process, handle), "fill", {}, {"result": tensor(process, of_y, y)})


def _index_bytes(process: Process, descriptor: int, of_result: int) -> int:
    """0 if the reduction gives no indices."""
    *_, gives_indices, _ = described(process, descriptor, _Choices)
    return gives_indices * _INDEX_BYTES * math.prod(described(process, of_result, Layout).shape)


@call("cudnnGetReductionIndicesSize")
def indices_size(
    process: Process, handle: int, descriptor: int, of_x: int, of_result: int, answer: int
) -> None:
    process.host.put(answer, "Q", _index_bytes(process, descriptor, of_result))


def reduce(
    process: Process, *, handle: int, of_x: int, x: int, beta: int, of_result: int, result: int,
    descriptor: int = 0, indices: int = 0,
) -> None:  # fmt: skip
    source, written = tensor(process, of_x, x), tensor(process, of_result, result)
    axes = tuple(axis for axis, step in enumerate(_spread(written, source).strides) if not step)
    count = _index_bytes(process, descriptor, of_result) // _INDEX_BYTES if indices else 0
    reads = {"self": source, "destination": blended(process, beta, written)}
    places = Tensor(indices, "u32", (count,), (1,)) if count else None
    writes = {"result": written, "indices": places}
    record(process, stream_in(process, handle), "reduction", reads, writes, dim=axes, keepdim=True)


call_by_keyword("cudnnReduceTensor", reduce, f"handle descriptor indices _ _ _ _ of_x x {_INTO}")
call_by_keyword("cudnnConvolutionBackwardBias", reduce, f"handle _ of_x x {_INTO}")


def softmax(
    process: Process, *, handle: int, mode: Int, of_x: int, x: int, beta: int, of_result: int,
    result: int, of_dy: int = 0, dy: int = 0,
) -> None:  # fmt: skip
    """It runs along the channels. A whole instance is laid out as one row of them."""
    given = [(of_x, x), (of_result, result), *[(of_dy, dy)] * bool(of_dy)]
    tensors = [tensor(process, *pair) for pair in given]
    require(len({each.shape for each in tensors}) == 1, "its tensors differ in shape")
    if mode == _WHOLE_INSTANCE:
        tensors = [_as_rows(each) for each in tensors]
    source, written, *gradient = tensors
    reads = {
        "self": source,
        "grad_output": next(iter(gradient), None),
        "destination": blended(process, beta, written),
    }
    record(process, stream_in(process, handle), "reduction", reads, {"result": written}, dim=1)


def _as_rows(whole: Tensor) -> Tensor:
    shape = whole.shape[0], math.prod(whole.shape[1:])
    return replace(whole, shape=shape, strides=(whole.strides[0], 1))


call_by_keyword("cudnnSoftmaxForward", softmax, f"handle _ mode _ of_x x {_INTO}")
call_by_keyword("cudnnSoftmaxBackward", softmax, f"handle _ mode _ of_x x of_dy dy {_INTO}")

"""cuDNN's batch normalisation. Its doubles, such as epsilon, are not among a call's words."""

import math

from kernelcast.capture.programs.calls.dnn.tensors import Layout, blended, tensor
from kernelcast.capture.programs.calls.handles import described, require, stream_in
from kernelcast.capture.programs.calls.operators import Tensor, record
from kernelcast.capture.programs.calls.table import Int, call, call_by_keyword
from kernelcast.capture.programs.process import Process

_PER_ACTIVATION, _FLOAT, _DOUBLE = 0, 0, 1
_ALONE, _WITH_ADDITION = Int(0), 2
"""Of `cudnnBatchNormOps_t`."""


@call("cudnnDeriveBNTensorDescriptor")
def derive(process: Process, descriptor: int, of_x: int, mode: Int) -> None:
    x = described(process, of_x, Layout)
    kept = x.shape[1:] if mode == _PER_ACTIVATION else x.shape[1:2]
    shape = 1, *kept, *(1,) * (len(x.shape) - len(kept) - 1)
    process.objects[descriptor] = Layout.packed(_DOUBLE if x.code == _DOUBLE else _FLOAT, shape)


def _vectors(process: Process, descriptor: int, **addresses: int) -> dict[str, Tensor]:
    """Those that are not null."""
    layout = described(process, descriptor, Layout).at(0)
    shape = (math.prod(layout.shape),)
    return {name: Tensor(at, layout.dtype, shape, (1,)) for name, at in addresses.items() if at}


def forward(
    process: Process, *, handle: int, beta: int, of_x: int, x: int, of_y: int, y: int,
    of_vectors: int, weight: int, bias: int, mean: int, variance: int, training: bool,
    save_mean: int = 0, save_invstd: int = 0, fused: Int = _ALONE, of_z: int = 0, z: int = 0,
) -> None:  # fmt: skip
    source, result = tensor(process, of_x, x), tensor(process, of_y, y)
    require(source.shape == result.shape, "its input and output differ in shape")
    running = _vectors(process, of_vectors, running_mean=mean, running_var=variance)
    reads = {
        "input": source,
        **_vectors(process, of_vectors, weight=weight, bias=bias),
        **running,
        "other": tensor(process, of_z, z) if fused == _WITH_ADDITION else None,
        "destination": blended(process, beta, result),
    }
    saved = _vectors(process, of_vectors, save_mean=save_mean, save_invstd=save_invstd)
    writes = {"result": result, **saved, **(running if training else {})}
    record(process, stream_in(process, handle), "norm", reads, writes, training=training)


def backward(
    process: Process, *, handle: int, beta: int, of_x: int, x: int, of_dy: int, dy: int, of_dx: int,
    dx: int, of_vectors: int, weight: int, grad_weight: int, grad_bias: int, mean: int, invstd: int,
    fused: Int = _ALONE, of_dz: int = 0, dz: int = 0,
) -> None:  # fmt: skip
    source, gradient, result = (tensor(process, *p) for p in ((of_x, x), (of_dy, dy), (of_dx, dx)))
    require(source.shape == gradient.shape == result.shape, "its tensors differ in shape")
    reads = {
        "grad_out": gradient,
        "input": source,
        **_vectors(process, of_vectors, weight=weight, save_mean=mean, save_invstd=invstd),
        "destination": blended(process, beta, result),
    }
    writes = {
        "result": result,
        **_vectors(process, of_vectors, grad_weight=grad_weight, grad_bias=grad_bias),
        "grad_other": tensor(process, of_dz, dz) if fused == _WITH_ADDITION else None,
    }
    record(process, stream_in(process, handle), "norm", reads, writes, training=True)


_NAME, _VECTORS = "cudnnBatchNormalization", "of_vectors weight bias mean variance"
_PLAIN, _SAVED = f"handle _ _ beta of_x x of_y y {_VECTORS}", "save_mean save_invstd"
_GRADIENTS = "grad_weight grad_bias mean invstd"
call_by_keyword(f"{_NAME}ForwardInference", forward, _PLAIN, training=False)
call_by_keyword(f"{_NAME}ForwardTraining", forward, f"{_PLAIN} {_SAVED}", training=True)
call_by_keyword(
    f"{_NAME}ForwardTrainingEx",
    forward,
    f"handle _ fused _ beta of_x x of_z z of_y y {_VECTORS} {_SAVED}",
    training=True,
)
call_by_keyword(
    f"{_NAME}Backward",
    backward,
    f"handle _ _ beta _ _ of_x x of_dy dy of_dx dx of_vectors weight {_GRADIENTS}",
)
call_by_keyword(
    f"{_NAME}BackwardEx",
    backward,
    "handle _ fused _ beta _ _ of_x x _ _ of_dy dy of_dz dz of_dx dx of_vectors weight _ "
    + _GRADIENTS,
)

"""Operators that choose a path by the device. These take the card's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from kernelcast_guest.pytorch import encoders, recurrent
from kernelcast_guest.pytorch.attention import attention, can_use
from kernelcast_guest.pytorch.device import C, Layout, is_on_card
from kernelcast_guest.pytorch.fused import Fused
from kernelcast_guest.pytorch.patches import always, hidden_from_dynamo, put

aten: Any = torch.ops.aten
ON_CARD: dict[Any, Callable[..., Any]] = {}
_library = torch.library.Library("aten", "IMPL")


def _dropout(tensor: Any, p: float, train: bool) -> Any:
    fused = train and 0 < p < 1 and tensor.numel()
    return aten.native_dropout(tensor, p, train)[0] if fused else NotImplemented


def _softmax(fused: Any, tensor: Any, dim: int, dtype: Any = None) -> Any:
    widens = tensor.dtype == torch.float16 and dtype == torch.float32
    return fused(tensor, dim, True) if widens else NotImplemented


def _rms_norm(tensor: Any, shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    is_mixed = weight is not None and weight.dtype != tensor.dtype
    if is_mixed or not hasattr(aten, "_fused_rms_norm_backward"):
        return NotImplemented
    given, rows = [tensor.contiguous(), weight][: 1 + (weight is not None)], -len(shape)
    return Fused(
        "aten::_fused_rms_norm",
        ["input", "weight"][: len(given)],
        [Layout.dense(tensor.dtype, tensor.shape)],
        [Layout.dense(torch.float32, tensor.shape[:rows])],
        {"normalized_shape": list(shape), "eps": eps},
        lambda x, w=None: [torch.rms_norm(x, shape, w, eps)],
    )(*given)[0]


def _ctc_loss(op: Any, scores: Any, targets: Any, *rest: Any) -> Any:
    rest = tuple(x.tolist() if isinstance(x, torch.Tensor) else x for x in rest)
    shape = scores.shape[1:-1] if rest[3:4] == (0,) else ()
    return Fused(
        "aten::_ctc_loss",
        ["log_probs", "targets"],
        [Layout.dense(scores.dtype, shape)],
        [],
        {},
        lambda *given: [aten.ctc_loss.IntList(*given, *rest)],
        1000 * scores.shape[0] * targets.numel(),
    )(scores, targets.to(scores.device))[0]


def _one_hot(tensor: Any, classes: int = -1) -> Any:
    classes = int(tensor.max()) + 1 if classes == -1 else classes
    return tensor.new_zeros((*tensor.shape, classes)).scatter_(-1, tensor.unsqueeze(-1), 1)


@hidden_from_dynamo
def _choose(op: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    ours = is_on_card(args[0]) and not C._are_functorch_transforms_active()
    if ours and (result := function(*args, **kwargs)) is not NotImplemented:
        return result
    return op._op_dk(C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def install() -> None:
    functions: dict[Any, Callable[..., Any]] = {
        aten.scaled_dot_product_attention.default: attention,
        aten.dropout.default: _dropout,
        aten.softmax.int: functools.partial(_softmax, aten._softmax),
        aten.log_softmax.int: functools.partial(_softmax, aten._log_softmax),
        aten.rms_norm.default: _rms_norm,
        aten.lstm_cell.default: recurrent.cell,
        aten.gru_cell.default: recurrent.cell,
        aten.one_hot.default: _one_hot,
    }
    for packet in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
        functions.update(
            {x: functools.partial(recurrent.layer, x) for x in (packet.input, packet.data)}
        )
    for op in (aten.ctc_loss.IntList, aten.ctc_loss.Tensor):
        functions[op] = functools.partial(_ctc_loss, op)
    for op, function in functions.items():
        ON_CARD[op] = functools.partial(_choose, op, function)
        _library.impl(op, ON_CARD[op], "AutogradMeta")
    ON_CARD.update(encoders.ON_CARD)
    put(
        C,
        _is_flash_attention_available=always(True),
        _can_use_flash_attention=functools.partial(can_use, "flash"),
        _can_use_mem_efficient_attention=functools.partial(can_use, "efficient"),
        _can_use_cudnn_attention=functools.partial(can_use, "cudnn"),
    )
    put(torch.nn.RNNBase, flatten_parameters=lambda self: None)

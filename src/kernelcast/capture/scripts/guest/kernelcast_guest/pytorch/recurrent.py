"""Recurrent layers and their cells, as a card runs them."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.functional import linear

from kernelcast_guest.pytorch.calls import leaves
from kernelcast_guest.pytorch.device import Layout
from kernelcast_guest.pytorch.fused import Fused
from kernelcast_guest.pytorch.operators import allows_tf32

_KEPT = {"lstm": 6, "gru": 5}
"""In training, cuDNN reserves the gates and states of each unit for the backward pass."""


def layer(op: Any, *args: Any) -> Any:
    """`LSTM`, `GRU` and `RNN` are each one call of cuDNN."""
    packed = op._overloadname == "data"
    tensor, (state, weights, *options) = args[0], args[1 + packed :]
    lengths, states = args[1 : 1 + packed], leaves(state, torch.Tensor)
    names = [each.name for each in op._schema.arguments][3 + packed :]
    settings = {"mode": op.name()[6:].partition(".")[0], **dict(zip(names, options))}
    width, count = states[0].shape[2] * (1 + settings["bidirectional"]), len(states)

    def reference(data: Any, *rest: Any) -> Any:
        first = list(rest[:count]) if count > 1 else rest[0]
        with torch.backends.mkldnn.flags(enabled=False):
            return op(data, *lengths, first, list(rest[count:]), *options)

    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else tensor.dtype
    settings["tf32"] = allows_tf32("rnn")
    kept = _KEPT.get(settings["mode"], 1) * settings["num_layers"] * width
    shapes = [(*tensor.shape[:-1], width), *(each.shape for each in states)]
    return Fused(
        "aten::_cudnn_rnn",
        ["input", *["hx"] * count, *["weight"] * len(weights)],
        [Layout.dense(dtype, shape) for shape in shapes],
        [Layout.dense(dtype, (*tensor.shape[:-1], kept))] * bool(settings["train"]),
        settings,
        reference,
        tensor.shape[:-1].numel() * sum(each.numel() for each in weights),
        settings["train"] and settings["dropout"] > 0,
    )(*(each.to(dtype) for each in (tensor, *states, *weights)))


def cell(tensor: Any, state: Any, *parameters: Any) -> Any:
    """Two products, and one kernel for the gates."""
    states, (w_ih, w_hh, b_ih, b_hh) = leaves(state, torch.Tensor), (*parameters, None, None)[:4]
    gates, is_lstm = (linear(tensor, w_ih, b_ih), linear(states[0], w_hh, b_hh)), len(states) == 2
    results = Fused(
        f"aten::_thnn_fused_{'lstm' if is_lstm else 'gru'}_cell",
        ["input_gates", "hidden_gates", "cx" if is_lstm else "hx"],
        [Layout.dense(gates[0].dtype, each.shape) for each in states],
        [],
        {},
        _lstm_gates if is_lstm else _gru_gates,
    )(*gates, states[-1])
    return tuple(results) if is_lstm else results[0]


def _lstm_gates(of_input: Any, of_hidden: Any, memory: Any) -> list[Any]:
    admit, keep, new, show = (of_input + of_hidden).chunk(4, 1)
    memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
    return [show.sigmoid() * memory.tanh(), memory]


def _gru_gates(of_input: Any, of_hidden: Any, hidden: Any) -> list[Any]:
    resets, updates, news = zip(of_input.chunk(3, 1), of_hidden.chunk(3, 1))
    new = (news[0] + torch.add(*resets).sigmoid() * news[1]).tanh()
    return [new + torch.add(*updates).sigmoid() * (hidden - new)]

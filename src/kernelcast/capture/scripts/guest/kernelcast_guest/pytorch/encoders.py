"""The fast paths of `nn.MultiheadAttention` and `nn.TransformerEncoder`, as a card runs them.

Each is one operator, which calls others: see PyTorch's transformer.cpp and cuda/attention.cu.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from kernelcast_guest.pytorch import attention, packed, places
from kernelcast_guest.pytorch.device import Layout
from kernelcast_guest.pytorch.fused import as_one_operator

aten: Any = torch.ops.aten
_PADDING_MASK = 1
_FUSED_WIDTH_STEP, _MOST_MASKED, _MOST_MASKED_BYTES = 8, 1024, 4096


def _layer(
    src: Any, width: int, heads: int, qkv_weight: Any, qkv_bias: Any, out_weight: Any,
    out_bias: Any, use_gelu: bool, norm_first: bool, eps: float, weight_1: Any, bias_1: Any,
    weight_2: Any, bias_2: Any, up_weight: Any, up_bias: Any, down_weight: Any, down_bias: Any,
    mask: Any = None, mask_type: int | None = None,
) -> Any:  # fmt: skip
    def attend(x: Any) -> Any:
        weights = qkv_weight, qkv_bias, out_weight, out_bias
        return _attention(x, x, x, width, heads, *weights, mask, False, True, mask_type)[0]

    def feed_forward(x: Any) -> Any:
        wide = aten._addmm_activation(up_bias, x.flatten(0, 1), up_weight.t(), use_gelu=use_gelu)
        return torch.addmm(down_bias, wide, down_weight.t()).view(x.shape)

    if not src.numel():
        return src.clone()
    for part, *affine in ((attend, weight_1, bias_1), (feed_forward, weight_2, bias_2)):
        if norm_first:
            src = part(functional.layer_norm(src, [width], *affine, eps)).add_(src)
        else:
            src = functional.layer_norm(part(src).add_(src), [width], *affine, eps)
    return src


def _attention(
    query: Any, key: Any, value: Any, width: int, heads: int, qkv_weight: Any, qkv_bias: Any,
    out_weight: Any, out_bias: Any, mask: Any = None, need_weights: bool = True,
    average: bool = True, mask_type: int | None = None,
) -> tuple[Any, Any]:  # fmt: skip
    def by_head(x: Any) -> Any:
        return x.unflatten(2, (heads, width // heads)).transpose(1, 2)

    def projected(x: Any) -> Any:
        return x.transpose(1, 2).flatten(2)

    lengths, is_self = packed.lengths_of(query), query is key and key is value
    fuses = is_self and mask is None and not need_weights
    probe = by_head(query)
    kernels = attention._kernels(probe, probe, probe, None, False, False)
    kernel = next((each for each in kernels if not lengths or each != "cudnn"), None)
    if fuses and kernel and not width // heads % _FUSED_WIDTH_STEP:
        parts = map(by_head, functional.linear(query, qkv_weight, qkv_bias).chunk(3, -1))
        found = (
            packed.attention(kernel, lengths, *parts) if lengths else attention.attention(*parts)
        )
        return functional.linear(projected(found), out_weight, out_bias), None

    if is_self:
        qkv = query @ qkv_weight.t()
    else:
        qkv = torch.cat([x @ w.t() for x, w in zip((query, key, value), qkv_weight.chunk(3))], 2)
    if lengths:
        qkv = packed.unpack(qkv, lengths, max(lengths))
        mask, mask_type = packed.padding_mask(lengths, qkv), _PADDING_MASK
    query, key, value = _split(qkv, qkv_bias, heads)
    scores = _softmax(query @ key.transpose(2, 3), mask, mask_type)
    found = projected(scores @ value)
    found = functional.linear(
        packed.pack(found, lengths) if lengths else found, out_weight, out_bias
    )
    if not need_weights:
        return found, None
    return found, scores.sum(1).div_(heads) if average else scores


def _split(qkv: Any, bias: Any, heads: int) -> Any:
    batch, length, width = qkv.shape
    return as_one_operator(
        "aten::_transform_bias_rescale_qkv",
        "copy",
        {"qkv": qkv, "qkv_bias": bias},
        Layout.dense(qkv.dtype, (3, batch, heads, length, width // 3 // heads)),
        lambda *given: torch.stack(aten._transform_bias_rescale_qkv(*given, heads)),
    ).unbind()


def _softmax(scores: Any, mask: Any, mask_type: int | None) -> Any:
    if mask is None:
        return aten._softmax.out(scores, 3, False, out=scores)
    mask, length = mask.bool(), scores.shape[3]
    mask = mask[:, None, None] if mask_type == _PADDING_MASK else mask

    def in_two_steps(own: Any, hidden: Any) -> Any:
        return own.masked_fill(hidden, -math.inf).softmax(3)

    is_long = length > _MOST_MASKED or length * scores.dtype.itemsize > _MOST_MASKED_BYTES
    if is_long or not mask.is_contiguous():
        return in_two_steps(scores, mask)
    tensors, layout = {"self": scores, "mask": mask}, Layout.dense(scores.dtype, scores.shape)
    return as_one_operator(
        "aten::_masked_softmax", "reduction", tensors, layout, in_two_steps, settings={"dim": 3}
    )


ON_CARD: dict[Any, Callable[..., Any]] = {
    op.default: places.from_native_code()(function)
    for op, function in (
        (aten._transformer_encoder_layer_fwd, _layer),
        (aten._native_multi_head_attention, _attention),
        (aten._nested_tensor_from_mask_left_aligned, packed.is_left_aligned),
        (aten._nested_tensor_from_mask, packed.from_mask),
        (aten.to_padded_tensor, packed.to_padded),
    )
}

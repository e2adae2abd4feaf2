"""`scaled_dot_product_attention`, by the kernel that PyTorch would choose on the card."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch.device import C, Layout
from kernelcast_guest.pytorch.fused import Fused

aten: Any = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)
_MOST_FLASH_WIDTH, _CUDNN_FIRST_AFTER = 256, 91500


def attention(
    query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
    is_causal: bool = False, **more: Any,
) -> Any:  # fmt: skip
    """NotImplemented where a card, too, takes it apart."""
    grouped = more.get("enable_gqa", False)
    if not (kernel := _kernel(query, key, value, attn_mask, is_causal, grouped)):
        if not C._get_math_sdp_enabled():
            raise RuntimeError("No available kernel. Aborting execution.")
        return NotImplemented
    tensors = {"query": query, "key": key, "value": value}
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, query.new_zeros(()), -float("inf"))
        tensors["attn_bias"] = attn_mask.expand(*query.shape[:3], key.shape[2])

    def reference(*given: Any) -> Any:
        bias = given[3] if attn_mask_given else None
        math = aten._scaled_dot_product_attention_math
        return math(*given[:3], bias, dropout_p, is_causal, **more)[:1]

    attn_mask_given, shape = attn_mask is not None, (*query.shape[:3], value.shape[3])
    order = (0, 1, 2, 3) if kernel != "efficient" and query.is_contiguous() else (0, 2, 1, 3)
    return Fused(
        f"aten::_scaled_dot_product_{kernel}_attention",
        list(tensors),
        [Layout.dense(query.dtype, shape, order)],
        [Layout.dense(torch.float32, shape[:3])],
        {"dropout_p": dropout_p, "is_causal": is_causal, **more},
        reference,
        query.shape[:3].numel() * key.shape[2] * (2 * query.shape[3] + 200),
        dropout_p > 0,
    )(*tensors.values())[0]


def can_use(kernel: str, call: Any, debug: bool = False) -> bool:
    """For an `SDPAParams`."""
    tensors = call.query, call.key, call.value, call.attn_mask
    return kernel in _kernels(*tensors, call.is_causal, getattr(call, "enable_gqa", False))


def _kernel(*call: Any) -> str | None:
    return next(_kernels(*call), None)


def _kernels(
    query: Any, key: Any, value: Any, mask: Any, causal: bool, grouped: bool
) -> Iterator[str]:
    """Those that can run it, best first, by the conditions in PyTorch's sdp_utils.cpp."""
    tensors, is_ampere = (query, key, value), link.asked("major") >= 8
    if any(x.dim() != 4 or not x.numel() or x.stride(3) != 1 for x in tensors):
        return
    if len({(x.shape[0], x.dtype) for x in tensors}) > 1 or key.shape[1:3] != value.shape[1:3]:
        return
    widths, same_heads = [x.shape[3] for x in tensors], query.shape[1] == key.shape[1]
    if widths[0] != widths[1] or (query.shape[1] % key.shape[1] if grouped else not same_heads):
        return
    tensor_cores = is_ampere and query.dtype in _HALVES and max(widths) <= _MOST_FLASH_WIDTH
    square = not causal or query.shape[2] == key.shape[2]
    plain = mask is None and square and widths[0] == widths[2]
    aligned = not any(width * query.dtype.itemsize % 16 for width in widths)
    by_cudnn = C._get_cudnn_sdp_enabled() and tensor_cores and aligned
    if by_cudnn and key.shape[2] > 1 and _prefers_cudnn():
        yield "cudnn"
    if C._get_flash_sdp_enabled() and tensor_cores and plain:
        yield "flash"
    types = (torch.float32, *_HALVES[: 1 + is_ampere])
    if C._get_mem_efficient_sdp_enabled() and query.dtype in types and aligned and same_heads:
        yield "efficient"
    if by_cudnn:
        yield "cudnn"


def _prefers_cudnn() -> bool:
    is_new = link.asked("major") in (9, 10) and torch.backends.cudnn.version() > _CUDNN_FIRST_AFTER
    return is_new and os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") != "1"

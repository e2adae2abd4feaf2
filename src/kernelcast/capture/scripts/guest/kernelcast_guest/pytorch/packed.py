"""A batch without its padding, which `nn.TransformerEncoder` hands its layers as a nested tensor.

Here it is one row that holds the tokens of all the sequences. Only attention needs their lengths.
"""

from __future__ import annotations

import threading
from typing import Any

import torch

from kernelcast_guest.pytorch import readback, records
from kernelcast_guest.pytorch.device import Layout
from kernelcast_guest.pytorch.fused import as_one_operator

aten: Any = torch.ops.aten
_local = threading.local()


def lengths_of(tensor: Any) -> list[int] | None:
    """None for an ordinary batch."""
    lengths: list[int] | None = getattr(_local, "lengths", None)
    return lengths if lengths and tensor.shape[:2] == (1, sum(lengths)) else None


def is_left_aligned(padded: Any, mask: Any) -> bool:
    kept = _on_host(mask, mask.numel())
    return not (kept[:, 1:] & ~kept[:, :-1]).any()


def from_mask(padded: Any, mask: Any, mask_check: bool = True) -> Any:
    _local.lengths = _on_host(mask, 8 * len(mask)).sum(1).tolist()
    return pack(padded, _local.lengths)


def to_padded(tokens: Any, padding: float, size: Any = None) -> Any:
    if not (lengths := lengths_of(tokens)):
        raise NotImplementedError("to_padded_tensor is only for nested tensors")
    _local.lengths = None
    return unpack(tokens, lengths, size[1] if size else max(lengths), padding)


def pack(padded: Any, lengths: list[int]) -> Any:
    shape, (_, length, width) = (1, sum(lengths), padded.shape[2]), padded.shape
    padded = padded.contiguous()
    return as_one_operator(
        "aten::_nested_from_padded",
        "copy",
        {"self": padded.view(1, -1, width)[:, : shape[1]]},
        Layout.dense(padded.dtype, shape),
        lambda whole: whole[_kept(lengths, length)][None],
        [padded],
    )


def unpack(tokens: Any, lengths: list[int], length: int, padding: float = 0) -> Any:
    shape = len(lengths), length, tokens.shape[2]

    def padded(given: Any) -> Any:
        whole = given.new_full(shape, padding)
        whole[_kept(lengths, length)] = given[0]
        return whole

    layout = Layout.dense(tokens.dtype, shape)
    return as_one_operator("aten::to_padded_tensor", "copy", {"self": tokens}, layout, padded)


def attention(kernel: str, lengths: list[int], query: Any, key: Any, value: Any) -> Any:
    """It is recorded as a batch of equal sequences with as many pairs of a query and a key."""
    _, heads, tokens, width = query.shape
    pairs = sum(each * each for each in lengths)
    keys = round(pairs / tokens)
    batch = tokens // keys

    def evenly(tensor: Any, length: int) -> Any:
        return tensor[0, :, : batch * length].unflatten(1, (batch, length)).transpose(0, 1)

    def each_alone(*given: Any) -> Any:
        parts = zip(*(each.split(lengths, 2) for each in given))
        return torch.cat([aten._scaled_dot_product_attention_math(*x)[0] for x in parts], 2)

    shown = evenly(query, tokens // batch), evenly(key, keys), evenly(value, keys)
    return as_one_operator(
        f"aten::_scaled_dot_product_{kernel}_attention",
        "attention",
        dict(zip(("query", "key", "value"), shown)),
        Layout.dense(query.dtype, query.shape, (0, 2, 1, 3)),
        each_alone,
        [query, key, value],
        heads * pairs * (2 * width + 200),
    )


def padding_mask(lengths: list[int], like: Any) -> Any:
    return (~_kept(lengths, max(lengths))).to(like.device)


def _kept(lengths: list[int], length: int) -> Any:
    return torch.arange(length, device="cpu") < torch.tensor(lengths, device="cpu")[:, None]


def _on_host(mask: Any, size_bytes: int) -> Any:
    """A mask that could not be computed is taken to pad nothing."""
    kept, is_assumed = readback.value_of(mask, sizes=True)
    records.copy("to_host", size_bytes, pinned=False)
    return torch.ones_like(kept) if is_assumed and not kept.any() else kept

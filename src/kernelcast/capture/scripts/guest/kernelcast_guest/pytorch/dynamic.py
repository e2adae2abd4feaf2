"""Operators whose results' shapes depend on contents, such as `nonzero` and `unique`."""

from __future__ import annotations

from typing import Any

import torch

from kernelcast_guest.pytorch import hosts, operators, places, readback, records
from kernelcast_guest.pytorch.blocks import Operand
from kernelcast_guest.pytorch.calls import Call, leaves, mapped
from kernelcast_guest.pytorch.contents import Version
from kernelcast_guest.pytorch.device import Layout, is_on_card

aten: Any = torch.ops.aten
_MASKS = (torch.bool, torch.uint8)


def nonzero(call: Call) -> Any:
    """An assumed mask may be huge, so its indices are only counted."""
    mask = call.tensors[0]
    values, is_assumed = readback.value_of(mask, sizes=True)
    if not is_assumed or any(values.stride()) or call.traits.outs:
        return computed_now(call)
    count = mask.numel() * bool(values[(0,) * mask.dim()])
    result = Layout.dense(torch.int64, (count, mask.dim()), (1, 0)).on_card()
    block = Operand.of(result).block
    block.version = Version(block.size_bytes)
    _record(call, [result])
    return result


def index(call: Call) -> Any:
    """A mask becomes indices first, as on a card."""
    given = call.get("indices")
    if not any(each is not None and each.dtype in _MASKS for each in given):
        return operators.run(call)
    indices: list[torch.Tensor | None] = []
    for each in given:
        if each is None or each.dtype not in _MASKS:
            indices.append(each)
            continue
        if (found := call.tensors[0].shape[len(indices) :][: each.dim()]) != each.shape:
            raise IndexError(f"The shape of the mask {each.shape} does not match {found}")
        places_of = nonzero(Call(aten.nonzero.default, [each], {})) if is_on_card(each) else None
        indices += (each.nonzero() if places_of is None else places_of).unbind(1)
    return operators.run(Call(aten.index.Tensor, [call.tensors[0], indices], {}))


def index_put(call: Call) -> Any:
    """One value under one mask is a fill."""
    target, (mask, *others), value = map(call.get, ("self", "indices", "values"))
    masks = mask is not None and mask.dtype == torch.bool and is_on_card(mask) and not others
    if not masks or value.dim() or call.get("accumulate") or not is_on_card(target):
        return operators.run(call)
    mask = mask.view(*mask.shape, *[1] * (target.dim() - mask.dim()))
    return operators.run(Call(aten.masked_fill_.Tensor, [target, mask, value], {}))


def masked_select(call: Call) -> Any:
    source, mask = torch.broadcast_tensors(*map(torch.atleast_1d, call.tensors[:2]))
    return index(Call(aten.index.Tensor, [source, [mask]], {}))


def repeat_interleave(call: Call) -> Any:
    return computed_now(call) if call.get("output_size") is None else operators.run(call)


def computed_now(call: Call) -> Any:
    read = [readback.value_of(each, sizes=True) for each in call.tensors]
    is_assumed = any(assumed for _, assumed in read)
    given = [values.clone() for values, _ in read]
    made: list[torch.Tensor] = []

    def on_card(values: torch.Tensor) -> torch.Tensor:
        layout = Layout.dense(values.dtype, values.shape)
        outs = (tensor for tensor, own in zip(call.tensors, given) if own is values)
        made.append(next(outs).resize_(values.shape) if call.traits.outs else layout.on_card())
        Operand.of(made[-1]).block.version = hosts.operand_from_host(values, is_assumed)[0].version
        return made[-1]

    returned = mapped(call.on("cpu")(given), torch.Tensor, on_card)
    _record(call, made)
    return returned


def pack_sequences(call: Call) -> Any:
    """The batch sizes stay on the host."""
    padded, lengths = call.tensors
    padded = padded.transpose(0, 1) if call.get("batch_first") else padded
    steps = torch.arange(int(lengths.max()))[:, None] < lengths
    packed = operators.run(Call(aten.index.Tensor, [padded, steps.nonzero().unbind(1)], {}))
    return packed, steps.sum(1)


def _record(call: Call, made: list[torch.Tensor]) -> None:
    reads = [(k, Operand.of(v)) for k, v in zip(call.names, call.tensors) if is_on_card(v)]
    writes = [("result", Operand.of(each)) for each in leaves(made, torch.Tensor)]
    records.operator(call.traits.name, call.traits.kind, reads, writes, {}, places.here())
    records.copy("to_host", 8, pinned=True)

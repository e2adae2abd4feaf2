"""Copies, which may cross between the host and the card."""

from __future__ import annotations

from typing import Any

import torch

from kernelcast_guest.pytorch import graphs, hosts, operators, readback, records
from kernelcast_guest.pytorch.calls import Call
from kernelcast_guest.pytorch.device import Layout, is_on_card, means_card


def to_copy(call: Call) -> Any:
    source, device = call.tensors[0], call.get("device")
    if not is_on_card(source) and not graphs.is_capturing():
        return _to_card(call, source, call.get("dtype") or source.dtype)
    if is_on_card(source) and (device is None or means_card(device)):
        return operators.run(call)
    settings = {name: call.get(name) for name in ("dtype", "memory_format")}
    like = Layout.of(torch.empty_like(Layout.of(source).shadow(), **settings))
    if not is_on_card(source):
        return _copy(like.on_card(), source, True)
    target = torch.empty_strided(like.shape, like.strides, dtype=like.dtype, device=device)
    waits = not call.get("non_blocking")
    return target if target.is_meta else readback.to_host(source, target, not waits, waits)


def copy(call: Call) -> Any:
    if all(map(is_on_card, call.tensors)):
        return operators.run(call)
    return _copy(call.tensors[0], call.tensors[1], bool(call.get("non_blocking")))


def _copy(target: torch.Tensor, source: torch.Tensor, non_blocking: bool) -> torch.Tensor:
    """A graph reads or writes the host's side each time that it is replayed."""

    def work() -> None:
        if is_on_card(target):
            call = Call(torch.ops.aten.copy_.default, [target, source, non_blocking], {})
            _to_card(call, source, target.dtype)
        elif not target.is_meta:
            readback.to_host(source, target, hosts.is_marked(target, "pinned"), not non_blocking)

    graphs.submit(work)
    return target


def _to_card(call: Call, source: torch.Tensor, dtype: torch.dtype) -> Any:
    pinned = hosts.is_marked(source, "pinned")
    result = operators.run(call, recorded=False)
    records.copy("to_device", result.numel() * dtype.itemsize, pinned, not call.get("non_blocking"))
    return result

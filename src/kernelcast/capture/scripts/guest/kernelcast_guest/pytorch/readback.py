"""Values that the script reads from the card: computed if they can be, and otherwise assumed."""

from __future__ import annotations

from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch import graphs, hosts, places, records
from kernelcast_guest.pytorch.blocks import Operand
from kernelcast_guest.pytorch.calls import Call, leaves
from kernelcast_guest.pytorch.contents import computed
from kernelcast_guest.pytorch.device import is_on_card
from kernelcast_guest.pytorch.kinds import names

_AGREEING = names("eq ne sub equal allclose isclose")


class _State:
    has_assumed = False
    """Whether any tensor on the host holds assumed values."""


def value_of(tensor: torch.Tensor, sizes: bool = False) -> tuple[torch.Tensor, bool]:
    """A view that must not be changed, and whether it is assumed.

    Integers, and masks that give `sizes`, steer the script. They may follow from assumed scores.
    """
    if not is_on_card(tensor):
        return tensor, hosts.is_marked(tensor, "assumed")
    graphs.refuse_while_capturing()
    (block, layout), dtype = Operand.of(tensor), tensor.dtype
    is_integer = not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)
    version, steers = block.version, sizes or is_integer
    if not layout.elements:
        return torch.empty(layout.shape, dtype=dtype), False
    data = computed(version, steers)
    if data is not None and not version.is_assumed:
        return layout.among(data), False
    if data is not None and steers:
        assume("what random scores would give")
        return layout.among(data), True
    guess = torch.tensor(version.guess).to(dtype)
    assume(str(guess.item()))
    return guess.expand(layout.shape), True


def assume(what: str) -> None:
    link.tell("assume", line=places.script_line(), what=what)


def item(call: Call) -> Any:
    value = value_of(call.tensors[0])[0].item()
    records.copy("to_host", call.tensors[0].dtype.itemsize, pinned=True)
    return value


def to_host(source: torch.Tensor, target: torch.Tensor, pinned: bool, waits: bool) -> torch.Tensor:
    values, is_assumed = value_of(source)
    records.copy("to_host", target.numel() * target.dtype.itemsize, pinned, waits or not pinned)
    _State.has_assumed |= is_assumed
    target.copy_(values)
    return hosts.mark(target, "assumed") if is_assumed else target


def agree(call: Call) -> bool:
    """`torch.equal` and `torch.allclose`."""
    operands = [Operand.of(each) for each in call.tensors if is_on_card(each)]
    named = list(zip(call.names, operands))
    records.operator(call.traits.name, call.traits.kind, named, [], {}, places.here())
    records.copy("to_host", 1, pinned=True)
    if call.traits.stem == "equal" and call.tensors[0].shape != call.tensors[1].shape:
        return False
    versions = [each.block.version for each in operands]
    if any(computed(each, False) is None or each.is_assumed for each in versions):
        assume("True")
        return True
    return bool(call.on("cpu")([value_of(each)[0] for each in call.tensors]))


def on_host(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """An operator on the host's tensors. One that was assumed agrees with any other there, too."""
    if not _State.has_assumed or not any(
        hosts.is_marked(each, "assumed") for each in leaves(args, torch.Tensor)
    ):
        return op(*args, **kwargs)
    pair = leaves(args[:2], torch.Tensor)
    if op.name().partition("::")[2].partition(".")[0] in _AGREEING and len(pair) == 2:
        first, second = pair
        if first.shape == second.shape:
            args = (first, first.to(second.dtype), *args[2:])
    result = op(*args, **kwargs)
    for each in leaves(result, torch.Tensor):
        if each.layout == torch.strided:
            hosts.mark(each, "assumed")
    return result

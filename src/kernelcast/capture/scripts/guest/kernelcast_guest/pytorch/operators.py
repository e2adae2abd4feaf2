"""An operator on the card: its results' shapes now, its record, and its contents for later."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from kernelcast_guest.pytorch import costs, graphs, places, randomness, records
from kernelcast_guest.pytorch.blocks import Operand
from kernelcast_guest.pytorch.calls import Call, Slot, leaves, mapped
from kernelcast_guest.pytorch.contents import Version
from kernelcast_guest.pytorch.device import C, Layout, is_on_card
from kernelcast_guest.pytorch.guesses import guess_of
from kernelcast_guest.pytorch.hosts import operand_from_host
from kernelcast_guest.pytorch.kinds import ALLOCATING, names
from kernelcast_guest.pytorch.shapes import results_of
from kernelcast_guest.pytorch.steps import Computation, Compute, View, Work

_UNRECORDED = names("device layout pin_memory generator non_blocking size")
_TAKE_HOST_TENSORS = names("indices lengths batch_sizes scalars state_steps")
_SINGLE = torch.float32, torch.complex64
_SUMMING = (None, "reduction", "product", "convolution", "attention", "norm", "pooling", "scan")


class Input(NamedTuple):
    name: str
    operand: Operand
    is_read: bool = True
    is_written: bool = False
    is_recorded: bool = True


class Operation(NamedTuple):
    name: str | None
    """None if it is not to be recorded."""
    kind: str | None
    inputs: list[Input]
    made: list[Operand]
    settings: Mapping[str, Any]
    work: Work
    guess: Callable[[list[float]], float] = lambda _: 1.0


def run(call: Call, recorded: bool = True) -> Any:
    traits, layouts = call.traits, [Layout.of(each) for each in call.tensors]
    results = results_of(call, layouts)
    for number, layout in results.resized:
        call.tensors[number].resize_(layout.end_bytes // layout.dtype.itemsize)
        call.tensors[number].as_strided_(layout.shape, layout.strides)
        layouts[number] = layout
    made_layouts = leaves(results.returned, Layout)
    made = [each.on_card() for each in made_layouts]
    new, tensors = iter(made), call.tensors
    returned = mapped(
        results.returned,
        (Layout, Slot),
        lambda each: tensors[each.number] if isinstance(each, Slot) else next(new),
    )
    outputs = [Operand.of(each) for each in made]
    if traits.stem in ALLOCATING:
        places.count_call()
        return returned
    at_cost = costs.cost_s(call, layouts, made_layouts)
    seed = randomness.next_seed(call.get("generator")) if traits.is_random else None
    work = Work(_on_cpu(call), at_cost, traits.name, seed, traits.ranks)
    inputs, settings = _inputs(call, recorded), _settings(call)
    call.tensors = []
    name = traits.name if recorded else None
    guess = functools.partial(guess_of, call, are_alike=len({x.shape for x in layouts}) == 1)
    submit(Operation(name, traits.kind, inputs, outputs, settings, work, guess))
    return returned


def submit(operation: Operation) -> None:
    place = places.here()
    graphs.submit(lambda: _perform(operation, place))


def _inputs(call: Call, recorded: bool) -> list[Input]:
    inputs, traits = [], call.traits
    only_read = {"grads"} if call.get("grad_scale") is None else set()
    if traits.stem == "native_batch_norm" and not call.get("training"):
        only_read = set(call.names)
    for name, tensor in zip(call.names, call.tensors):
        is_read, on_card = name not in traits.unread, is_on_card(tensor)
        is_written = name in traits.written and name not in only_read
        if on_card:
            operand = Operand.of(tensor)
        elif not (is_read or is_written):
            operand = Operand.of(Layout.of(tensor).on_card())
        elif not recorded or name in _TAKE_HOST_TENSORS or not (tensor.dim() or is_written):
            operand = operand_from_host(tensor)
        else:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"cuda:0 and {tensor.device}! ({name} of {traits.name})"
            )
        inputs.append(Input(name, operand, is_read, is_written, on_card or name == "indices"))
    return inputs


def _settings(call: Call) -> dict[str, Any]:
    """An optimiser's numbers are left out, since they would make every step a new one."""
    traits, held = call.traits, set(call.names) | _UNRECORDED
    given = {**traits.defaults, **call.arguments}
    settings = {name: value for name, value in given.items() if name not in held}
    if traits.is_for_lists:
        return {k: v for k, v in settings.items() if not leaves(v, float)}
    if "convolution" in traits.stem:
        settings["tf32"] = allows_tf32("conv")
    elif traits.stem.endswith(("mm", "mm_activation")) and call.tensors[0].dtype in _SINGLE:
        settings["tf32"] = allows_tf32("matmul")
    if "indices" in call.names and isinstance(slots := call.arguments["indices"], tuple):
        settings["dims"] = [axis for axis, each in enumerate(slots) if each is not None]
    return settings


def allows_tf32(operation: str) -> bool:
    if hasattr(C, "_get_fp32_precision_getter"):
        return bool(C._get_fp32_precision_getter("cuda", operation) == "tf32")
    return bool(C._get_cudnn_allow_tf32() if operation != "matmul" else C._get_cublas_allow_tf32())


def _on_cpu(call: Call) -> Compute:
    """A card sums in FP32, and a CPU's 16-bit products are very slow."""
    function, traits = call.on("cpu"), call.traits
    widens = traits.kind in _SUMMING and traits.is_aten and not traits.ranks
    written = [name in traits.written for name in call.names]

    def compute(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        wide = [widened(each) for each in tensors] if widens else tensors
        results = leaves(function(wide), torch.Tensor)
        for is_written, own, used in zip(written, tensors, wide):
            if is_written and own is not used:
                own.copy_(used)
        return [each for each in results if not (traits.written and any(each is x for x in wide))]

    return compute


def widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _perform(operation: Operation, place: places.Place) -> None:
    name, kind, inputs, made, settings, work, guess = operation
    if name:
        reads = [(x.name, x.operand) for x in inputs if x.is_read and x.is_recorded]
        writes = [(x.name, x.operand) for x in inputs if x.is_written]
        records.operator(name, kind, reads, writes + [("result", x) for x in made], settings, place)
    value = guess([each.operand.block.version.guess for each in inputs])
    needed = {x.operand.block for x in inputs if x.is_read or x.is_written > x.operand.fills_block}
    found = {
        block: block.version if block in needed else Version.blank(block.size_bytes)
        for block in (each.operand.block for each in inputs)
    }
    views = [View(found[each.operand.block], each.operand.layout) for each in inputs]
    changed = list(dict.fromkeys(each.operand.block for each in inputs if each.is_written))
    work = work._replace(label=f"{place.line}: {work.label}")
    if work.seed is not None and graphs.is_replaying():
        work = work._replace(seed=randomness.next_seed())
    step = Computation(work, views, [found[x] for x in changed], [x.layout for x in made])
    for index, block in enumerate(changed + [each.block for each in made]):
        block.version = Version(block.size_bytes, step, index)
        block.version.guess = value

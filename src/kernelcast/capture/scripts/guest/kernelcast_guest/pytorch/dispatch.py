"""Sees every operator that the script calls, in every thread, and takes those for the card."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernelcast_guest.pytorch import (
    autocast,
    composites,
    distributed,
    dynamic,
    hosts,
    operators,
    places,
    readback,
    transfers,
)
from kernelcast_guest.pytorch.calls import Call, leaves
from kernelcast_guest.pytorch.device import C, is_on_card, is_tracing, means_card
from kernelcast_guest.pytorch.patches import hidden_from_dynamo, unsupported, wrap

_SPECIAL: dict[str, Callable[[Call], Any]] = {
    "aten::_to_copy": transfers.to_copy,
    "aten::copy_": transfers.copy,
    "aten::_local_scalar_dense": readback.item,
    "aten::equal": readback.agree,
    "aten::allclose": readback.agree,
    "aten::nonzero": dynamic.nonzero,
    "aten::index": dynamic.index,
    "aten::index_put_": dynamic.index_put,
    "aten::masked_select": dynamic.masked_select,
    "aten::repeat_interleave": dynamic.repeat_interleave,
    "aten::_pack_padded_sequence": dynamic.pack_sequences,
    "aten::is_same_size": lambda call: call.tensors[0].shape == call.tensors[1].shape,
    **dict.fromkeys(
        ("aten::record_stream", "aten::_assert_async", "aten::_assert_tensor_metadata"),
        lambda _: None,
    ),
    "aten::_linalg_check_errors": lambda _: None,
}
_NO_MEMORY = torch.ops.aten._efficientzerotensor.default
_PYTHON_KEYS = ("CUDA", "CompositeExplicitAutograd")


class _Mode:
    """A `TorchDispatchMode` in all but its base class, which would import the compiler."""

    supports_higher_order_operators = True

    @classmethod
    def is_infra_mode(cls) -> bool:
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @hidden_from_dynamo
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with C.DisableTorchFunction():
            if is_tracing():
                return op(*args, **kwargs)
            if any(
                each.__torch_dispatch__ is not C._disabled_torch_dispatch_impl for each in types
            ):
                return NotImplemented
            if not isinstance(op, torch._ops.OpOverload):
                return _higher_order(op, args, kwargs)
            device = kwargs.get("device")
            tensors = leaves([*args, *kwargs.values()], torch.Tensor)
            if means_card(device) or any(map(is_on_card, tensors)):
                return _on_card(Call(op, args, kwargs), args, kwargs)
            if op is _NO_MEMORY:  # under any mode, it would crash the operators that read it
                return torch.zeros(*args, **kwargs)
            if not tensors:
                args = tuple(map(_as_declared, args, op._schema.arguments))
            if kwargs.get("pin_memory"):
                return hosts.mark(op(*args, **{**kwargs, "pin_memory": False}), "pinned")
            return readback.on_host(op, args, kwargs)


_MODE = _Mode()


@contextlib.contextmanager
def observed() -> Iterator[None]:
    """Within an operator, or where PyTorch has put all modes aside, sees operators again."""
    C._push_on_torch_dispatch_stack(_MODE)
    try:
        yield
    finally:
        C._pop_torch_dispatch_stack(None)


def _on_card(call: Call, args: Any, kwargs: dict[str, Any]) -> Any:
    op, traits, device = call.op, call.traits, kwargs.get("device")
    layouts = {kwargs.get("layout") or torch.strided, *(each.layout for each in call.tensors)}
    if (
        layouts != {torch.strided}
        or "sparse" in traits.stem
        or any(x.is_nested for x in call.tensors)
    ):
        raise unsupported(f"sparse or nested tensors on the card, as in {traits.name}")
    if op in composites.ON_CARD:
        with observed():
            return composites.ON_CARD[op](*args, **kwargs)
    if traits.is_composite:
        with observed():
            return op._op_dk(C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    if traits.is_view:
        places.count_call()
        return op(*args, **kwargs)
    if traits.name in _SPECIAL:
        return _SPECIAL[traits.name](call)
    if traits.name.startswith("c10d::"):
        return distributed.collective(call)
    if device is not None and not means_card(device):
        return op(*_as_shadows(args), **kwargs)
    if not traits.is_aten and (key := _python_kernel(op)):
        with observed():
            return op._op_dk(getattr(C.DispatchKey, key), *args, **kwargs)
    if torch.Tag.dynamic_output_shape in op.tags:
        return dynamic.computed_now(call)
    try:
        return operators.run(call)
    except NotImplementedError as error:
        if "meta tensor; no data" in str(error):
            raise
        if traits.has_kernel(op, "CPU") and not traits.written:
            return dynamic.computed_now(call)
    raise unsupported(op.name())


def _as_declared(value: Any, parameter: Any) -> Any:
    """The constant tensors of `torch.jit.trace` reach a mode as numbers."""
    if isinstance(value, (int, float)) and isinstance(parameter.type, torch.TensorType):
        return torch.tensor(value, dtype=type(value), device="cpu")
    return value


def _as_shadows(args: Any) -> list[Any]:
    """For `zeros_like(x, device="cpu")` and its like, which take only the shape of `x`."""
    return [torch.empty_like(each, device="meta") if is_on_card(each) else each for each in args]


def _python_kernel(op: Any) -> str | None:
    """A custom operator that is written in Python runs, so that its own launches are seen."""
    table = C._dispatch_dump(op.name())
    for key in _PYTHON_KEYS:
        if found := re.search(rf"^{key}(?:\[alias\])?: registered at (\S+):\d+", table, re.M):
            return key if found[1].endswith((".py", "/dev/null", ">")) else None
    return None


def _higher_order(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Such as `cond`. What it calls is seen in its turn."""
    with observed():
        if op.name() == "cond":
            return (args[1] if args[0] else args[2])(*args[3])
        return op.py_kernels[C.DispatchKey.CompositeExplicitAutograd](*args, **kwargs)


def _enter_thread() -> None:
    C._push_on_torch_dispatch_stack(_MODE)
    C._set_only_lift_cpu_tensors(True)
    autocast.enter_thread()


def install() -> None:
    _enter_thread()

    @wrap(threading.Thread, "_bootstrap_inner")
    def _(start: Any, thread: threading.Thread) -> None:
        _enter_thread()
        try:
            start(thread)
        finally:
            C._pop_torch_dispatch_stack(None)

"""Named ranges, for `--range`: NVTX's and the profiler's."""

from __future__ import annotations

import itertools
import threading
from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch import places
from kernelcast_guest.pytorch.memory import usage
from kernelcast_guest.pytorch.patches import always, put, wrap

_local, _handles = threading.local(), itertools.count(1)
_started: dict[int, str] = {}


def _enter(name: str) -> None:
    link.later("enter_range", name=name)
    usage.tell()


def _push(name: str) -> int:
    _enter(str(name))
    stack = vars(_local).setdefault("stack", [])
    stack.append(str(name))
    return len(stack) - 1


def _pop() -> int:
    if not (stack := vars(_local).get("stack")):
        return -1
    link.later("leave_range", name=stack.pop())
    return len(stack)


def _start(name: str) -> int:
    _enter(name)
    handle = next(_handles)
    _started[handle] = name
    return handle


def _end(handle: int) -> None:
    if handle in _started:
        link.later("leave_range", name=_started.pop(handle))


def install() -> None:
    nvtx = {"range_push": _push, "range_pop": _pop, "range_start": _start, "range_end": _end}
    put(torch.cuda.nvtx, **nvtx, mark=always(None))
    profiler = torch.autograd.profiler

    @wrap(profiler.record_function, "__enter__")
    def _(enter: Any, block: Any) -> Any:
        _enter(block.name)
        places.note_range(block.name, 1)
        return enter(block)

    @wrap(profiler.record_function, "__exit__")
    def _(leave: Any, block: Any, *error: Any) -> Any:
        link.later("leave_range", name=block.name)
        places.note_range(block.name, -1)
        return leave(block, *error)

    @wrap(profiler.profile, "__init__")
    def _(start: Any, profile: Any, *args: Any, **kwargs: Any) -> None:
        """PyTorch's profiler sees the host alone."""
        kwargs.pop("use_cuda", None)
        start(profile, *args, **{**kwargs, "use_device": None, "use_cpu": True})

    put(profiler.emit_nvtx, __enter__=lambda self: self, __exit__=always(False))

"""Where in the script and in the model an operator is called. Backward goes by its forward call."""

from __future__ import annotations

import contextlib
import functools
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

from kernelcast_guest.pytorch.device import C

_MOST_REMEMBERED = 1 << 18
_LIBRARIES = (str(Path(__file__).parents[1]), sysconfig.get_paths()["stdlib"], "<")
_MODULE_CALL = torch.nn.Module._call_impl.__code__
_OPTIMISER = "Optimizer.step"
_START = Path.cwd()
_paths: weakref.WeakKeyDictionary[torch.nn.Module, dict[int, str]] = weakref.WeakKeyDictionary()


class Place(NamedTuple):
    line: str
    module: str
    backward: bool
    host_calls: int = 0


class _Since:
    """The last operator."""

    calls = 0
    modules: frozenset[int] = frozenset()
    optimisers = 0
    is_native = False


_forward: dict[int, Place] = {}


@functools.cache
def _shown(path: str) -> str | None:
    """None for a file that is not the user's."""
    if path.startswith(_LIBRARIES) or "-packages/" in path or "/torchinductor_" in path:
        return None if path != "<string>" else path
    whole = _START / path
    return str(whole.relative_to(_START)) if whole.is_relative_to(_START) else whole.name


def _walk() -> tuple[str, list[FrameType]]:
    frame: FrameType | None = sys._getframe(2)
    line, calls = "", []
    while frame:
        code = frame.f_code
        if code is _MODULE_CALL:
            calls.append(frame)
        elif not line and (name := _shown(code.co_filename)):
            # `python -c` runs a string, and so does Inductor to launch a kernel.
            is_users = name != "<string>" or frame.f_globals.get("__name__") == "__main__"
            line = f"{name}:{frame.f_lineno}" * is_users
        frame = frame.f_back
    return line, calls


def script_line() -> str:
    """The innermost in the user's own files, as in `train.py:12`."""
    return _walk()[0] or Path(sys.argv[0]).name


def count_call() -> None:
    """Of one that costs the host time, and launches nothing."""
    _Since.calls += not _Since.is_native


@contextlib.contextmanager
def from_native_code() -> Iterator[None]:
    """For what stands in for PyTorch's C++, whose views cost the host next to nothing."""
    before, _Since.is_native = _Since.is_native, True
    try:
        yield
    finally:
        _Since.is_native = before


def note_range(name: str, change: int) -> None:
    """PyTorch puts a range around each step of an optimiser."""
    _Since.optimisers += change * name.startswith(f"{_OPTIMISER}#")


def here() -> Place:
    node, host_calls = C._current_autograd_node(), _Since.calls
    _Since.calls = 0
    if node is not None and (known := _forward.get(node._sequence_nr())):
        return known._replace(host_calls=host_calls)
    line, calls = _walk()
    modules = [each.f_locals["self"] for each in calls]
    module = (
        _module_path(modules[-1], modules[0]) if calls else _OPTIMISER * bool(_Since.optimisers)
    )
    before, _Since.modules = _Since.modules, frozenset(map(id, modules))
    if calls or (node is None and torch.is_grad_enabled()):
        if len(_forward) > _MOST_REMEMBERED:
            _forward.clear()
        _forward.setdefault(C._autograd._get_sequence_nr() - 1, Place(line, module, True))
    return Place(line, module, node is not None, host_calls + len(_Since.modules - before))


def _module_path(root: torch.nn.Module, module: torch.nn.Module) -> str:
    if id(module) not in (paths := _paths.setdefault(root, {})):
        paths.update({id(each): name for name, each in root.named_modules(prefix=_class(root))})
    return paths.setdefault(id(module), _class(module))


def _class(module: torch.nn.Module) -> str:
    return type(module).__name__

"""Finds what follows the constexprs of a launch: its heuristics and its grid."""

from __future__ import annotations

import threading
from typing import Any

from kernelcast_guest.kernels import recipes, trials
from kernelcast_guest.kernels.patches import around, part
from kernelcast_guest.kernels.symbols import Symbol, number_of, symbolic, text_of

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


class _Current(threading.local):
    heuristics: tuple[tuple[str, Any], ...] = ()
    call: tuple[Any, dict[str, Any], Any] | None = None
    """The kernel, its arguments by name, and its grid."""


_current = _Current()


def install() -> None:
    @around(part("runtime.autotuner").Heuristics, "run")
    def with_heuristics(original: Any, kernel: Any, /, *args: Any, **keywords: Any) -> Any:
        outer = _current.heuristics
        _current.heuristics = (*outer, *kernel.values.items())
        try:
            return original(kernel, *args, **keywords)
        finally:
            _current.heuristics = outer

    @around(part("runtime.jit").JITFunction, "run")
    def with_call(original: Any, kernel: Any, /, *args: Any, **keywords: Any) -> Any:
        outer, given = _current.call, dict(zip(kernel.arg_names, args)) | keywords
        _current.call = kernel, given, keywords.get("grid")
        try:
            return original(kernel, *args, **keywords)
        finally:
            _current.call = outer


def is_jit(source: Any) -> bool:
    """Whether the launch that is being made went through `kernel[grid](...)`."""
    return bool(_current.call and _current.call[0] is getattr(source, "fn", None))


def rules(source: Any) -> list[str]:
    """Python statements that give them for other values, for the launch that is being made."""
    if not _current.call or not is_jit(source):
        return []
    _, given, grid = _current.call
    if not _current.heuristics and not callable(grid):
        return []
    values, conditions = recipes.constexprs(source) | given, list[str]()
    names = {*recipes.constexprs(source), *_OPTIONS}
    free = {k: v for k, v in values.items() if k in names and type(v) in (int, float)}
    symbols = {name: Symbol(name, value, conditions) for name, value in free.items()}
    statements: list[str] = []

    def follow(name: str, function: Any) -> None:
        seen = _Seen(values | symbols)
        try:
            result = symbolic(function)(seen)
            text = f"({', '.join(map(text_of, result))},)" if name == "grid" else text_of(result)
        except Exception:
            conditions.extend(f"{k} == {free[k]!r}" for k in free if k in seen.names)
            text = ""
        statements.extend(f"assert {each}" for each in dict.fromkeys(conditions))
        if text and (name == "grid" or conditions or isinstance(result, Symbol)):
            if name in (*names, "grid"):
                statements.append(f"{name} = {text}")
                symbols[name] = Symbol(name, number_of(result), conditions)
            else:  # it is among the recorded arguments
                statements.append(f"assert {text} == {number_of(result)!r}")
        conditions.clear()

    with trials.unrecorded():
        for name, function in (*_current.heuristics, *[("grid", grid)] * callable(grid)):
            follow(name, function)
    return statements


class _Seen(dict):  # type: ignore[type-arg]
    """Remembers which of its keys were read."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.names: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.names.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.names.add(name)
        return super().get(name, default)

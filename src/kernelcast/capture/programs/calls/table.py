"""The table from a call's name to its behaviour.

A behaviour takes the `Process`, then the call's leading arguments. It returns nothing for success,
and raises `CallError` for a failure.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, NewType, TypeVar

from kernelcast.capture.programs.process import Process

Int = NewType("Int", int)
"""An argument of 32 bits. The rest of its word holds anything."""
Long = NewType("Long", int)
"""A signed one of 64 bits."""
Size = NewType("Size", int)
"""A `Long` in the calls whose names end in `_64`, and otherwise an `Int`."""
Stream = NewType("Stream", int)
"""0 for the legacy default stream, and a number of its own for each thread's."""

Behaviour = Callable[..., int | None]
_B = TypeVar("_B", bound=Behaviour)
_LEGACY, _PER_THREAD = 1, 2
_SUFFIXES = re.compile(r"(_v\d)?(_64)?(_pt[ds][sz])?$")


class _Entry(NamedTuple):
    behaviour: Behaviour
    kinds: tuple[object, ...]
    blocks: bool


_TABLE: dict[str, _Entry] = {}


def call(names: str, blocking: str = "") -> Callable[[_B], _B]:
    """The `blocking` ones lack the behaviour's stream, and wait for the card."""

    def enter(behaviour: _B) -> _B:
        kinds = tuple(each.annotation for each in inspect.signature(behaviour).parameters.values())
        for listed, blocks in ((names, False), (blocking, True)):
            _TABLE.update(dict.fromkeys(listed.split(), _Entry(behaviour, kinds[1:], blocks)))
        return behaviour

    return enter


def call_by_keyword(names: str, behaviour: Behaviour, order: str, **fixed: object) -> None:
    """For calls that give some of its parameters, in this order. `_` is a word that it lacks."""
    parameters, keys = inspect.signature(behaviour).parameters, order.split()

    def rearranged(process: Process, *words: int) -> int | None:
        given = {key: word for key, word in zip(keys, words, strict=True) if key != "_"}
        return behaviour(process, **fixed, **given)

    kinds = tuple(int if key == "_" else parameters[key].annotation for key in keys)
    _TABLE.update(dict.fromkeys(names.split(), _Entry(rearranged, kinds, False)))


def plain_name(name: str) -> str:
    return _SUFFIXES.sub("", name, count=1)


def has_behaviour(name: str) -> bool:
    return name in _TABLE or plain_name(name) in _TABLE


def answer(process: Process, name: str, words: Sequence[int]) -> int:
    entry = _TABLE.get(name) or _TABLE[plain_name(name)]
    process.per_thread = name.endswith(("_ptsz", "_ptds"))
    bits: dict[object, int] = {Int: 32, Long: 64, Size: 64 if name.endswith("_64") else 32}
    arguments = []
    for kind, word in zip(entry.kinds, words, strict=False):
        if kind is Stream:
            word = stream_of(process, 0 if entry.blocks else word)
        elif kind in bits:
            word = (word + (half := 1 << bits[kind] - 1)) % (2 * half) - half
        arguments.append(word)
    status = entry.behaviour(process, *arguments)
    if entry.blocks:
        process.shared.wait()
        if "Memset" not in name:  # which returns before the card has done it
            process.recording.add_wait()
    return status or 0


def stream_of(process: Process, handle: int) -> Stream:
    own = handle == _PER_THREAD or (process.per_thread and not handle)
    return Stream(process.thread if own else handle * (handle != _LEGACY))

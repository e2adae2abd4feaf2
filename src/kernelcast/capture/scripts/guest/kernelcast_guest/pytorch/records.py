"""Tells kernelcast of operators and copies. A call is described once, and then goes by a number."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch.blocks import Operand
from kernelcast_guest.pytorch.device import type_name
from kernelcast_guest.pytorch.places import Place

Named = Sequence[tuple[str, Operand]]
_numbers: dict[Any, int] = {}


def operator(
    name: str, kind: str | None, reads: Named, writes: Named, settings: Mapping[str, Any], at: Place
) -> None:
    ends = [
        tuple([(key, x.block.address, x.layout) for key, x in each if x.layout.elements])
        for each in (reads, writes)
    ]
    if kind and not ends[kind != "reduction"]:
        return
    if (key := (name, *ends, repr(settings), at)) not in _numbers:
        _numbers[key] = len(_numbers)
        described = [[(k, a, type_name(x.dtype), *x[1:4]) for k, a, x in each] for each in ends]
        plain = {k: v for k, value in settings.items() if (v := _plain(value)) is not None}
        link.tell(
            "describe", number=_numbers[key], name=name, kind=kind, reads=described[0],
            writes=described[1], settings=plain, **at._asdict(),
        )  # fmt: skip
    _tell("operator", number=_numbers[key])


def copy(kind: str, size_bytes: int, pinned: bool, waits: bool = True) -> None:
    if size_bytes:
        _tell("copy", kind=kind, size_bytes=size_bytes, pinned=pinned, waits=waits)


def wait(*_: Any) -> None:
    """The host waits until the card has done its work."""
    link.later("wait")


def _tell(verb: str, **fields: Any) -> None:
    link.tell(verb, **fields)
    if "nvtx" in sys.modules:  # its ranges reach kernelcast by another connection
        link.flush()


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        items = [_plain(each) for each in value]
        return None if None in items else items
    if isinstance(value, torch.dtype):
        return type_name(value)
    if isinstance(value, (torch.memory_format, complex)):
        return str(value).removeprefix("torch.")
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, (bool, int, float, str)) else None

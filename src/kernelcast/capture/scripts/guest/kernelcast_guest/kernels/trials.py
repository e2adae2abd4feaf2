"""Work that runs only to be timed, and is not recorded."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from kernelcast_guest import link

Times = dict[tuple[bytes, str], float]
"""In milliseconds, by code and shape. Configs often compile to the same."""


class _Rehearsal(threading.local):
    known: Times | None = None
    time_ms = 0.0


_rehearsal = _Rehearsal()


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    link.tell("begin_trial")
    try:
        yield
    finally:
        link.tell("end_trial")
        _after_trial()


def _after_trial() -> None:
    if memory := sys.modules.get("kernelcast_guest.pytorch.memory"):
        memory.usage.forget_told()


def time_of(work: Callable[[], object], cache: str) -> float | None:
    """In milliseconds. None unless all of it has a forecast."""
    link.ask("begin_trial")
    try:
        work()
    except BaseException:
        link.ask("end_trial")
        raise
    finally:
        _after_trial()
    seconds = link.ask("end_trial", cache=cache)
    return None if seconds is None else 1e3 * float(seconds)


def time_of_launches(work: Callable[[], object], known: Times) -> float:
    """In milliseconds, of the Triton launches alone. They leave memory as it is."""
    outer = _rehearsal.known, _rehearsal.time_ms
    _rehearsal.known, _rehearsal.time_ms = known, 0.0
    try:
        with unrecorded():
            work()
        return _rehearsal.time_ms
    finally:
        _rehearsal.known, _rehearsal.time_ms = outer


def is_rehearsing() -> bool:
    return _rehearsal.known is not None


def rehearse(cubin: bytes, launch: dict[str, Any]) -> None:
    known = _rehearsal.known
    assert known is not None
    if (key := (cubin, repr(launch["shape"]))) not in known:
        seconds = link.ask("trial_launch", **launch)
        known[key] = math.inf if seconds is None else 1e3 * seconds
    _rehearsal.time_ms += known[key]

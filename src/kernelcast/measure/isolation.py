"""Runs device work in a process of its own.

A kernel that faults spoils its process (on a CPU device it kills it), and one that hangs stops
only when its process ends. In a child, neither takes the caller along, and the device is released.
"""

import functools
import signal
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from kernelcast.measure.errors import DeviceLostError
from kernelcast.support.interpreter import call_apart
from kernelcast.support.workers import cause_of_exit

_P = ParamSpec("_P")
_T = TypeVar("_T")


def isolated(function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call an importable function in a new process, which has ended when this returns or raises.

    What the child prints on stdout, such as a kernel's `printf`, is discarded.
    """
    return call_apart(functools.partial(function, *args, **kwargs), _lost)


def _lost(status: int) -> DeviceLostError:
    if status == -signal.SIGKILL:
        return DeviceLostError(
            "the measuring process was killed, probably for lack of memory; use smaller buffers"
        )
    return DeviceLostError(
        f"the kernel or its driver crashed ({cause_of_exit(status)}); check the kernel's indices "
        "against the sizes of its buffers"
    )

"""Calls importable functions in a fresh interpreter.

Not multiprocessing: its `spawn` runs the user's script again, a daemon may not use it, and a fork
keeps the state of drivers, compilers and threads.
"""

import functools
import multiprocessing
import operator
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from kernelcast.errors import KernelcastError
from kernelcast.support.workers import Crash, Worker, serve

_T = TypeVar("_T")
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve()"


def fresh_worker(**options: Any) -> Worker:
    """A worker whose tasks are functions of no arguments. `options` go to `subprocess.Popen`."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *sys.path],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            **options,
        )

    def reap() -> int:
        with process:
            return process.wait()

    return Worker(process.pid, ours, reap)


def call_apart(function: Callable[[], _T], died: Callable[[int], KernelcastError]) -> _T:
    """Call it in a process that has ended when this returns or raises, and discard its stdout.

    `died` gives the error for the exit status of a process that ends without an answer.
    """
    worker = fresh_worker(stdout=subprocess.DEVNULL)
    try:
        worker.begin(functools.partial(_call, pickle.dumps(function)), None)
        result: _T | Crash = worker.finish()
    finally:
        status = worker.stop()  # killed, since a driver's exit handler would wait for a hung kernel
    if isinstance(result, Crash):
        raise died(status)
    return result


def _call(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)()
    except KernelcastError:
        raise
    except Exception:  # those of drivers may not survive pickling
        raise RuntimeError(traceback.format_exc()) from None


def _serve() -> None:
    os.set_inheritable(pipe := int(sys.argv[1]), False)
    # The original stays open, so the parent sees the pipe close only once the exit status is set.
    serve(operator.call, Connection(os.dup(pipe)), lifeline=sys.stdin.fileno())

"""The connection to kernelcast. capture/channel.py has the other end."""

from __future__ import annotations

import _thread
import atexit
import collections
import functools
import json
import multiprocessing.util
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

_REQUEST, _REPLY = struct.Struct("<64s200xQ"), struct.Struct("<3Q48x")
_STOP = 1
_lock = threading.RLock()
_connections: dict[int, socket.socket] = {}
_MOST_WAITING = 256
_waiting: collections.deque[tuple[str, dict[str, Any]]] = collections.deque()
_exit = os._exit


def ask(verb: str, data: bytes = b"", **fields: Any) -> Any:
    """What kernelcast's function of this name returns for these fields: bytes, or plain values."""
    with _lock:
        flush()
        return _exchange(f"script.{verb}", _payload(fields) + data)


def tell(verb: str, **fields: Any) -> None:
    """A request with no answer. It keeps its place among the others, but may be sent later."""
    later(verb, **fields)
    if len(_waiting) >= _MOST_WAITING or os.getpid() not in _connections:
        flush()


def later(verb: str, **fields: Any) -> None:
    """Like `tell`, but safe in a finaliser, and not sent by a process that does nothing else."""
    _waiting.append((verb, fields))


def flush() -> None:
    with _lock:
        if requests := [_waiting.popleft() for _ in range(len(_waiting))]:
            _exchange("script.several", _payload({"requests": requests}))


@functools.cache
def setting() -> dict[str, Any]:
    """The card's `properties` and the `budget_s`. A worker that only asks may be killed freely."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["KERNELCAST_CAPTURE_SOCKET"])
        found: dict[str, Any] = _answer(connection, "script.setting", _payload({}))
        _answer(connection, "exit", b"")
    return found


def asked(field: str) -> Any:
    """By its name in `cudaDeviceProp`. The capture then holds only for cards that say the same."""
    later("told", fields=[field])
    return setting()["properties"][field]


def _payload(fields: dict[str, Any]) -> bytes:
    text = json.dumps(fields).encode()
    return struct.pack("<Q", len(text)) + text


def _exchange(verb: str, payload: bytes) -> Any:
    with _lock:
        return _answer(_connections.get(os.getpid()) or _connect(), verb, payload)


def _answer(connection: socket.socket, verb: str, payload: bytes) -> Any:
    connection.sendall(_REQUEST.pack(verb.encode(), len(payload)) + payload)
    kind, is_json, size = _REPLY.unpack(_receive(connection, _REPLY.size))
    if kind == _STOP:
        _leave(0)
    answer = _receive(connection, size)
    return json.loads(answer) if is_json else answer


def _connect() -> socket.socket:
    connection = _connections[os.getpid()] = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["KERNELCAST_CAPTURE_SOCKET"])
    os._exit = _end_and_exit  # as multiprocessing ends its workers, unless it terminates them
    is_main = threading.current_thread() is threading.main_thread()
    if multiprocessing.parent_process() and is_main and not signal.getsignal(signal.SIGTERM):
        # The signal may come amid a request, which another thread can wait for.
        signal.signal(
            signal.SIGTERM, lambda n, _: _thread.start_new_thread(_end_and_exit, (128 + n,))
        )
    return connection


@atexit.register
def _end() -> None:
    if os.getpid() in _connections:
        flush()
        _exchange("exit", b"")


def _end_and_exit(status: int) -> NoReturn:
    with _lock:
        try:
            _end()
        finally:
            _exit(status)


def _catch_up() -> None:
    """Work so far comes before that of a new process, and open ranges hold for it."""
    if os.getpid() in _connections or any(verb == "enter_range" for verb, _ in list(_waiting)):
        flush()


def _precede(owner: object, names: str, first: Callable[[], None]) -> None:
    def preceded(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def call(*args: Any, **keywords: Any) -> Any:
            first()
            return original(*args, **keywords)

        return call

    for name in names.split():
        setattr(owner, name, preceded(getattr(owner, name)))


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _waiting.clear()


os.register_at_fork(before=_catch_up, after_in_child=_after_fork)
_precede(subprocess.Popen, "__init__", _catch_up)
_precede(multiprocessing.util, "spawnv_passfds", _catch_up)
_precede(os, "system posix_spawn", _catch_up)
_precede(os, "execv execve", _end)


def _receive(connection: socket.socket, size: int) -> bytes:
    parts = []
    while size:
        parts.append(connection.recv(min(size, 1 << 30), socket.MSG_WAITALL))
        if not parts[-1]:
            _leave(1)
        size -= len(parts[-1])
    return b"".join(parts)


def _leave(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    _exit(status)

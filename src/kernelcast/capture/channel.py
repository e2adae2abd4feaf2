"""Runs the program, and answers each of its processes over a socket until it ends."""

import contextlib
import os
import selectors
import socket
import struct
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelcast.capture.records import CaptureError

_REQUEST = struct.Struct("<24s24QQ")
_REPLY = struct.Struct("<qQ")
_STOP = -(1 << 63)
_POLL_S, _GRACE_S = 0.05, 2.0
_STDERR = 2


class Reply(NamedTuple):
    value: int = 0
    payload: bytes = b""


DONE, INVALID_VALUE, INVALID_CONFIGURATION = Reply(0), Reply(1), Reply(9)


class Stop(Exception):
    """Raised by a handler that has recorded all that was asked for."""


Handler = Callable[[str, bytes, Sequence[int]], Reply]
"""It takes a request's verb, payload and numbers."""


def run_program(
    command: Sequence[str], variables: Mapping[str, str], folder: Path, new: Callable[[], Handler]
) -> int:
    """The program's exit status, negative for a signal. What it prints goes to stderr.

    Each process gets a handler from `new`. If one raises, the program is ended first.
    """
    address = str(folder / "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address)
            listener.listen()
        except OSError as error:
            raise CaptureError(f"cannot use {address}: {error}; set TMPDIR elsewhere") from error
        environment = {**os.environ, **variables, "KERNELCAST_CAPTURE_SOCKET": address}
        try:
            program = subprocess.Popen(command, env=environment, stdout=_STDERR)
        except OSError as error:
            raise CaptureError(
                f"cannot run {command[0]}: {error.strerror}; name a program built for this machine"
            ) from error
        try:
            _serve(listener, program, new)
        finally:
            listener.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.wait(_GRACE_S)
            program.kill()
        return program.wait()


def _serve(
    listener: socket.socket, program: "subprocess.Popen[bytes]", new: Callable[[], Handler]
) -> None:
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as connections:
        selector.register(listener, selectors.EVENT_READ)
        while (ready := selector.select(_POLL_S)) or program.poll() is None:
            for key, _ in ready:
                if key.fileobj is listener:
                    connection = connections.enter_context(listener.accept()[0])
                    selector.register(connection, selectors.EVENT_READ, (connection, new()))
                elif not _answer(*key.data):
                    selector.unregister(key.fileobj)


def _answer(connection: socket.socket, handler: Handler) -> bool:
    """False once the process has gone."""
    try:
        verb, *numbers, size = _REQUEST.unpack(_receive(connection, _REQUEST.size))
        payload = _receive(connection, size)
    except (ConnectionError, EOFError):
        return False
    reply = Reply(_STOP)
    try:
        reply = handler(verb.rstrip(b"\0").decode(), payload, numbers)
    finally:
        with contextlib.suppress(ConnectionError):
            connection.sendall(_REPLY.pack(reply.value, len(reply.payload)) + reply.payload)
    return True


def _receive(connection: socket.socket, size: int) -> bytes:
    received = bytearray()
    while len(received) < size:
        if not (part := connection.recv(min(size - len(received), 1 << 20))):
            raise EOFError
        received += part
    return bytes(received)

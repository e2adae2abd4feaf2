"""Where the cache lives, and writing files whole or not at all."""

import contextlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from kernelcast.errors import KernelcastError

_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_STDOUT_AND_STDERR = (1, 2)


def cache_dir() -> Path:
    """`KERNELCAST_CACHE`, or `kernelcast` in the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("KERNELCAST_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelcast"


def write_whole(path: Path, content: bytes) -> None:
    """Write an output. A file is replaced in one step, so that no reader ever sees half of it.

    A symbolic link is written through. An older file gives the new one its mode and, where that
    is allowed, its owner. A pipe, a device or this process's own stdout is written to as it is.
    """
    check_writable(path)
    with _failure_to_write(path):
        if is_stream(path):
            own = _own_descriptor(path.stat())
            with open(own or path, "wb", closefd=not own) as stream:
                stream.write(content)
        else:
            target = Path(os.path.realpath(path))
            _replace(target, content, inherit=target.exists())


def write_cached(path: Path, content: bytes) -> None:
    """Replace an entry of the cache in one step, whatever is in its place."""
    with _failure_to_write(path):
        _replace(path, content, inherit=False)


def mark_used(path: Path) -> None:
    """An entry of the cache is evicted by the time of its last change."""
    with contextlib.suppress(OSError):
        os.utime(path)


def check_writable(path: Path) -> None:
    """Raise the error that `write_whole` would, as far as it can be known beforehand."""
    with _failure_to_write(path):
        if found := _status(path):
            if stat.S_ISDIR(found.st_mode):
                raise KernelcastError(f"{path} is a folder; give a file name")
            if _own_descriptor(found):
                return
            if not found.st_mode & _ANY_WRITER or not os.access(path, os.W_OK):
                raise KernelcastError(f"{path} is read-only; make it writable, or choose another")
            if not stat.S_ISREG(found.st_mode):
                return
        folder = next(each for each in Path(os.path.realpath(path)).parents if each.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise KernelcastError(f"cannot write {path}: {folder} is not a writable folder")


def is_stream(path: Path) -> bool:
    """Whether writing to it replaces nothing: a pipe, a device, or where stdout or stderr goes."""
    found = _status(path)
    return found is not None and (not stat.S_ISREG(found.st_mode) or bool(_own_descriptor(found)))


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _own_descriptor(found: os.stat_result) -> int | None:
    for descriptor in _STDOUT_AND_STDERR:
        with contextlib.suppress(OSError):
            if os.path.samestat(found, os.fstat(descriptor)):
                return descriptor
    return None


def _replace(path: Path, content: bytes, inherit: bool) -> None:
    partial = path.parent / f".{path.name[:40]}.{uuid.uuid4().hex}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(0o600 if inherit else 0o666, exist_ok=False)  # never more open than `path`
        partial.write_bytes(content)
        if inherit:
            older = path.stat()
            for owner in ((-1, older.st_gid), (older.st_uid, -1)):
                with contextlib.suppress(OSError):
                    os.chown(partial, *owner)
            shutil.copystat(path, partial)  # with its access control list
            os.utime(partial)
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def _failure_to_write(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KernelcastError(f"cannot write {path}: {error.strerror}") from error

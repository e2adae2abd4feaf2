"""What kernelcast has put in its cache folder, which may hold other people's files too."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.support.files import cache_dir

_MARK = b"kernelcast cache "
_SHARD = re.compile(r"[0-9a-f]{2}")
# The second form of each name is what a killed `write_cached` leaves.
_KEY = re.compile(r"[0-9a-f]{62}|\.[0-9a-f]+\.[0-9a-f]{32}")
_NATIVE = re.compile(r"\w+-[0-9a-f]{24}\.o|\.\w+-[0-9a-f.o]+\.[0-9a-f]{32}")
_TREES = ("device-code", "stubs", "inductor")
"""The kinds whose entries are folders."""
_MEASURED = "symbolic-times-1"
"""Its entries are small, and only a device could make them again."""
_LIMIT = "KERNELCAST_CACHE_MIB"
_USUAL_MIB = 4096
_KEPT_SHARE = 0.8
_IN_USE_S = 24 * 3600
"""For so long after its last use, a compiler may still be reading a folder."""


@dataclass(frozen=True)
class CacheUsage:
    path: Path
    entries: int
    size_bytes: int
    writable: bool
    limit_bytes: int


def limit_bytes() -> int:
    given = os.environ.get(_LIMIT, "").strip() or str(_USUAL_MIB)
    if not given.isdecimal() or not int(given):
        raise KernelcastError(f"{_LIMIT} is '{given}'; give a whole number of MiB, at least 1")
    return int(given) << 20


def cache_usage() -> CacheUsage:
    root = _root()
    sizes = [_size_bytes(path) for path in _entries(root)]
    nearest = next(path for path in (root, *root.parents) if os.path.lexists(path))
    writable = os.path.isdir(nearest) and os.access(nearest, os.W_OK)  # noqa: PTH112 (never raises)
    return CacheUsage(root, len(sizes), sum(sizes), writable, limit_bytes())


def clear_cache() -> CacheUsage:
    """Remove kernelcast's own entries, and say what they were. Any other file stays."""
    before = cache_usage()
    for path in list(_entries(before.path)):
        _remove(path, before.path)
    return before


def trim_cache() -> None:
    """If the entries are over the limit, those that were used longest ago make room."""
    root, found = _root(), []
    for path in _entries(root):
        with contextlib.suppress(OSError):  # another process has removed it
            found.append((path.stat().st_mtime, _size_bytes(path), path))
    if (held := sum(size for _, size, _ in found)) <= (limit := limit_bytes()):
        return
    for used, size, path in sorted(found):
        if held <= _KEPT_SHARE * limit:
            return
        in_use = path.is_dir() and time.time() - used < _IN_USE_S
        if not in_use and path.relative_to(root).parts[0] != _MEASURED:
            _remove(path, root)
            held -= size


def _remove(path: Path, root: Path) -> None:
    try:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    except FileNotFoundError:
        return
    except OSError as error:
        raise KernelcastError(f"cannot remove {path}: {error.strerror}") from error
    for folder in path.relative_to(root).parents[:-1]:
        with contextlib.suppress(OSError):  # it is not empty
            (root / folder).rmdir()


def _root() -> Path:
    try:
        return cache_dir().absolute()
    except RuntimeError as error:
        raise KernelcastError("there is no home folder; set KERNELCAST_CACHE") from error


def _entries(root: Path) -> Iterator[Path]:
    for kind in _children(root):
        for child in _children(kind):
            if kind.name == "native" and _NATIVE.fullmatch(child.name) and child.is_file():
                yield child
            elif _SHARD.fullmatch(child.name):
                yield from (path for path in _children(child) if _is_entry(kind.name, path))


def _is_entry(kind: str, path: Path) -> bool:
    """A name is not enough: other programs also file things under their hashes."""
    if not _KEY.fullmatch(path.name):
        return False
    try:
        if not path.is_file():
            return kind in _TREES and path.is_dir()
        with path.open("rb") as file:
            return file.read(len(_MARK)) == _MARK
    except OSError:
        return False


def _children(folder: Path) -> list[Path]:
    """Without links, which kernelcast does not make."""
    try:
        return [path for path in folder.iterdir() if not path.is_symlink()]
    except OSError:
        return []


def _size_bytes(path: Path) -> int:
    try:
        return sum(map(_size_bytes, _children(path))) if path.is_dir() else path.stat().st_size
    except OSError:
        return 0

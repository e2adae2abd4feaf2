"""The disk cache. An entry is a list of byte strings, compressed and written in one step.

A damaged or unreadable entry is a miss, and a failed write is ignored.
"""

import contextlib
import functools
import hashlib
import json
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.support.files import cache_dir, mark_used, write_cached
from kernelcast.toolchain.cache_contents import limit_bytes, trim_cache

_FORMAT = b"kernelcast cache 1\n"
_LENGTH = struct.Struct("<Q")
_SAMPLE_BYTES = 1 << 16
_CHECKS_PER_LIMIT = 32
"""How often the cache is measured, on average, while as much as its limit is written."""


@dataclass(frozen=True)
class CacheEntry:
    """The place of one result in the cache."""

    kind: str
    key: str

    @classmethod
    def of(cls, kind: str, *inputs: object) -> "CacheEntry":
        """The entry for `inputs`, which must be JSON values and decide the result fully."""
        return cls(kind, digest(json.dumps([kind, *inputs]).encode()))

    @property
    def path(self) -> Path:
        return cache_dir() / self.kind / self.key[:2] / self.key[2:]

    def read(self) -> list[bytes] | None:
        header = _FORMAT + self.key.encode()
        try:
            stored = self.path.read_bytes()
            if not stored.startswith(header):
                return None
            body = zlib.decompress(stored[len(header) :])  # verifies length and checksum
        except (OSError, RuntimeError, zlib.error):
            return None
        mark_used(self.path)
        parts, start = [], 0
        while start < len(body):
            (length,) = _LENGTH.unpack_from(body, start)
            start += _LENGTH.size + length
            parts.append(body[start - length : start])
        return parts

    def write(self, parts: Sequence[bytes]) -> None:
        body = b"".join(_LENGTH.pack(len(part)) + part for part in parts)
        content = _FORMAT + self.key.encode() + zlib.compress(body, 3)
        # A key is as good as a random number, so no process has to keep count of what is written.
        is_due = int(self.key[:8], 16) / 16**8 * limit_bytes() < len(content) * _CHECKS_PER_LIMIT
        with contextlib.suppress(KernelcastError, RuntimeError):  # RuntimeError: no home folder
            write_cached(self.path, content)
            if is_due:
                trim_cache()

    def folder(self, files: Mapping[PurePath, bytes]) -> Path:
        """A folder with these files, for a compiler to read.

        Where the cache cannot hold them, it is a temporary one that lasts as long as the process.
        """
        try:
            return _filled(self.path.absolute(), files)
        except (KernelcastError, RuntimeError):
            return _filled(Path(_spare_folder().name, self.kind, self.key), files)


def _filled(folder: Path, files: Mapping[PurePath, bytes]) -> Path:
    for name, content in files.items():
        with contextlib.suppress(OSError):
            if (folder / name).read_bytes() == content:
                continue
        write_cached(folder / name, content)
    mark_used(folder)
    return folder


@functools.cache
def _spare_folder() -> Any:
    import tempfile

    try:
        return tempfile.TemporaryDirectory(prefix="kernelcast-")
    except OSError as error:
        raise KernelcastError(
            f"neither the cache nor a temporary folder can be written: {error.strerror}; "
            "set KERNELCAST_CACHE or TMPDIR to a folder with free space"
        ) from error


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def fingerprint(tool: Path) -> str:
    """Tells builds of a large program apart by its size and both ends, wherever it is installed."""
    try:
        with tool.open("rb") as file:
            head = file.read(_SAMPLE_BYTES)
            size = file.seek(0, 2)
            file.seek(max(0, size - _SAMPLE_BYTES))
            return f"{size}:{digest(head + file.read())}"
    except OSError as error:
        raise KernelcastError(f"cannot read {tool}: {error.strerror}; reinstall it") from error


def stamp(path: Path) -> str:
    """Changes whenever the file is written or replaced; empty if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

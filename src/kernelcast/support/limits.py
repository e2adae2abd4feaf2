"""Bounds on the size and nesting of input, checked before memory is spent on it."""

import io
import os
import re
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError

MOST_FILE_BYTES = 512 << 20
MOST_DESCRIPTION_BYTES = 64 << 20
"""Of a launch file, a GPU file or a T1 problem."""
MOST_DEPTH = 100

_CHUNK_BYTES = 1 << 20
_LARGEST_INTEGER = 10**300
_LONG_DOTTED_KEY = re.compile(
    rf"""(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    rf"{{{MOST_DEPTH}}}",
    re.MULTILINE,
)


def read_bounded(path: Path, most_bytes: int = MOST_FILE_BYTES) -> bytes:
    """As `Path.read_bytes`, for a file that may be huge, or a device or pipe that never ends."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > most_bytes:
            raise _too_large(path, most_bytes)
        return _read(file, path, most_bytes)


def unzipped(packed: bytes, path: Path, most_bytes: int) -> bytes:
    """The contents of a gzip file. They are measured before any of them are kept."""
    import gzip

    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        while stream.read(_CHUNK_BYTES):
            if stream.tell() > most_bytes:
                raise _too_large(path, most_bytes)
        stream.rewind()
        return _read(stream, path, most_bytes)


def load_json(text: str) -> Any:
    """As `json.loads`, with a ValueError for what later code could not walk, convert or print."""
    import json

    try:
        return _checked(json.loads(text))
    except RecursionError:
        raise _too_deep() from None


def load_toml(text: str) -> dict[str, Any]:
    """As `load_json`, for TOML."""
    import tomllib

    if _LONG_DOTTED_KEY.search(text):  # tomllib's time and memory go with the square of its parts
        raise _too_deep()
    try:
        document: dict[str, Any] = _checked(tomllib.loads(text))
    except RecursionError:
        raise _too_deep() from None
    return document


def _read(stream: io.BufferedIOBase, path: Path, most_bytes: int) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        if not content.tell() and chunk.count(0) == _CHUNK_BYTES:
            raise KernelcastError(f"{path} is not a text file or a binary: it starts with zeros")
        if content.tell() + len(chunk) > most_bytes:
            raise _too_large(path, most_bytes)
        content.write(chunk)
    return content.getvalue()


def _checked(document: Any) -> Any:
    level = [[document]]
    for _ in range(MOST_DEPTH + 1):
        inner = []
        for parent in level:
            for item in (*parent, *parent.values()) if isinstance(parent, dict) else parent:
                if (kind := type(item)) is str:
                    if not item.isascii():
                        item.encode(errors="surrogateescape")
                elif kind is dict or kind is list:
                    inner.append(item)
                elif kind is int and abs(item) > _LARGEST_INTEGER:
                    raise ValueError("a whole number has over 300 digits")
        if not (level := inner):
            return document
    raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"it is nested more than {MOST_DEPTH} deep")


def _too_large(path: Path, most_bytes: int) -> KernelcastError:
    return KernelcastError(
        f"{path} holds over {most_bytes >> 20} MiB, the limit for a file of its kind; "
        "check the path, or give only the part that is needed"
    )

"""Where the cache lives, and writing files whole or not at all."""

import contextlib
import os
import uuid
from pathlib import Path

from kernelcast.errors import KernelcastError


def cache_dir() -> Path:
    """`KERNELCAST_CACHE`, or `kernelcast` in the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("KERNELCAST_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelcast"


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that no reader ever sees half of it."""
    partial = path.parent / f".{path.name[:40]}.{uuid.uuid4().hex}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise KernelcastError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()

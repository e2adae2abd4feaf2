"""The formats in which plots are written."""

from pathlib import Path

from kernelcast.errors import KernelcastError

_FORMATS = ("png", "svg", "pdf")


def image_format(path: Path) -> str:
    if (suffix := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise KernelcastError(f"cannot plot to {path}; end its name with .png, .svg or .pdf")
    return suffix

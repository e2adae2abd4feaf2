"""The formats in which plots are written."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from kernelcast.errors import KernelcastError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf")


def image_format(path: Path) -> str:
    if (suffix := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise KernelcastError(f"cannot plot to {path}; end its name with .png, .svg or .pdf")
    return suffix


def rendered(figure: "Figure", file_format: str, dpi: int = 130) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=file_format, dpi=dpi)
    return image.getvalue()

"""The import of loopy, which is optional."""

import importlib
from typing import Any

from kernelcast.errors import MissingExtraError


def require_loopy() -> Any:
    """The `loopy` module. Once this returns, islpy and pymbolic can be imported too."""
    try:
        return importlib.import_module("loopy")
    except ImportError as error:
        raise MissingExtraError("Working with loopy kernels", "opencl") from error

"""The command line: one thin module for each command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

__all__ = ["main"]

_YOUNG_OBJECTS = 500_000
_WITHOUT_BLAS = "predict", "advise", "what-if", "annotate"
"""These multiply no large matrices, and start none of the user's programs."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    if arguments is None:
        _own_the_process()
    from kernelcast.cli import app

    return app.main(arguments)


def _own_the_process() -> None:
    # Most of a short run is imports, whose objects the collector would go through again and again.
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(_skip_last_collection)
    if sys.argv[1:] and sys.argv[1] in _WITHOUT_BLAS:
        # Else importing NumPy starts a thread for each core, which spin while the rest loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _skip_last_collection() -> None:
    """It takes a tenth of a forecast's time. But an extension made with nanobind, as Triton 3.9
    is, reports every object that was not collected as a leak."""
    if not any(kind.__module__ == "nanobind" for kind in type.__subclasses__(type)):
        gc.freeze()

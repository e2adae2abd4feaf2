"""The command line: one thin module for each command."""

import atexit
import gc
import logging
import sys
from collections.abc import Sequence

__all__ = ["main"]

_YOUNG_OBJECTS = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    if arguments is None:
        _own_the_process()
    from kernelcast.cli import app

    return app.main(arguments)


def _own_the_process() -> None:
    # Most of a short run is imports, whose objects the collector would go through again and again.
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    # The library says so when it starts a wait that has no progress to count.
    log = logging.getLogger("kernelcast")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.propagate = False

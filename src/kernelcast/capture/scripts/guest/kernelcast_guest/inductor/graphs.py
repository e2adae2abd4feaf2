"""Runs what Inductor would replay as a CUDA graph each time, and marks its work as a graph's."""

from __future__ import annotations

import sys
from typing import Any

from kernelcast_guest import link


def _marked(model: Any, *_: Any, **__: Any) -> Any:
    def replay(inputs: Any) -> Any:
        link.tell("replaying", now=True)
        try:
            return model(inputs)
        finally:
            link.tell("replaying", now=False)

    return replay


def install() -> None:
    vars(sys.modules["torch._inductor.compile_fx"])["cudagraphify"] = _marked

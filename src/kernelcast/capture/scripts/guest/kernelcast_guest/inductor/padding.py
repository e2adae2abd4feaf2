"""Inductor pads a product where that times faster. It hides all modes while it tries."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from kernelcast_guest.kernels import trials
from kernelcast_guest.pytorch.dispatch import observed
from kernelcast_guest.pytorch.patches import always, put

_modes: Any = importlib.import_module("torch.utils._python_dispatch")


@contextlib.contextmanager
def _on_the_card() -> Iterator[None]:
    with _modes._disable_current_modes(), trials.unrecorded(), observed():
        yield


def install() -> None:
    put(
        sys.modules["torch._inductor.fx_passes.pad_mm"],
        no_dispatch=_on_the_card,
        # Its cache would outlive the card and the forecasts.
        get_cached_should_pad=always(None),
        set_cached_should_pad=always(None),
        get_cached_base_mm_benchmark_time=always(None),
        set_cached_base_mm_benchmark_time=always(None),
    )

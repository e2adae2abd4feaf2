"""Gives PyTorch and Triton a card, in the script's own interpreter.

That may be as old as Python 3.9, and need not have kernelcast. Nothing happens in a process until
it imports one of the two.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PARTS = {
    "torch": "kernelcast_guest.pytorch",
    "torch.utils.cpp_extension": "kernelcast_guest.pytorch.extensions",
    "triton": "kernelcast_guest.kernels",
    "triton.runtime.jit": "kernelcast_guest.kernels.interpreter",
    "torch._dynamo.config": "kernelcast_guest.inductor.tracing",
    "torch._dynamo.variables.optimizer": "kernelcast_guest.inductor.optimizers",
    "torch._inductor.select_algorithm": "kernelcast_guest.inductor.templates",
    "torch._inductor.fx_passes.pad_mm": "kernelcast_guest.inductor.padding",
    "torch._inductor.config": "kernelcast_guest.inductor.settings",
    "torch._inductor.runtime.benchmarking": "kernelcast_guest.inductor.timers",
    "torch._inductor.compile_fx": "kernelcast_guest.inductor.graphs",
}
"""Each one's `install` is called when the package of that name has been imported."""


class _Finder:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _PARTS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_install(module: ModuleType) -> None:
                load(module)
                importlib.import_module(_PARTS[name]).install()

            loader.exec_module = load_and_install
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())

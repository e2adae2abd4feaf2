"""Cross-vendor models: symbolic counts of loopy kernels, formulas of them, and their calibration.

Names are imported on first use, since they need the `opencl` extra.
"""

import lazy_loader

from kernelcast.symbolic.extra import require_loopy

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__:
        require_loopy()
    return _load(name)

"""Forecast a GPU kernel's time, power and energy, and what limits it, with no GPU.

Names are imported on first use, so that importing the package costs next to nothing.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

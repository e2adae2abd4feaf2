"""Learns how kernels scale with clocks and compute units, from tables of measured runs.

Names are imported on first use, so that reading a table loads no model.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""From a Triton kernel and its arguments to the cubin and the launch that Triton would make.

Nothing here imports Triton until it is needed, and nothing touches a driver.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Launch files: one launch or a sequence, as TOML. docs/launch-files.md gives the format."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

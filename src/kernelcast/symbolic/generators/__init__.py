"""The built-in generators of calibration kernels."""

from kernelcast.symbolic.generators import control, memory, on_chip
from kernelcast.symbolic.generators.generator import Generator

BUILT_IN = (*on_chip.GENERATORS, *memory.GENERATORS, *control.GENERATORS)

__all__ = ["BUILT_IN", "Generator"]

"""What each opcode computes, apart from its timing."""

from kernelcast.trace.meanings import floats, integer, lanes, matrix
from kernelcast.trace.meanings.table import MEANINGS, View

__all__ = ["MEANINGS", "View", "floats", "integer", "lanes", "matrix"]

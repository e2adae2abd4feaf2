"""Mechanical changes to a kernel, each compiled, run against the original, and forecast."""

from kernelcast.advice.patches.search import find_patch

__all__ = ["find_patch"]

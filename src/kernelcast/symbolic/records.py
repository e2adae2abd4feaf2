"""A loopy kernel at one size, and its measured time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

LoopyKernel: TypeAlias = Any
"""A `loopy.TranslationUnit` with its types known."""


@dataclass(frozen=True)
class KernelCase:
    name: str
    kernel: LoopyKernel = field(repr=False)
    sizes: Mapping[str, int]
    """A value for each of its size parameters."""
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class TimedCase:
    case: KernelCase
    time_s: float
    noise: float | None = None
    """The spread of the repeats, as a share of `time_s`."""
    device: str | None = None

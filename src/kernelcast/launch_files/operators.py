"""What a launch file says of an operator's tensors and settings."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from kernelcast.launch import ELEMENT_BYTES

OperatorKind: TypeAlias = Literal[
    "fill", "random", "copy", "elementwise", "reduction", "norm", "pooling", "gather", "scatter",
    "scan", "sort", "product", "convolution", "attention", "recurrent",
]  # fmt: skip
OPERAND_BYTES = {**ELEMENT_BYTES, "c32": 4, "c64": 8, "c128": 16}


@dataclass(frozen=True)
class Operand:
    """A tensor that an operator reads or writes. Strides and the offset are in elements."""

    name: str
    """Its parameter, which the tensors of a list share, or `result`."""
    buffer: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def element_bytes(self) -> int:
        return OPERAND_BYTES[self.dtype]

    @property
    def span_bytes(self) -> tuple[int, int]:
        """Where in its buffer it starts and stops."""
        last = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return self.offset * self.element_bytes, (self.offset + last + 1) * self.element_bytes


def frozen(value: Any) -> Any:
    """With tuples for its lists."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

"""Stand-ins for tensors: what Triton's launcher reads of one, with no memory behind it."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import LaunchError
from kernelcast.launch import ELEMENT_BYTES, Buffer, Pointer, Scalar, TensorMap
from kernelcast.toolchain.triton.host import import_triton

_LONG_NAMES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{"bf16": "bfloat16", "bool": "bool", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"},
}
_SHORT_NAMES = {
    **{name: name for name in _LONG_NAMES},
    **{long: short for short, long in _LONG_NAMES.items()},
    **{f"fp{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{"int1": "bool", "fp8e4nv": "e4m3", "fp8e5": "e5m2"},
}


@dataclass(frozen=True, eq=False)
class ElementType:
    """Equal to the same type of PyTorch, NumPy or Triton, which heuristics compare it with."""

    name: str
    """As in `Buffer`."""

    @classmethod
    def named(cls, dtype: object) -> ElementType | None:
        spelled = dtype.__name__ if isinstance(dtype, type) else str(dtype)
        name = _SHORT_NAMES.get(spelled.rpartition(".")[2])
        return cls(name) if name else None

    @property
    def itemsize(self) -> int:
        return ELEMENT_BYTES[self.name]

    @property
    def is_floating_point(self) -> bool:
        return "float" in str(self)

    def __str__(self) -> str:
        return _LONG_NAMES[self.name]

    def __eq__(self, other: object) -> bool:
        return (same := self.named(other)) is not None and same.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)


class Tensor:
    """A tensor of unknown contents, with the part of PyTorch's interface that launch code uses.

    `strides` are in elements, and packed by default. `offset` is the distance in elements from an
    aligned allocation, as a slice has: Triton compiles other code for an unaligned pointer.
    """

    pointer: Pointer | None = None
    """The named buffer that it stands for."""
    storage: int | None = None
    """The same for views of one of PyTorch's storages."""

    def __init__(
        self,
        dtype: object,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> None:
        if not (element := ElementType.named(dtype)):
            known = ", ".join(ELEMENT_BYTES)
            raise LaunchError(f"unknown element type '{dtype}'; use one of {known}")
        self.dtype, self.offset = element, offset
        self.shape = tuple(map(int, shape))
        self._packed = tuple(math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))
        self.strides = self._packed if strides is None else tuple(map(int, strides))
        self._contents: NDArray[Any] | None = None
        if len(self.strides) != self.ndim or min((*self.shape, *self.strides, 0)) < 0:
            raise LaunchError(f"{self} needs one stride for each extent, and none below zero")

    def __repr__(self) -> str:
        return f"Tensor('{self.dtype.name}', {self.shape}, {self.strides})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Tensor:
        turned = Tensor(self.dtype, self.shape[::-1], self.strides[::-1], self.offset)
        return turned if self._contents is None else turned._holding(self._contents.T)

    def dim(self) -> int:
        return self.ndim

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        return self.strides if axis is None else self.strides[axis]

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self.dtype.itemsize

    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, self._packed, strict=True)
        return all(extent == 1 or stride == packed for extent, stride, packed in axes)

    def data_ptr(self) -> int:
        return self.offset * self.dtype.itemsize

    def zero_(self) -> Tensor:
        """For the `pre_hook` of a config. The array that gave the contents is left alone."""
        return self if self._contents is None else self._holding(np.zeros_like(self._contents))

    def argument(self) -> Buffer | Pointer | NDArray[Any]:
        return replace(self.pointer, buffer=self.memory()) if self.pointer else self.memory()

    def memory(self) -> Buffer | NDArray[Any]:
        """All that lies between its first element and its last."""
        if self.is_contiguous() or not self.numel():
            known = self._contents
            return Buffer(self.dtype.name, self.shape) if known is None else known
        span = 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        if self._contents is None:
            return Buffer(self.dtype.name, (span,))
        flat = np.zeros(span, self._contents.dtype)
        steps = [stride * flat.itemsize for stride in self.strides]
        np.lib.stride_tricks.as_strided(flat, self.shape, steps)[...] = self._contents
        return flat

    def _holding(self, contents: NDArray[Any]) -> Tensor:
        self._contents = contents
        return self


def is_descriptor(value: object) -> bool:
    return hasattr(value, "base") and hasattr(value, "block_shape")


def stand_in(value: Any) -> Any:
    """A kernel argument with each tensor in it replaced by a `Tensor` of its own."""
    if isinstance(value, Tensor):
        return copy.copy(value)
    if isinstance(value, Pointer):
        if value.offset_bytes % 16:
            raise LaunchError("Triton takes a pointer at a multiple of 16 bytes")
        tensor = stand_in(value.buffer)
        tensor.pointer = value
        return tensor
    if isinstance(value, Buffer):
        return Tensor(value.dtype, value.shape)
    if isinstance(value, Scalar):
        return float(value.value) if value.dtype[0] == "f" else value.value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        native = value.astype(value.dtype.newbyteorder("="), copy=False)
        return Tensor(native.dtype, value.shape, _element_strides(value))._holding(native)
    if isinstance(value, TensorMap):
        return _descriptor(value)
    if isinstance(value, tuple):
        items = map(stand_in, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if is_descriptor(value):
        own = copy.copy(value)
        own.base, own.block_shape = stand_in(value.base), list(value.block_shape)
        return own
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return _foreign(value)
    return value


def _element_strides(array: Any) -> list[int] | None:
    strides = getattr(array, "strides", None)
    return None if strides is None else [stride // array.dtype.itemsize for stride in strides]


def _foreign(given: Any) -> Tensor:
    """A tensor of PyTorch (`stride()`, in elements) or of CuPy (`strides`, in bytes)."""
    strides = given.stride() if hasattr(given, "stride") else _element_strides(given)
    tensor = Tensor(given.dtype, given.shape, strides)
    if hasattr(given, "storage_offset"):  # meta and fake tensors have this, but no address
        tensor.offset = int(given.storage_offset())
        tensor.storage = (
            given.untyped_storage()._cdata if hasattr(given, "untyped_storage") else None
        )
    elif hasattr(given, "data_ptr"):
        tensor.offset = given.data_ptr() % 16 // tensor.element_size()
    elif interface := getattr(given, "__cuda_array_interface__", None):
        tensor.offset = interface["data"][0] % 16 // tensor.element_size()
    on_host = str(getattr(given, "device", "")) == "cpu" and hasattr(given, "numpy")
    if on_host and not tensor.dtype.is_floating_point and type(given).__name__ != "FakeTensor":
        return tensor._holding(np.asarray(given.numpy()))
    return tensor


def _descriptor(given: TensorMap) -> Any:
    base = stand_in(given.buffer)
    view = Tensor(base.dtype, given.shape, given.strides) if given.shape else base
    kind = import_triton("tools.tensor_descriptor").TensorDescriptor
    try:
        return kind(base, view.shape, given.strides or view.strides, list(given.box))
    except (AssertionError, ValueError, TypeError) as error:
        raise LaunchError(f"Triton refuses the tensor descriptor: {error}") from error

"""Types for NumPy's arrays, and records that compiled loops and Python both read."""

import functools
import math
import mmap
from typing import Annotated, Any, Protocol, Self, TypeAlias, TypeVar, cast, get_args, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
_Number = TypeVar("_Number", int, float)
_Record = TypeVar("_Record", covariant=True)
_MAP_NORESERVE = 0x4000
_LEAST_MAPPED_BYTES = 1 << 17


def untouched(size_bytes: int) -> Array:
    """Zeros that cost no memory until they are written, however many they are."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    return np.frombuffer(mmap.mmap(-1, size_bytes + 1, flags), np.uint8)[:-1]


def seldom_filled(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros of which only a part may be written. NumPy's would be cleared in full where they reuse
    freed memory, and elsewhere 2 MiB at a time."""
    size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if size_bytes < _LEAST_MAPPED_BYTES:
        return np.zeros(shape, dtype)
    return untouched(size_bytes).view(dtype).reshape(shape)


class Vector(Protocol[_Number]):
    """A field of several numbers. Its annotation gives their format, such as `2f8`."""

    def __getitem__(self, index: int, /) -> _Number: ...
    def __setitem__(self, index: int, value: _Number, /) -> None: ...


class Records(Protocol[_Record]):
    """A structured array. A position gives a view of one record, and a name a whole field."""

    @property
    def size(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def copy(self) -> Self: ...
    @overload
    def __getitem__(self, index: int | tuple[int, int], /) -> _Record: ...
    @overload
    def __getitem__(self, index: str | slice, /) -> Array: ...


@functools.cache
def dtype_of(record: type) -> np.dtype[np.void]:
    """The layout that a class's annotations describe. Plain numbers take 8 bytes."""
    fields = [
        (name, {int: "i8", float: "f8"}.get(kind) or get_args(kind)[1])
        for name, kind in record.__annotations__.items()
    ]
    return np.dtype((np.record, np.dtype(fields, align=True)))


def zeros(record: type[_Record], *shape: int) -> Records[_Record]:
    return cast("Records[_Record]", np.zeros(shape, dtype_of(cast(type, record))))


Float32: TypeAlias = Annotated[float, "f4"]
Int32: TypeAlias = Annotated[int, "i4"]
Int8: TypeAlias = Annotated[int, "i1"]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer]

"""A process's allocations, and what is known of their contents as it runs."""

import bisect
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

_SCAN_BYTES = 8


@dataclass(eq=False)
class FollowedAllocation:
    """Its contents are followed if it is within the data limit."""

    address: int
    size_bytes: int
    followed: bool
    host_visible: bool = False
    variable: str | None = None
    dtype: str | None = None
    """From the first parameter or tensor map that tells it."""
    given: bool = False
    """Whether the host has put anything in it."""
    computed: bool = False
    """Whether a kernel or a library may have written any of it."""
    contents: bytes | int | None = None
    """All of its bytes, or the one byte that fills it; None if any is unknown."""
    _bytes: NDArray[np.uint8] | None = field(default=None, repr=False)
    _unknown: NDArray[np.bool_] | None = field(default=None, repr=False)

    def write(self, offset: int, size_bytes: int, data: bytes | int | None) -> None:
        """`data` is the bytes, one byte to fill with, or None for unknown."""
        whole = size_bytes == self.size_bytes
        self.given |= data is not None
        self.computed &= not whole
        if not self.followed:
            return
        if self._bytes is None or self._unknown is None:
            self._bytes = np.zeros(self.size_bytes, np.uint8)
            self._unknown = np.full(self.size_bytes, self.computed)
        part = slice(offset, offset + size_bytes)
        self._unknown[part] = data is None
        if data is not None:
            self._bytes[part] = data if isinstance(data, int) else np.frombuffer(data, np.uint8)
        if self._unknown.any():
            self.contents = None
        else:
            self.contents = data if whole and isinstance(data, int) else self._bytes.tobytes()
            self.computed = False

    def forget(self) -> None:
        """A kernel may have written anywhere in it."""
        self.computed, self.contents, self._unknown = True, None, None


class FollowedMemory:
    def __init__(self, data_limit_bytes: int) -> None:
        self._limit = data_limit_bytes
        self._starts: list[int] = []
        self._allocations: list[FollowedAllocation] = []
        self.used_bytes = 0

    def allocate(self, address: int, size_bytes: int, host_visible: bool) -> None:
        """Addresses only ever rise."""
        self._starts.append(address)
        followed = size_bytes <= self._limit
        self._allocations.append(FollowedAllocation(address, size_bytes, followed, host_visible))
        self.used_bytes += size_bytes

    def find(self, address: int) -> FollowedAllocation | None:
        """The allocation that an address is in, or just past the end of."""
        index = bisect.bisect_right(self._starts, address) - 1
        if index >= 0 and address <= self._starts[index] + self._allocations[index].size_bytes:
            return self._allocations[index]
        return None

    def pointers(self, raw: bytes) -> dict[int, tuple[FollowedAllocation, int]]:
        """By their place in `raw`: the aligned words that point into an allocation, and how far."""
        if not self._starts:
            return {}
        words = np.frombuffer(raw, np.uint64, len(raw) // _SCAN_BYTES)
        end = self._starts[-1] + self._allocations[-1].size_bytes
        found = {}
        for index in np.flatnonzero((words >= self._starts[0]) & (words <= end)):
            if allocation := self.find(address := int(words[index])):
                found[int(index) * _SCAN_BYTES] = allocation, address - allocation.address
        return found

"""What NumPy's `unique`, `setdiff1d` and `median` give, for numbers that hold no NaN.

Those import `numpy.ma`, which takes as long as a small trace. And `unique` hashes, which for many
distinct integers is several times slower than sorting.
"""

import numpy as np
from numpy.typing import ArrayLike

from kernelcast.support.arrays import Array


def distinct(values: ArrayLike) -> Array:
    """In ascending order."""
    ordered = np.sort(values, axis=None)
    is_first = np.ones(ordered.size, bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]


def without(values: ArrayLike, others: ArrayLike) -> Array:
    """The distinct values that are not among `others`, in ascending order."""
    own = distinct(values)
    return own[np.isin(own, distinct(others), assume_unique=True, invert=True)]


def median(values: ArrayLike) -> float:
    """NaN if there are none."""
    ordered = np.sort(values, axis=None)
    if not (size := ordered.size):
        return np.nan
    return (float(ordered[(size - 1) // 2]) + float(ordered[size // 2])) / 2

"""The stand-ins for NumPy's functions give what those give."""

import numpy as np
import pytest

from kernelcast.support.sorting import distinct, median, without


@pytest.mark.parametrize("shape", [(1,), (2,), (7,), (6, 50)])
@pytest.mark.parametrize("largest", [3, 1 << 50])
def test_they_agree_with_numpy(shape, largest):
    values = np.random.default_rng(0).integers(-largest, largest, shape)
    others = np.append(values.ravel()[::3], [1, 1, -2])
    np.testing.assert_array_equal(distinct(values), np.unique(values), strict=True)
    np.testing.assert_array_equal(without(values, others), np.setdiff1d(values, others))
    assert median(values) == np.median(values)


def test_no_values():
    none = np.zeros(0, np.int64)
    assert distinct(none).size == without(none, 3).size == 0
    assert np.isnan(median(none))

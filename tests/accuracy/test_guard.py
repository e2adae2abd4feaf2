"""Forecasts against measured times: no mean error may move by over half a point unrecorded."""

from dataclasses import replace

import guard
import pytest


@pytest.mark.parametrize("name", guard.SAMPLES)
def test_the_mean_error_is_as_recorded(name, data_dir):
    assert guard.complaint(name, guard.mean_error(name, data_dir)) is None


@pytest.mark.parametrize(
    ("latency", "name"),
    [
        ("dram_latency_cycles", "streams l40"),
        ("l2_latency_cycles", "small kernels a40"),
    ],
)
def test_a_doubled_latency_is_caught(latency, name, data_dir):
    def doubled(gpu):
        changed = replace(gpu.timing, **{latency: 2 * getattr(gpu.timing, latency)})
        return replace(gpu, timing=changed)

    assert "grew" in guard.complaint(name, guard.mean_error(name, data_dir, doubled))

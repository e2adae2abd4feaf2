"""Launch files, named buffers and clusters on a simulated card."""

import dataclasses

import pytest

import kernelcast

SOURCE = "__global__ void move(float* to, const float* from) { *to = *from; }"
FILE = """file = "k.cu"
grid = 4
block = 32
buffers = { x = "f32[64]" }
[[launch]]
args = { from = "@x+16", to = "@x" }
repeat = 3
[[launch]]
library = "cublasSgemm"
"""


def test_a_sequence_is_the_sum_of_its_launches_and_shares_named_buffers(tmp_path, card, device):
    (tmp_path / "k.cu").write_text(SOURCE)
    (tmp_path / "l.toml").write_text(FILE)
    seen = []
    card.duration_s = lambda launched: seen.append(launched) or 1e-3
    result = kernelcast.measure_launch(tmp_path / "l.toml", device, quick=True)
    (each,) = result.launches
    assert each.count == 3 and result.time_s == pytest.approx(3 * each.measurement.time_s)
    assert "cublasSgemm" in result.notes[0]
    *_, values = dataclasses.astuple(next(one for one in seen if "move" in str(one)))
    to, source = (int.from_bytes(value, "little") for value in values)
    assert source == to + 16


def test_a_cluster_reaches_the_driver(tmp_path, api, device):
    (file := tmp_path / "k.cu").write_text(SOURCE)
    device.info = dataclasses.replace(device.info, arch="sm_90")
    kernelcast.measure_launch(file, device, 4, 32, ["f32[1]"] * 2, cluster=2, quick=True)
    config, *_ = api.calls["cuLaunchKernelEx"]
    cluster = config.attrs[0].value.clusterDim
    assert (cluster.x, cluster.y, cluster.z) == (2, 1, 1) and config.gridDimX == 4

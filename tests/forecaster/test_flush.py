"""A cold launch pays for the dirty lines that a benchmark's flush leaves. A profiler's does not."""

from dataclasses import replace

import pytest
from kernels import EXAMPLES

from kernelcast import load_gpu, predict
from kernelcast.timing.memory.l2 import capacity_bytes

GPU = load_gpu("a100-sxm4-80gb")
CLEAN = replace(GPU, timing=replace(GPU.timing, flush_dirty_share=0, flush_launch_s=0))
READS = """
__global__ void reads(float* out, const float4* in, int rounds) {
    float4 x = in[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < rounds; i++) x.x = x.x * x.y + x.z;
    if (x.x + x.w == 0.125f) *out = 1;
}
"""
LAUNCH = """
[[launch]]
name = "{name}"
file = "reads.cu"
grid = {blocks}
block = 256
args = ["f32[1]", "f32[{blocks}*1024]", {rounds}]
"""


@pytest.fixture
def added_s(tmp_path):
    def by_the_flush(*sizes_mib, rounds=0, cache="cold"):
        (tmp_path / "reads.cu").write_text(READS)
        launches = ({"name": f"k{n}", "blocks": x << 8} for n, x in enumerate(sizes_mib))
        text = "".join(LAUNCH.format(**each, rounds=rounds) for each in launches)
        (path := tmp_path / "l.toml").write_text(text)
        dirty, clean = (predict(path, gpu, cache=cache) for gpu in (GPU, CLEAN))
        assert (dirty.kernel_time_s, dirty.counts) == (clean.kernel_time_s, clean.counts)
        return dirty.time_s - clean.time_s

    return by_the_flush


def test_write_backs_end_once_l2_has_been_turned_over(added_s):
    dirty_bytes = capacity_bytes(GPU) * GPU.timing.flush_dirty_share
    least_s = dirty_bytes / GPU.dram_bytes_per_s + GPU.timing.flush_launch_s
    assert added_s(8) < 0.6 * least_s
    assert least_s < added_s(256) < 1.5 * least_s
    assert added_s(1024) == pytest.approx(added_s(256), rel=0.03)


def test_a_kernel_that_leaves_dram_idle_hides_them(added_s):
    assert added_s(256, rounds=2000) - GPU.timing.flush_launch_s < 0.2 * added_s(256)


def test_a_sequence_pays_once(added_s):
    assert added_s(128, 64, 64) == pytest.approx(added_s(256), rel=0.1)


def test_a_warm_launch_pays_nothing(added_s):
    assert added_s(256, cache="warm") == 0


def test_the_shortest_launch_pays_only_for_its_descriptors():
    launch = 1, 32, ["f32[32]", "f32[32]", 32]
    dirty, clean = (
        predict(EXAMPLES / "copy.cu", gpu, *launch, kernel="copy", cache="cold")
        for gpu in (GPU, CLEAN)
    )
    assert dirty.time_s - clean.time_s == pytest.approx(GPU.timing.flush_launch_s, rel=0.01)

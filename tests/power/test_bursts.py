"""The limit holds for the mean over a while, and a benchmark's flush is part of that while."""

from dataclasses import replace

import pytest

from kernelcast import load_gpu, predict

SOURCE = """
__global__ void hot(float* out, int rounds) {
    float x[4] = {1, 2, 3, (float)threadIdx.x};
    for (int i = 0; i < rounds; ++i)
        for (int k = 0; k < 4; ++k) x[k] = x[k] * rounds + i;
    out[blockIdx.x * blockDim.x + threadIdx.x] = x[0] + x[1] + x[2] + x[3];
}
__global__ void rest(int rounds) { for (int i = 0; i < rounds; ++i) __nanosleep(100000); }
"""
SEQUENCE = """
file = "k.cu"
order = "{order}"

[[launch]]
kernel = "hot"
grid = 8400
block = 256
args = ["f32[8400*256]", 2048]

[[launch]]
kernel = "rest"
grid = 1
block = 32
args = [{rests}]
"""
GPU = replace(load_gpu("a40"), power_limit_w=200)
BURST_W = GPU.power_limit_w * GPU.power.burst_limit_share


@pytest.fixture
def hot(tmp_path):
    (path := tmp_path / "k.cu").write_text(SOURCE)

    def forecast(rounds, gpu=GPU, **options):
        return predict(path, gpu, 8400, 256, ["f32[8400*256]", rounds], kernel="hot", **options)

    return forecast


@pytest.fixture
def sequence(tmp_path, hot):
    def forecast(order, rests):
        (path := tmp_path / "s.toml").write_text(SEQUENCE.format(order=order, rests=rests))
        return predict(path, GPU)

    return forecast


def test_a_short_launch_is_faster_in_a_burst_and_a_long_one_is_not(hot):
    short, long = hot(2048), hot(1 << 22)
    at_the_burst_limit = hot(2048, replace(GPU, power_limit_w=BURST_W))
    assert short.burst_time_s == pytest.approx(at_the_burst_limit.time_s, rel=0.005)
    assert short.burst_time_s < 0.97 * short.time_s
    assert long.time_s > 20 * GPU.power.limit_window_s
    assert long.burst_time_s == pytest.approx(long.time_s, rel=0.005)
    assert hot(2048, replace(GPU, power_limit_w=900)).burst_time_s is None


def test_a_sequence_keeps_the_limit_on_average(hot, sequence):
    whole = sequence("hot rest", 1)
    assert whole.power_w == pytest.approx(GPU.power_limit_w, rel=0.002)
    assert GPU.power_limit_w * 1.02 < whole.launches[0].forecast.power_w < BURST_W
    assert whole.launches[0].forecast.core_mhz == whole.launches[1].forecast.core_mhz
    assert whole.burst_time_s < whole.time_s


def test_no_rest_lets_a_launch_pass_the_limit_for_bursts(sequence):
    first, resting = sequence("hot rest", 100).launches
    assert first.forecast.power_w == pytest.approx(BURST_W, rel=0.002)
    assert resting.forecast.core_mhz == GPU.core_mhz


def test_a_long_run_of_launches_is_no_burst(sequence):
    first, _ = sequence("2000*hot 2000*rest", 100).launches
    assert first.forecast.power_w == pytest.approx(GPU.power_limit_w, rel=0.01)


@pytest.mark.parametrize(("card", "limit_w"), [("t4", 70), ("h100-sxm", 300)])
def test_a_flush_that_would_pass_the_limit_does_not_slow_a_light_launch(
    tmp_path, hot, card, limit_w
):
    gpu = replace(load_gpu(card), power_limit_w=limit_w)
    light = predict(tmp_path / "k.cu", gpu, 1, 32, [0], kernel="rest", cache="cold")
    assert (light.core_mhz, light.power_capped) == (gpu.core_mhz, False)


def test_a_flush_between_runs_gives_a_rest(hot):
    warm, cold = (hot(256, load_gpu("a40"), cache=cache) for cache in ("warm", "cold"))
    assert warm.power_capped and cold.core_mhz > 1.01 * warm.core_mhz

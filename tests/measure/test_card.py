"""The CUDA back end on a real card. `make gpu-check` runs these, and then a missing card fails."""

import os

import numpy as np
import pytest
from kernels import EXAMPLES

import kernelcast
from kernelcast.launch import Launch, Scalar, Struct, TensorMap
from kernelcast.measure import Call, DeviceLostError, NoDeviceError, open_device, staged

pytestmark = pytest.mark.gpu

NAMED = os.environ.get("KERNELCAST_TEST_DEVICE")
ONE = (1, 1, 1)
SOURCE = """
struct Scaling { char offset; double factor; };
__global__ void through_shared(double* out, Scaling scaling, int last) {
    extern __shared__ double tile[];
    tile[last - threadIdx.x] = threadIdx.x * scaling.factor + scaling.offset;
    __syncthreads();
    out[threadIdx.x] = tile[last - (31 - threadIdx.x)];
}
__global__ void count(int* launches) { ++*launches; }
__global__ void store_at(float* out, long long index) { out[index] = 1; }
__global__ void mark_sm(int* seen) {
    unsigned sm;
    asm("mov.u32 %0, %%smid;" : "=r"(sm));
    seen[sm] = 1;
}
__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""


@pytest.fixture(scope="module")
def cuda():
    try:
        device = open_device(NAMED or "cuda:0")
    except NoDeviceError as error:
        (pytest.fail if NAMED else pytest.skip)(str(error))
    with device:
        yield device


def test_a_struct_and_all_of_shared_memory_give_the_right_answer(cuda):
    size = cuda.info.shared_per_block_bytes
    arguments = (np.zeros(32), Struct((Scalar("i8", 3), Scalar("f64", 0.5))), size // 8 - 1)
    launch = Launch(ONE, (32, 1, 1), arguments, size)
    with staged(cuda, cuda.compile(SOURCE, "through_shared"), launch) as call:
        cuda.run(call)
        out = cuda.download(call.arguments[0], np.float64)
    np.testing.assert_array_equal(out, np.arange(32)[::-1] * 0.5 + 3)


def test_every_queued_launch_runs_and_is_timed(cuda):
    call = Call(cuda.compile(SOURCE, "count"), ONE, ONE, (cuda.put(np.int32([0])),))
    times_s = cuda.wait(cuda.enqueue_timed(call, 128, cold=True), call)
    for pending in [cuda.enqueue_batch(call, 100) for _ in range(64)]:
        times_s += cuda.wait(pending, call)
    assert cuda.download(call.arguments[0], np.int32)[0] == 128 + 6400
    assert len(times_s) == 128 + 64 and min(times_s) > 0


def test_events_agree_with_the_cycles_that_a_kernel_counts(cuda):
    if cuda.sensor.state().core_mhz is None:
        pytest.skip("the card reports no clock")
    call = Call(cuda.compile(SOURCE, "spin"), ONE, ONE, (np.int64(10_000_000),))
    result = kernelcast.measure.measure_call(cuda, call)
    assert result.time_s * result.core_mhz * 1e6 == pytest.approx(10_000_000, rel=0.15)


def test_an_example_has_a_power_within_the_cards_limit(cuda):
    result = kernelcast.measure_launch(
        EXAMPLES / "stencil.cu", cuda, (128, 512), (32, 8), ["f32[4096,4096]"] * 2 + [4096]
    )
    assert result.time_s > 0 and not result.simulated
    if cuda.info.power_limit_w:
        assert 0.1 < result.power_w / cuda.info.power_limit_w < 1.2


def test_tensor_maps_bring_the_right_tiles(cuda):
    if cuda.info.arch != "sm_90":
        pytest.skip("the example needs Hopper")
    a, b = np.random.default_rng(0).standard_normal((2, 256, 128)).astype(np.float16)
    maps = (TensorMap(each, (128, 64), 128) for each in (a, b))
    arguments = (np.zeros((256, 256), np.float32), *maps, 256, 128)
    kernel = cuda.compile((EXAMPLES / "wgmma_gemm.cu").read_text())
    with staged(cuda, kernel, Launch((2, 2, 1), (384, 1, 1), arguments, 4 << 15)) as call:
        cuda.run(call)
        product = cuda.download(call.arguments[0], np.float32).reshape(256, 256)
    np.testing.assert_allclose(product, a.astype(float) @ b.T, atol=1e-3)


def test_a_part_of_the_card_runs_on_the_sms_that_were_granted(cuda):
    with open_device(cuda.info.id, sms=16) as part:
        seen = part.put(np.zeros(1024, np.int32))
        part.run(Call(part.compile(SOURCE, "mark_sm"), (8192, 1, 1), (256, 1, 1), (seen,)))
        assert part.download(seen, np.int32).sum() == part.info.sms < cuda.info.sms


@pytest.mark.parametrize(
    ("kernel", "args", "part"),
    [("store_at", ["f32[1]", 1 << 42], "faulted"), ("spin", [10**10], "did not finish")],
)
def test_the_card_outlives_a_fault_and_a_timeout(cuda, tmp_path, kernel, args, part):
    (file := tmp_path / "kernels.cu").write_text(SOURCE)
    with pytest.raises(DeviceLostError, match=part):
        kernelcast.measure_launch(file, cuda.info.id, 1, 1, args, kernel=kernel, timeout_s=1)
    assert cuda.run(Call(cuda.compile(SOURCE, "spin"), ONE, ONE, (np.int64(1),))) > 0


def test_tuning_confirms_its_shortlist_on_the_card(cuda):
    found = kernelcast.tune(
        *(EXAMPLES / "stencil.cu", "a10", "2048/X,256", "X,8", ["f32[2048,2048]"] * 2 + [2048]),
        params={"X": [4, 32]},
        confirm=cuda.info.id,
        jobs=1,
    )
    fast, slow = found.ranked
    assert (fast.config, slow.config) == ({"X": 32}, {"X": 4})
    assert 0 < fast.measured.time_s < slow.measured.time_s

"""Triton kernels from Python: specialised as its launcher does, and traced to the right results."""

import types

import numpy as np
import pytest
from kernels import EXAMPLES
from numpy.testing import assert_allclose, assert_array_equal

import kernelcast
from kernelcast import Buffer, CompileError, LaunchError
from kernelcast.emulator import execute
from kernelcast.launch import TensorMap
from kernelcast.sass import parse_kernel
from kernelcast.triton import Tensor, lower, predict, rank

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
TensorDescriptor = pytest.importorskip("triton.tools.tensor_descriptor").TensorDescriptor

A100, H100, B200 = "a100-sxm4-80gb", "h100-sxm", "b200"
SOFTMAX, MATMUL, ATTENTION = (
    EXAMPLES / f"triton_{name}.py" for name in ("softmax", "matmul", "attention")
)
TILES = "cdiv(M,BM)*cdiv(N,BN)"
X = Tensor("f32", (4096,))


@triton.jit
def scale(out, x, n, stride, factor, bias=None, BLOCK: tl.constexpr = 512):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i * stride, i < n) * factor
    if bias is not None:
        value += tl.load(bias + i, i < n)
    tl.store(out + i, value, i < n)


@triton.jit
def gather(out, x, index):
    i = tl.arange(0, 128)
    tl.store(out + i, tl.load(x + tl.load(index + i)))


@triton.jit
def double_tiles(out, x, ROWS: tl.constexpr):
    at = tl.program_id(0) * ROWS
    out.store([at, 0], x.load([at, 0]) * 2)


@triton.jit
def first_row(out, x, n):
    tiles = tl.make_tensor_descriptor(x, [n, 32], [32, 1], [8, 32])
    tl.store(out + tl.arange(0, 32), tl.sum(tiles.load([0, 0]), 0))


@triton.jit
def by_card(out):
    if tl.target_info.cuda_capability_geq(9):
        tl.store(out + tl.arange(0, 128), 1.0)


def run(*call):
    variant = lower(*call)
    return execute(parse_kernel(variant.binary), variant.launch)


def parameters(variant):
    return {each.name: each.type for each in variant.binary.parameters[:-2]}


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("gpu", [A100, H100, B200])
def test_softmax_matches_numpy(gpu):
    x = normal(3, 1000, dtype=np.float32)
    assert_allclose(run(SOFTMAX, gpu, 3, [np.zeros_like(x), x, 1000])[0], softmax(x), rtol=1e-5)


@pytest.mark.parametrize("gpu", [A100, H100])
def test_a_ragged_matmul_matches_numpy(gpu):
    m, n, k = 80, 96, 176
    a, b, c = normal(m, k), normal(k, n), np.zeros((m, n), np.float16)
    result = run(MATMUL, gpu, TILES, [c, a, b, m, n, k], {"BM": 64})[0]
    assert_allclose(result, a.astype(float) @ b, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("gpu", [A100, H100])
def test_causal_attention_matches_numpy(gpu):
    q, k, v = normal(3, 128, 32)
    meta = {"CAUSAL": True, "BM": 64, "BN": 32}
    result = run(ATTENTION, gpu, "N/BM", [np.zeros_like(q), q, k, v, 128, 32], meta)[0]
    scores = np.where(np.tri(128), q.astype(float) @ k.T / 32**0.5, -np.inf)
    assert_allclose(result, softmax(scores) @ v, atol=3e-3)


@pytest.mark.parametrize("gpu", [A100, H100, B200])
def test_a_matmul_counts_its_products_and_waits_on_its_own_lines(gpu):
    n = 1024
    forecast = predict(MATMUL, gpu, TILES, [*[Buffer("f16", (n, n))] * 3, n, n, n], {"BM": 64})
    assert forecast.counts.tensor_fmas == n**3
    assert {spot.file for spot in forecast.hotspots} == {str(MATMUL)}
    config, *others = forecast.assumptions
    assert config == "the autotune config is BM=64, BN=64, BK=32, num_warps=4, num_stages=4"
    assert ["triton_matmul.py:39: the results of tcgen05" in text for text in others] == [True] * (
        gpu == B200
    )


def test_reductions_in_tritons_library_are_charged_to_the_calling_line():
    forecast = predict(SOFTMAX, A100, 512, [*[Tensor("f32", (512, 1000))] * 2, 1000])
    assert {spot.file for spot in forecast.hotspots} == {str(SOFTMAX)}
    assert "WIDTH=1024" in forecast.flags and not forecast.assumptions


def test_ones_and_none_are_compiled_in_and_integers_take_the_width_they_need():
    plain = lower(scale, A100, 8, [X, X, 4096, 1, 2.0])
    assert parameters(plain) == {"out": "float*", "x": "float*", "n": "int", "factor": "float"}
    assert plain.launch.arguments[2:] == (4096, 2.0, 0, 0) and plain.launch.block == (128, 1, 1)
    wide = lower(scale, A100, 8, [X, X, 1 << 31, 3, 2, X], {"num_warps": 2})
    assert list(parameters(wide).values())[2:] == ["long", "int", "int", "float*"]
    assert wide.launch.block == (64, 1, 1)
    kept = triton.jit(scale.fn, do_not_specialize=["stride"])
    assert "stride" in parameters(lower(kept, A100, 8, [X, X, 4096, 1, 2.0]))


def test_only_multiples_of_16_give_wide_loads():
    def wide(x, n):
        return "LDG.E.128" in lower(scale, A100, 8, [X, x, n, 1, 2.0]).binary.listing

    assert wide(X, 4096) and not wide(X, 4092) and not wide(Tensor("f32", (4096,), offset=1), 4096)


def test_the_kernel_sees_the_card_and_tritons_driver_is_put_back():
    before = triton.runtime.driver._active
    stores = [predict(by_card, gpu, 1, [X]).counts.global_store_sectors for gpu in (A100, H100)]
    assert stores == [0, 16] and triton.runtime.driver._active is before


def torch_like(array, device):
    return types.SimpleNamespace(
        shape=array.shape,
        dtype=f"torch.{array.dtype}",
        device=device,
        stride=lambda: tuple(step // array.itemsize for step in array.strides),
        storage_offset=lambda: 0,
        numpy=lambda: array,
    )


def test_an_offset_moves_the_addresses():
    def sectors(offset):
        x = Tensor("f32", (4096,), offset=offset)
        return predict(scale, A100, 8, [X, x, 4096, 1, 2.0]).counts.global_load_sectors

    assert (sectors(0), sectors(8), sectors(4)) == (512, 512, 512 + 32)


def test_views_of_one_storage_share_their_memory():
    torch = pytest.importorskip("torch")
    n = 1 << 16
    x, other = (torch.empty(2 * n, device="meta") for _ in "ab")

    def written(out, source):
        arguments = lower(scale, A100, n // 512, [out, source, n, 1, 2.0]).launch.arguments
        return [getattr(each, "name", None) for each in arguments[:2]], arguments[0]

    assert written(x[:n], other[:n])[0] == [None, None]
    (first, second), out = written(x[n:], x[:n])
    assert first == second and (out.offset_bytes, out.shape) == (4 * n, (2 * n,))
    numbers = torch.arange(256, dtype=torch.int32)
    launch = lower(gather, A100, 1, [numbers[::2], numbers[1::2], numbers[:128]]).launch
    assert_array_equal(launch.arguments[2].buffer, numbers.numpy())
    # 24 MiB stay in L2 from one run to the next, and twice as much do not.
    n = 6 << 20
    x, other = (torch.empty(n, device="meta") for _ in "ab")
    in_place, apart = (predict(scale, A100, n // 512, [y, x, n, 1, 2.0]) for y in (x, other))
    assert in_place.counts.dram_read_bytes == 0 < apart.counts.dram_read_bytes


def test_integers_on_the_host_are_known_and_those_on_a_device_are_not():
    index = np.arange(128, dtype=np.int32) * 8
    cupy_like = types.SimpleNamespace(shape=(128,), dtype=index.dtype, strides=(4,))
    for known in (index, torch_like(index, "cpu")):
        forecast = predict(gather, A100, 1, [X, X, known])
        assert forecast.counts.global_load_sectors == 16 + 128 and not forecast.assumptions
    for unknown in (cupy_like, torch_like(index, "cuda:0")):
        assert "test_triton.py:" in predict(gather, A100, 1, [X, X, unknown]).assumptions[0]


def test_a_strided_array_keeps_its_layout():
    x = np.arange(300, dtype=np.float32)[::3]
    assert_array_equal(run(scale, A100, 1, [np.zeros(100, np.float32), x, 100, 3, 2.0])[0], 2 * x)
    assert Tensor("f16", (8, 4), (10, 1)).T.memory() == Buffer("f16", (74,))


def test_autotune_ranks_its_configs_and_sets_aside_those_that_cannot_run():
    configs = [triton.Config({"BLOCK": size}, num_warps=2) for size in (16, 100, 1024, 2048)]
    pruning = {"early_config_prune": lambda found, args, **_: found[: 3 if args["n"] else 0]}
    tuned = triton.autotune(configs, ["n"], prune_configs_by=pruning)(scale)
    n = 1 << 22
    call = tuned, A100, lambda meta: (triton.cdiv(n, meta["BLOCK"]),)
    args = [Tensor("f32", (n,)), Tensor("f32", (n,)), n, 1, 2.0]
    ranking = rank(*call, args)
    assert [each.config["BLOCK"] for each in ranking.ranked] == [1024, 16]
    assert "power of 2" in str(ranking.rejected[0].error)
    assert "BLOCK=1024" in ranking.best.assumptions[0] and ranking.best.grid == (4096, 1, 1)
    unlisted = predict(*call, args, {"BLOCK": 512})
    assert (unlisted.grid[0], unlisted.block[0]) == (8192, 64)
    with pytest.raises(LaunchError, match="name one config"):
        lower(*call, args)


@pytest.mark.parametrize("gpu", [A100, H100, B200])
def test_descriptors_move_the_right_tiles_with_and_without_tma(gpu):
    def set_boxes(args):
        args["out"].block_shape = args["x"].block_shape = [args["ROWS"], 128]

    tuned = triton.autotune([triton.Config({"ROWS": 16}, pre_hook=set_boxes)], [])(double_tiles)
    x = normal(40, 128)
    args = [TensorMap(np.zeros_like(x), (1, 8)), TensorMap(x, (1, 8))]
    first = lower(tuned, gpu, 3, args).launch.arguments[0]
    assert gpu == A100 or (first.box, first.swizzle_bytes) == ((16, 64), 128)
    assert_array_equal(run(tuned, gpu, 3, args)[0], 2 * x)


def test_tritons_own_descriptor_takes_a_stand_in():
    tiles = TensorDescriptor.from_tensor(Tensor("f16", (4096, 128)), [16, 128])
    forecast = predict(double_tiles, H100, 256, [tiles, tiles, 16])
    assert forecast.counts.global_load_sectors == 4096 * 128 * 2 // 32


def test_scratch_memory_and_clusters_follow_the_metadata():
    assert lower(first_row, H100, 5, [X, X, 128]).launch.arguments[-2:] == (Buffer("u8", (640,)), 0)
    launch = lower(scale, H100, 8, [X, X, 4096, 1, 2.0], {"num_ctas": 2}).launch
    assert (launch.grid, launch.cluster) == ((16, 1, 1), (2, 1, 1))


@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
def test_a_compiled_kernel_and_its_cache_folder_forecast_as_the_function_does(tmp_path):
    kinds = ["*fp32", "*fp32", "i32", "constexpr", "fp32", "constexpr", "constexpr"]
    source = triton.compiler.ASTSource(
        scale,
        dict(zip(scale.arg_names, kinds, strict=True)),
        {"stride": 1, "bias": None, "BLOCK": 512},
        {(i,): [["tt.divisibility", 16]] for i in range(3)},
    )
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path)
        compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32))
    time_s = predict(scale, A100, 8, [X, X, 4096, 1, 2.0]).time_s
    assert predict(compiled, A100, "n/BLOCK", [X, X, 4096, 1, 2.0]).time_s == time_s
    stored = kernelcast.predict(tmp_path, A100, 8, args=["f32[4096]", "f32[4096]", 4096, 2])
    assert stored.time_s == time_s
    for kernel, args, message in [
        (compiled, [X, X, 4096, 2, 2.0], "compiled for stride=1, not 2"),
        (tmp_path, [X, X, 4000 + 1, 2.0], "multiple of 16 as n"),
        (tmp_path, [X, X, 4096, 1, 2.0], r"scale\(out, x, n, factor\)"),
    ]:
        with pytest.raises(LaunchError, match=message):
            predict(kernel, A100, 8, args)
    next(tmp_path.glob("*/scale.json")).write_text("{")
    with pytest.raises(kernelcast.KernelcastError, match="damaged"):
        predict(tmp_path, A100, 8, [])


def test_a_second_forecast_does_not_compile(monkeypatch):
    first = predict(scale, A100, 8, [X, X, 4096, 1, 2.0])
    monkeypatch.delattr(triton, "compile")
    assert predict(scale, A100, 8, [X, X, 4096, 1, 2.0]) == first


@pytest.mark.parametrize(
    ("args", "meta", "kind", "message"),
    [
        (
            [X, X, 1, 1, 2.0],
            {"BLOCK": 100},
            CompileError,
            r"test_triton.py:\d+: i = .*\n.*power of",
        ),
        ([X, X, 1, 1, 2.0], {"BLOK": 128}, LaunchError, "no parameter or option BLOK"),
        ([X, X, 1, 1, 2.0], {"num_warps": 3}, LaunchError, "num_warps must be a power of 2"),
        ([X, X, 1], {}, LaunchError, "no value for stride, factor"),
        ([X, X, [1], 1, 2.0], {}, LaunchError, "list"),
    ],
)
def test_bad_calls_are_explained(args, meta, kind, message):
    with pytest.raises(kind, match=message):
        predict(scale, A100, 1, args, meta)

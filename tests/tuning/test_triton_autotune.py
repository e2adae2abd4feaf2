"""`rank` and `autotune` with the real Triton, whose driver and benchmark are stand-ins."""

import importlib
import math
import os
import types
import warnings

import pytest

import kernelcast.triton as kt
from kernelcast import KernelcastError
from kernelcast.tuning import triton_search

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
triton_autotuner = importlib.import_module("kernelcast.tuning.triton_autotuner")

N = 1 << 20
X = kt.Tensor("f32", (N,))


def spin(out, n, ROUNDS: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(ROUNDS > 0)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(out + i, i < n)
    for _ in range(ROUNDS * 64):
        x = x * x + 1.0
    tl.store(out + i, x, i < n)


def grid(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def configs(rounds=(4, 0, 1, 8, 2)):
    return [triton.Config({"ROUNDS": each}) for each in rounds]


def jitted():
    return triton.heuristics({"BLOCK": lambda args: 256})(triton.jit(spin))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture(autouse=True)
def card(cache):
    """An A10 on which kernels compile and never start. It lists the compilations' cache hits."""
    target = triton.backends.compiler.GPUTarget("cuda", 86, 32)
    card = types.SimpleNamespace(
        name="NVIDIA A10",
        hits=[],
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_device_interface=lambda: card,
        get_device_name=lambda device: card.name,
    )
    drivers, knobs = triton.runtime.driver, triton.knobs
    before = drivers._active
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = str(cache)
        knobs.compilation.listener = lambda cache_hit, **_: card.hits.append(cache_hit)
        drivers.set_active(card)
        yield card
        drivers.set_active(before)


def tuned(times=None, **options):
    """Launches an autotuned kernel; returns the tuner and the ROUNDS that were benchmarked."""
    benched = []

    def do_bench(call, quantiles):
        call()
        return [(times or {}).get(benched[-1], 1.0)] * len(quantiles)

    def note(args, reset_only=False):
        benched.extend([] if reset_only else [args["ROUNDS"]])

    options = {"top": 2, "jobs": 1, "do_bench": do_bench, "pre_hook": note, **options}
    tuner = kt.autotune(configs(), ["n"], **options)(jitted())
    tuner.run(X, N, grid=grid, warmup=True)
    return tuner, benched


def test_benchmarks_the_shortlist_from_what_the_workers_compiled(card):
    tuner, benched = tuned({2: 0.5}, jobs=2)
    assert benched == [1, 2]
    assert tuner.best_config.kwargs == {"ROUNDS": 2}
    assert card.hits == [True, True]
    tuner.run(X, N, grid=grid, warmup=True)
    assert benched == [1, 2]


def test_a_config_whose_worker_dies_is_benchmarked_too(monkeypatch):
    forecast = triton_search.forecast_variant

    def dying(variant, gpu, model):
        return os._exit(1) if variant.config["ROUNDS"] == 8 else forecast(variant, gpu, model)

    monkeypatch.setattr(triton_search, "forecast_variant", dying)
    assert tuned(jobs=2)[1] == [1, 2, 8]


def test_tritons_pruning_comes_first():
    def without_one(found, named, **_):
        return [config for config in found if config.kwargs["ROUNDS"] != 1]

    assert tuned(prune_configs_by={"early_config_prune": without_one})[1] == [2, 4]


def test_goes_on_when_none_of_the_shortlist_runs():
    assert tuned({1: math.inf, 2: math.inf})[1] == [1, 2, 4]


def test_a_stored_result_spares_the_forecasts(monkeypatch):
    assert tuned({2: 0.5}, cache_results=True)[1] == [1, 2]
    assert tuned(cache_results=True, top=3)[1] == [1, 2, 4]
    monkeypatch.delattr(triton_autotuner, "search_configs")
    tuner, benched = tuned(cache_results=True)
    assert (benched, tuner.best_config.kwargs) == ([], {"ROUNDS": 2})


def test_an_unknown_card_warns_once_and_benchmarks_all(card):
    card.name = "Abacus"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tuner, benched = tuned()
        tuner.run(X, N // 2, grid=grid, warmup=True)
    assert benched == [4, 0, 1, 8, 2] * 2
    (message,) = (str(each.message) for each in caught if "kernelcast" in str(each.message))
    assert "unknown GPU 'Abacus'" in message


def test_rank_takes_a_launch_as_it_is_written():
    kernel = kt.autotune(configs(), ["n"])(triton.jit(spin))
    ranking = kt.rank(kernel, grid, X, N, gpu="a10", top=2, jobs=1, BLOCK=256)
    assert [each.config["ROUNDS"] for each in ranking.ranked] == [1, 2]
    assert [each.config["ROUNDS"] for each in ranking.rejected] == [0]
    assert "the fastest of 4 forecast" in ranking.best.assumptions[0]
    few = kt.rank(kernel, grid, X, n=N, gpu="a10", budget=3, jobs=1, BLOCK=256)
    assert len(few.ranked) + len(few.rejected) == 3


def test_both_forms_of_rank_agree_on_a_plain_kernel():
    kernel, meta = triton.jit(spin), {"ROUNDS": 1, "BLOCK": 256}
    launched = kt.rank(kernel, grid, X, N, gpu="a10", jobs=1, **meta)
    listed = kt.rank(kernel, gpu="a10", grid=grid, args=[X, N], meta=meta)
    assert launched.best.time_s == listed.best.time_s


def test_bad_input_is_refused_at_once():
    with pytest.raises(KernelcastError, match="name the card"):
        kt.rank(jitted(), grid, X, N)
    with pytest.raises(KernelcastError, match="top must be"):
        kt.autotune(configs(), ["n"], top=0)
    with pytest.raises(KernelcastError, match="unknown GPU"):
        kt.autotune(configs(), ["n"], gpu="abacus")

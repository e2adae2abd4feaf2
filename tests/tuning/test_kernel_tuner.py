"""The strategy inside the real Kernel Tuner, which replays a made-up cache."""

import itertools
import json
import math

import numpy as np
import pytest

from kernelcast import KernelcastError
from kernelcast.kernel_tuner import ForecastStrategy, measure_in_order
from kernelcast.tuning import kernel_tuner_job

kernel_tuner = pytest.importorskip("kernel_tuner")

SOURCE = """
__global__ void spin(float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = out[i];
    for (int k = 0; k < rounds * SCALE; k++) x = x * x + 1.0f;
    if (i < n) out[i] = x;
}
"""
N = 1 << 18
PARAMETERS = {"block_size_x": [128, 2048], "rounds": [4, 1, 8, 2]}


@pytest.fixture
def tune(tmp_path):
    def run(strategy=None, source=SOURCE, parameters=PARAMETERS, device="NVIDIA A10", **options):
        rows = {}
        for values in itertools.product(*parameters.values()):
            row = dict(zip(parameters, values, strict=True))
            time = float(row["rounds"]) if values[0] <= 1024 else "InvalidConfig"
            costs = {"compile_time": 20_000, "verification_time": 0, "benchmark_time": 0}
            rows[",".join(map(str, values))] = {**row, "time": time, "other": 1.0, **costs}
        header = {"device_name": device, "kernel_name": "spin", "problem_size": N}
        cache = tmp_path / "cache.json"
        cache.write_text(json.dumps({**header, "tune_params_keys": [*parameters], "cache": rows}))
        results, _ = kernel_tuner.tune_kernel(
            *("spin", source, N, [np.zeros(N, np.float32), np.int32(N)], parameters),
            strategy=strategy or ForecastStrategy(jobs=1),
            **{"compiler_options": ["-DSCALE=64"], **options},
            cache=cache,
            simulation_mode=True,
            quiet=True,
        )
        return [tuple(result[name] for name in parameters) for result in results]

    return run


def test_tries_in_forecast_order_with_what_cannot_run_last(tune):
    tried = tune(ForecastStrategy(jobs=2))
    assert tried[:4] == [(128, 1), (128, 2), (128, 4), (128, 8)]
    assert sorted(tried[4:]) == [(2048, 1), (2048, 2), (2048, 4), (2048, 8)]


def test_keeps_to_the_limits_and_a_callable_restriction(tune):
    def above_one(config):
        return config["rounds"] > 1

    limited = tune(restrictions=above_one, strategy_options={"max_fevals": 2})
    assert limited == [(128, 2), (128, 4)]
    assert tune(strategy_options={"time_limit": 50}) == [(128, 1), (128, 2), (128, 4)]


def test_follows_the_objective_through_the_metrics(tune):
    first = {"strategy_options": {"max_fevals": 1}, "objective_higher_is_better": True}
    assert tune(objective="rate", metrics={"rate": lambda p: 1 / p["time"]}, **first) == [(128, 1)]
    assert tune(objective="slow", metrics={"slow": lambda p: p["time"]}, **first) == [(128, 8)]
    with pytest.warns(RuntimeWarning, match="no forecast of 'other'"):
        assert tune(objective="other", **first) == [(128, 1)]


def test_a_budget_limits_the_forecasts_and_not_the_measurements(tune, monkeypatch):
    launches = record_launches(monkeypatch)
    tried = tune(ForecastStrategy(budget=2, jobs=1))
    assert len(launches) == 2
    assert sorted(tried) == sorted(itertools.product(*PARAMETERS.values()))


def record_launches(monkeypatch):
    launches, forecast = [], kernel_tuner_job.forecast_launch

    def recording(binary, launch, gpu):
        launches.append((launch, gpu))
        return forecast(binary, launch, gpu)

    monkeypatch.setattr(kernel_tuner_job, "forecast_launch", recording)
    return launches


def test_the_launch_is_that_of_tune_kernel(tune, tmp_path, monkeypatch):
    launches = record_launches(monkeypatch)
    (tmp_path / "scale.h").write_text("__constant__ int scale[1];\n#define SCALE scale[0]\n")
    (file := tmp_path / "spin.cu").write_text('#include "scale.h"\n' + SOURCE)
    tune(
        ForecastStrategy("rtx-3090", jobs=1),
        source=str(file),
        parameters={"width": [64], "rounds": [2], "nvml_gr_clock": [1200]},
        block_size_names=["width"],
        grid_div_x=["width", lambda p: p["rounds"]],
        smem_args={"size": lambda p: 8 * p["width"]},
        cmem_args={"scale": np.array([3], np.int32)},
        defines={"rounds": lambda p: p["rounds"] + 1},
        compiler_options=None,
    )
    ((launch, gpu),) = launches
    assert (launch.grid, launch.block, launch.shared_bytes) == ((N // 128, 1, 1), (64, 1, 1), 512)
    assert (launch.arguments[0].size_bytes, launch.arguments[1]) == (4 * N, N)
    assert (gpu.id, gpu.core_mhz, launch.symbols[0].name) == ("rtx-3090", 1200, "scale")


def test_errors_name_the_cause(tune):
    with pytest.raises(KernelcastError, match=r"(?s)no configuration could be forecast.*SCALE"):
        tune(compiler_options=None)
    with pytest.raises(KernelcastError, match=r"unknown GPU 'Abacus'.*gpu="):
        tune(device="Abacus")
    with pytest.raises(KernelcastError, match="only CUDA"):
        tune(source="__kernel void spin(__global float* out, int n) {}")
    with pytest.raises(KernelcastError, match="budget must be"):
        ForecastStrategy(budget=0)


def test_neighbours_of_the_best_measured_take_turns_with_the_ranking():
    tried = []

    def measure(n):
        tried.append(n)
        return math.inf if n == 0 else abs(n - 8)

    def neighbours(n):
        return [m for m in (n + 1, n - 1) if 0 <= m < 10]

    measure_in_order([5, 0, 1, 2], [3, 6, 7, 8, 9], [4], neighbours, measure, top=2)
    assert tried == [5, 0, 6, 1, 7, 2, 8, 9, 3, 4]

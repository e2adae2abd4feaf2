"""A workload is traced once for each kind of card."""

from dataclasses import replace

import pytest
from kernels import EXAMPLES

import kernelcast
from kernelcast.forecaster import stages
from kernelcast.gpus import adjusted

CARD = kernelcast.load_gpu("rtx-3090")
COPY = ("N/256", 256, ["f32[N]", "f32[N]", "N"])


@pytest.fixture(params=["cuda", "triton", "launch file"])
def workload(request, tmp_path):
    names = {"variables": {"N": 1 << 22}}
    if request.param == "cuda":
        return kernelcast.read_workload(EXAMPLES / "copy.cu", *COPY, kernel="copy", **names)
    if request.param == "triton":
        args = ["f32[N]", "f32[N]", 512]
        return kernelcast.read_workload(
            EXAMPLES / "triton_softmax.py", "N/512", None, args, **names
        )
    (path := tmp_path / "copies.toml").write_text(
        f'repeat = 3\n[[launch]]\nfile = "{EXAMPLES / "copy.cu"}"\nkernel = "copy"\n'
        'grid = "N/256"\nblock = 256\nargs = ["f32[N]", "f32[N]", "N"]\n'
    )
    return kernelcast.read_workload(path, **names)


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], stages.trace
    monkeypatch.setattr(stages, "trace", lambda *given: made.append(given) or trace(*given))
    return made


def test_other_clocks_limits_and_constants_reuse_the_trace_and_change_nothing(workload, traces):
    cards = [
        CARD,
        adjusted(CARD, 900),
        adjusted(CARD, mem_mhz=5001),
        adjusted(CARD, power_limit_w=150),
        replace(CARD, l2_bytes=1 << 26),
        replace(CARD, timing=replace(CARD.timing, dram_latency_cycles=2000)),
    ]
    forecaster = kernelcast.Forecaster(workload)
    kept = [forecaster.forecast(card) for card in cards]
    assert len(traces) == 1 and all(each != kept[0] for each in kept[1:])
    assert kept == [kernelcast.predict(workload, card) for card in cards]


def test_what_stays_in_l2_is_worked_out_again_for_another_l2(tmp_path):
    (path := tmp_path / "products.toml").write_text(f"""
        file = "{EXAMPLES / "sgemm.cu"}"
        kernel = "sgemm_tiled"
        grid = "32,32"
        block = "32,32"
        buffers = {{ a = "f32[8192,1024]", b = "f32[8192,1024]", c = "f32[8192,1024]" }}
        launch = [{{ args = ["@a", "@b", "@c", 1024] }}, {{ args = ["@c", "@a", "@b", 1024] }}]
    """)
    forecaster = kernelcast.Forecaster(path)
    for card in (replace(CARD, l2_bytes=size << 20) for size in (1, 16)):
        assert forecaster.forecast(card) == kernelcast.predict(path, card)


def test_a_sweep_traces_once_for_each_count_of_sms(workload, traces):
    axes = {"core_mhz": [900, 1200, 1500], "sms": [41, CARD.sms]}
    assert len(kernelcast.sweep_settings(workload, CARD, axes=axes).points) == 6
    assert len(traces) == 2


def test_what_is_given_is_laid_over_a_workload(workload):
    small, large = (kernelcast.predict(workload, CARD, variables={"N": n}) for n in (512, 1024))
    assert 2 * small.grid[0] == large.grid[0]
    if workload.stored:
        with pytest.raises(kernelcast.LaunchError, match="leave out --grid"):
            kernelcast.predict(workload, CARD, grid=4)
    else:
        assert kernelcast.predict(workload, CARD, grid=4).grid == (4, 1, 1)


def test_a_workload_without_a_launch_takes_one_later():
    bare = kernelcast.read_workload(EXAMPLES / "copy.cu", variables={"N": 4096}, cuda=12)
    forecast = kernelcast.predict(bare, "t4", *COPY, kernel="copy", cuda=11)
    assert (forecast.kernel, forecast.compiler[:8]) == ("copy", "NVRTC 11")

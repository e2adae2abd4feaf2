"""Each figure of `[libraries]` reaches a forecast, and a card's file need not have the table."""

from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean

import pytest
from library_calls import attention, call, convolution, norm, product, tensor, whole
from operator_tables.forecasts import outcome
from operator_tables.rows import cases_of

from kernelcast import load_gpu
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import Libraries, gpu_to_toml
from kernelcast.operators.host import triton_host_s
from kernelcast.workload.record import Workload

GPU = load_gpu("h100-sxm")
SCALES = [tensor("scale_a", 200, 1, dtype="f32")]
ROWS = [tensor(name, 4096, 4096) for name in ("self", "result", "more")]
ENTRIES = [
    replace(product(1000, 1000, 1 << 16), host_calls=2),
    product(8192, 5000, 512),
    product(4096, 4097, 512),
    product(200, 8192, 8192, "e4m3", more=SCALES),
    product(24, 24, 5000, "f32", (300,)),
    convolution(64, 64, 56, 3, last=False),
    convolution(64, 64, 56, 3, groups=16, mask=(True, True)),
    convolution(64, 64, 112, 3, dtype="f32", last=False),
    convolution(2048, 2048, 8, 3, dtype="f32", last=False),
    *(convolution(64, 64, 56, n, 64, last=x) for n, x in ((7, True), (5, False), (7, False))),
    attention(4, 16, 16, 2048, 2048),
    attention(1, 8, 1, 1, 1 << 17),
    norm("batch", 64, 64, 56, 56),
    norm("layer", 4096, 4096),
    call("aten::tanh", "elementwise", [tensor("self", 4096, 4096, order=(1, 0))], ROWS[1:]),
]


def outcomes(gpu):
    yield triton_host_s(False, gpu), triton_host_s(True, gpu)
    small = Workload(Path("l.toml"), (product(8, 8, 8),), stored=True, order="a [ a ] | a")
    yield Forecaster(small).forecast(gpu).time_s
    for forecast in (whole(entry, gpu) for entry in ENTRIES):
        yield forecast.time_s, forecast.energy_j


@pytest.fixture(scope="module")
def unchanged():
    return list(outcomes(GPU))


@pytest.mark.parametrize("name", [each.name for each in fields(Libraries)])
def test_another_figure_changes_a_forecast(unchanged, name):
    value = getattr(GPU.libraries, name) * (0.5 if name == "scaled_narrow_rows" else 2)
    changed = outcomes(replace(GPU, libraries=replace(GPU.libraries, **{name: value})))
    assert any(new != old for new, old in zip(changed, unchanged, strict=True))


def test_a_file_without_the_table_takes_that_of_its_architecture(tmp_path):
    (path := tmp_path / "card.toml").write_text(gpu_to_toml(GPU).partition("[libraries]")[0])
    assert load_gpu(path).libraries == GPU.libraries != load_gpu("l4").libraries
    path.write_text('base = "a100-sxm4-80gb"\narch = "sm_90"\nlibraries.host_call_s = 1e-6\n')
    assert load_gpu(path).libraries == replace(GPU.libraries, host_call_s=1e-6)


@pytest.mark.parametrize(
    ("table", "most"),
    [("gemm", 0.1), ("attention", 0.12), ("elementwise-fp32", 0.07), ("matmul-fp32", 0.14)],
)
def test_the_shipped_figures_suit_the_rows_that_they_were_fitted_on(data_dir, table, most):
    cases = cases_of(data_dir, table, "fit", 40)
    found = (outcome(x, x.work, load_gpu(x.row["card"])).time_s / x.time_s for x in cases)
    assert fmean(abs(each - 1) for each in found) < most

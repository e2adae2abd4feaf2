"""`kernelcast validate` on launch files, with times that are known shares of the forecasts."""

import csv
import math
import os
from dataclasses import replace
from pathlib import Path

import pytest

import kernelcast
from kernelcast.accuracy.suite import forecasts
from kernelcast.accuracy.suite.measured import read_kernels
from kernelcast.accuracy.suite.selection import choose
from kernelcast.accuracy.suite.traced import measured_launches
from kernelcast.forecaster.stages import forecast_setting
from kernelcast.gpus import held_at, load_gpu

SOURCE = """
template <int K> __global__ void scale(float* x) { x[blockIdx.x * 256 + threadIdx.x] *= K; }
template __global__ void scale<2>(float*);
template __global__ void scale<3>(float*);
"""
ENTRY = """
[[launch]]
name = "{}"
file = "../k.cu"
kernel = "scale<{}>"
grid = {}
block = {}
args = ["@x"]
"""
HEAD = '[buffers]\nx = "f32[2097152]"\n'
BIG, SMALL, OTHER = ("big", 2, 8192, 256), ("small", 2, 512, 256), ("other", 3, 512, 256)
REFUSED = ("refused", 3, 1, 2048)
OPERATOR = """
[[launch]]
name = "fill"
library = "aten::fill_"
kind = "elementwise"
writes = [{ name = "out", buffer = "x", dtype = "f32", shape = [64], strides = [1] }]
"""
TWO, THREE = "_Z5scaleILi2EEvPf", "_Z5scaleILi3EEvPf"
NSYS_TWO, NSYS_THREE = (f'"void scale<(int){k}>(float *)"' for k in (2, 3))


def entries(*launches):
    return HEAD + "".join(ENTRY.format(*each) for each in launches)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite") / "captures"
    folder.mkdir()
    (folder.parent / "k.cu").write_text(SOURCE)
    order = 'order = "fill big 50*small other"\n'
    (folder / "app.t4.toml").write_text(order + entries(BIG, SMALL, OTHER) + OPERATOR)
    (folder / "app.toml").write_text(entries(SMALL))
    (folder / "half.toml").write_text(entries(REFUSED, SMALL))
    (folder / "torn.toml").write_text("[[launch")
    return folder


def cold(file, entry, card="t4", mhz=None, model="sim"):
    gpu = held_at(load_gpu(card), mhz)
    return kernelcast.predict(file, gpu, kernel=entry, cache="cold", model=model)


@pytest.fixture(scope="module")
def table(suite):
    """The first four rows err by +10%, -20%, +200% and -30%. Five are lost, and one has no time."""
    app = suite / "app.t4.toml"
    big, small = cold(app, "big", mhz=900), cold(app, "small")
    other_card = cold(suite / "app.toml", "small", "titan-rtx")
    times = [1e3 * x.kernel_time_s for x in (big, small, small, other_card)]
    lines = [
        "program,card,symbol,time_ms,core_mhz,grid,dram_bytes,split",
        f"app,t4,{TWO},{times[0] / 1.1},900,8192x1x1,{big.counts.dram_bytes + 1e6},fit",
        f"app,t4,{TWO},{times[1] / 0.8},,100x1x1,2e7,fit",
        f"half,t4,{TWO},{times[2] / 3},,512,1000,score",
        f"app,NVIDIA TITAN RTX,{TWO},{times[3] / 0.7},,,,score",
        f"half,t4,{THREE},1,,,,score",
        "app,t4,absent,1,,,,score",
        "half,t4,scale_more,NaN,,,,score",
        "app,t4,scale,1,,,,score",
        "torn,t4,scale,1,,,,score",
        "=gone,t4,scale,1,,,,score",
    ]
    (path := suite.parent / "times.csv").write_text("\n".join(lines))
    return path


@pytest.fixture
def command(suite, table):
    return f"validate {suite} {table} --cache cold --jobs 1"


def test_scores_coverage_and_groups(cli, command, suite):
    found = cli.json(command)
    assert (found["rows"], found["n"], found["untimed"], found["other_shape"]) == (9, 4, 1, 1)
    keys = "coverage", "median", "mape", "p90", "bias", "within_25", "within_2x"
    assert [found[k] for k in keys] == pytest.approx([4 / 9, 0.25, 0.65, 1.49, -0.05, 0.5, 0.75])
    assert (found["dram_rows"], found["dram_within_25"]) == (2, 0.5)
    causes = {"failed": 2, "no such launch": 1, "ambiguous name": 1, "no workload": 1}
    assert found["causes"] == causes
    groups = {by: {x["name"]: x for x in each} for by, each in found["groups"].items()}
    assert groups["card"]["titan-rtx"]["bias"] == pytest.approx(-0.3)
    assert (groups["card"]["t4"]["n"], groups["card"]["t4"]["rows"]) == (3, 8)
    assert groups["duration"]["1 to 10 ms"]["coverage"] == 0
    assert sum(x["n"] for x in groups["limiter"].values()) == groups["assumption"]["none"]["n"] == 4
    assert [x["error"] for x in found["worst"]] == pytest.approx([2, -0.3, -0.2, 0.1])
    roofline = cold(suite / "half.toml", "small", model="roofline")
    assert found["worst"][0]["roofline_s"] == pytest.approx(roofline.kernel_time_s)


def test_text_plot_and_rows_that_read_back(cli, command, suite):
    text = cli.text(f"{command} --rows rows.csv --plot plot.svg")
    assert text.startswith("25.0% median and 65.0% mean error; 4 of 9 rows forecast (44.4%)\n")
    parts = "By card", "By limiter", "half: scale<2> on t4", "it fits 2 kernels", "line 8 (NaN)"
    assert [part for part in parts if part not in text] == []
    assert "limited by dram" in Path("plot.svg").read_text()
    rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert (rows[1]["launch"], rows[1]["captured_grid"]) == ("2", "512x1x1")
    assert "2048" in rows[4]["failure"].replace(",", "") and rows[-1]["program"] == "'=gone"
    small = cold(suite / "app.t4.toml", "small")
    doubts = (x for cause, x in small.doubts.items() if cause not in ("launch", "flush"))
    spread = math.hypot(*doubts) * small.time_s / small.kernel_time_s
    high_s = small.kernel_time_s * math.exp(spread)
    assert float(rows[1]["forecast_high_ms"]) == pytest.approx(1e3 * high_s)
    again = cli.json(f"validate {suite} rows.csv --where split=fit --rows a.csv")
    assert (again["cache"], again["mape"]) == ("cold", pytest.approx(0.15))
    cli.json(f"{command} --gpu titan-rtx --rows rows.csv")
    assert len(Path("rows.csv").read_text().splitlines()) == 2


def test_choosing_rows_does_not_renumber_launches(suite, table):
    options = {"cache": "cold", "where": ["grid=100x1x1"], "jobs": 1}
    [row] = kernelcast.validate_suite(suite, table, **options).rows
    assert row.measured.launch == 2 and row.error == pytest.approx(-0.2)


def test_launches_for_a_fit(suite, table):
    big, small = measured_launches(suite, table, where=["split=fit"], jobs=1)
    assert (big.gpu.core_mhz, small.measured.launch) == (900, 2)
    forecast = forecast_setting(big.setting(), "sim")
    assert forecast.kernel_time_s / big.measured.time_s == pytest.approx(1.1)


@pytest.fixture(scope="module")
def in_sequence_ns(suite):
    total = kernelcast.predict(suite / "app.t4.toml", "t4")
    return [1e9 * total.launches[n].forecast.kernel_time_s for n in total.order[1:]]


def test_a_trace_of_nsys(cli, suite, in_sequence_ns):
    """It takes twice the forecasts, and has five launches more than the capture."""
    *twos, three = (round(2 * ns) for ns in in_sequence_ns)
    lines = [
        "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Device,Name",
        "1,900,,,,,,,Tesla T4 (0),[CUDA memset]",
        *(
            f"1,{ns},{512 if n else 8192},1,1,256,1,1,Tesla T4 (0),{NSYS_TWO}"
            for n, ns in enumerate(twos)
        ),
        *[f"1,{three},512,1,1,256,1,1,Tesla T4 (0),{NSYS_THREE}"] * 6,
    ]
    Path("app.csv").write_text("\n".join(lines))
    found = cli.json(f"validate {suite} app.csv --jobs 1")
    assert (found["cache"], found["launches"], found["launches_scored"]) == ("warm", 57, 52)
    assert found["rows"] <= 6 and found["causes"] == {"no such launch": 1}
    assert [x["error"] for x in found["worst"]] == pytest.approx([-0.5] * found["n"], abs=1e-3)
    assert found["other_shape"] == 0


def test_a_sorted_trace_is_paired_by_its_starts(cli, suite, in_sequence_ns):
    big, small = (round(ns) for ns in in_sequence_ns[:2])
    head = "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,Device,Name\n"
    rows = f"9000000,{small},,,,Tesla T4 (0),{NSYS_TWO}\n80,{big},,,,Tesla T4 (0),{NSYS_TWO}\n"
    Path("app.csv").write_text(head + rows)
    assert cli.json(line := f"validate {suite} app.csv --jobs 1")["mape"] < 1e-3
    Path("app.csv").write_text(head + rows.replace("(0)", "(1)", 1))
    assert "Tesla T4 (0) and Tesla T4 (1), and a capture has one device" in cli.error(line)


def test_launches_are_numbered_however_the_card_is_spelled(suite, tmp_path):
    cards = "t4", "Tesla T4", "t-44", "a10", ""
    lines = "".join(f"{card},{TWO},1\n" for card in cards)
    (path := tmp_path / "app.csv").write_text(f"card,symbol,time_ms\n{lines}")
    options = {"core_mhz": None, "where": (), "sample": None, "seed": 0, "decimal": None}
    found = choose(suite, path, "t4", **options)
    assert [row.measured.launch for row in found.rows] == [1, 2, 3]
    assert found.notes == ("the unknown card 't-44' is not t4, so its row is left out",)


def test_summaries_of_nsys(suite, in_sequence_ns, tmp_path):
    big, *small, other = in_sequence_ns
    head, path = "Time (%),Total Time (ns),Instances,Avg (ns),", tmp_path / "sum.csv"

    def line(times, rest):
        return f"1.0,{sum(times):.0f},{len(times)},{sum(times) / len(times):.1f},{rest}\n"

    def rows(text):
        path.write_text(head + text)
        found = kernelcast.validate_suite(suite / "app.t4.toml", path, "t4", jobs=1).rows
        assert [row.error for row in found] == pytest.approx([0, 0], abs=1e-3)
        return [row.other_count for row in found]

    by_kernel = line([big, *small], NSYS_TWO) + line([other] * 2, NSYS_THREE)
    assert rows(f"Name\n{by_kernel}") == [False, True]
    by_grid = line(small, f"512 1 1,256 1 1,{NSYS_TWO}")
    by_grid += line([big], f"8192 1 1,256 1 1,{NSYS_TWO}")
    assert rows(f"GridXYZ,BlockXYZ,Name\n{by_grid}") == [False, False]


def test_nsight_compute_is_cold_and_at_its_own_clock(cli, suite):
    time_ns = 1e9 * cold(suite / "app.toml", "small", mhz=585).kernel_time_s
    Path("ncu.csv").write_text(
        "ID,Kernel Name,CC,Section Name,Metric Name,Metric Unit,Metric Value\n"
        f"0,scale,7.5,GPU Speed Of Light Throughput,Duration,ns,{time_ns:.0f}\n"
        "0,scale,7.5,GPU Speed Of Light Throughput,SM Frequency,hz,584998877.44\n"
    )
    line = f"validate {suite / 'app.toml'} ncu.csv --jobs 1"
    found = cli.json(f"{line} --gpu t4")
    assert found["cache"] == "cold" and found["mape"] < 1e-3
    assert "give --gpu" in cli.error(line)
    assert "a card of sm_75" in cli.error(f"{line} --gpu a10")
    assert "which program" in cli.error(f"validate {suite} ncu.csv --gpu t4")


def test_a_crash_loses_only_its_own_row(suite, table, monkeypatch):
    def dying(workload):
        return os._exit(3) if workload.picked == 0 else kernelcast.Forecaster(workload)

    monkeypatch.setattr(forecasts, "Forecaster", dying)
    big, small = kernelcast.validate_suite(
        suite, table, cache="cold", where=["split=fit"], jobs=2
    ).rows
    assert big.loss.cause == "crashed" and small.error == pytest.approx(-0.2)


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    plain, saved = tmp_path / "a.csv", tmp_path / "b.csv"
    plain.write_text("kernel,time_ms,grid,dram_bytes\nf,1.25,4x2,12345678\nf,0.5,4x2,\n")
    lines = "Timings;;", "Kernel;Time (ms);Grid;DRAM bytes", "f;1,25;(4, 2, 1);12.345.678"
    lines += "[CUDA memcpy HtoD];3;;", ";;;", "f;0,5;4 x 2;#N/A"
    saved.write_text("\r\n".join(lines), "utf-16")
    first, second = ([replace(x, columns={}) for x in read_kernels(p).rows] for p in (plain, saved))
    assert first == second
    assert [(x.launch, x.time_s, x.grid) for x in first][1] == (2, 0.0005, (4, 2, 1))


@pytest.mark.parametrize(
    ("text", "options", "part"),
    [
        ("kernel,time_ms\nscale,1", "", "give --gpu"),
        ("kernel,time_ms,card\nscale,1,t44", "", "unknown GPU 't44'"),
        ("kernel,time_ms,card\nscale,1,t4", "--gpu a10", "give --gpu one of t4"),
        ("kernel,time_us\nscale,1", "--gpu t4", "needs a column 'time_ms'"),
        ("kernel,time_ms\nscale,1 ms", "--gpu t4", "line 2: '1 ms' under time_ms"),
        ("kernel,time_ms\n,1", "--gpu t4", "line 2: a time is given but no kernel"),
        ("kernel,time_ms,source\nscale,1,forecast", "--gpu t4", "line 2: a forecast"),
        ("kernel,time_ms,core_mhz\nscale,1,fast", "--gpu t4", "is no clock"),
        ("kernel,time_ms,core_mhz\nscale,1,1.4", "--gpu t4", "must be in MHz"),
        ("kernel,time_ms,launch\nscale,1,0", "--gpu t4", "launches from 1"),
        ("kernel,time_ms,grid\nscale,1,1x2x3x4", "--gpu t4", "is no shape"),
        ("kernel,time_ms\nscale,1", "--gpu t4 --decimal point", "is for exports"),
        ("kernel,time_ms\nblur,1", "--gpu t4", "launches no such kernel"),
        ("kernel,time_ms\nscale,1", "--gpu t4 --rows t.csv", "is an input"),
        ("kernel,time_ms\nscale,1", "--gpu t4 --rows {}", "is an input"),
    ],
)
def test_bad_input(cli, suite, text, options, part):
    Path("t.csv").write_text(text)
    file = suite / "app.toml"
    assert part in cli.error(f"validate {file} t.csv --jobs 1 {options.format(file)}")


def test_bad_workloads(cli, table):
    assert "holds no launch file" in cli.error(f"validate . {table}")
    assert "neither a launch file" in cli.error(f"validate gone.toml {table}")
    assert "cannot read gone" in cli.error(f"validate gone {table}")
    Path("p.json").write_text("{}")
    assert "--gpu is missing" in cli.error(f"validate p.json {table}")
    assert "leave out --cache" in cli.error(f"validate p.json {table} --gpu t4 --cache cold")

"""`scale collect` on a simulated card and on a real OpenCL device, and `scale simulate`."""

import csv
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest
import stand_in
from kernels import EXAMPLES

import kernelcast
from kernelcast.measure import QUICK
from kernelcast.scaling.collecting import Plan, collect_table
from kernelcast.scaling.sweeps import sm_counts
from kernelcast.scaling.table import read_scaling_table
from kernelcast.scaling.view.swept import swept_csv

COPY = f"""
[[launch]]
name = "{{name}}"
file = "{EXAMPLES / "copy.cu"}"
kernel = "copy"
grid = "{{grid}}"
block = 256
args = ["@{{name}}:f32[262144]", "f32[262144]", 262144]
"""
FAULTING = f"""
[[launch]]
file = "{EXAMPLES / "stencil.cu"}"
kernel = "stencil"
grid = 1
block = "8,8"
args = ["f32[64]", "f32[64]", 8]
"""
SAXPY = f"""
[[launch]]
file = "{Path(__file__).with_name("kernels.cl")}"
kernel = "saxpy"
grid = 64
block = 64
args = ["f32[4096]", "f32[4096]", 0.5, 4096]
"""
PLAN = Plan(sms=[9], effort=QUICK, open_device=stand_in.open_by_name)


@pytest.fixture
def app(tmp_path):
    (path := tmp_path / "app.toml").write_text(COPY.format(name="a", grid="2*sms"))
    return path


def scale(*words):
    command = [sys.executable, "-m", "kernelcast", "scale", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("whole", "step"), [(82, 2), (108, 2), (114, 8), (132, 8), (16, 1)])
def test_the_default_counts_span_8x_in_the_drivers_steps(whole, step):
    first, *others = sm_counts(None, whole, step)
    assert first == whole >= 8 * others[-1] and not any(count % step for count in others)


def test_a_run_at_the_power_cap_keeps_its_row_and_gives_its_clock(app, tmp_path):
    plan = dataclasses.replace(PLAN, open_device=stand_in.open_capped_when_whole)
    swept = collect_table([app], tmp_path / "runs.jsonl", plan)
    assert not swept.failures
    found = [(row.sms, row.core_mhz, row.capped_mhz) for row in swept.rows]
    assert found == [(82, 1800, 900), (10, 1800, None)]
    (table := tmp_path / "table.csv").write_text(swept_csv(swept))
    read = read_scaling_table(table)
    assert read.axes == ("sms",) and "capped_mhz" not in str(read)


def test_a_sweep_survives_a_fault_and_resumes(app, tmp_path):
    text, journal = app.read_text(), tmp_path / "runs.jsonl"
    app.write_text(FAULTING + text + COPY.format(name="same", grid="2*sms"))
    swept = collect_table([app], journal, PLAN)
    assert swept.simulated and swept.notes == ("9 SMs were asked for, and 10 granted",)
    assert [(row.kernel, row.sms) for row in swept.rows] == [("app/a", 82), ("app/a", 10)]
    # 164 blocks at both counts.
    assert [row.time_s for row in swept.rows] == pytest.approx([0.0164, 0.0164 * 8.2])
    assert {row.counters["global_store_sectors"] for row in swept.rows} == {164 * 256 // 8}
    assert len(swept.failures) == 1 and "stencil faulted" in swept.failures[0]

    header, whole, _ = journal.read_text().splitlines()
    journal.write_text(f"{header}\n{json.dumps(json.loads(whole) | {'time_s': 7})}\n")
    app.write_text(text)
    rows = collect_table([app], journal, PLAN).rows
    assert [row.time_s for row in rows] == pytest.approx([7, 0.0164 * 8.2])

    app.write_text(COPY.format(name="a", grid="sms"))
    with pytest.raises(kernelcast.KernelcastError, match="app/a has changed"):
        collect_table([app], journal, dataclasses.replace(PLAN, sms=[82]))


def test_the_observed_clock_is_recorded_and_a_fault_leaves_no_lock(app, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_LOCKS", str(tmp_path / "locks.json"))
    app.write_text(app.read_text() + FAULTING)
    plan = dataclasses.replace(
        PLAN, sms=[82], core_mhz=[902, 2100], set_clocks=True, load_nvml=stand_in.LockingNvml
    )
    swept = collect_table([app], tmp_path / "runs.jsonl", plan)
    assert [(row.core_mhz, row.mem_mhz) for row in swept.rows] == [(1800, 9751), (900, 9751)]
    assert swept.rows[1].time_s == pytest.approx(2 * swept.rows[0].time_s)
    assert swept.failures and stand_in.locks() == {}


@pytest.mark.parametrize(
    ("words", "part"),
    [
        (("--core-mhz", "900"), "add --set-clocks"),
        (("--set-clocks",), "nothing to set"),
        (("--sms", "8;16"), "commas"),
        ((), "from which it would resume"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(app, tmp_path, words, part):
    (table := tmp_path / "table.csv").write_text("mine")
    done = scale("collect", app, "-o", table, *words)
    assert done.returncode == 2 and part in " ".join(done.stderr.split())
    assert table.read_text() == "mine"


def test_opencl_is_measured_on_sub_devices(opencl, tmp_path):
    if opencl.info.sms < 2 or opencl.info.kind != "cpu":
        pytest.skip("it needs a CPU device of several cores")
    (file := tmp_path / "=app.toml").write_text(SAXPY)
    table = tmp_path / "table.csv"
    done = scale("collect", file, "--device", "opencl:0", "--sms", 1, "--quick", "-o", table)
    assert done.returncode == 0 and "cannot be traced" in done.stdout, done.stderr
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [int(row["sms"]) for row in rows] == [opencl.info.sms, 1]
    wanted = {"kernel": "'=app/saxpy", "source": "measured", "power_w": "", "work_items": "4096"}
    assert all(row.items() >= wanted.items() for row in rows)
    assert read_scaling_table(table).axes == ("sms",)


def test_a_simulated_table_is_marked_and_holds_what_predict_gives(app, tmp_path):
    axes = ("--sms", 20, "--core-mhz", "800,1400", "--mem-mhz", "5000,9000")
    done = scale("simulate", app, "--gpu", "rtx-3090", *axes, "-o", tmp_path / "table.csv")
    assert "not accuracy" in done.stdout, done.stderr
    table = read_scaling_table(tmp_path / "table.csv")
    assert table.simulated and len(table.axes) == 3 and len(table.runs) == 8
    setting = {"sms": 20, "core_mhz": 800, "mem_mhz": 5000}
    run = next(each for each in table.runs if each.setting == setting)
    arguments = ["f32[262144]", "f32[262144]", 262144]
    direct = kernelcast.predict(
        EXAMPLES / "copy.cu", "rtx-3090", 164, 256, arguments, kernel="copy", **setting
    )
    assert (run.time_s, run.power_w) == pytest.approx((direct.time_s, direct.power_w))

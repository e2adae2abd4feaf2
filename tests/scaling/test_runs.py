import pytest

from kernelcast.errors import KernelcastError
from kernelcast.scaling import read_runs

TABLE = """kernel,core_mhz,time_ms,ipc
a/scan,500,4,0.25
a/scan,1000,2,0.75
a/scan2,500,8,1.25
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path / "t.csv"


def test_each_kernel_gives_its_highest_row_and_a_lower_one_is_named(table):
    read = read_runs(table)
    assert [run.counters["ipc"] for run in read.runs] == [0.75, 1.25]
    assert "no row at core_mhz=1000 for a/scan2" in read.notes[0]


def test_a_kernel_and_a_row_can_be_chosen(table):
    (run,) = read_runs(table, kernel="a/scan", setting={"core_mhz": 500}, power_w=80).runs
    assert (run.time_s, run.power_w, run.counters) == (0.004, 80, {"ipc": 0.25})


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"setting": {"core_mhz": 1000}}, "no base row at core_mhz=1000 for a/scan2"),
        ({"kernel": "sort"}, "there are a/scan, a/scan2"),
        ({"time_s": 1.0}, "--kernel"),
        ({"power_w": -1.0}, "above 0"),
    ],
)
def test_a_choice_that_cannot_be_met_says_why(table, choice, words):
    with pytest.raises(KernelcastError, match=words):
        read_runs(table, **choice)


def test_a_dcgm_log_gives_the_row_that_the_table_has_for_it(data_dir):
    (logged,) = read_runs(data_dir / "exports/dcgm_dmon_a100.txt").runs
    (row,) = read_runs(data_dir / "clocks/a100.csv", kernel="cutcp").runs
    assert logged.counters == pytest.approx(row.counters, rel=0.015)
    assert logged.power_w == pytest.approx(row.power_w, rel=0.005)
    assert (logged.setting, logged.time_s) == ({"core_mhz": 1410}, None)


@pytest.mark.parametrize("card", ["v100", "gtx-980", "gtx-1080-ti"])
def test_nvprof_has_every_counter_of_a_table(data_dir, card):
    (run,) = read_runs(data_dir / "exports/nvprof_metrics.csv").runs
    assert run.counters.keys() >= read_runs(data_dir / f"clocks/{card}.csv").runs[0].counters.keys()


def test_nvprof_is_turned_into_a_tables_units(data_dir):
    (run,) = read_runs(data_dir / "exports/nvprof_metrics.csv").runs
    expected = {
        "sm_efficiency": 0.89968,
        "achieved_occupancy": 0.62527,
        "dram_read_throughput": 4.914,
        "warps": 408,
        "warp_instructions": 280434841,
    }
    assert {name: run.counters[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert run.time_s == pytest.approx(126094305 * 32 / (165.125 * 2**30), rel=1e-4)


def test_ncu_is_offered_under_the_names_of_nvprof_and_dcgm(tmp_path):
    metrics = {
        "gpu__time_duration.sum": ("ms", 2),
        "dram__bytes_read.sum": ("byte", 1 << 30),
        "sm__warps_active.avg.pct_of_peak_sustained_active": ("%", 80),
        "sm__cycles_active.avg": ("cycle", 500),
        "sm__cycles_elapsed.avg": ("cycle", 1000),
    }
    lines = ['"ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"']
    lines += [f'"0","k","S","{name}","{unit}","{n}"' for name, (unit, n) in metrics.items()]
    (tmp_path / "ncu.csv").write_text("\n".join(lines) + "\n")
    (run,) = read_runs(tmp_path / "ncu.csv").runs
    expected = {
        "dram_read_throughput": 500,
        "dram_read_transactions": 1 << 25,
        "achieved_occupancy": 0.8,
        "sm_efficiency": 0.5,
        "sm_occupancy": 0.4,
    }
    assert {name: run.counters[name] for name in expected} == pytest.approx(expected)
    assert "dram_write_throughput" not in run.counters

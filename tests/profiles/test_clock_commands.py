"""The least-energy clock from a profile."""

import csv
import statistics
from pathlib import Path

import pytest

import kernelcast

A100 = "--gpu a100-sxm4-40gb --sweep core_mhz"
COLUMNS = {
    **{"GRACT": "gr_engine_active", "TENSO": "tensor_activity", "DRAMA": "dram_active"},
    **{"FP64A": "fp64_active", "FP32A": "fp32_active", "FP16A": "fp16_active"},
    **{"POWER": "power_w", "SMCLK": "core_mhz"},
}


def dcgm_log(**values):
    row = f"GPU 0 {' '.join(map(str, values.values()))}\n"
    Path("log.txt").write_text(f"# Entity {' '.join(values)}\n{row * 3}")
    return "log.txt"


def test_a_log_gives_ratios_and_keeps_its_measured_power(cli):
    found = cli.json(f"profile {dcgm_log(GRACT=1, DRAMA=0, POWER=250, SMCLK=1410)} {A100}=705,1410")
    half, full = found["points"]
    assert (half["time_ratio"], full["power_w"]) == pytest.approx((2, 250))
    assert half["time_s"] is None and half["energy_j"] is None


def test_work_that_dram_limits_wants_a_lower_clock(cli):
    def best(dram, options=""):
        log = dcgm_log(GRACT=1, DRAMA=dram, FP32A=0.2, POWER=250, SMCLK=1410)
        return cli.json(f"profile {log} {A100} {options}")["best"]

    assert best(0.9)["core_mhz"] < best(0)["core_mhz"] < best(0, "--max-slowdown 6")["core_mhz"]
    assert best(0, "--max-slowdown 6")["time_ratio"] <= 1.06


def test_an_export_keeps_its_time_and_power_at_the_profiled_clock(cli, data_dir):
    line = f"profile {data_dir / 'exports' / 'ncu_details_numba_thousands.csv'} --gpu t4"
    (kernel,) = cli.json(line)["kernels"]
    (point,) = cli.json(f"{line} --sweep core_mhz={kernel['core_mhz']:.0f}")["points"]
    for key in ("time_s", "power_w"):
        assert point[key] == pytest.approx(kernel[key])
    assert cli.text(f"{line} --sweep core_mhz").startswith("Least energy: a core clock of ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sweep core_mhz", "--gpu"),
        ("--gpu t4 --sweep sms", "core_mhz only"),
        ("--gpu t4 --sweep core_mhz --to l4", "leave out --to"),
        ("--gpu t4 --max-slowdown 5", "add --sweep core_mhz"),
    ],
)
def test_mistakes_are_explained(cli, options, message):
    assert message in cli.error(f"profile {dcgm_log(GRACT=1, POWER=60)} {options}")


def test_the_chosen_clock_is_near_the_measured_best(cli, data_dir):
    applications, excess = {}, []
    for row in csv.DictReader((data_dir / "clocks" / "a100.csv").read_text().splitlines()):
        applications.setdefault(row["kernel"], {})[float(row["core_mhz"])] = row
    for rows in applications.values():
        log = dcgm_log(**{name: rows[max(rows)][column] for name, column in COLUMNS.items()})
        sweep = kernelcast.sweep_profile(kernelcast.analyse_profile(log, "a100-sxm4-40gb"), rows)
        joules = {mhz: float(row["time_ms"]) * float(row["power_w"]) for mhz, row in rows.items()}
        excess.append(joules[sweep.chosen.core_mhz] / min(joules.values()) - 1)
    assert statistics.fmean(excess) < 0.05

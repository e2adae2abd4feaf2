from pathlib import Path

import pytest

pytest.importorskip("sklearn")


def write_table(name="t.csv", source="measured"):
    """Kernels that spend a share `busy` of their time on the core clock."""
    lines = ["kernel,core_mhz,time_ms,power_w,busy,source"]
    for kernel in range(8):
        busy = kernel / 7
        for mhz in (500, 750, 1000):
            time_ms, power_w = 1 - busy + busy * 1000 / mhz, 50 + 100 * (mhz / 1000) ** 3
            lines.append(f"app{kernel}/k,{mhz},{time_ms},{power_w},{busy},{source}")
    Path(name).write_text("\n".join(lines))


def test_a_trained_model_predicts_and_keeps_to_a_budget(cli):
    write_table()
    assert cli.json("scale train t.csv -o m.model")["kernels"] == 8
    line = "scale predict m.model t.csv --kernel app4"
    (kernel,) = cli.json(f"{line} --to core_mhz=500 --to core_mhz=1500")["kernels"]
    slow, fast = kernel["points"]
    assert slow["time_s"] == pytest.approx(1e-3 * (1 + 4 / 7), rel=0.15)
    assert (slow["extrapolated"], fast["extrapolated"]) == (False, True)
    assert kernel["recommended"]["core_mhz"] < 1000
    (kernel,) = cli.json(f"{line} --max-slowdown 2")["kernels"]
    assert kernel["recommended"]["core_mhz"] == 1000
    assert "extrapolated" in cli.text(f"{line} --to core_mhz=1500 --plot p.png")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert "for 8 kernels" in cli.text("scale predict m.model t.csv")


def test_the_shipped_model_reads_a_dcgm_log(cli, data_dir):
    line = f"scale predict a100 {data_dir}/exports/dcgm_dmon_a100.txt --to core_mhz=705"
    (point,) = cli.json(line)["kernels"][0]["points"]
    assert point["time_s"] is None and point["time_ratio"] > 1.3 and point["power_w"] < 200
    (timed,) = cli.json(f"{line} --time 4s")["kernels"][0]["points"]
    assert timed["time_s"] == pytest.approx(4 * timed["time_ratio"])
    assert "--time" in cli.text(line)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "dram_active"),
        ("--to 900", "core_mhz=900"),
        ("--to sms=8", "did not vary sms"),
        ("--time 4", "unit"),
        ("--max-slowdown -1", "percentage"),
        ("--core-mhz 123", "no base row"),
        ("--plot p.txt", ".png"),
    ],
)
def test_bad_input_to_predict_names_its_cause(cli, words, message):
    write_table()
    assert message in cli.error(f"scale predict a100 t.csv {words}")


def test_training_does_not_overwrite_its_table(cli):
    write_table()
    assert "is an input" in cli.error("scale train t.csv -o t.csv")


def test_a_simulated_table_is_never_reported_as_accuracy(cli):
    write_table()
    write_table("s.csv", "simulated")
    measured, simulated = (cli.json(f"scale evaluate {name}.csv") for name in "ts")
    assert 0 < measured["time_mape"] < 0.2 and measured["agreement_with_simulator"] is None
    assert [simulated[key] for key in ("time_mape", "power_mape", "time_p95")] == [None] * 3
    assert simulated["agreement_with_simulator"]["time_mape"] == measured["time_mape"]
    assert cli.text("scale evaluate s.csv").startswith("A simulated table gives no accuracy")


def test_explain_sets_two_cards_side_by_side(cli):
    write_table()
    document = cli.json("scale explain t.csv t.csv")
    assert document["power"]["influences"][0]["feature"] == "core_mhz"
    assert document["comparison"]["time_ratio"] == pytest.approx(1)
    assert "held-out" in cli.text("scale explain t.csv t.csv --plot e.svg")
    assert b"<svg" in Path("e.svg").read_bytes()


def test_missing_counters_can_be_allowed_and_are_then_named(cli):
    Path("run.csv").write_text("kernel,time_ms,dram_active\nk,5,0.5\n")
    assert "--allow-missing" in cli.error("scale predict a100 run.csv")
    document = cli.json("scale predict a100 run.csv --allow-missing")
    assert "sm_occupancy" in document["kernels"][0]["warnings"][0]
    assert "assumed to be at core_mhz=1410" in document["notes"][0]

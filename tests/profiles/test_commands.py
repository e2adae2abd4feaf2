import csv
import subprocess
from pathlib import Path

import pytest

from kernelcast.profiles.counters import collect_command

METRICS = {
    "gpu__time_duration.sum": ("nsecond", 2_000_000),
    "dram__bytes_read.sum": ("byte", 2_400_000_000),
    "dram__bytes_write.sum": ("byte", 0),
    "smsp__inst_executed.sum": ("inst", 20_000_000),
    "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum": ("inst", 300_000_000),
    "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct": ("%", 25),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": ("sector", 75_000_000),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum": ("sector", 0),
}
GPU = "--gpu a100-sxm4-40gb"


def export(names):
    with Path("ncu.csv").open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["ID", "Kernel Name", "Metric Name", "Metric Unit", "Metric Value"])
        for index, name in enumerate(names):
            writer.writerows([index, name, metric, *rest] for metric, rest in METRICS.items())
    return "profile ncu.csv"


def test_a_strided_kernel_on_its_card_and_another(cli):
    line = f"{export(['gather'])} {GPU} --to mi300x"
    (kernel,) = cli.json(line)["kernels"]
    assert (kernel["name"], kernel["time_s"]) == ("gather", pytest.approx(2e-3))
    assert (kernel["counts"]["dram_bytes"], kernel["counts"]["local_sectors"]) == (2.4e9, None)
    assert kernel["findings"][0]["kind"] == "uncoalesced"
    assert kernel["findings"][0]["saves_s"] == pytest.approx(1.5e-3)
    assert kernel["to"]["time_s"] == pytest.approx(2.4e9 / 4199e9)
    assert kernel["to"]["efficiency"] == pytest.approx(0.8)
    answer = cli.text(line).splitlines()
    assert answer[0] == "gather: 2.00 ms on NVIDIA A100-SXM4-40GB"
    assert answer[3].startswith("Fix first: uncoalesced, which saves about 1.50 ms (75%)")


def test_launches_are_grouped_by_name(cli):
    names = ["\x1b[31m" + "long" * 60] * 1200 + [f"k{i}" for i in range(20)]
    line = f"{export(names)} {GPU}"
    text = cli.text(line)
    assert text.startswith("21 kernels: 2.44 s in 1,220 launches") and "and 9 more" in text
    document = cli.json(line)
    assert (len(document["kernels"]), document["groups"][0]["launches"]) == (1220, 1200)


def test_the_plot(cli):
    line = export(["gather"])
    assert "--gpu" in cli.error(f"{line} --plot roof.svg")
    assert ".png" in cli.error(f"{line} {GPU} --plot roof.gif")
    cli.text(f"{line} {GPU} --to v100 --plot roof.svg")
    assert all(name in Path("roof.svg").read_text() for name in ("gather", "A100", "V100"))


@pytest.mark.parametrize(
    ("option", "cause"),
    [("--objective speed", "speed"), ("--to a100", "ambiguous"), ("absent.csv", "absent.csv")],
)
def test_bad_input(cli, option, cause):
    assert cause in cli.error(f"{export(['k'])} {option}")


def test_every_real_export_is_analysed(cli, data_dir):
    for row in csv.DictReader((data_dir / "exports" / "sources.csv").read_text().splitlines()):
        line = f"profile {data_dir / 'exports' / row['file']} --gpu t4 --to mi210"
        document, text = cli.json(line), cli.text(line)
        assert bool(document["kernels"]) == bool(row["kernel"]) == (not document["power_log"])
        assert row["kernel"] or "W busy" in text.splitlines()[0]


def test_percentages_alone_show_a_strided_copy(cli, data_dir):
    document = cli.json(f"profile {data_dir}/exports/ncu_details_numba_thousands.csv")
    (kernel,) = document["kernels"]
    assert (kernel["limiter"], kernel["findings"][0]["kind"]) == ("dram", "uncoalesced")
    assert kernel["findings"][0]["saves_j"] is None
    assert document["collect_command"] == collect_command("ncu", document["missing"])


@pytest.mark.parametrize("file", ["rocprof_stats.csv", "ncu_details_no_duration.csv"])
def test_a_wrapped_command_has_the_same_words(cli, data_dir, file):
    def words(command):
        script = "printf '%s\\n' " + command.replace("&&", "AND").replace(">", "INTO")
        return subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout

    line = f"profile {data_dir / 'exports' / file}"
    shown = cli.text(line).partition("them:\n")[2]
    assert shown.count("\\\n") > 2
    assert words(shown) == words(cli.json(line)["collect_command"])

import subprocess

import pytest
from kernels import EXAMPLES
from library_calls import product

from kernelcast.launch_files import LaunchFile, write_launch_file
from kernelcast.toolchain.locate import find_compiler

STRIDED = (
    "--kernel strided_copy --gpu rtx-3090 --set N=1<<22 --grid N/256 --block 256 "
    "--arg f32[N] --arg f32[N*16] --arg N --arg 16"
)


@pytest.mark.parametrize(("objective", "key"), [("time", "saves_s"), ("energy", "saves_j")])
def test_findings_are_ranked_by_the_objective_beside_the_forecast(cli, objective, key):
    launch = (
        f"{EXAMPLES}/sgemm.cu --kernel sgemm_tiled --gpu rtx-3090 --set N=1024 --grid 32,32 "
        "--block 32,32 --arg f32[N,N] --arg f32[N,N] --arg f32[N,N] --arg N"
    )
    advice = cli.json(f"advise {launch} --objective {objective}")
    assert {**advice["forecast"], "schema_version": 1} == cli.json(f"predict {launch}")
    savings = [finding[key] for finding in advice["findings"]]
    assert len(savings) > 1 and savings == sorted(savings, reverse=True)
    whole = advice["forecast"]["time_s" if objective == "time" else "energy_j"]
    assert 0.02 * whole <= savings[-1] < savings[0] < whole
    assert advice["findings"][0].keys() >= {"kind", "file", "line", "text", "confidence"}
    assert advice["scores"].keys() >= {"ilp", "compute", "memory", "pipeline"}


def test_a_kernel_at_its_limit_is_told_so(cli, saxpy_launch):
    text = cli.text(saxpy_launch.replace("predict", "advise", 1))
    assert text.startswith("No known change") and "little is left" in text
    assert "of unique data" in text and "The share of lanes that are idle" in text


def test_without_line_information_findings_give_addresses(cli, tmp_path):
    nvcc = [
        find_compiler("nvcc", 13),
        "-cubin",
        "-arch=sm_86",
        "-o",
        "copy.cubin",
        EXAMPLES / "copy.cu",
    ]
    subprocess.run(nvcc, check=True)
    advice = cli.json(f"advise copy.cubin {STRIDED}")
    best = advice["findings"][0]
    assert (best["kind"], best["file"], best["line"]) == ("uncoalesced", None, None)
    assert "-lineinfo" in advice["notes"][0]
    assert f"SASS address {best['address']:#06x}" in cli.text(f"advise copy.cubin {STRIDED}")


def test_the_page_and_the_listing(cli, tmp_path):
    text = cli.text(f"advise {EXAMPLES}/copy.cu {STRIDED} --html page.html --listing")
    assert "LDG" in text
    assert "sectors where" in (tmp_path / "page.html").read_text()
    assert "is an input" in cli.error(
        f"advise {EXAMPLES}/copy.cu {STRIDED} --html {EXAMPLES}/copy.cu"
    )


def test_savings_in_a_launch_file_count_every_run(cli, tmp_path):
    entry = (
        f'[[launch]]\nname = "gather"\nfile = "{EXAMPLES}/copy.cu"\nkernel = "strided_copy"\n'
        'grid = 16384\nblock = 256\nargs = ["f32[1<<22]", "f32[1<<26]", "1<<22", 16]\nrepeat = 10\n'
    )
    (tmp_path / "ten.toml").write_text(f"format_version = 1\n{entry}")
    once = cli.json(f"advise {EXAMPLES}/copy.cu {STRIDED}")["findings"][0]
    ten = cli.json("advise ten.toml --gpu rtx-3090")["findings"][0]
    assert (ten["kind"], ten["launch"]) == ("uncoalesced", "gather")
    assert ten["saves_s"] == pytest.approx(10 * once["saves_s"], rel=0.1)
    assert "in gather" in cli.text("advise ten.toml --gpu rtx-3090")


def test_a_workload_of_operators_gets_findings_a_split_and_a_page(cli, tmp_path):
    def advise(columns):
        write_launch_file(tmp_path / "mm.toml", LaunchFile((product(8192, columns, 1024),)), {})
        return "advise mm.toml --gpu a100-sxm4-40gb"

    line = advise(50257)
    advice = cli.json(f"{line} --html page.html")
    assert advice["findings"][0]["kind"] == "gemm_shape"
    assert advice["scores"] is advice["floor"] is advice["findings"][0]["address"] is None
    page = (tmp_path / "page.html").read_text()
    assert "Gemm shape" in page and "Where the time goes" in page and "SASS" not in page
    for option in ("--patch", "--listing"):
        assert "only libraries' operators" in cli.error(f"{line} {option}")
    text = cli.text(advise(8192))
    assert "The largest part" in text and "little is left" not in text

"""`predict --sweep`."""

from pathlib import Path

import pytest

from kernelcast import KernelcastError
from kernelcast.forecaster.sweeps import parse_sweep


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("256..2048", (256, 512, 1024, 2048)),
        ("256..1000", (256, 512, 1000)),
        ("1<<10..1<<14:x4", (1024, 4096, 16384)),
        ("0..512:+256", (0, 256, 512)),
        ("0.1..0.4:0.1", (0.1, 0.2, 0.3, 0.4)),
        ("1e3,max(5,7),8..16,16", (1000, 7, 8, 16)),
    ],
)
def test_values(text, values):
    assert parse_sweep(f"N={text}") == ("N", values)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("256..512", "NAME=VALUES"),
        ("N=512..256", "backwards"),
        ("N=0..256", "never reaches"),
        ("N=1..256:+0", "never reaches"),
        ("N=1..1e9:+1", "larger step"),
        ("N=1..big", "big"),
    ],
)
def test_bad_values(text, part):
    with pytest.raises(KernelcastError, match=part):
        parse_sweep(text)


def test_each_point_is_the_forecast_at_that_size(cli, saxpy_launch):
    small, large, huge = cli.json(f"{saxpy_launch} --sweep N=1<<16,1<<24,1<<33")["points"]
    assert large["time_s"] == cli.json(saxpy_launch)["time_s"] > small["time_s"]
    assert (small["value"], small["grid"], small["reason"]) == (1 << 16, [256, 1, 1], None)
    assert huge["time_s"] is None and huge["reason"]


def test_table_and_plot_over_two_cards(cli, saxpy_launch):
    text = cli.text(f"{saxpy_launch} --gpu t4 --sweep N=1<<16,1<<33,1<<17 --plot sweep.svg")
    assert text.count("8589934592  cannot run: ") == 2
    assert text.index(" 65536  ") < text.index("8589934592") < text.index(" 131072  ")
    assert "cannot run" in Path("sweep.svg").read_text()


def test_a_macro_is_swept_too(cli):
    Path("k.cu").write_text(
        "__global__ void k(int* p) { __shared__ int s[TILE]; s[threadIdx.x] = *p; "
        "__syncthreads(); *p = s[1]; }"
    )
    line = "predict k.cu --gpu t4 --grid 1 --block TILE --arg i32[1] -D TILE --sweep TILE=32..64"
    assert [point["shared_bytes"] for point in cli.json(line)["points"]] == [128, 256]


def test_mistakes(cli, saxpy_launch):
    assert "no value of N can run" in cli.error(f"{saxpy_launch} --sweep N=1<<33,1<<34")
    assert "add one" in cli.error(f"{saxpy_launch} --plot a.png")
    assert ".png" in cli.error(f"{saxpy_launch} --sweep N=1,2 --plot a.gif")

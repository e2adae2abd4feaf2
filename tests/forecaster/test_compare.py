"""`kernelcast predict` on several cards, and `kernelcast.compare`."""

import re
from pathlib import Path

import pytest
from kernels import EXAMPLES

import kernelcast

BIG_SHARED = "--shared 80000"


def test_each_entry_is_that_cards_own_forecast(cli, saxpy_launch):
    document = cli.json(f"{saxpy_launch} --gpu t4 --price 'Tesla T4=0.36' --price rtx-3090=3.6")
    fast, slow = document["forecasts"]
    alone = cli.json(saxpy_launch.replace("rtx-3090", "t4"))
    del alone["schema_version"]
    assert alone.items() <= slow.items()
    assert (document["fastest"], document["cheapest"]) == ("rtx-3090", "t4")
    assert fast["relative_speed"] == 1
    assert slow["relative_speed"] == pytest.approx(fast["time_s"] / slow["time_s"])
    assert slow["cost_per_million"] == pytest.approx(100 * slow["time_s"])
    assert (fast["gpu_validated"], fast["reason"]) == (True, None)


def test_the_table_is_fastest_first_and_has_costs_only_with_prices(cli, saxpy_launch):
    line = saxpy_launch.replace("--gpu", "--gpu t4 --gpu")
    text = cli.text(line)
    assert text.startswith("Fastest: rtx-3090")
    first = r"rtx-3090 +\d+ us +\d+ us to \d+ us +[\d.]+ mJ +dram +1\.00 +\d+% on \d+"
    assert re.search(rf"\n{first}\nt4 .* none\n", text)
    assert "million" not in text
    priced = cli.text(f"{line} --price t4=0.36")
    assert re.search(r"Cheapest: t4, at 0\.\d+ per million", priced)
    assert re.search(r"1\.00 +n/a +\d+% on \d+", priced)


def test_sms_is_each_cards_own(cli, saxpy_launch):
    line = f"{saxpy_launch} --gpu t4 --grid 2*sms"
    assert [each["grid"][0] for each in cli.json(line)["forecasts"]] == [164, 80]
    assert [each["grid"][0] for each in cli.json(f"{line} --sms sms/2")["forecasts"]] == [82, 40]


def test_a_card_that_cannot_run_it_is_a_row(cli, saxpy_launch):
    line = f"{saxpy_launch} --gpu t4 {BIG_SHARED} --price t4=1"
    document = cli.json(line)
    ran, refused = document["forecasts"]
    assert ran["time_s"] > 0 and document["cheapest"] is None
    assert [refused[key] for key in ("time_s", "relative_speed", "cost_per_million")] == [None] * 3
    assert refused["gpu"] == "t4" and "shared memory" in refused["reason"]
    assert re.search(r"\nt4 +cannot run it: a block needs 80,000 bytes", cli.text(line))


def test_code_for_one_architecture_runs_on_that_alone(cli):
    tensor = "--arg 'tensormap(f16[N,N], box=[128,64], swizzle=128)'"
    line = (
        f"predict {EXAMPLES / 'wgmma_gemm.cu'} --gpu rtx-3090 --gpu h100-sxm --set N=256 "
        f"--grid 2,2 --block 384 --shared 4*32768 --arg f32[N,N] {tensor} {tensor} --arg N --arg N"
    )
    refused, ran = cli.json(line)["forecasts"]
    assert "sm_86" in refused["reason"]
    assert ran["throughput"]["flops_per_s"] * ran["time_s"] == pytest.approx(2 * 256**3, rel=0.01)
    assert "cannot run it" in cli.text(line)


def test_it_fails_when_no_card_can_run_it(cli, saxpy_launch):
    message = cli.error(f"{saxpy_launch} --gpu t4 --shared 200000")
    assert re.fullmatch(r"none of the cards.*\nrtx-3090: .*101,376.*\nt4: .*65,536.*", message)


@pytest.mark.parametrize("mistake", ["--grid M", "--arg 1", "--model best", "--core-mhz 1.7"])
def test_bad_input_reads_as_it_does_for_one_card(cli, saxpy_launch, mistake):
    assert cli.error(f"{saxpy_launch} --gpu t4 {mistake}") == cli.error(f"{saxpy_launch} {mistake}")


@pytest.mark.parametrize(
    ("price", "part"),
    [("t4", "l4=0.80"), ("t4=-1", "0 or more"), ("t4=low", "--price t4"), ("l4=1", "--gpu l4")],
)
def test_bad_prices(cli, saxpy_launch, price, part):
    assert part in cli.error(f"{saxpy_launch} --gpu t4 --price {price}")


def test_a_gpu_file_is_priced_by_its_path_or_its_id(cli, saxpy_launch):
    Path("mine.toml").write_text('format_version = 1\nbase = "rtx-3090"\nname = "Mine"\n')
    for name in ("mine.toml", "mine"):
        entries = cli.json(f"{saxpy_launch} --gpu mine.toml --price {name}=2")["forecasts"]
        assert [each["price_per_hour"] for each in entries] == [None, 2]


def test_the_function_reads_iterators_once_and_drops_repeated_cards(saxpy):
    args = iter(["f32[64]", "f32[64]", 2.0, 64])
    cards = ["t4", "Tesla T4", kernelcast.load_gpu("rtx-3090")]
    comparison = kernelcast.compare(saxpy, cards, iter([2]), 32, args, flags=iter(["-DUNUSED"]))
    first, second = (card.forecast for card in comparison.cards)
    assert (first.grid, first.flags) == (second.grid, second.flags)
    assert comparison.cheapest is None
    for gpus in ("t4", []):
        with pytest.raises(kernelcast.KernelcastError, match=r"must be a list|no card"):
            kernelcast.compare(saxpy, gpus, 1, 32)

"""`kernelcast predict` on good input."""

import re
from pathlib import Path

import numpy as np
import pytest
from kernels import EXAMPLES

from kernelcast.toolchain import build

N = 1 << 24


def test_json_holds_the_documented_keys(cli, saxpy_launch):
    forecast = cli.json(saxpy_launch)
    assert forecast.keys() >= {
        "kernel", "gpu", "model", "core_mhz", "cache", "compiler", "flags", "time_s",
        "time_range_s", "cycles", "power_w", "energy_j", "limiter", "registers", "shared_bytes",
        "occupancy", "counts", "assumptions", "throughput", "gpu_validated",
    }  # fmt: skip
    assert forecast["counts"].keys() >= {
        "warp_instructions", "global_load_sectors", "global_store_sectors", "local_sectors",
        "shared_load_wavefronts", "shared_store_wavefronts", "l2_bytes", "dram_bytes",
    }  # fmt: skip
    assert forecast["occupancy"] == {"blocks_per_sm": 6, "warps_per_sm": 48, "limited_by": "warps"}
    assert [forecast[key] for key in ("kernel", "gpu", "model", "cache", "limiter")] == [
        "saxpy", "rtx-3090", "sim", "warm", "dram",
    ]  # fmt: skip
    low, high = forecast["time_range_s"]
    assert forecast["time_s"] * 936e9 > 12 * N
    assert low < forecast["time_s"] < high
    assert forecast["counts"]["global_load_sectors"] == 2 * N // 8
    assert forecast["energy_j"] == pytest.approx(forecast["power_w"] * forecast["time_s"])
    assert forecast["throughput"]["flops_per_s"] == pytest.approx(2 * N / forecast["time_s"])
    assert 0.7 < forecast["throughput"]["dram_share_of_peak"] < 1


def test_text_leads_with_the_time_and_the_limiter(cli, saxpy_launch):
    text = cli.text(saxpy_launch)
    assert re.match(r"\d+ us \(80% range \d+ us to \d+ us\), limited by DRAM bandwidth\n", text)
    parts = ("GB/s peak", "TFLOP/s", "48 of 48 warps", "saxpy.cu:4", "forecasts", "edian error")
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize("model", ["dag", "latency"])
def test_other_models(cli, saxpy_launch, model):
    assert cli.json(f"{saxpy_launch} --model {model}")["model"] == model
    assert f"model {model}" in cli.text(f"{saxpy_launch} --model {model}")


def test_card_options(cli, saxpy_launch):
    usual = cli.json(saxpy_launch)
    slow = cli.json(f"{saxpy_launch} --mem-mhz 9751/2 --core-mhz 1500 --cache cold")
    assert slow["time_s"] == pytest.approx(2 * usual["time_s"], rel=0.15)
    assert (slow["core_mhz"], slow["cache"]) == (1500, "cold")
    assert slow["throughput"]["dram_share_of_peak"] > 0.7
    assert cli.json(f"{saxpy_launch} --sms sms//2 --grid 2*sms")["grid"] == [82, 1, 1]


def test_macros_headers_templates_and_flags(cli):
    Path("inc").mkdir()
    Path("inc/scale.h").write_text("#define SCALE (2 * FACTOR)\n")
    Path("fill.cu").write_text(
        '#include "scale.h"\n'
        "template <typename T, int B> __global__ void fill(T* out) {\n"
        "    out[blockIdx.x * B + threadIdx.x] = SCALE + FLAG;\n"
        "}\n"
    )
    forecast = cli.json(
        "predict fill.cu --gpu t4 --kernel 'fill<{T},{B}>' -Iinc -D FACTOR=4 -DFLAG --set T=double "
        "--set B=32*FACTOR --grid 'max(FACTOR,2),1' --block B --shared 8*B --arg f64[FACTOR,B] "
        "--flag --use_fast_math"
    )
    assert forecast["kernel"] == "fill<double, 128>"
    assert (forecast["grid"], forecast["block"]) == ([4, 1, 1], [128, 1, 1])
    assert forecast["shared_bytes"] == 1024
    assert any("fast_math" in flag for flag in forecast["flags"])


def test_an_array_settles_what_a_buffer_leaves_to_assumption(cli):
    np.save("bytes.npy", np.zeros(4096, np.uint8))
    line = (
        f"predict {EXAMPLES / 'histogram.cu'} --gpu rtx-3090 --grid 4 --block 256 "
        "--arg u32[256] --arg {} --arg 4096"
    )
    assert re.search(r"Assumptions\n  - .*histogram.cu:8", cli.text(line.format("u8[4096]")))
    assumptions = cli.json(line.format("bytes.npy"))["assumptions"]
    assert not any("histogram.cu:8" in assumption for assumption in assumptions)


def test_a_cubin_gives_the_forecast_of_its_source(cli, saxpy, saxpy_launch):
    Path("saxpy.cubin").write_bytes(build(saxpy, "sm_86").cubin)
    from_cubin = cli.json(saxpy_launch.replace(str(saxpy), "saxpy.cubin"))
    assert from_cubin["time_s"] == cli.json(saxpy_launch)["time_s"]


def test_names_are_printed_as_they_are(cli, saxpy_launch):
    Path("mine.toml").write_text('base = "rtx-3090"\nname = "[bold]My :fire: card[/x]\\u001b[2J"\n')
    text = cli.text(saxpy_launch.replace("rtx-3090", "mine.toml"))
    assert "[bold]My :fire: card[/x]?[2J" in text
    assert "No measured kernel" in text

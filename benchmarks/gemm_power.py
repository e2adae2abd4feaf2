"""Fits the energy of tensor cores, and the B200's power figures, on cuBLAS's BF16 GEMMs.

The tables have no clocks. A GEMM that streams its weights is taken to run at the card's clock. A
large one is taken to run at the limit, at the clock that its rate needs.
"""

import csv
import math
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scipy.optimize import brentq

from kernelcast.gpus import Gpu, Power, adjusted, load_gpu
from kernelcast.power import Activity, draw_of
from kernelcast.power.fit import Reading, fit_power

_BUSY_SHARE = 0.95
"""Assumed, of the tensor cores in a large GEMM."""
_TILE, _CLUSTER, _WAVE = (128, 256), (256, 256), (2048, 2048)
"""Assumed: the parts of the result whose operands an SM, L2 and DRAM give once."""
_LARGE, _SETTLED_S = 2048, 3e-3
"""`gemm.csv` times a shorter GEMM in a burst."""
_SENSED_S, _FREE_SHARE, _KINDS = 100e-6, 0.95, 30
_FMAS_PER_WAVEFRONT = {"sm_80": 2048, "sm_90": 3277}
"""Of the operands that `ldmatrix` or `wgmma` reads. Those of `tcgen05` are in its own energy."""
_FMAS_PER_INSTRUCTION = {"sm_80": 1365}


def at_the_limit(data: Path, gpu: Gpu, split: str) -> Iterator[Reading]:
    for row in (*_rows(data, "gemm", gpu, split), *_rows(data, "gemm-power", gpu, split)):
        activity, watts = _activity(row, gpu), float(row.get("power_w", gpu.power_limit_w))
        large = min(int(row[key]) for key in "mnk") >= _LARGE and activity.time_s >= _SETTLED_S
        if large and watts > _FREE_SHARE * gpu.power_limit_w:
            cycles = activity.events["tensor"] / gpu.sms / gpu.rates.tensor_fp16_fp32 / _BUSY_SHARE
            yield Reading(activity, adjusted(gpu, cycles / activity.time_s / 1e6), watts)


def under_the_limit(data: Path, gpu: Gpu, split: str) -> list[Reading]:
    """Products that stream their weights. The sensor lags, so the lower half is left out."""
    found = [
        Reading(_activity(row, gpu), gpu, float(row["power_w"]))
        for row in _rows(data, "gemm-power", gpu, split)
        if int(row["m"]) <= 32 and float(row["time_ms"]) / 1e3 >= _SENSED_S
    ]
    return sorted(found, key=lambda each: each.power_w)[len(found) // 2 :]


def _rows(data: Path, table: str, gpu: Gpu, split: str) -> list[dict[str, str]]:
    with (data / "operators" / f"{table}.csv").open(newline="") as file:
        wanted = gpu.id, "bf16", split
        return [x for x in csv.DictReader(file) if (x["card"], x["dtype"], x["split"]) == wanted]


def _activity(row: dict[str, str], gpu: Gpu) -> Activity:
    m, n, k = (int(row[key]) for key in "mnk")

    def moved(rows: int, columns: int) -> float:
        return 2 * (m * k * -(-n // columns) + n * k * -(-m // rows) + m * n)

    events = {"l1": moved(*_TILE) / 32, "l2": moved(*_CLUSTER), "dram": moved(*_WAVE)}
    events["shared"] = moved(*_TILE) / 128 + m * n * k / _FMAS_PER_WAVEFRONT.get(gpu.arch, math.inf)
    events["issue"] = m * n * k / _FMAS_PER_INSTRUCTION.get(gpu.arch, math.inf)
    return Activity(float(row["time_ms"]) / 1e3, {"tensor": m * n * k, **events})


def errors(found: list[Reading], power: Power) -> list[float]:
    draws = (draw_of(each.activity, replace(each.gpu, power=power)) for each in found)
    return [draw.power_w / each.power_w - 1 for draw, each in zip(draws, found, strict=True)]


def with_tensor_energy(data: Path, card: str, power: Power) -> Power:
    """Only that figure changes, so that large GEMMs draw what they did at the median."""
    large = list(at_the_limit(data, load_gpu(card), "fit"))

    def bias(picojoules: float) -> float:
        return statistics.median(errors(large, replace(power, tensor_j=picojoules * 1e-12)))

    return replace(power, tensor_j=brentq(bias, 0.1, 20) * 1e-12)


def fitted(data: Path, card: str, prior: Power) -> Power:
    """All figures, with the card's least power in the table as that of a nearly idle one."""
    gpu = load_gpu(card)
    found = [*at_the_limit(data, gpu, "fit"), *under_the_limit(data, gpu, "fit")]
    watts = (float(row["power_w"]) for row in _rows(data, "gemm-power", gpu, "fit"))
    resting = Reading(Activity(1, {}, busy_share=0.1), gpu, statistics.quantiles(watts, n=20)[0])
    power = fit_power([*found, *[resting] * (len(found) // 4)], prior, kinds=_KINDS)
    return with_tensor_energy(data, card, power)

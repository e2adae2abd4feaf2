"""The public power tables as readings, and the power model's scores on them."""

import csv
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from kernelcast.gpus import Gpu, Power, Rates, adjusted, load_gpu
from kernelcast.power import Activity, activity_of_shares, dilation, draw_of, settled_mhz
from kernelcast.power.fit import Reading, fit_power

PRIOR = Power(
    voltage_mhz=(1000.0,),
    voltage=(1.0,),
    idle_w=20,
    dram_idle_j=25e-12,
    sm_static_w=0.2,
    sm_cycle_j=0.25e-9,
    issue_j=80e-12,
    fp32_j=5e-12,
    fp64_j=12e-12,
    fp16_j=2e-12,
    int_j=5e-12,
    sfu_j=25e-12,
    tensor_j=1.4e-12,
    shared_j=500e-12,
    l1_j=90e-12,
    l2_j=12e-12,
    dram_j=70e-12,
    lowest_core_mhz=210,
)
"""Round figures, in the proportions that the Titan V's microbenchmarks show. The fits move them."""


def _card(name: str, sms: int, core_mhz: float, mem_mhz: float, peak: float, rates: Rates) -> Gpu:
    return Gpu(name, name, name, sms, core_mhz, peak, 4e-6, rates, mem_mhz=mem_mhz)


CARDS = {  # at the clocks at which utilisation was recorded
    "titan-x": _card("titan-x", 24, 975, 3505, 336.5e9, Rates(128, 4, None, 128, 32, 128)),
    "titan-v": _card("titan-v", 80, 1200, 850, 652.8e9, Rates(64, 32, None, 64, 64, 128)),
    "amd-580x": _card("amd-580x", 36, 1380, 2000, 256e9, Rates(64, 4, None, 64, 16, 128)),
}
_COLUMNS = {
    "fp32": ("SP", "SP ADD", "SP MUL", "SP FMA", "cVALUBusy"),
    "fp64": ("DP", "DP ADD", "DP MUL", "DP FMA"),
    "int": ("INT", "cSALUBusy"),
    "sfu": ("SFU", "cSMEMBusy"),
    "issue": ("CF",),
    "shared": ("Shared", "cLDSBusy"),
    "l1": ("cFLATVMEMBusy",),
    "l2": ("L2", "cL2Busy"),
    "dram": ("DRAM", "cFETCHBusy"),
}
"""The tables' units, each under the nearest of ours."""


_ROOFLINE_KINDS = 20


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def power_error(readings: Iterable[Reading], power: Power) -> list[float]:
    return [
        abs(draw_of(each.activity, replace(each.gpu, power=power)).power_w / each.power_w - 1)
        for each in readings
    ]


def utilisation_readings(data: Path, card: str, part: str) -> dict[str, list[Reading]]:
    """By kernel. The tables have no times, so activity at other clocks follows `dilation`."""
    gpu, kernels = CARDS[card], {}
    # As for any card, the sustained bandwidth is the most that its microbenchmarks reach.
    micro = _rows(data / "power" / f"{card}.micro.csv")
    sustained = max(float(row.get(name, 0)) for row in micro for name in _COLUMNS["dram"])
    for row in _rows(data / "power" / f"{card}.{part}.csv"):
        busy = {unit: sum(float(row.get(c, 0)) for c in names) for unit, names in _COLUMNS.items()}
        at = adjusted(gpu, float(row["core_mhz"]), float(row["mem_mhz"]))
        time_s = dilation(
            busy["dram"] / sustained, at.core_mhz / gpu.core_mhz, at.mem_mhz / gpu.mem_mhz
        )
        running = float(max(busy.values()) > 0.01)
        activity = Activity(time_s, activity_of_shares(busy, 1.0, gpu).events, running)
        kernels.setdefault(row["kernel"], []).append(Reading(activity, at, float(row["power_w"])))
    return kernels


def fit_kernels(kernels: Iterable[Sequence[Reading]]) -> Power:
    readings = [reading for kernel in kernels for reading in kernel]
    return fit_power(readings, PRIOR, sorted({reading.gpu.core_mhz for reading in readings}))


def titan_x_error(data: Path) -> float:
    power = fit_kernels(utilisation_readings(data, "titan-x", "micro").values())
    real = utilisation_readings(data, "titan-x", "real").values()
    return statistics.fmean(error for kernel in real for error in power_error(kernel, power))


def left_out_error(data: Path, card: str, folds: int | None = None) -> float:
    """Each kernel is scored by a fit without it; with `folds`, without its fold."""
    kernels = list(utilisation_readings(data, card, "micro").values())
    folds, errors = folds or len(kernels), []
    for fold in range(folds):
        power = fit_kernels(kernel for n, kernel in enumerate(kernels) if n % folds != fold)
        errors += (error for kernel in kernels[fold::folds] for error in power_error(kernel, power))
    return statistics.fmean(errors)


def clock_sweep(data: Path, name: str, gpu: Gpu) -> list[Reading]:
    """An FP32 loop. Its work is not recorded, so it is taken to keep the unit full."""
    rows = _rows(data / "power" / f"fp32-clock-sweep.{name}.csv")
    cards = [adjusted(gpu, float(row["core_mhz"])) for row in rows]
    busy = {"fp32": 1.0, "issue": gpu.rates.fp32 / 128}
    return [
        Reading(activity_of_shares(busy, 1.0, card), card, float(row["power_w"]))
        for row, card in zip(rows, cards, strict=True)
    ]


ROOFLINE_CARDS = {"a100_40": "a100-sxm4-40gb"} | {n: n for n in ("a40", "l40", "h200", "mi300x")}
_BOARD_LIMITS_W = {("l40", "1"): 350.0}


@dataclass(frozen=True)
class RooflineRow:
    intensity: float
    """FP32 operations per byte."""
    bytes_per_s: float
    board: Gpu
    """At its default clock, with its own power limit."""
    core_mhz: float
    power_w: float

    @property
    def reading(self) -> Reading:
        activity = streaming_activity(self.intensity, 1 / self.bytes_per_s)
        return Reading(activity, adjusted(self.board, self.core_mhz), self.power_w)


def streaming_activity(intensity: float, time_s: float) -> Activity:
    """For one byte of a kernel that loads floats and runs multiply-adds on them."""
    fmas, loads, addressing = intensity / 2, 1 / 4, 1 / 8
    events = {"fp32": fmas, "int": addressing, "l1": 1 / 32, "l2": 1.0, "dram": 1.0}
    return Activity(time_s, events | {"issue": (fmas + loads + addressing) / 32})


def roofline_rows(data: Path, name: str, gpu: Gpu | None = None) -> list[RooflineRow]:
    gpu = gpu or load_gpu(ROOFLINE_CARDS[name])
    return [
        RooflineRow(
            float(row["flop_per_byte"]),
            1e9 * float(row["bandwidth_gbs"]),
            replace(
                gpu, power_limit_w=_BOARD_LIMITS_W.get((name, row["device"]), gpu.power_limit_w)
            ),
            float(row["clock_mhz"]),
            float(row["power_w"]),
        )
        for row in _rows(data / "microbench" / "roofline_power.csv")
        if row["gpu"] == name
    ]


def fit_roofline(rows: Sequence[RooflineRow], prior: Power) -> Power:
    """The voltage curve is fitted too where the power limit moved the clock far enough."""
    low, high = min(row.core_mhz for row in rows), max(row.core_mhz for row in rows)
    clocks = np.linspace(low, high, 4).round().tolist() if high > 1.2 * low else ()
    return fit_power([row.reading for row in rows], prior, clocks, _ROOFLINE_KINDS)


def roofline_errors(data: Path, name: str, prior: Power) -> tuple[float, float]:
    """In power and in the clock, at every other intensity, from the intensity and the cap alone."""
    rows = roofline_rows(data, name)
    held_out = set(sorted({row.intensity for row in rows})[1::2])
    known = [row for row in rows if row.intensity not in held_out]
    power, time_s = fit_roofline(known, prior), _fit_time(known)

    def forecast(row: RooflineRow) -> tuple[float, float]:
        def power_at(card: Gpu) -> float:
            activity = streaming_activity(row.intensity, time_s(row.intensity, card.core_mhz))
            return draw_of(activity, card).power_w

        board = replace(row.board, power=power)
        mhz = settled_mhz(board, power_at)
        return power_at(adjusted(board, mhz)) / row.power_w - 1, mhz / row.core_mhz - 1

    errors = np.abs([forecast(row) for row in rows if row.intensity in held_out]).mean(0)
    return float(errors[0]), float(errors[1])


def _fit_time(rows: Sequence[RooflineRow]):
    """Seconds per byte: a smooth maximum of DRAM's time and of cycles linear in the intensity."""

    def time_s(logs, intensity, mhz):
        dram, fixed, per_flop, sharpness = np.exp(logs)
        core = (fixed + per_flop * intensity) / mhz
        return 1e-12 * (dram**sharpness + core**sharpness) ** (1 / sharpness)

    intensity, mhz, rate = np.array([(r.intensity, r.core_mhz, r.bytes_per_s) for r in rows]).T
    start = [0, math.log(200), math.log(50), math.log(6)]
    logs = least_squares(lambda x: np.log(time_s(x, intensity, mhz) * rate), start).x
    return lambda intensity, mhz: float(time_s(logs, intensity, mhz))

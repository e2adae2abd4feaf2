"""The forecast of a table's row, and the roofline beside it."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelcast import Gpu, SequenceForecast
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import adjusted
from kernelcast.launch_files import LibraryEntry
from kernelcast.operators.attention import Attention
from kernelcast.operators.convolutions import Convolution
from kernelcast.operators.gemm import Product, unit_of
from kernelcast.operators.plans import plan_of
from kernelcast.operators.tensors import all_bytes
from kernelcast.timing.memory.succession import gap_s
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.record import Workload
from operator_tables.rows import Case


class Outcome(NamedTuple):
    time_s: float
    power_w: float
    range_s: tuple[float, float]
    roofline_s: float
    whole: SequenceForecast | None = None


def workload_of(case: Case, captures: Path) -> Workload:
    return case.work if isinstance(case.work, Workload) else read_workload(case.work.path(captures))


def card_for(case: Case, gpu: Gpu) -> Gpu:
    return adjusted(gpu, float(case.row["set_core_mhz"])) if "set_core_mhz" in case.row else gpu


def outcome(case: Case, workload: Workload, gpu: Gpu) -> Outcome:
    card = card_for(case, gpu)
    whole = Forecaster(workload).forecast(card)
    assert isinstance(whole, SequenceForecast) and whole.power_w
    time_s = (case.is_burst and whole.burst_time_s) or whole.time_s
    time_s = (time_s + case.is_steady * (gap_s(card, "graph") - card.launch_s)) / case.calls
    low_s, high_s = (end * time_s / whole.time_s for end in whole.time_range_s)
    floor_s = _roofline_s(workload, whole, card) / case.calls
    return Outcome(time_s, whole.power_w, (low_s, high_s), floor_s, whole)


def _roofline_s(workload: Workload, whole: SequenceForecast, gpu: Gpu) -> float:
    """Each operator takes what its arithmetic needs at the peak, or its tensors at DRAM's."""
    entries, counts, total_s = {each.name: each for each in workload.entries}, Counter(), 0.0
    bandwidth = gpu.dram_peak_bytes_per_s or gpu.dram_bytes_per_s
    for each in whole.launches:
        if each.operator:
            counts[each.name] += each.count
        else:
            total_s += each.count * each.forecast.counts.dram_bytes / bandwidth
    for name, count in counts.items():
        moved = all_bytes(entries[name].reads) + all_bytes(entries[name].writes)
        cycles = sum(_cycles(entries[name], gpu)) / gpu.sms
        total_s += count * max(moved / bandwidth, cycles / (gpu.core_mhz * 1e6))
    return total_s


def _cycles(entry: LibraryEntry, gpu: Gpu) -> Iterator[float]:
    for x in plan_of(entry).tasks:
        if isinstance(x, Product):
            fmas = x.batch * x.m * x.n * x.k
        elif isinstance(x, Convolution):
            fmas = (
                x.images * x.channels * x.filters * math.prod(x.window + x.output_sides) / x.groups
            )
        elif isinstance(x, Attention):
            pairs = x.queries * (x.keys - x.is_causal * (x.queries - 1) / 2)
            fmas = x.batch * x.heads * pairs * x.widths * (2.5 if x.is_backward else 1)
        else:
            continue
        yield fmas / unit_of(x.arithmetic, gpu).rate

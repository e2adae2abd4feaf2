"""The events that cost energy, from a launch's counts or from measured utilisation."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernelcast.counts import Counts
from kernelcast.gpus import Gpu

EVENTS = ("issue", "fp32", "fp64", "fp16", "int", "sfu", "tensor", "shared", "l1", "l2", "dram")
"""`Power` has the energy of each, as `issue_j` and so on, and says what one event is."""

_WARPS_ISSUED_PER_CYCLE = 4
_L1_SECTORS_PER_CYCLE = 4
_L2_BYTES_PER_CYCLE = 32.0


@dataclass(frozen=True)
class Activity:
    """What a card does during `time_s`."""

    time_s: float
    events: Mapping[str, float]
    """By the names in `EVENTS`. One whose count is unknown is left out."""
    busy_share: float = 1.0
    """Of the SMs' time, the share in which they hold a block. The others gate their clocks."""


def activity_of(counts: Counts, time_s: float, busy_share: float = 1.0) -> Activity:
    parts = {
        "issue": [counts.warp_instructions],
        "fp32": [counts.fp32_ops, counts.fp32_fmas],
        "fp64": [counts.fp64_ops, counts.fp64_fmas],
        "fp16": [counts.fp16_ops, counts.fp16_fmas],
        "int": [counts.int_ops],
        "sfu": [counts.sfu_ops],
        "tensor": [counts.tensor_fmas],
        "shared": [counts.shared_load_wavefronts, counts.shared_store_wavefronts],
        "l1": [counts.global_load_sectors, counts.global_store_sectors, counts.local_sectors],
        "l2": _whole_or_parts(counts.l2_bytes, counts.l2_read_bytes, counts.l2_write_bytes),
        "dram": _whole_or_parts(counts.dram_bytes, counts.dram_read_bytes, counts.dram_write_bytes),
    }
    events = {
        name: float(sum(filter(None, values)))
        for name, values in parts.items()
        if any(value is not None for value in values)
    }
    return Activity(time_s, events, busy_share)


def activity_of_shares(busy: Mapping[str, float], time_s: float, gpu: Gpu) -> Activity:
    """From the share of its peak at which each component ran. Other names are passed over."""
    rates, cycles = gpu.rates, gpu.sms * gpu.core_mhz * 1e6 * time_s
    per_cycle = {
        "issue": _WARPS_ISSUED_PER_CYCLE,
        "fp32": rates.fp32,
        "fp64": rates.fp64,
        "fp16": rates.fp16,
        "int": rates.int32,
        "sfu": rates.sfu,
        "tensor": rates.tensor_fp16_fp32 or rates.tensor_fp16,
        "shared": (rates.shared_bytes or 128) / 128,
        "l1": _L1_SECTORS_PER_CYCLE,
        "l2": gpu.timing.l2_bytes_per_cycle if gpu.timing else _L2_BYTES_PER_CYCLE,
        "dram": (gpu.dram_peak_bytes_per_s or gpu.dram_bytes_per_s) * time_s / cycles,
    }
    events = {
        name: busy[name] * peak * cycles
        for name, peak in per_cycle.items()
        if name in busy and peak
    }
    return Activity(time_s, events)


def _whole_or_parts(whole: int | None, *parts: int | None) -> list[int | None]:
    return list(parts) if whole is None else [whole]

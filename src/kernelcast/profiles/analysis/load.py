"""How busy a profiled kernel kept each component of its card."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from kernelcast.counts import Counts
from kernelcast.gpus import Gpu, adjusted
from kernelcast.power import Activity, activity_of, activity_of_shares, draw_of, settled_mhz
from kernelcast.profiles import ProfiledKernel
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.timing.baselines import peaks

Busy: TypeAlias = Mapping[str, float]
"""Shares of the kernel's time, by component. `sm` is a part of the SM that has no counter."""

SATURATED = 0.6
"""A component busier than this sets the pace. Below it, the kernel mostly waits."""
CORE = ("issue", *peaks.ARITHMETIC, "tensor", "sm")
_PLAUSIBLE_MHZ = range(100, 5001)
_REPORTED = ("dram", "l2", "l1", "shared", "issue", *peaks.ARITHMETIC, "tensor")


def busy_shares(kernel: ProfiledKernel, gpu: Gpu | None) -> Busy:
    """The profiler's own utilisations, and where it has none, counts over the card's peaks."""
    quality, busy = kernel.quality, {}
    if gpu and kernel.time_s:
        busy = {name: time_s / kernel.time_s for name, time_s in _times(kernel.counts, gpu).items()}
    for name in _REPORTED:
        if (share := getattr(quality, f"{name}_utilisation")) is not None:
            busy[name] = share
    named = max((busy.get(name, 0.0) for name in (*CORE, "l1", "shared")), default=0.0)
    unnamed = quality.sm_utilisation
    if unnamed is not None and (unnamed > 1.1 * named or busy.keys().isdisjoint(CORE)):
        busy["sm"] = unnamed
    return {name: min(1.0, max(0.0, share)) for name, share in busy.items()}


def limiter_of(busy: Busy) -> str | None:
    """None where nothing is saturated, but a component that was not measured might be."""
    if busy and max(busy.values()) >= SATURATED:
        busiest = max(busy, key=busy.__getitem__)
        # L1's utilisation includes that of shared memory.
        shared = busiest == "l1" and busy.get("shared", 0.0) > busy["l1"] / 2
        return "shared" if shared else busiest
    return "latency" if "dram" in busy and not busy.keys().isdisjoint(CORE) else None


def activity(kernel: ProfiledKernel, busy: Busy, gpu: Gpu) -> Activity:
    """The events that cost energy: counted, or else from `busy`. Without a time, a second's."""
    if not kernel.time_s:
        return activity_of_shares(busy, 1.0, gpu)
    shares = activity_of_shares(busy, kernel.time_s, gpu)
    return replace(shares, events={**shares.events, **activity_of(kernel.counts, 1.0).events})


def at_profiled_clock(gpu: Gpu, core_mhz: float | None) -> Gpu:
    """Profilers often hold the clock at its base, well under what the card's file gives."""
    return adjusted(gpu, mhz) if (mhz := round(core_mhz or 0)) in _PLAUSIBLE_MHZ else gpu


def within_power_limit(kernel: ProfiledKernel, gpu: Gpu) -> Gpu:
    """The card at the clock that its limit must have held it to, where the export gives none."""
    if kernel.core_mhz or not kernel.time_s or gpu.power is None:
        return gpu
    counted = activity_of(kernel.counts, kernel.time_s)
    mhz = settled_mhz(gpu, lambda card: found.power_w if (found := draw_of(counted, card)) else 0.0)
    if mhz == gpu.core_mhz:
        return gpu
    # It cannot have run slower than its work needs.
    needed_s = max((s for n, s in _times(kernel.counts, gpu).items() if n != "dram"), default=0.0)
    return adjusted(gpu, max(mhz, gpu.core_mhz * min(1.0, needed_s / kernel.time_s)))


def completed_counts(kernel: ProfiledKernel, gpu: Gpu) -> tuple[Counts, list[str]]:
    """The counts, with gaps filled from utilisation × peak × time, and the names of those."""
    counts, quality, time_s = kernel.counts, kernel.quality, kernel.time_s
    if not time_s:
        return counts, []
    peak_dram = gpu.dram_peak_bytes_per_s or gpu.dram_bytes_per_s
    gaps = {
        "warp_instructions": (quality.issue_utilisation, _issue_per_s(gpu)),
        "tensor_fmas": (quality.tensor_utilisation, peaks.peak_per_s("tensor", gpu)),
    }
    if peaks.dram_bytes(counts) is None:
        gaps["dram_bytes"] = quality.dram_utilisation, peak_dram
    for unit in peaks.ARITHMETIC:
        if peaks.thread_operations(unit, counts) is None:
            per_warp = peaks.warp_threads(gpu) * (2 if unit == "fp16" else 1)
            share = getattr(quality, f"{unit}_utilisation")
            gaps[f"{unit}_instructions"] = share, peaks.peak_per_s(unit, gpu) / per_warp
    filled = {
        name: round(share * per_s * time_s)
        for name, (share, per_s) in gaps.items()
        if share is not None and getattr(counts, name) is None
    }
    return replace(counts, **filled), list(filled)


def _times(counts: Counts, gpu: Gpu) -> dict[str, float]:
    pairs = (*peaks.memory_s(counts, gpu).items(), *peaks.arithmetic_s(counts, gpu).items())
    times: dict[str, float] = dict(pairs)
    if counts.warp_instructions is not None:
        times["issue"] = counts.warp_instructions / _issue_per_s(gpu)
    return times


def _issue_per_s(gpu: Gpu) -> float:
    return SCHEDULERS * gpu.sms * gpu.core_mhz * 1e6

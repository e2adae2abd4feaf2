"""The least time that a kernel's unique bytes and the arithmetic in its source allow."""

from dataclasses import replace

import numpy as np

from kernelcast.advice.dataflow import is_move
from kernelcast.advice.findings.stray_fp64 import stray
from kernelcast.advice.maths_calls import spelled
from kernelcast.advice.records import Floor
from kernelcast.advice.subject import Subject
from kernelcast.forecast import Limiter
from kernelcast.sass.opcodes import BULK_COPIES, FETCHES, FLOATING, Unit
from kernelcast.support.arrays import Array
from kernelcast.timing.bounds import dram_bytes_per_cycle, throughput_bounds
from kernelcast.timing.estimate import Movement
from kernelcast.timing.memory.l2 import capacity_bytes, overflow_share

_PLAIN_OPCODES = 4
_ARITHMETIC: tuple[Limiter, ...] = ("issue", "fp32", "fp64", "fp16", "tensor", "sfu", "int")


def floor_of(subject: Subject, forecast_s: float) -> Floor:
    gpu = subject.setting.gpu
    arithmetic = _arithmetic_cycles(subject)
    unit = max(_ARITHMETIC, key=arithmetic.__getitem__)
    memory_s, arithmetic_s = (
        cycles / (gpu.core_mhz * 1e6) for cycles in (memory_cycles(subject), arithmetic[unit])
    )
    return Floor(
        time_s=min(gpu.launch_s + max(memory_s, arithmetic_s), forecast_s),
        forecast_s=forecast_s,
        launch_s=gpu.launch_s,
        memory_s=memory_s,
        unique_bytes=round(_unique_bytes(subject).sum()),
        arithmetic_s=arithmetic_s,
        unit=unit,
    )


def memory_cycles(subject: Subject) -> float:
    """Each byte goes through L2 once, and through DRAM unless L2 holds it."""
    setting, traffic, unique = subject.setting, subject.trial.traffic, _unique_bytes(subject)
    gpu, timing, both = setting.gpu, setting.timing, unique.sum(1)
    beyond = 1.0
    if setting.trace.launch.cache == "warm" and setting.resident is None:
        beyond = overflow_share(timing, unique.max(0).sum() / capacity_bytes(gpu))
    read, written = np.minimum(both * beyond, (traffic.dram_read_bytes, traffic.dram_write_bytes))
    in_l2 = max(both[0], both[1] * timing.l2_write_cost) / timing.l2_bytes_per_cycle / gpu.sms
    return float(max((read + written) / dram_bytes_per_cycle(gpu, read, written), in_l2))


def _unique_bytes(subject: Subject) -> Array:
    """For reads and for writes, by allocation. Of a sector, only what threads ask for counts."""
    totals, sectors = subject.totals, subject.trial.traffic.unique_bytes
    whole = subject.running(*BULK_COPIES, *FETCHES)
    asked = np.where(whole, 32 * totals.sectors, totals.threads * subject.lane_bytes)
    asked *= subject.in_global
    sides = (subject.reads, ~subject.reads)
    by_region = [np.bincount(subject.regions, asked * side, sectors.shape[1]) for side in sides]
    return np.asarray(np.minimum(sectors, by_region))


def _arithmetic_cycles(subject: Subject) -> dict[Limiter, float]:
    """On all SMs, in full warps. A call of the maths library counts as one operation at most,
    stray FP64 not at all, and integer work only where it makes a result or uses loaded data."""
    setting, totals, dataflow = subject.setting, subject.totals, subject.dataflow
    units = setting.units
    useful = np.isin(units, FLOATING) | dataflow.for_results | dataflow.from_data
    useful &= (
        (units <= Unit.TENSOR) & ~subject.in_maths & ~_with_long_calls(subject) & ~stray(subject)
    )
    useful &= np.array([each.op.reads != 0 and not is_move(each.op) for each in subject.code])
    for calls in subject.maths:
        useful |= calls.marks & (units <= Unit.TENSOR)
    runs = np.where(units == Unit.TENSOR, totals.executions, totals.threads / 32) * useful
    trace = replace(setting.trace, totals=replace(totals, executions=runs))
    bounds = throughput_bounds(replace(setting, trace=trace), Movement(0, 0, 0, 0))
    spread = min(setting.sms, trace.launch.blocks) / setting.gpu.sms
    return {name: cycles * spread for name, cycles in bounds.items()}


def _with_long_calls(subject: Subject) -> Array:
    """The lines on which a function's instructions cannot be told from the user's: those of a long
    one, or of one that is named and was not found. A line with few opcodes has none left."""
    found = np.zeros(len(subject.code), bool)
    for own in subject.by_line(subject.totals.executions):
        known = [calls.function for calls in subject.maths if calls.marks[own].any()]
        names = subject.source.maths_at(own[0])
        others = set(names).difference(*(spelled(function, names) for function in known))
        is_varied = np.unique(subject.names[own]).size > _PLAIN_OPCODES
        found[own] = bool(others and is_varied) or any(x.endswith(("pow", "sine")) for x in known)
    return np.asarray(found & (subject.names != "MUFU"))

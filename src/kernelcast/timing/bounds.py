"""Throughput bounds: the cycles that each resource needs if nothing else holds it up."""

import numpy as np

from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.sass.instruction import reads_memory
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.timing.estimate import Movement
from kernelcast.timing.memory.l2 import Traffic
from kernelcast.timing.setting import Setting

_LIMITERS: dict[Limiter, tuple[Unit, ...]] = {
    "fp32": (Unit.FP32,),
    "fp16": (Unit.FP16,),
    "fp64": (Unit.FP64,),
    "sfu": (Unit.SFU,),
    "tensor": (Unit.TENSOR,),
    "constant": (Unit.CONSTANT,),
}


def _mixing(read_bytes: float, write_bytes: float) -> float:
    """Turning the bus round costs most, 1, when reads and writes are even."""
    return 4 * read_bytes * write_bytes / (read_bytes + write_bytes) ** 2 if write_bytes else 0.0


def dram_queue_cycles(setting: Setting, read_bytes: float, write_bytes: float) -> float:
    """The latency that queueing adds at half load."""
    timing, mixing = setting.timing, _mixing(read_bytes, write_bytes)
    return timing.dram_queue_cycles * (1 + timing.dram_mixed_queue_growth * mixing)


def dram_bytes_per_cycle(gpu: Gpu, read_bytes: float, write_bytes: float) -> float:
    """Sustained."""
    pure, mixed = 1 / gpu.dram_bytes_per_s, 1 / (gpu.dram_mixed_bytes_per_s or gpu.dram_bytes_per_s)
    return 1 / (pure + _mixing(read_bytes, write_bytes) * (mixed - pure)) / (gpu.core_mhz * 1e6)


def movement_without_l1_misses(setting: Setting, traffic: Traffic) -> Movement:
    """For the closed-form models: each block reads a sector from L2 once, and spills stay in L1."""
    totals = setting.trace.totals
    loads = np.array([reads_memory(i.op) for i in setting.trace.kernel.code])
    read, written = traffic.first_sectors[loads].sum(), totals.sectors[~loads].sum()
    return Movement(
        max(32 * read, traffic.dram_read_bytes),
        32 * written,
        traffic.dram_read_bytes,
        traffic.dram_write_bytes,
        traffic.atomic_cycles,
        (traffic.dram_read_bytes + traffic.dram_write_bytes) * (traffic.dram_overhead - 1),
    )


def throughput_bounds(setting: Setting, movement: Movement) -> dict[Limiter, float]:
    """With the work spread evenly over the SMs that get any."""
    gpu, totals, blocks = setting.gpu, setting.trace.totals, setting.trace.launch.blocks
    timing, sms = setting.timing, min(setting.sms, blocks)
    busy = totals.executions * setting.pipe_cycles / sms
    by_unit = np.bincount(setting.units, busy, len(Unit))
    bounds = {name: float(by_unit[list(units)].sum()) for name, units in _LIMITERS.items()}
    # A special function also holds the integer pipe, for some of its 8 cycles on 16 lanes.
    passing = by_unit[Unit.SFU] * timing.sfu_int_pipe_cycles / 8
    indexed = (totals.space == Space.CONSTANT) & (totals.wavefronts > 0)
    uniform = busy[indexed & (setting.units == Unit.UNIFORM)].sum()
    bounds["constant"] += uniform
    by_unit[Unit.UNIFORM] -= uniform
    bounds["int"] = max(by_unit[Unit.INT] + passing, by_unit[Unit.IMAD], by_unit[Unit.UNIFORM])
    if bounds["fp32"] > by_unit[Unit.IMAD]:
        bounds["fp32"] += by_unit[Unit.IMAD] * 64 / gpu.rates.fp32
    slots = np.where(setting.units == Unit.SFU, timing.sfu_issue_slots, 1)
    bounds["issue"] = totals.executions @ slots / SCHEDULERS / sms

    # Shared memory and L1 are one pipe, which is named for the one that uses it more.
    piped = setting.units == Unit.LSU
    cached = busy[piped & np.isin(totals.space, (Space.GLOBAL, Space.LOCAL))].sum()
    barriers = totals.executions @ [each.op.opcode == "BAR" for each in setting.trace.kernel.code]
    shared = by_unit[Unit.LSU] - cached + barriers * timing.lsu_barrier_cycles / sms
    lesser, greater = sorted((cached, shared))
    bounds["l1"], bounds["shared"] = (
        (lesser + greater, lesser) if cached == greater else (lesser, lesser + greater)
    )
    tags = totals.lines[piped].sum() / sms / timing.l1_tags_per_cycle
    bounds["l1"] = max(bounds["l1"], by_unit[Unit.TEXTURE], tags)

    read, written = movement.l2_read_bytes, movement.l2_write_bytes
    sending = max(written / timing.l2_write_port_bytes_per_cycle, movement.sending_cycles)
    linked = max(read / timing.l2_port_bytes_per_cycle, sending)
    read, written = (
        read + movement.l2_read_overhead_bytes,
        written + movement.l2_write_overhead_bytes,
    )
    served = max(read, written * timing.l2_write_cost) / timing.l2_bytes_per_cycle
    bounds["l2"] = max(served / gpu.sms, linked / sms)
    read, written = movement.dram_read_bytes, movement.dram_write_bytes
    moved = read + written + movement.dram_overhead_bytes
    bounds["dram"] = moved / dram_bytes_per_cycle(gpu, read, written)
    bounds["atomics"] = movement.atomic_cycles
    bounds["launch"] = blocks * timing.block_dispatch_cycles
    return {name: float(cycles) for name, cycles in bounds.items()}

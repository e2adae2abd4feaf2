"""The time of a kernel that streams through its tensors."""

import math

from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.operators.passes import Held, Pass, Work, joined, latency_cycles, libraries_of
from kernelcast.operators.streams import Stream
from kernelcast.sass.costs import timing_of
from kernelcast.timing.bounds import dram_bytes_per_cycle
from kernelcast.timing.memory.l2 import capacity_bytes, overflow_share

_ISSUED_PER_CYCLE = 128


def stream_pass(stream: Stream, gpu: Gpu, held: Held, dram_share: float = 1) -> Pass:
    timing, figures = timing_of(gpu), libraries_of(gpu)
    warps_per_sm = gpu.limits.warps_per_sm if gpu.limits else 32
    resident = max(min(32 * warps_per_sm // stream.threads, warps_per_sm // 2), 1)
    rows_bytes = stream.row_bytes * min(resident * gpu.sms, stream.blocks)
    lost_share = overflow_share(timing, rows_bytes / capacity_bytes(gpu))
    each = figures.element_instructions + stream.instructions
    each += (
        stream.axes * figures.axis_instructions + stream.is_special * figures.special_instructions
    )
    instructions = stream.elements * (each + stream.is_of_images * figures.norm_instructions)
    instructions += stream.reductions * stream.blocks * stream.threads * figures.row_instructions
    if stream.sampled_bytes:  # L2 holds no more of a table than it has room for
        beyond = max(1 - capacity_bytes(gpu) / stream.table_bytes, 0)
        held = Held(
            held.reads * (1 - beyond * stream.sampled_bytes / stream.read_bytes), held.writes
        )
    work, latency = _work(stream, held, lost_share, instructions), latency_cycles(gpu, held.reads)
    waves = stream.launches * math.ceil(stream.blocks / stream.launches / resident / gpu.sms)
    bounds = _bounds(stream, gpu, work)
    waiting = waves * (stream.rounds * latency + timing.block_launch_cycles)
    # The first loads of each launch overlap nothing.
    start = stream.launches * (latency * bool(stream.rounds) + timing.block_launch_cycles)
    dram_share *= figures.norm_share if stream.is_of_images else 1
    paces = {**bounds, "dram": bounds["dram"] / dram_share}
    paces["l2"] += (work.dram_read_bytes + work.dram_write_bytes) / (
        figures.missed_bytes_per_cycle * gpu.sms
    )
    busiest = max(bounds, key=paces.__getitem__)
    order = figures.row_overlap if stream.reductions else figures.stream_overlap
    cycles = max(joined(order, *paces.values()) + start, waiting)
    return Pass(
        cycles,
        bounds,
        busiest if paces[busiest] > max(start, waiting) else "latency",
        work,
        stream.blocks,
        stream.threads,
        {
            "stream": 1,
            "stream_idle": 1 - bounds["dram"] / cycles,
            "unmeasured_operator": stream.unmeasured,
        },
        resident,
        stream.launches,
        figures.stream_switching,
    )


def _work(stream: Stream, held: Held, lost_share: float, instructions: float) -> Work:
    """`lost_share` is of the rows that leave L2 between two passes."""
    operations = stream.elements * (8 if stream.is_special else 1)
    asked_bytes = max(stream.asked_read_bytes, stream.read_bytes + stream.again_bytes)
    return Work(
        warp_instructions=instructions / 32,
        fp32_ops=operations * (stream.arithmetic == "f32"),
        fp64_ops=operations * (stream.arithmetic == "f64"),
        int_ops=operations * (stream.arithmetic == "int"),
        sfu_ops=stream.elements * stream.is_special,
        l2_read_bytes=asked_bytes,
        l2_write_bytes=max(stream.asked_write_bytes, stream.write_bytes),
        dram_read_bytes=stream.read_bytes * (1 - held.reads) + stream.again_bytes * lost_share,
        dram_write_bytes=stream.write_bytes * (1 - held.writes),
        loaded_bytes=asked_bytes,
    )


def _bounds(stream: Stream, gpu: Gpu, work: Work) -> dict[Limiter, float]:
    timing, sms = timing_of(gpu), min(gpu.sms, -(-stream.blocks // stream.launches))
    read, written = work.dram_read_bytes, work.dram_write_bytes
    asked = max(work.l2_read_bytes, work.l2_write_bytes * timing.l2_write_cost)
    both = work.l2_read_bytes + work.l2_write_bytes
    return {
        "dram": (read + written) / dram_bytes_per_cycle(gpu, read, written),
        "l2": max(
            asked / (timing.l2_bytes_per_cycle * gpu.sms),
            both / 2 / (timing.l2_port_bytes_per_cycle * sms),
        ),
        "l1": stream.lines / sms,
        "issue": max(
            32 * work.warp_instructions / (_ISSUED_PER_CYCLE * sms),
            stream.blocks * timing.block_dispatch_cycles,
        ),
        "fp64": work.fp64_ops / ((gpu.rates.fp64 or 2) * sms),
    }

"""The forecast of a fill, a copy, an elementwise operator or a reduction. Nothing is fitted."""

import math

from kernelcast.counts import Counts
from kernelcast.forecast import Forecast, Limiter, Occupancy
from kernelcast.gpus import Gpu
from kernelcast.operators.streams import SECTOR_BYTES, Stream
from kernelcast.power import Activity, activity_of
from kernelcast.sass.costs import timing_of
from kernelcast.timing.bounds import dram_bytes_per_cycle
from kernelcast.timing.memory.l2 import capacity_bytes, overflow_share

STREAMING = "streaming"
"""The `model` of its forecasts."""
_ISSUED_PER_CYCLE = 128
_SPREAD, _SPREAD_PER_SLACK, _LAUNCH_COST = 0.05, 0.3, 0.5
"""Assumed, as natural logarithms: where DRAM is always busy, and what is added where it is not."""


def forecast_stream(
    stream: Stream, gpu: Gpu, read_share: float = 0, write_share: float = 0
) -> tuple[Forecast, Activity]:
    """Without power. The shares are those of its reads and of its writes that it finds in L2."""
    timing, hz = timing_of(gpu), gpu.core_mhz * 1e6
    warps_per_sm = gpu.limits.warps_per_sm if gpu.limits else 32
    resident = min(32 * warps_per_sm // stream.threads, warps_per_sm // 2)
    rows_bytes = stream.row_bytes * min(resident * gpu.sms, stream.blocks)
    lost_share = overflow_share(timing, rows_bytes / capacity_bytes(gpu))
    counts = _counts(stream, read_share, write_share, lost_share)
    latency = read_share * timing.l2_latency_cycles + (1 - read_share) * timing.dram_latency_cycles
    waves = stream.launches * math.ceil(stream.blocks / stream.launches / resident / gpu.sms)
    bounds = _bounds(stream, gpu, counts)
    waiting = waves * (stream.rounds * latency + timing.block_launch_cycles)
    # The first loads of each launch overlap nothing.
    start = stream.launches * (latency * bool(stream.rounds) + timing.block_launch_cycles)
    busiest = max(bounds, key=bounds.__getitem__)
    working = max(bounds[busiest] + start, waiting)
    launching = (gpu.launch_s + (stream.launches - 1) * timing.stream_gap_s) * hz
    cycles = working + launching
    limiter = busiest if bounds[busiest] > max(start, waiting) else "latency"
    utilisation = {name: each / cycles for name, each in {**bounds, "launch": launching}.items()}
    slack = (working - bounds["dram"]) / cycles
    spread = math.hypot(_SPREAD + _SPREAD_PER_SLACK * slack, _LAUNCH_COST * launching / cycles)
    time_s = cycles / hz
    forecast = Forecast(
        kernel=stream.name,
        gpu=gpu.id,
        model=STREAMING,
        core_mhz=gpu.core_mhz,
        cache="warm" if max(read_share, write_share) > 0.5 else "cold",
        compiler=None,
        flags=(),
        grid=(stream.blocks, 1, 1),
        block=(stream.threads, 1, 1),
        time_s=time_s,
        kernel_time_s=time_s - gpu.unprofiled_s,
        time_range_s=(time_s * math.exp(-spread), time_s * math.exp(spread)),
        cycles=cycles,
        limiter="launch" if launching > working else limiter,
        registers=0,
        shared_bytes=0,
        occupancy=Occupancy(resident, resident * stream.threads // 32, "warps"),
        counts=counts,
        assumptions=(),
        utilisation=utilisation,
    )
    busy_share = min(stream.blocks / stream.launches / gpu.sms, 1) * working / cycles
    return forecast, activity_of(counts, time_s, busy_share)


def _counts(stream: Stream, read_share: float, write_share: float, lost_share: float) -> Counts:
    """`lost_share` is of the rows that leave L2 between two passes."""
    read = stream.read_bytes * (1 - read_share) + stream.again_bytes * lost_share
    written = stream.write_bytes * (1 - write_share)
    operations = stream.elements * (8 if stream.is_special else 1)
    return Counts(
        warp_instructions=-(-stream.elements // 32) * stream.instructions,
        fp32_ops=operations * (stream.arithmetic == "f32"),
        fp64_ops=operations * (stream.arithmetic == "f64"),
        int_ops=operations * (stream.arithmetic == "int"),
        sfu_ops=stream.elements * stream.is_special,
        fp32_fmas=0,
        fp64_fmas=0,
        fp16_ops=0,
        fp16_fmas=0,
        tensor_fmas=0,
        global_load_sectors=stream.asked_read_bytes // SECTOR_BYTES,
        global_store_sectors=stream.asked_write_bytes // SECTOR_BYTES,
        local_sectors=0,
        shared_load_wavefronts=0,
        shared_store_wavefronts=0,
        l2_bytes=stream.asked_read_bytes + stream.asked_write_bytes,
        l2_read_bytes=stream.asked_read_bytes,
        l2_write_bytes=stream.asked_write_bytes,
        dram_bytes=round(read) + round(written),
        dram_read_bytes=round(read),
        dram_write_bytes=round(written),
    )


def _bounds(stream: Stream, gpu: Gpu, counts: Counts) -> dict[Limiter, float]:
    """The cycles for which each resource is busy."""
    timing, sms = timing_of(gpu), min(gpu.sms, -(-stream.blocks // stream.launches))
    read, written = counts.dram_read_bytes or 0, counts.dram_write_bytes or 0
    asked = max(stream.asked_read_bytes, stream.asked_write_bytes * timing.l2_write_cost)
    both = stream.asked_read_bytes + stream.asked_write_bytes
    return {
        "dram": (read + written) / dram_bytes_per_cycle(gpu, read, written),
        "l2": max(
            asked / (timing.l2_bytes_per_cycle * gpu.sms),
            both / 2 / (timing.l2_port_bytes_per_cycle * sms),
        ),
        "l1": stream.lines / sms,
        "issue": max(
            stream.elements * stream.instructions / (_ISSUED_PER_CYCLE * sms),
            stream.blocks * timing.block_dispatch_cycles,
        ),
        "fp64": (counts.fp64_ops or 0) / ((gpu.rates.fp64 or 2) * sms),
    }

"""The raw results that the microbenchmarks would give on a known card. None is measured."""

from dataclasses import replace

import numpy as np

from kernelcast.bench.results import Point, Results, ResultsHeader, ResultStore
from kernelcast.gpus import load_gpu

LOOP_SHARE = 0.97
"""What a benchmark's own loop leaves of a unit's rate."""


def unusual_card(card_id):
    """A shipped card with other figures, so that an inherited one cannot pass for measured."""
    card = load_gpu(card_id)
    timing = replace(
        card.timing,
        fp64_latency_cycles=41,
        sfu_latency_cycles=19,
        shared_latency_cycles=27,
        l1_latency_cycles=37,
        l2_latency_cycles=243,
        l2_far_latency_cycles=card.timing.l2_far_latency_cycles and 431,
        dram_latency_cycles=611,
        constant_miss_cycles=73,
        lsu_issue_cycles=4,
        l2_bytes_per_cycle=21.5,
        instruction_cache_bytes=96 << 10,
        instruction_miss_cycles=34,
        branch_cycles=13,
        barrier_cycles=29,
        block_launch_cycles=410,
        warp_launch_cycles=23,
        block_dispatch_cycles=0.9,
        dram_queue_cycles=44,
        atomic_cycles=3.3,
    )
    rates = replace(card.rates, fp32=32, fp64=4, fp16=64, int32=16, sfu=8, shared_bytes=64)
    return replace(
        card,
        core_mhz=1500,
        dram_bytes_per_s=777e9,
        dram_mixed_bytes_per_s=701e9,
        launch_s=2.9e-6,
        rates=replace(rates, tensor_fp16=128, tensor_fp16_fp32=64),
        timing=timing,
    )


def results_of(gpu, **header):
    reported = ResultsHeader(
        "cuda", gpu.name, "nvidia", gpu.arch, "580.1", gpu.sms, 1900, l2_bytes=gpu.l2_bytes
    )
    points = [*_throughputs(gpu), *_latencies(gpu), *_overheads(gpu)]
    clocked = tuple(replace(point, core_mhz=gpu.core_mhz) for point in points)
    return Results(replace(reported, **header), clocked)


def save(results, path):
    store = ResultStore(path, results.header)
    for outcome in (*results.points, *results.failures):
        store.add(outcome)
    return path


def _throughputs(gpu):
    rates, timing, sm_hertz = gpu.rates, gpu.timing, gpu.sms * gpu.core_mhz * 1e6
    latencies = {"fp64": timing.fp64_latency_cycles, "sfu": timing.sfu_latency_cycles}
    for unit in ("fp32", "fp64", "fp16", "int32", "sfu", "tensor_fp16", "tensor_fp16_fp32"):
        peak = LOOP_SHARE * getattr(rates, unit)
        for ilp in (1, 2, 4):
            for warps in (1, 2, 4, 8, 16, 32):
                cycles = latencies.get(unit, 24)
                yield Point(
                    unit,
                    {"ilp": ilp, "warps_per_sm": warps},
                    rate_per_s=min(peak, 32 * warps * ilp / cycles) * sm_hertz,
                    latency_cycles=cycles / ilp if warps == 1 else None,
                    power_w=250 if (ilp, warps) == (4, 32) else None,
                    energy_per_operation_j=4e-12 if (ilp, warps) == (4, 32) else None,
                )
    for width in (4, 16):
        for conflict in (1, 4):
            held = max(timing.lsu_issue_cycles, 32 * width * conflict / rates.shared_bytes)
            rate = LOOP_SHARE * 32 * width / held * sm_hertz
            yield Point("shared", {"width_bytes": width, "conflict": conflict}, rate_per_s=rate)
        l2_rate = timing.l2_bytes_per_cycle * sm_hertz * min(1, width / 5)
        yield Point("l2", {"width_bytes": width}, rate_per_s=l2_rate)
    dram = {"read": gpu.dram_bytes_per_s, "copy": gpu.dram_mixed_bytes_per_s, "write": 990e9}
    for access, rate in dram.items():
        for stride in (1, 8):
            parameters = {"access": access, "width_bytes": 16, "stride": stride}
            time_s = gpu.launch_s + 1e8 * stride / rate
            yield Point("dram", parameters, time_s=time_s, rate_per_s=1e8 / time_s)
    for warps, load in enumerate((0.05, 0.2, 0.5, 0.75, 0.97), 1):
        cycles = timing.dram_latency_cycles + timing.dram_queue_cycles * min(load / (1 - load), 9)
        rate, parameters = load * gpu.dram_bytes_per_s, {"ilp": 1, "warps_per_sm": warps}
        yield Point("dram_loaded", parameters, rate_per_s=rate, latency_cycles=cycles)
    for intensity in (0.5, 2, 8, 32, 128):
        rate = min(intensity * gpu.dram_bytes_per_s, LOOP_SHARE * 2 * rates.fp32 * sm_hertz)
        yield Point("roofline", {"flops_per_byte": intensity}, rate_per_s=rate)


def _latencies(gpu):
    timing = gpu.timing
    far = timing.l2_far_latency_cycles or timing.l2_latency_cycles
    for footprint in (2 ** np.arange(12, 30, 0.25)).astype(int).tolist():
        cycles = np.select(
            [footprint <= 64 << 10, footprint <= 0.6 * gpu.l2_bytes, footprint <= gpu.l2_bytes],
            [timing.l1_latency_cycles, timing.l2_latency_cycles, far],
            timing.dram_latency_cycles,
        )
        yield Point("latency", {"footprint_bytes": footprint}, latency_cycles=float(cycles))
    for conflict in (1, 8):
        cycles = timing.shared_latency_cycles + 2 * (conflict - 1)
        yield Point("shared_latency", {"conflict": conflict}, latency_cycles=cycles)
    for footprint in (512, 1024, 8192, 16384):
        cycles = 28 + timing.constant_miss_cycles * (footprint > 2048)
        yield Point("constant_latency", {"footprint_bytes": footprint}, latency_cycles=cycles)
    for kib in (4, 16, 64, 96, 192, 256):
        cycles = 2 + timing.instruction_miss_cycles / 8 * (
            kib << 10 > timing.instruction_cache_bytes
        )
        yield Point("instruction_cache", {"code_bytes": kib << 10}, latency_cycles=cycles)
    for mib in (8, 16, 32, 64, 128):
        parameters = {"stride_bytes": 2 << 20, "footprint_bytes": mib << 20}
        yield Point("tlb", parameters, latency_cycles=240 if mib <= 32 else 300)


def _overheads(gpu):
    timing = gpu.timing
    yield Point("idle", power_w=31)
    yield Point("launch", time_s=gpu.launch_s)
    yield Point("branch", latency_cycles=timing.branch_cycles * 65 / 64)
    one_address = gpu.core_mhz * 1e6 / timing.atomic_cycles
    for sharing, rate in ((0, one_address), (1, 99 * one_address)):
        yield Point("atomics", {"space": "global", "sharing": sharing}, rate_per_s=rate)
    for warps in (8, 32):
        cycles = timing.barrier_cycles + warps / 4 - 1 + timing.branch_cycles / 32
        yield Point("barrier", {"warps": warps}, latency_cycles=cycles)
    yield Point("block_dispatch", latency_cycles=timing.block_dispatch_cycles)
    yield Point("warp_launch", latency_cycles=timing.warp_launch_cycles)
    period = timing.block_launch_cycles + timing.warp_launch_cycles
    yield Point("block_launch", latency_cycles=period)

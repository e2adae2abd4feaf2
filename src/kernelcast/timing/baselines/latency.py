"""The `latency` model: Volkov's latency hiding (2016).

Warps finish at the lesser of two rates: resident warps over one warp's latency, and what the
busiest resource allows. DRAM latency rises with its load, so the rate is a fixed point.
"""

import math

import numpy as np

from kernelcast.timing.baselines.dag import latencies, warp_path_cycles
from kernelcast.timing.bounds import (
    dram_queue_cycles,
    movement_without_l1_misses,
    throughput_bounds,
)
from kernelcast.timing.estimate import Estimate
from kernelcast.timing.memory.l2 import Traffic
from kernelcast.timing.memory.placement import Placement
from kernelcast.timing.setting import Setting

_PROBE_CYCLES = 100.0


def latency_hiding(setting: Setting, _: Placement, traffic: Traffic) -> Estimate:
    launch, timing = setting.trace.launch, setting.timing
    movement = movement_without_l1_misses(setting, traffic)
    bounds = throughput_bounds(setting, movement)
    uneven = setting.blocks_on_busiest_sm * min(setting.gpu.sms, launch.blocks) / launch.blocks
    shared = ("dram", "l2", "atomics", "launch")
    bound = max(cycles * (1 if name in shared else uneven) for name, cycles in bounds.items())

    alone = np.ones(len(setting.costs))
    idle = warp_path_cycles(setting, alone, latencies(setting, traffic))
    probed = warp_path_cycles(setting, alone, latencies(setting, traffic, _PROBE_CYCLES))
    waves = math.ceil(launch.blocks / setting.wave_blocks)
    unloaded = waves * idle + (waves - 1) * timing.block_launch_cycles
    at_half_load = dram_queue_cycles(setting, movement.dram_read_bytes, movement.dram_write_bytes)
    queueing = waves * (probed - idle) / _PROBE_CYCLES * at_half_load
    # cycles = unloaded + queueing · load / (1 - load), with load = dram / cycles.
    dram = bounds["dram"]
    loaded = (unloaded + dram + math.sqrt((unloaded - dram) ** 2 + 4 * queueing * dram)) / 2
    return Estimate(max(loaded, bound), movement)

"""How far a kernel's forecast is exposed to each cause of error, mostly from 0 to 1."""

import math
import re
from collections.abc import Mapping

from kernelcast.forecast import Forecast, Limiter
from kernelcast.ranges.cards import on_card
from kernelcast.sass.opcodes import FETCHES
from kernelcast.timing.estimate import Estimate
from kernelcast.timing.setting import Setting

_ARITHMETIC: tuple[Limiter, ...] = "fp16", "fp32", "fp64", "int", "sfu", "tensor", "issue"
_ASYNCHRONOUS = re.compile(r".GMMA|UTMA|UBLK|UTC")


def exposures(setting: Setting, forecast: Forecast, estimate: Estimate) -> dict[str, float]:
    gpu, trace, model = setting.gpu, setting.trace, forecast.model
    working = 1 - gpu.launch_s / forecast.time_s
    busy = {name: min(x / max(working, 1e-9), 1) for name, x in forecast.utilisation.items()}
    del busy["launch"]
    opcodes = {each.op.opcode for each in trace.kernel.code}
    of_the_work = {
        "kernel": 1,
        **_of_resources(busy, forecast, estimate),
        "textures": bool(opcodes & FETCHES),
        "asynchronous": any(map(_ASYNCHRONOUS.match, opcodes)),
        "one_wave": min(setting.occupancy.blocks_per_sm * setting.sms / trace.launch.blocks, 1),
        "guessed_data": trace.guessed_data,
        "other_assumption": bool(trace.assumptions) and not trace.guessed_data,
        "sampled": math.log1p(trace.spread),
        "unlike_trips": estimate.spread,
        # Only then may the code that runs be another compiler's.
        "compiler": (forecast.compiler or "").startswith("NVRTC"),
        f"model_{model}": model != "sim",
    }
    own = {
        **{cause: working * share for cause, share in of_the_work.items()},
        "start": (gpu.launch_s - gpu.unprofiled_s) / forecast.time_s,
        "launch": gpu.unprofiled_s / forecast.time_s,
    }
    return on_card(own, gpu)


def _of_resources(
    busy: Mapping[Limiter, float], forecast: Forecast, estimate: Estimate
) -> dict[str, float]:
    """The simulation is closest where one simple resource is always busy."""
    counts, moved = forecast.counts, estimate.movement
    local = counts.local_sectors or 0
    sectors = local + (counts.global_load_sectors or 0) + (counts.global_store_sectors or 0)
    dram_bytes = moved.dram_read_bytes + moved.dram_write_bytes + moved.dram_overhead_bytes
    return {
        "idle": 1 - max(busy.values()),
        **{name: busy.get(name, 0) for name in ("dram", "l2", "l1", "shared", "atomics", "fetch")},
        "arithmetic": max(busy.get(name, 0) for name in _ARITHMETIC),
        "scattered": busy["dram"] * moved.dram_overhead_bytes / max(dram_bytes, 1),
        "local_memory": local / max(sectors, 1) * max(busy["dram"], busy["l2"], busy["l1"]),
        "barriers": forecast.stalls.get("barrier", 0),
    }

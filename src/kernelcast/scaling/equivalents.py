"""An export's figures under the names, and in the units, of training tables.

Tables hold nvprof's metrics (throughputs in GiB/s, percentages as shares of 1), DCGM's fields, or
the fields of `Counts`. A figure is offered under each name that means the same.
"""

import dataclasses
import math
import re
from collections.abc import Mapping

from kernelcast.profiles import GpuLog, ProfiledKernel, Profiler
from kernelcast.profiles.logs import mean_where
from kernelcast.support.tables import column_key

_GIB = 1 << 30
_SCHEDULERS = 4
_SECTOR_BYTES, _WAVEFRONT_BYTES = 32, 128
_PERCENTAGE = re.compile(r"efficiency|hit_rate|^sm_activity$|^stall_|^issue_slot_utilization$")
_SYNONYMS = (
    ("sm_efficiency", "sm_activity", "sm_active"),
    ("ipc", "executed_ipc"),
    # A column that was asked of nvprof twice.
    ("l2_tex_write_throughput", "l2_tex_write_throughput_1"),
)
_DCGM = {
    "GRACT": "gr_engine_active",
    "SMACT": "sm_active",
    "SMOCC": "sm_occupancy",
    "TENSO": "tensor_activity",
    "DRAMA": "dram_active",
    "FP64A": "fp64_active",
    "FP32A": "fp32_active",
    "FP16A": "fp16_active",
    "PCITX": "pcie_tx_bytes",
    "PCIRX": "pcie_rx_bytes",
    "GPUTL": "gpu_utilization",
    "MCUTL": "mem_copy_utilization",
    "utilization.gpu": "gpu_utilization",
    "utilization.memory": "mem_copy_utilization",
}
_NCU: dict[str, tuple[float, *tuple[str, ...]]] = {
    "ipc": (1, "sm__inst_executed.avg.per_cycle_active", "Executed Ipc Active"),
    "eligible_warps_per_cycle": (1, "smsp__warps_eligible.sum.per_cycle_active"),
    "sm_efficiency": (0.01, "smsp__cycles_active.avg.pct_of_peak_sustained_elapsed"),
    "branch_efficiency": (
        0.01,
        "smsp__sass_average_branch_targets_threads_uniform.pct",
        "Branch Efficiency",
    ),
    "inst_fp_32": (1, "smsp__sass_thread_inst_executed_op_fp32_pred_on.sum"),
    "inst_fp_64": (1, "smsp__sass_thread_inst_executed_op_fp64_pred_on.sum"),
}
_NCU_CYCLES = (
    ("sm__cycles_active.avg", "sm__cycles_elapsed.avg"),
    ("sm__cycles_active.avg", "gpc__cycles_elapsed.max"),
    ("SM Active Cycles", "Elapsed Cycles"),
)


def kernel_counters(kernel: ProfiledKernel, profiler: Profiler | None) -> dict[str, float]:
    """The launch's own metrics, its counts, and their nvprof and DCGM equivalents."""
    counts = _known(dataclasses.asdict(kernel.counts))
    own = {column_key(name): value for name, value in kernel.metrics.items()}
    if profiler == "nvprof":
        own = {name: _in_table_units(name, value) for name, value in own.items()}
    else:
        own |= _from_ncu(kernel.metrics)
    counters = counts | _as_nvprof(kernel, counts) | own
    # The details page of ncu has a percentage under the same name as nvprof's share.
    counters |= _known({"achieved_occupancy": kernel.quality.achieved_occupancy})
    for names in _SYNONYMS:
        if found := [counters[name] for name in names if name in counters]:
            counters = dict.fromkeys(names, found[0]) | counters
    return _as_dcgm(kernel, counters.get("sm_active", math.nan)) | counters


def implied_time_s(kernel: ProfiledKernel) -> float | None:
    """nvprof's metrics hold no duration, but a count over its throughput gives one."""
    names = ("l2_read", "l2_write", "dram_read", "dram_write")
    pairs = (
        (kernel.metrics.get(f"{name}_transactions", 0), kernel.metrics.get(f"{name}_throughput", 0))
        for name in names
    )
    sectors, bytes_per_s = max((pair for pair in pairs if all(pair)), default=(0, 1))
    return sectors * _SECTOR_BYTES / bytes_per_s or None


def working_samples(log: GpuLog) -> tuple[bool, ...]:
    """The samples that a row is the mean of: those with floating-point work, if any have it.

    When DCGM counts in turns, the SM's fields read 0 in some samples of a busy GPU.
    """
    for fields in (("FP32A", "FP64A", "FP16A", "TENSO"), ("SMACT",)):
        columns = [log.samples[field] for field in fields if field in log.samples]
        if any(working := tuple(map(any, zip(*columns, strict=True)))):
            return working
    return log.busy


def log_counters(log: GpuLog) -> dict[str, float]:
    """The means of a monitor's fields while the program worked."""
    working = working_samples(log)
    fields = [field for field in _DCGM if field in log.samples]
    return _known({_DCGM[field]: mean_where(log.samples[field], working) for field in fields})


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    return {k: float(v) for k, v in values.items() if v is not None and math.isfinite(v)}


def _in_table_units(name: str, value: float) -> float:
    if name.endswith("_throughput"):
        return value / _GIB
    return value / 100 if _PERCENTAGE.search(name) else value


def _from_ncu(metrics: Mapping[str, float]) -> dict[str, float]:
    found = {}
    for active, elapsed in reversed(_NCU_CYCLES):
        if active in metrics and metrics.get(elapsed):
            found["sm_efficiency"] = min(1.0, metrics[active] / metrics[elapsed])
    if "Eligible Warps Per Scheduler" in metrics:
        found["eligible_warps_per_cycle"] = metrics["Eligible Warps Per Scheduler"] * _SCHEDULERS
    for counter, (scale, *names) in _NCU.items():
        if values := [metrics[name] for name in names if name in metrics]:
            found[counter] = values[0] * scale
    return found


def _as_nvprof(kernel: ProfiledKernel, counts: Mapping[str, float]) -> dict[str, float]:
    def count(name: str) -> float:
        return counts.get(name, math.nan)

    warps = math.nan
    if kernel.grid and kernel.block:
        warps = math.prod(kernel.grid) * math.ceil(math.prod(kernel.block) / 32)
    elif kernel.metrics.get("inst_per_warp"):
        warps = count("warp_instructions") / kernel.metrics["inst_per_warp"]
    found = {
        "warps": warps,
        "inst_executed": count("warp_instructions"),
        "inst_per_warp": count("warp_instructions") / (warps or math.nan),
        "inst_integer": count("int_ops"),
        "flop_count_sp_special": count("sfu_ops"),
        "warp_execution_efficiency": kernel.quality.active_lanes,
        "tex_cache_hit_rate": kernel.quality.l1_hit_rate,
    }
    for precision, kind in (("sp", "fp32"), ("dp", "fp64"), ("hp", "fp16")):
        found[f"flop_count_{precision}"] = count(f"{kind}_ops") + 2 * count(f"{kind}_fmas")
        found[f"flop_count_{precision}_fma"] = count(f"{kind}_fmas")
    moved = [
        ("gld", count("global_load_sectors"), _SECTOR_BYTES),
        ("gst", count("global_store_sectors"), _SECTOR_BYTES),
        ("shared_load", count("shared_load_wavefronts"), _WAVEFRONT_BYTES),
        ("shared_store", count("shared_store_wavefronts"), _WAVEFRONT_BYTES),
    ]
    for way in ("read", "write"):
        for name, level in (("dram", "dram"), ("l2", "l2"), ("l2_tex", "l2")):
            sectors = count(f"{level}_{way}_bytes") / _SECTOR_BYTES
            moved.append((f"{name}_{way}", sectors, _SECTOR_BYTES))
    for name, transactions, size in moved:
        found[f"{name}_transactions"] = transactions
        found[f"{name}_throughput"] = transactions * size / _GIB / (kernel.time_s or math.nan)
    return _known(found)


def _as_dcgm(kernel: ProfiledKernel, sm_active: float) -> dict[str, float]:
    """What DCGM would read while the kernel runs. Its shares are of all cycles, active or not."""
    quality = kernel.quality
    of_active = {
        "sm_occupancy": quality.achieved_occupancy,
        "fp32_active": quality.fp32_utilisation,
        "fp64_active": quality.fp64_utilisation,
        "fp16_active": quality.fp16_utilisation,
        "tensor_activity": quality.tensor_utilisation,
    }
    shares = {name: share * sm_active for name, share in _known(of_active).items()}
    busy = {"gr_engine_active": 1.0, "gpu_utilization": 100.0}
    return _known({**shares, **busy, "dram_active": quality.dram_utilisation})

"""nvprof's metrics and events."""

import math

from kernelcast.profiles.counters.formulas import (
    TIME,
    Formula,
    calc,
    first,
    percent,
    product,
    ratio,
    total,
)


def _bytes(name: str) -> Formula:
    by_rate = product(f"{name}_throughput", TIME)
    return first(total(f"{name}_transactions", times=32), f"{name}_bytes", by_rate)


def _unfused(precision: str) -> Formula:
    name = f"flop_count_{precision}"
    return first(
        total(f"{name}_add", f"{name}_mul"),
        calc(lambda flops, fused: max(0, flops - 2 * fused), name, f"{name}_fma"),
    )


def _warps(thread_instructions: str) -> Formula:
    lanes = first("warp_nonpred_execution_efficiency", "warp_execution_efficiency")
    return ratio(thread_instructions, lanes, times=100 / 32)


def _level(*names: str) -> Formula:
    return total(first(*(f"{name}_utilization" for name in names)), times=0.1)


def _efficiency(name: str) -> Formula:
    """It is 0 with no access of the kind, and above 100% when lanes share an address."""
    return calc(lambda value: min(1.0, value / 100) or math.nan, name)


def _replays(access: str) -> Formula:
    """Transactions beyond one for each request. Wide accesses need some without a conflict."""
    name = f"shared_{access}_transactions"
    return calc(lambda count, each: count - count / max(1, each), name, f"{name}_per_request")


def _unused_shared() -> Formula:
    """The transactions that full ones would spare. Wide accesses are replayed, and waste none."""
    every = total("shared_load_transactions", "shared_store_transactions")
    return calc(lambda count, used: count * max(0, 1 - used / 100), every, "shared_efficiency")


def _sectors(access: str, l2: str) -> Formula:
    """A transaction's size depends on the architecture; that of L2 is always 32 bytes."""
    scaled = product(ratio(f"{access}_throughput", f"{l2}_throughput"), f"{l2}_transactions")
    return first(calc(_exact, scaled, f"{access}_transactions"), f"{access}_transactions")


def _exact(estimate: float, transactions: float) -> float:
    """Throughputs vary between replays; a count that they bear out is better."""
    counts = (transactions * sectors for sectors in (1, 0.5, 4))
    return next((n for n in counts if math.isclose(n, estimate, rel_tol=0.02)), estimate)


FIELDS: dict[str, Formula] = {
    "warp_instructions": "inst_executed",
    "fp32_instructions": _warps("inst_fp_32"),
    "fp64_instructions": _warps("inst_fp_64"),
    "fp16_instructions": _warps("inst_fp_16"),
    "int_instructions": _warps("inst_integer"),
    "sfu_instructions": _warps("flop_count_sp_special"),
    "load_store_instructions": first(_warps("inst_compute_ld_st"), "ldst_executed"),
    "fp32_ops": _unfused("sp"),
    "fp32_fmas": "flop_count_sp_fma",
    "fp64_ops": _unfused("dp"),
    "fp64_fmas": "flop_count_dp_fma",
    "fp16_ops": _unfused("hp"),
    "fp16_fmas": "flop_count_hp_fma",
    "int_ops": "inst_integer",
    "sfu_ops": "flop_count_sp_special",
    "global_load_sectors": _sectors("gld", "l2_read"),
    "global_store_sectors": _sectors("gst", "l2_write"),
    "local_sectors": total("local_load_transactions", "local_store_transactions"),
    "shared_load_wavefronts": "shared_load_transactions",
    "shared_store_wavefronts": "shared_store_transactions",
    "l2_bytes": total(_bytes("l2_read"), _bytes("l2_write")),
    "l2_read_bytes": _bytes("l2_read"),
    "l2_write_bytes": _bytes("l2_write"),
    "dram_bytes": total(_bytes("dram_read"), _bytes("dram_write")),
    "dram_read_bytes": _bytes("dram_read"),
    "dram_write_bytes": _bytes("dram_write"),
    "load_efficiency": _efficiency("gld_efficiency"),
    "store_efficiency": _efficiency("gst_efficiency"),
    "active_lanes": percent("warp_execution_efficiency"),
    "achieved_occupancy": "achieved_occupancy",
    "l1_hit_rate": percent("global_hit_rate", "l1_cache_global_hit_rate", "tex_cache_hit_rate"),
    "l2_hit_rate": percent("l2_tex_hit_rate", "l2_tex_read_hit_rate", "l2_l1_read_hit_rate"),
    "dram_utilisation": _level("dram"),
    "l2_utilisation": _level("l2"),
    "l1_utilisation": _level("tex"),
    "shared_utilisation": _level("shared", "l1_shared"),
    "issue_utilisation": percent("issue_slot_utilization"),
    "fp32_utilisation": _level("single_precision_fu"),
    "fp64_utilisation": _level("double_precision_fu"),
    "fp16_utilisation": _level("half_precision_fu"),
    "sfu_utilisation": _level("special_fu"),
    "tensor_utilisation": _level("tensor_precision_fu"),
    "load_store_utilisation": _level("ldst_fu"),
    "shared_conflict_wavefronts": first(
        calc(min, total(_replays("load"), _replays("store")), _unused_shared()),
        total("shared_ld_bank_conflict", "shared_st_bank_conflict"),
        total(_replays("load"), _replays("store")),
    ),
}

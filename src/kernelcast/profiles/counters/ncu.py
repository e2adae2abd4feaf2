"""Nsight Compute's metrics, by their raw names and by their labels on the details page."""

import math

from kernelcast.profiles.counters.formulas import (
    TIME,
    Formula,
    FormulaStep,
    calc,
    first,
    percent,
    product,
    ratio,
    total,
)

_DURATION = first("gpu__time_duration.sum", "Duration", TIME)
_CYCLES = first(
    "smsp__cycles_elapsed.avg",
    "sm__cycles_elapsed.avg",
    product(
        first("smsp__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.avg.per_second"), _DURATION
    ),
    "gpc__cycles_elapsed.max",
)
_ELAPSED, _ACTIVE = ".avg.pct_of_peak_sustained_elapsed", ".avg.pct_of_peak_sustained_active"


def _sum(name: str) -> FormulaStep:
    return first(f"{name}.sum", product(f"{name}.sum.per_second", _DURATION))


def _sm(name: str) -> FormulaStep:
    """A total over SMs or their partitions; the roofline sections give it for each cycle."""
    names = (f"smsp__{name}", f"sm__{name}")
    rates = (product(f"{one}.sum.per_cycle_elapsed", _CYCLES) for one in names)
    return first(*map(_sum, names), *rates)


def _threads(*operations: str, times: int = 1) -> FormulaStep:
    counts = (_sm(f"sass_thread_inst_executed_op_{one}_pred_on") for one in operations)
    return total(*counts, times=times)


def _sectors(name: str) -> FormulaStep:
    return total(_sum(name), times=32)


def _l1(access: str) -> FormulaStep:
    return _sum(f"l1tex__t_sectors_pipe_lsu_mem_{access}")


def _l2(way: str, crossbar: str) -> FormulaStep:
    from_sms = _sectors(f"lts__t_sectors_srcunit_tex_op_{way}")
    return first(from_sms, _sum(crossbar), _sectors(f"lts__t_sectors_op_{way}"))


def _dram(way: str) -> FormulaStep:
    names = f"dram__bytes_{way}", f"dram__bytes_op_{way}"
    return first(*map(_sum, names), _sectors(f"dram__sectors_{way}"))


def _megahertz(*choices: str) -> FormulaStep:
    return total(first(*choices), times=1e-6)


def _efficiency(operation: str) -> FormulaStep:
    name = f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{operation}"
    # With no access of the kind, the metric is 0.
    share = first(percent(f"{name}.pct"), total(f"{name}.ratio", times=1 / 32))
    return calc(lambda value: value or math.nan, share)


def _pipe(name: str, *others: str) -> FormulaStep:
    return percent(f"sm__inst_executed_pipe_{name}{_ACTIVE}", *others)


_LANES = first("smsp__thread_inst_executed_per_inst_executed.ratio", "Avg. Active Threads Per Warp")
_DRAM_READ, _DRAM_WRITE = _dram("read"), _dram("write")
_L2_READ = _l2("read", crossbar="l1tex__m_xbar2l1tex_read_bytes")
_L2_WRITE = _l2("write", crossbar="l1tex__m_l1tex2xbar_write_bytes")
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared"
_TENSOR_TYPES = (
    "fp16_dst_fp16",
    "fp16_dst_fp32",
    "bf16_dst_fp32",
    "tf32_dst_fp32",
    "fp64",
    "fp8",
    "int8",
)
_TENSOR_INSTRUCTIONS = _sm("inst_executed_pipe_tensor")
# No card has all the types, so those collected are added up; that they are all 0 proves nothing.
_TENSOR_FMAS = FormulaStep(
    tuple(_sm(f"ops_path_tensor_src_{one}") for one in _TENSOR_TYPES),
    lambda *operations: sum(operations) / 2 or math.nan,
    partial=True,
)

FIELDS: dict[str, Formula] = {
    "warp_instructions": first(_sm("inst_executed"), "Executed Instructions"),
    "fp32_instructions": ratio(_threads("fp32"), _LANES),
    "fp64_instructions": _sm("inst_executed_pipe_fp64"),
    "fp16_instructions": _sm("inst_executed_pipe_fp16"),
    "int_instructions": ratio(_threads("integer"), _LANES),
    "sfu_instructions": _sm("inst_executed_pipe_xu"),
    "tensor_instructions": _TENSOR_INSTRUCTIONS,
    "load_store_instructions": _sm("inst_executed_pipe_lsu"),
    "fp32_ops": _threads("fadd", "fmul"),
    "fp32_fmas": _threads("ffma"),
    "fp64_ops": _threads("dadd", "dmul"),
    "fp64_fmas": _threads("dfma"),
    "fp16_ops": _threads("hadd", "hmul", times=2),
    "fp16_fmas": _threads("hfma", times=2),
    "int_ops": _threads("integer"),
    "sfu_ops": product(_sm("inst_executed_pipe_xu"), _LANES),
    "tensor_fmas": first(_TENSOR_FMAS, calc(lambda n: math.nan if n else 0, _TENSOR_INSTRUCTIONS)),
    "global_load_sectors": _l1("global_op_ld"),
    "global_store_sectors": first(
        total(_l1("global_op_st"), _l1("global_op_atom"), _l1("global_op_red")),
        _l1("global_op_st"),
    ),
    "local_sectors": total(_l1("local_op_ld"), _l1("local_op_st")),
    "shared_load_wavefronts": _sum("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld"),
    "shared_store_wavefronts": _sum("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st"),
    "l2_bytes": first(total(_L2_READ, _L2_WRITE), _sum("lts__t_bytes"), _sectors("lts__t_sectors")),
    "l2_read_bytes": _L2_READ,
    "l2_write_bytes": _L2_WRITE,
    "dram_bytes": first(
        total(_DRAM_READ, _DRAM_WRITE),
        _sum("dram__bytes"),
        product("Memory Throughput [byte/s]", _DURATION),
    ),
    "dram_read_bytes": _DRAM_READ,
    "dram_write_bytes": _DRAM_WRITE,
    "load_efficiency": _efficiency("ld"),
    "store_efficiency": _efficiency("st"),
    "shared_conflict_wavefronts": first(
        total(_sum(f"{_CONFLICTS}_op_ld"), _sum(f"{_CONFLICTS}_op_st")),
        _sum(_CONFLICTS),
        "derived__memory_l1_wavefronts_shared_excessive",
    ),
    "active_lanes": total(_LANES, times=1 / 32),
    "achieved_occupancy": percent(f"sm__warps_active{_ACTIVE}", "Achieved Occupancy"),
    "l1_hit_rate": percent("l1tex__t_sector_hit_rate.pct", "L1/TEX Hit Rate", "L1 Hit Rate"),
    "l2_hit_rate": percent("lts__t_sector_hit_rate.pct", "L2 Hit Rate"),
    "dram_utilisation": percent(
        f"gpu__dram_throughput{_ELAPSED}",
        f"dram__throughput{_ELAPSED}",
        "DRAM Throughput",
        "SOL DRAM",
        "SOL FB",
    ),
    "l2_utilisation": percent(
        f"lts__throughput{_ELAPSED}", "L2 Cache Throughput", "SOL L2 Cache", "SOL L2"
    ),
    "l1_utilisation": percent(
        f"l1tex__throughput{_ACTIVE}",
        f"l1tex__throughput{_ELAPSED}",
        "L1/TEX Cache Throughput",
        "SOL L1/TEX Cache",
        "SOL TEX",
    ),
    "shared_utilisation": percent(
        f"l1tex__data_pipe_lsu_wavefronts_mem_shared{_ELAPSED}",
        "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed",
    ),
    "sm_utilisation": percent(
        f"sm__throughput{_ELAPSED}", "Compute (SM) Throughput", "Compute (SM) [%]", "SM [%]"
    ),
    "issue_utilisation": percent(
        f"sm__inst_issued{_ACTIVE}", f"smsp__issue_active{_ACTIVE}", "Issue Slots Busy"
    ),
    "fp32_utilisation": _pipe("fma", f"sm__pipe_fma_cycles_active{_ACTIVE}"),
    "fp64_utilisation": _pipe("fp64", f"sm__pipe_fp64_cycles_active{_ACTIVE}"),
    "fp16_utilisation": _pipe("fp16"),
    "int_utilisation": _pipe("alu", f"sm__pipe_alu_cycles_active{_ACTIVE}"),
    "sfu_utilisation": _pipe("xu"),
    "tensor_utilisation": percent(
        f"sm__pipe_tensor_cycles_active{_ACTIVE}",
        f"sm__pipe_tensor_cycles_active{_ELAPSED}",
        f"sm__pipe_tensor_op_hmma_cycles_active{_ACTIVE}",
    ),
    "load_store_utilisation": _pipe("lsu", "Mem Pipes Busy"),
    "registers": first("launch__registers_per_thread", "Registers Per Thread"),
    "shared_bytes": first(
        total("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic"),
        total("Static Shared Memory Per Block", "Dynamic Shared Memory Per Block"),
    ),
    "core_mhz": _megahertz(
        "gpc__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.avg.per_second", "SM Frequency"
    ),
    "mem_mhz": _megahertz(
        "dram__cycles_elapsed.avg.per_second", "DRAM Frequency", "Memory Frequency"
    ),
}

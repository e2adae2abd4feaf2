"""The counters of AMD Instinct cards, combined as ROCm Compute Profiler's roofline does.

A warp is a wavefront of 64 lanes here, and operations count all 64.
"""

from kernelcast.profiles.counters.formulas import Formula, calc, first, percent, ratio, total

_LANES = 64
_OPERATIONS_IN_A_MOP = 512


def _valu(*kinds: str, times: int = 1) -> Formula:
    return total(*(f"SQ_INSTS_VALU_{kind}" for kind in kinds), times=times)


def _written(bus: str) -> Formula:
    return calc(lambda n, wide: 32 * (n + wide), f"{bus}_WRREQ_sum", f"{bus}_WRREQ_64B_sum")


_DRAM_READ = first(
    total(first("FETCH_SIZE", "FetchSize"), times=1024),
    calc(
        lambda small, middle, large: 32 * small + 64 * middle + 128 * large,
        *(f"TCC_EA0_RDREQ_{size}B_sum" for size in (32, 64, 128)),
    ),
    calc(
        lambda n, small, large: 64 * n - 32 * small + 64 * large,
        "TCC_EA0_RDREQ_sum",
        "TCC_EA0_RDREQ_32B_sum",
        "TCC_BUBBLE_sum",
    ),
    calc(lambda n, small: 64 * n - 32 * small, "TCC_EA_RDREQ_sum", "TCC_EA_RDREQ_32B_sum"),
)
_DRAM_WRITE = first(
    total(first("WRITE_SIZE", "WriteSize"), times=1024), _written("TCC_EA0"), _written("TCC_EA")
)
# L1 lines grew from 64 to 128 bytes with MI300, which also renamed the EA counters.
_L2_READ = first(
    calc(lambda n, _: 128 * n, "TCP_TCC_READ_REQ_sum", "TCC_EA0_RDREQ_sum"),
    calc(lambda n, _: 64 * n, "TCP_TCC_READ_REQ_sum", "TCC_EA_RDREQ_sum"),
)
_L2_WRITE = total("TCP_TCC_WRITE_REQ_sum", times=64)
_TYPES = ("F16", "F32", "F64")

FIELDS: dict[str, Formula] = {
    "warp_instructions": "SQ_INSTS",
    **{f"fp{t[1:]}_instructions": _valu(f"ADD_{t}", f"MUL_{t}", f"FMA_{t}") for t in _TYPES},
    **{f"fp{t[1:]}_ops": _valu(f"ADD_{t}", f"MUL_{t}", times=_LANES) for t in _TYPES},
    **{f"fp{t[1:]}_fmas": _valu(f"FMA_{t}", times=_LANES) for t in _TYPES},
    "int_instructions": _valu("INT32", "INT64"),
    "int_ops": _valu("INT32", "INT64", times=_LANES),
    "sfu_instructions": _valu(*(f"TRANS_{t}" for t in _TYPES)),
    "sfu_ops": _valu(*(f"TRANS_{t}" for t in _TYPES), times=_LANES),
    "tensor_instructions": "SQ_INSTS_MFMA",
    "tensor_fmas": _valu(
        *(f"MFMA_MOPS_{t}" for t in (*_TYPES, "BF16", "I8")), times=_OPERATIONS_IN_A_MOP // 2
    ),
    "load_store_instructions": total("SQ_INSTS_VMEM", "SQ_INSTS_LDS"),
    "l2_bytes": total(_L2_READ, _L2_WRITE),
    "l2_read_bytes": _L2_READ,
    "l2_write_bytes": _L2_WRITE,
    "dram_bytes": total(_DRAM_READ, _DRAM_WRITE),
    "dram_read_bytes": _DRAM_READ,
    "dram_write_bytes": _DRAM_WRITE,
    "shared_conflict_wavefronts": "SQ_LDS_BANK_CONFLICT",
    "active_lanes": first(
        ratio("SQ_THREAD_CYCLES_VALU", "SQ_ACTIVE_INST_VALU", times=1 / _LANES),
        percent("VALUUtilization"),
    ),
    "achieved_occupancy": percent("OccupancyPercent"),
    "l1_hit_rate": calc(
        lambda missed: max(0, 1 - missed),
        ratio(
            total("TCP_TCC_READ_REQ_sum", "TCP_TCC_WRITE_REQ_sum"), "TCP_TOTAL_CACHE_ACCESSES_sum"
        ),
    ),
    "l2_hit_rate": first(
        ratio("TCC_HIT_sum", total("TCC_HIT_sum", "TCC_MISS_sum")), percent("L2CacheHit")
    ),
    "l2_utilisation": ratio("TCC_BUSY_sum", "TCC_CYCLE_sum"),
    "sm_utilisation": percent("VALUBusy"),
    "tensor_utilisation": percent("MfmaUtil"),
    "load_store_utilisation": percent("MemUnitBusy"),
}

"""The records that the SM simulation works on, laid out for compiled code."""

import enum
from typing import NamedTuple

import numpy as np

from kernelcast.trace.values import Array

NEVER = 1e300
MOST_WARPS_PER_SCHEDULER = 16
LSU_QUEUE = 2
"""Loads and stores that a scheduler can have waiting for the pipe. Huerta et al. (MICRO 2025) find
room for five, of which some are still forming their addresses; two suits the fit rows best."""
GROUPS = 16
"""Results in flight that a warp can wait for by count."""
GROUP_BOARD = 6
"""The scoreboard that stands for `wgmma` groups."""
NAMED_BARRIERS = 16
L1_WAYS = 8


class Stall(enum.IntEnum):
    """What a resident warp's cycle goes on."""

    ISSUE = 0
    NOT_SELECTED = 1
    DEPENDENCY = 2
    """The stall count that covers a fixed latency."""
    UNIT_BUSY = 3
    LOAD_STORE_QUEUE = 4
    SHORT_LATENCY = 5
    """Special functions, FP64, constants and special registers."""
    SHARED_MEMORY = 6
    GLOBAL_MEMORY = 7
    LOCAL_MEMORY = 8
    BARRIER = 9
    BRANCH = 10
    FETCH = 11
    REGISTER_BANK = 12
    MBARRIER = 13
    TENSOR = 14
    """Waiting for a `wgmma` group."""


class Action(enum.IntEnum):
    COMPUTE = 0
    LOAD = 1
    STORE = 2
    ATOMIC = 3
    COPY = 4
    """From global to shared memory, with no register to wait on."""
    EXCHANGE = 5
    """Goes through the load/store pipe with no address: shuffles."""
    COMMIT = 6
    """Completes when the warp's copies so far have."""
    WAIT_COUNT = 7
    FENCE = 8
    BULK_LOAD = 9
    BULK_STORE = 10
    SIGNAL = 11
    """Counts toward a phase of an mbarrier at once."""
    SIGNAL_COPIES = 12
    SIGNAL_PRODUCTS = 13
    """The same, when the warp's copies, or the SM's `tcgen05` products, are done."""
    PRODUCT = 14
    WAIT_PHASE = 15
    BARRIER = 16
    ARRIVE = 17


def _record(**groups: str) -> np.dtype[np.void]:
    fields: list[tuple[str, str] | tuple[str, str, int]] = []
    for kind, names in groups.items():
        for name, _, size in (entry.partition(":") for entry in names.split()):
            fields.append((name, kind, int(size)) if size else (name, kind))
    return np.dtype((np.record, np.dtype(fields, align=True)))


INSTRUCTION = _record(
    f4="cost latency queue",
    i4="access column constant_line",
    i1="unit action stall yields write_barrier read_barrier wait_mask skips_l1 scoreboard pending "
    "words "
    "bank_reads:2 bank_reads_reusing:2",
)
"""`access` is its number among the recorded accesses of its basic block, or -1. `queue` is how many
cycles of work its unit accepts ahead. `scoreboard` and `pending` are those of a `DEPBAR`.
`words` is how many registers a memory instruction moves."""

WARP = _record(
    f8=f"issued own_ready copies stores scoreboard:7 results:{7 * GROUPS}",
    i8="row step pc stop slot barrier reason scoreboard_reason:7 result_count:7",
)
"""`own_ready` is when its stall count has run out. `results` rings the last completions by
scoreboard. `barrier` is the one that it waits at, `NAMED_BARRIERS` + a phase, or -1."""

BLOCK = _record(i8="serial running arrived:16")

SCHEDULER = _record(
    f8=f"next free loads_done bank_free:2 queue:{LSU_QUEUE} unit_free:16 unit_ready:16 "
    f"ready:{MOST_WARPS_PER_SCHEDULER}",
    i8=f"warps last queued unit:{MOST_WARPS_PER_SCHEDULER} age:{MOST_WARPS_PER_SCHEDULER}",
)
"""`ready`, `unit` and `age` are those of its warps: warp w is number w // 4 of scheduler w % 4."""

SM = _record(
    f8="lsu_issue wavefront l2_latency dram_latency dram_queue l2_sector:2 dram_sector "
    "port_sector "
    "fp32_cost constant_miss instruction_miss branch barrier block_launch warp_launch stagger "
    "local_miss_share:2 spill_cost "
    "tensor_free lsu_free tags_free fp64_free "
    "port_free l2_free:2 dram_free dram_load dram_seen launch_free end",
    i8="warps_per_block instruction_lines shared_fp64 launched issued random l1_clock "
    "instruction_clock constant_clock logged",
)
"""First the card's parameters, in cycles (`l2_sector` is the time to read and to write a sector at
this SM's share), then the state of what the schedulers have in common."""

LINE = _record(i8="tag used", f8="ready", i4="sectors")
PHASE = _record(i8="missing", f8="done")
FETCHED = _record(i8="tag owner sectors")
FRONT = _record(i8="stamp", f8="ready")
ISSUE = _record(f8="previous own_ready ready accepted issued", i8="warp reason unit")
"""The cycles from a warp's previous issue to this one. It waited for `reason` until `ready`, and
for its `unit` until `accepted`."""


class Moved(enum.IntEnum):
    """Sectors, by where they went."""

    L2_READ = 0
    L2_WRITE = 1
    LOCAL_DRAM_READ = 2
    LOCAL_DRAM_WRITE = 3


class Work(NamedTuple):
    """What the SM runs. It is only read."""

    code: Array
    block_start: Array
    step_block: Array
    step_access: Array
    lanes: Array
    access_pattern: Array
    access_epoch: Array
    access_shares: Array
    patterns: Array
    lines: Array
    signals: Array
    """By traced block and mbarrier phase: how many signals complete it."""
    sequence: Array
    """For each block in turn, the traced block that it repeats."""
    shifts: Array
    """For each block in turn and each column, how many lines away from that one it reaches."""


class State(NamedTuple):
    sm: Array
    schedulers: Array
    warps: Array
    blocks: Array
    phases: Array
    l1: Array
    fetched: Array
    """The lines that resident blocks have already brought into L2."""
    instruction_cache: Array
    constant_cache: Array

    stalls: Array
    moved: Array
    launches: Array
    """For each block, the cycle at which it was launched and the instructions issued by then."""
    log: Array
    """Takes the first scheduler's issues until it is full. A forecast gives it no room."""

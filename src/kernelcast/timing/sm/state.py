"""The records that the SM simulation works on, laid out for compiled code."""

import enum
from typing import Annotated, NamedTuple

from kernelcast.support.arrays import Float32, Floats, Int8, Int32, Integers, Records, Vector
from kernelcast.timing.memory.l2 import Fate

NEVER = 1e300
MOST_WARPS_PER_SCHEDULER = 16
GROUPS = 16
"""Results in flight that a warp can wait for by count."""
GROUP_BOARD = 6
"""The scoreboard that stands for `wgmma` groups."""
NAMED_BARRIERS = 16
CONSTANT_BANKS, CONSTANT_BANK_BYTES = 5, 1 << 16
"""Lines are numbered through the banks, of which the first holds the parameters."""
_BOARDS = GROUP_BOARD + 1
_MOST_UNITS = 16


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
    SLEEP = 15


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
    SLEEP = 9
    BULK_LOAD = 10
    BULK_STORE = 11
    SIGNAL = 12
    """Counts toward a phase of an mbarrier at once."""
    SIGNAL_COPIES = 13
    SIGNAL_PRODUCTS = 14
    """The same, when the warp's copies, or the SM's `tcgen05` products, are done."""
    PRODUCT = 15
    WAIT_PHASE = 16
    BARRIER = 17
    ARRIVE = 18


class Encoded:
    """An instruction."""

    cost: Float32
    latency: Float32
    queue: Float32
    """How many cycles of work its unit accepts ahead."""
    access: Int32
    """Its number among the recorded accesses of its basic block, or -1."""
    column: Int32
    constant_line: Int32
    unit: Int8
    action: Int8
    stall: Int8
    yields: Int8
    write_barrier: Int8
    read_barrier: Int8
    wait_mask: Int8
    skips_l1: Int8
    scoreboard: Int8
    """This and `pending` are those of a `DEPBAR`."""
    pending: Int8
    words: Int8
    """How many registers a memory instruction moves."""
    lane_bytes: Int8
    bank: Int8
    """Of a load of constants with an index, or -1."""
    swaps: Int8
    coherent: Int8
    reduces: Int8
    sms: Int8
    """That share a `tcgen05` product."""
    reads_a: Int8
    """Whether that one's first operand is in shared memory."""
    bank_reads: Annotated[Vector[int], "2i1"]
    bank_reads_reusing: Annotated[Vector[int], "2i1"]


class Warp:
    issued: float
    own_ready: float
    """When its stall count has run out."""
    copies: float
    stores: float
    scoreboard: Annotated[Vector[float], f"{_BOARDS}f8"]
    results: Annotated[Vector[float], f"{_BOARDS * GROUPS}f8"]
    """A ring of the last completions for each scoreboard."""
    row: int
    step: int
    pc: int
    stop: int
    local_stores: int
    slot: int
    barrier: int
    """The one that it waits at, `NAMED_BARRIERS` + a phase, or -1."""
    reason: int
    scoreboard_reason: Annotated[Vector[int], f"{_BOARDS}i8"]
    result_count: Annotated[Vector[int], f"{_BOARDS}i8"]


class Block:
    serial: int
    running: int
    swapped: float
    swapped_word: int
    swapping_warp: int
    """When the last contended compare-and-swap succeeded, where, and for whom."""
    arrived: Annotated[Vector[int], f"{NAMED_BARRIERS}i8"]


class Scheduler:
    """`ready`, `unit` and `age` are by warp: warp w is number w // 4 of scheduler w % 4."""

    next: float
    free: float
    loads_done: float
    bank_free: Annotated[Vector[float], "2f8"]
    unit_free: Annotated[Vector[float], f"{_MOST_UNITS}f8"]
    unit_ready: Annotated[Vector[float], f"{_MOST_UNITS}f8"]
    ready: Annotated[Vector[float], f"{MOST_WARPS_PER_SCHEDULER}f8"]
    warps: int
    last: int
    queued: int
    """Its place in its ring of `SmState.lsu_queues`."""
    unit: Annotated[Vector[int], f"{MOST_WARPS_PER_SCHEDULER}i8"]
    age: Annotated[Vector[int], f"{MOST_WARPS_PER_SCHEDULER}i8"]


class Sm:
    # The card's figures for this launch. Times are in cycles.
    lsu_issue: float
    lsu_idle: float
    lsu_barrier: float
    wavefront: float
    operand_read: float
    write_back: float
    l1_fill: float
    tag: float
    shared_atomic: float
    in_order: float
    tag_backlog: float
    backlog: float
    burst: float
    tma_latency: float
    tma_row: float
    product_latency: float
    copy_latency: float
    copy_fill: float
    wide: float
    tile_cost: float
    tile_request: float
    l2_latency: float
    to_home: float
    """What writes and coherent loads take beyond that, as no copy in the near half serves them."""
    jitter: float
    l2_queue: float
    dram_latency: float
    dram_spread: float
    dram_queue: float
    fullest: float
    load_window: float
    l2_sector: Annotated[Vector[float], "2f8"]
    """The time to read and to write a sector at this SM's share."""
    dram_sector: float
    port_sector: Annotated[Vector[float], "2f8"]
    request: Annotated[Vector[float], "2f8"]
    swap_round: float
    dirty_share: float
    least_request: float
    partial_cost: float
    atomic_cost: float
    pending_wait: float
    tlb_miss: float
    page_walk: float
    l2_lines: float
    l2_more_lines: float
    """A line leaves this SM's share of L2 after `l2_lines` others, or up to so many more."""
    stack_lines: float
    stack_overflow: float
    """The share of the stacks that L2 loses between one block and the next."""
    fp32_cost: float
    sfu_int_pipe: float
    sfu_slots: float
    read_window: float
    constant_miss: float
    constant_pass: float
    uniform_pass: float
    constant_fill: float
    constant_queue: float
    cold_miss: float
    cold_code: float
    """For constants and code that no cache holds; 0 unless the start is cold."""
    prefetch_lines: float
    launch_lines: float
    launch_line: float
    instruction_miss: float
    code_stream: float
    code_streams: float
    fetch_sectors: float
    """What a miss in the instruction cache reads from L2."""
    branch: float
    fall_through: float
    barrier: float
    block_launch: float
    warp_launch: float
    dispatch: float
    """Between two blocks, at this SM's share of the card's rate."""
    stagger: float
    nanosecond: float
    spill_cost: float
    warps_per_block: int
    line_bits: int
    """A line holds 2 ** `line_bits` instructions."""
    instruction_lines: int
    near_lines: int
    constant_lines: int
    constant_bits: int
    page_bits: int
    tlb_entries: int
    l1_sets: int
    l1_ways: int
    shared_fp64: int

    # The state of what the schedulers have in common.
    tensor_free: float
    tma_free: float
    lsu_free: float
    tags_free: float
    fp64_free: float
    port_free: Annotated[Vector[float], "2f8"]
    """The link from L2, and the link to it."""
    first_request: float
    """All SMs begin together, so none can use bandwidth that was idle before this."""
    dirty_clock: float
    l2_free: Annotated[Vector[float], "2f8"]
    l2_load: float
    l2_seen: float
    cold_sectors: float
    """Those that DRAM has yet to deliver at half its rate."""
    dram_free: float
    dram_load: float
    dram_seen: float
    launch_free: float
    dispatch_free: float
    code_free: float
    near_clock: int
    constant_free: float
    fill_free: float
    tlb_free: float
    l2_clock: float
    stream_ready: float
    stream_line: int
    """The last line of code that came from DRAM, and when."""
    tlb_clock: int
    end: float
    launched: int
    issued: int
    random: int
    l1_clock: int
    instruction_clock: int
    constant_clock: int
    logged: int


class Line:
    """In L1 or in the TLB."""

    tag: int
    used: int
    ready: float
    sectors: int


class StackLine:
    """Of local memory in L2."""

    tag: int
    renewed: float
    dirtied: float
    sectors: int
    """Those that are there, and in the next four bits those that are dirty."""
    block: int
    stores: int
    """By that block."""
    turn: int
    """Its warp's `local_stores` at the last of them."""


class Phase:
    """Of an mbarrier."""

    missing: int
    done: float


class FrontLine:
    """In the instruction or the constant cache."""

    stamp: int
    near_stamp: int
    ready: float
    """0 until it is first used."""
    streamed: float
    """When it last reached the SM's own instruction cache."""
    arrived: float
    """When it first reached the cache behind this one."""


class Issue:
    """The cycles from a warp's previous issue to this one. It waited for `reason` until `ready`,
    and for its `unit` until `accepted`."""

    previous: float
    own_ready: float
    ready: float
    accepted: float
    issued: float
    warp: int
    reason: int
    unit: int


class Moved(enum.IntEnum):
    """Sectors, by where they went."""

    L2_READ = 0
    L2_WRITE = 1
    LOCAL_DRAM_READ = 2
    LOCAL_DRAM_WRITE = 3
    L2_READ_LOAD = 4
    L2_WRITE_LOAD = 5
    """What L2 has to do for them, in sectors of whole lines."""
    SENT = 6
    """Cycles of the link to L2."""


class Work(NamedTuple):
    """What the SM runs. It is only read."""

    code: Records[Encoded]
    block_start: Integers
    step_block: Integers
    step_access: Integers
    lanes: Integers
    access_pattern: Integers
    fates: Records[Fate]
    patterns: Integers
    lines: Integers
    signals: Integers
    """By traced block and mbarrier phase: how many signals complete it."""
    sequence: Integers
    """For each block in turn, the traced block that it repeats."""
    shifts: Integers
    """For each block in turn and each column, how many lines away from that one it reaches."""
    region_lines: Integers


class SmState(NamedTuple):
    sm: Records[Sm]
    schedulers: Records[Scheduler]
    lsu_queues: Floats
    """For each scheduler, a ring of the times at which its last accesses entered the pipe."""
    warps: Records[Warp]
    blocks: Records[Block]
    phases: Records[Phase]
    l1: Records[Line]
    stacks: Records[StackLine]
    tlb: Records[Line]
    instruction_cache: Records[FrontLine]
    constant_cache: Records[FrontLine]

    stalls: Floats
    moved: Floats
    launches: Floats
    """For each block, the cycle at which it was launched and the instructions issued by then."""
    log: Records[Issue]
    """Takes the first scheduler's issues until it is full. A forecast gives it no room."""

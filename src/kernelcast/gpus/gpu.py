"""The `Gpu` record: what a card can do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kernelcast.errors import KernelcastError
from kernelcast.gpus.libraries import Libraries

OriginKind = Literal["documented", "measured", "fitted", "assumed"]

_LINE_BYTES = [16 << doublings for doublings in range(9)]
_MOST_TIMING = {
    "instruction_l2_share": 1,
    "lsu_queue_instructions": 1024,
    "l1_ways": 4096,
    "l1_in_order_share": 1,
    "l2_jitter_share": 1,
    "l2_pending_wait_share": 1,
    "l2_dirty_share": 1,
    "flush_dirty_share": 1,
    "wide_conflict_share": 1,
    "slow_fp64_share": 1,
    "l2_cold_far_share": 1,
    "l2_split_capacity_share": 1,
    "dram_spread_share": 1,
    "dram_queue_load_share": 0.99,  # the wait has no bound at full load
}


@dataclass(frozen=True)
class Origin:
    """Where a figure comes from."""

    kind: OriginKind
    source: str


@dataclass(frozen=True)
class Limits:
    """What an NVIDIA SM can hold, and what a launch may ask for."""

    warps_per_sm: int
    blocks_per_sm: int
    registers_per_sm: int
    registers_per_thread: int
    register_granularity: int
    threads_per_block: int
    shared_per_sm_bytes: int
    shared_per_block_bytes: int
    """With the opt-in above 48 KiB."""
    shared_reserved_bytes: int
    shared_granularity_bytes: int
    shared_carveouts_kib: tuple[int, ...]
    l1_and_shared_bytes: int
    barriers_per_sm: int | None = None
    """Named barriers; None where they never limit occupancy (before sm_90)."""


@dataclass(frozen=True)
class Rates:
    """Peak thread operations per cycle and SM; a multiply-add is one. None where unknown."""

    fp32: float
    fp64: float | None = None
    fp16: float | None = None
    """Scalar operations: a packed `HFMA2` is two."""
    int32: float | None = None
    sfu: float | None = None
    shared_bytes: float | None = None
    tensor_fp16: float | None = None
    """Dense multiply-adds with FP16 inputs and FP16 accumulation."""
    tensor_fp16_fp32: float | None = None
    """The same with FP32 accumulation (and BF16), which GeForce cards halve."""
    tensor_tf32: float | None = None
    tensor_fp64: float | None = None
    tensor_int8: float | None = None
    tensor_fp8: float | None = None
    """With FP32 accumulation."""


@dataclass(frozen=True)
class Timing:
    """What the SASS models need beyond `Rates`. Cycles are core cycles at `Gpu.core_mhz`."""

    fp64_latency_cycles: float
    sfu_latency_cycles: float
    shared_latency_cycles: float
    l1_latency_cycles: float
    l2_latency_cycles: float
    """A load that hits in L2 (in the near half, where L2 is split), from issue to use."""
    dram_latency_cycles: float
    """A load that misses everywhere on an idle card, from issue to use."""
    constant_miss_cycles: float
    lsu_issue_cycles: float
    """The least time for which one load or store holds the SM's load/store pipe."""
    l2_bytes_per_cycle: float
    """What L2 sustains for each SM when all of them read."""
    instruction_cache_bytes: int
    instruction_miss_cycles: float
    branch_cycles: float
    barrier_cycles: float
    block_launch_cycles: float
    """From a block's last instruction to the first of the block that replaces it."""
    warp_launch_cycles: float
    """Between the starts of two warps on one SM."""
    block_dispatch_cycles: float
    """Between two block launches anywhere on the card."""
    dram_queue_cycles: float
    """The latency that queueing adds at half the sustained DRAM bandwidth."""
    atomic_cycles: float
    """Between two global integer atomics on one address."""
    spill_dram_cost: float
    """What a spilled sector, being scattered, costs DRAM over a streamed one."""
    warp_mma_share: float
    """The share of the tensor peak that `mma.sync` reaches; newer cards need other forms."""

    slow_fp64_share: float
    """The share of its rate that an FP64 unit of two lanes sustains."""

    alu_latency_cycles: float
    wide_multiply_latency_cycles: float
    fp16_latency_cycles: float
    uniform_latency_cycles: float
    special_register_latency_cycles: float
    constant_latency_cycles: float
    texture_extra_latency_cycles: float
    """Beyond a hit in L1."""
    tensor_drain_cycles: float
    """From the end of a matrix instruction's issue to its result."""
    tma_latency_cycles: float
    """What a TMA copy takes beyond its time in L2 and DRAM."""
    gpc_sms: int
    """The most SMs in a GPC."""
    tma_row_cycles: float
    """For each row of a box, or each line of a longer row."""
    group_mma_latency_cycles: float
    """From the end of a `wgmma` or a `tcgen05` product until a warp that waits for it goes on."""
    tensor_memory_bytes_per_cycle: float
    """Between an SM's tensor memory and its registers."""

    constant_issue_cycles: float
    """This and the next three: how long an instruction holds its scheduler's share of the unit."""
    uniform_issue_cycles: float
    branch_issue_cycles: float
    texture_issue_cycles: float
    sfu_int_pipe_cycles: float
    """How long a special function holds the integer pipe, which its operands go through."""
    sfu_issue_slots: float
    """How many of its scheduler's slots it takes."""
    fall_through_cycles: float
    """What a warp waits beyond the stall count, at a branch not taken or a point of convergence."""
    register_read_cycles: float
    """An instruction's register reads must fit in this many cycles after its issue."""
    unit_queue_instructions: int
    """What a unit of variable latency accepts ahead."""

    instruction_line_bytes: int
    instruction_near_bytes: int
    """The SM's own cache, in front of `instruction_cache_bytes`."""
    instruction_stream_cycles: float
    """Between two lines that it takes in."""
    instruction_streams: float
    """How many places in the code can be served at that rate at once."""
    instruction_l2_share: float
    """The share of a missed line that L2 supplies, as neighbouring SMs share their fetches."""
    constant_cache_bytes: int
    constant_line_bytes: int
    constant_address_cycles: float
    """What each distinct address of a load with an index takes of the SM's one constant unit."""
    uniform_constant_cycles: float
    """The same for a uniform load with an index."""
    constant_fill_cycles: float
    """Between two misses of the constant cache."""
    instruction_prefetch_lines: float
    """From a cold start, how far ahead code is fetched."""
    launch_code_bytes: float
    launch_code_line_cycles: float
    """So much of a kernel's start is fetched unasked, with this time between two lines."""
    cold_code_share: float
    """The share of DRAM's latency that such a fetch takes, as the launch brings code into L2."""

    lsu_address_cycles: float
    """What a scheduler takes to form a warp's addresses."""
    lsu_operand_read_cycles: float
    """From entering the load/store pipe until the source registers are free."""
    lsu_idle_cycles: float
    lsu_barrier_cycles: float
    """How long the pipe is held by an access with no active lane, and by a warp's barrier."""
    lsu_queue_instructions: int
    """Loads and stores that a scheduler can have waiting for the pipe."""
    load_write_back_slots: float
    """Each register that a load returns takes this much of an FP32 instruction's slot."""
    l1_ways: int
    copy_latency_cycles: float
    """What a `cp.async` takes beyond a load."""
    copy_fill_wavefronts: float
    """For each sector that `cp.async` brings, beyond the passes that its addresses need."""
    wide_conflict_share: float
    """Of the bank conflicts among its global addresses, what a load of 16 bytes a lane pays, and a
    `cp.async` that skips L1."""
    l1_fill_wavefronts: float
    """Bank passes to write an arriving sector into L1."""
    l1_tags_per_cycle: float
    shared_atomic_wavefronts: float
    """What an atomic in shared memory takes for each pass that a store would."""
    shared_swap_cycles: float
    """Between two successes of the warps that retry a compare-and-swap on one shared word."""
    l1_in_order_share: float
    """A hit in L1 waits for this much of the time that its scheduler's earlier misses need."""
    tag_backlog_cycles: float
    """The pipe stops when the lines that wait for their tags are this many cycles of work."""
    memory_backlog_cycles: float
    """Likewise for the queues of L2 and DRAM."""
    memory_burst_cycles: float
    """How far an SM may run ahead of its share of bandwidth, as the others are not in step."""

    l2_port_bytes_per_cycle: float
    l2_write_port_bytes_per_cycle: float
    """The width of an SM's link from L2, and to it."""
    l2_read_request_cycles: float
    l2_write_request_cycles: float
    """What a request takes of the link to L2, beyond its data."""
    l2_request_sectors: float
    """L2 takes as long for a smaller request as for one of so many sectors."""
    l2_partial_write_sectors: float
    """What a request costs L2 beyond its sectors if it writes them in part."""
    l2_atomic_sectors: float
    """Likewise for each turn of an atomic."""
    float_atomic_cycles: float
    """Between two floating-point atomics on one address."""
    l2_slice_bytes: int
    """So many adjacent bytes lie in one slice of L2."""
    slice_atomic_cycles: float
    """Between two atomics or writes in one slice."""
    l2_pending_wait_share: float
    """How often a block waits for DRAM when another of its wave is fetching the same line."""
    l2_dirty_share: float
    """The most of its capacity that L2 keeps dirty."""
    block_drift_share: float
    """Of a block's life: how far a wave's starts spread, by the root of the number of waves."""
    l2_unfair_share: float
    """The same, where they strain L2, whose bandwidth some SMs get more of."""
    l2_tile_cost: float
    """Of a sector that an asynchronous copy finds in L2, over that of a plain load's. Many SMs ask
    for one tile at once, which crowds its slices unless their requests are joined."""
    l2_tile_request_sectors: float
    """The least that such a copy's request for one line costs."""
    block_stray_share: float
    """Of a block's life: how far two blocks stray apart, where a dozen share each SM."""
    flush_launch_s: float
    """What a launch takes longer because a flush has evicted its own descriptors from L2."""
    flush_dirty_share: float
    """Of what comes into L2 after a benchmark's flush, the share that evicts a dirty line."""
    l2_write_cost: float
    """The time of a write over that of a read. Writes take their own path to L2."""
    l2_queue_cycles: float
    """The latency that queueing adds at full load."""
    l2_jitter_share: float
    """Latency varies by this share of L2's either way, with the distance to the slice."""
    l2_split_capacity_share: float
    """The distinct data in a split L2, which copies a line into the half whose SMs read it."""
    l2_cold_far_share: float
    """From a cold start, the share of the hits in a split L2 that are in its far half."""
    l2_overflow_start_capacities: float
    """The size at which a cyclic sweep starts to miss."""
    l2_overflow_width_capacities: float
    """How much larger it is when all of it misses."""

    tlb_page_bytes: int
    tlb_entries: int
    tlb_miss_cycles: float
    """Between two misses of an SM's TLB."""
    page_walk_misses: float
    """From a cold start, finding a new page takes so many of DRAM's latencies."""

    dram_fetch_bytes: int
    """The least that L2 reads from DRAM."""
    dram_page_bytes: int
    """So many adjacent bytes are taken to lie in one page of DRAM."""
    dram_page_opening_bytes: float
    """Opening more pages than a stream would costs the time of so many bytes each."""
    dram_ecc_bytes: float
    """What each such opening reads of check bits, where DRAM itself holds them."""
    dram_ecc_share: float
    """What they add to any traffic. The sustained bandwidths leave that out."""
    dram_reorder_bytes: float
    """Reads, or writes, of one page share its opening if at most this much comes between."""
    dram_spread_share: float
    """The share of the latency beyond L2 that varies, exponentially, with banks and refreshes."""
    dram_cold_bytes: float
    """From a cold start, so many bytes come at half the sustained rate."""
    dram_mixed_queue_growth: float
    """What as many writes as reads add to `dram_queue_cycles`, in multiples of it."""
    dram_queue_load_share: float
    """Above this load, the queue for bandwidth takes over from the formula for waiting."""
    dram_load_window_cycles: float
    """The time over which the loads on DRAM and L2 are averaged."""

    kernel_start_s: float
    """What a profiler's duration holds beyond the time from the first instruction to the last."""
    stream_gap_s: float
    """From the last instruction of one kernel to the first of the next."""
    graph_gap_s: float

    host_link_bytes_per_s: float
    """What a copy from or to pinned host memory sustains."""
    pageable_bytes_per_s: float
    """The most for other host memory, which the driver copies through a buffer of its own."""
    host_copy_s: float
    """What a copy from or to the host takes beyond its bytes."""

    l2_far_latency_cycles: float | None = None
    """A hit in the far half of a split L2; None where L2 is not split."""

    def __post_init__(self) -> None:
        for name, most in _MOST_TIMING.items():
            if (value := getattr(self, name)) > most:
                raise KernelcastError(f"'timing.{name}' must be at most {most:g}, not {value:g}")
        for name in ("instruction_line_bytes", "constant_line_bytes"):
            if (size := getattr(self, name)) not in _LINE_BYTES:
                raise KernelcastError(
                    f"'timing.{name}' must be a power of two from 16 to 4096, not {size}"
                )


@dataclass(frozen=True)
class Power:
    """What a board draws. On-chip figures hold at a voltage of 1, and grow with its square."""

    voltage_mhz: tuple[float, ...]
    voltage: tuple[float, ...]
    """The core's relative voltage at each of those clocks."""
    idle_w: float
    """The board without its SMs and DRAM."""
    dram_idle_j: float
    """Per byte that DRAM could sustain, moved or not, so that it follows the memory clock."""
    sm_static_w: float
    """The leakage of one SM."""
    sm_cycle_j: float
    """Per cycle of an SM that holds a block."""
    issue_j: float
    """Per warp instruction."""
    fp32_j: float
    """This and the next four are per thread operation; a multiply-add is one."""
    fp64_j: float
    fp16_j: float
    int_j: float
    sfu_j: float
    tensor_j: float
    """Per FP16 multiply-add. Other types cost as much for the same time in the unit."""
    shared_j: float
    """Per wavefront."""
    l1_j: float
    """Per 32-byte sector."""
    l2_j: float
    """This and the next are per byte."""
    dram_j: float
    lowest_core_mhz: float
    """The power limit lowers the clock no further."""
    limit_window_s: float = 0.05
    """The limit holds for the mean power over so long."""
    burst_limit_share: float = 1.0
    """Of the limit: what the card may draw for less than that time."""

    def __post_init__(self) -> None:
        clocks = self.voltage_mhz
        if len(clocks) != len(self.voltage) or list(clocks) != sorted(set(clocks)):
            raise KernelcastError(
                "'power.voltage_mhz' must list rising clocks, and 'power.voltage' a value for each"
            )


@dataclass(frozen=True)
class Gpu:
    """A card. `limits` and `timing` are None where only count-based models apply."""

    id: str
    name: str
    arch: str
    """`sm_86` for NVIDIA; any other vendor's own name for the architecture."""
    sms: int
    core_mhz: float
    """The clock that it holds under load, until its power limit lowers it."""
    dram_bytes_per_s: float
    """Sustained read bandwidth."""
    launch_s: float
    """What device events report for an empty kernel."""
    rates: Rates
    vendor: str = "nvidia"
    aliases: tuple[str, ...] = ()
    """Other names that `nvidia-smi` prints for it."""
    validated: bool = False
    """Whether forecasts for it have been scored against measured kernels."""
    mem_mhz: float | None = None
    """As `nvidia-smi` reports it."""
    dram_peak_bytes_per_s: float | None = None
    dram_mixed_bytes_per_s: float | None = None
    """Sustained bandwidth with as many writes as reads."""
    memory_bytes: int | None = None
    l2_bytes: int | None = None
    power_limit_w: float | None = None
    limits: Limits | None = None
    timing: Timing | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict, repr=False, compare=False)
    """By figure: `sms`, `rates.fp32`, `timing.l2_latency_cycles`."""
    power: Power | None = None
    """Without it, forecasts have no power or energy and the limit is not applied."""
    boost_mhz: float | None = None
    """The rated clock, which the driver reports. None where that is `core_mhz`."""
    libraries: Libraries | None = None
    """A card from a file has them if it has `timing`."""

    @property
    def unprofiled_s(self) -> float:
        """The part of `launch_s` that lies outside a profiler's duration."""
        return max(self.launch_s - self.timing.kernel_start_s, 0) if self.timing else 0

    @property
    def power_basis(self) -> Literal["fitted", "scaled"] | None:
        """Whether the power figures were fitted on this card, or taken from another."""
        if self.power is None:
            return None
        kinds = {origin.kind for key, origin in self.origins.items() if key.startswith("power.")}
        return "fitted" if kinds & {"fitted", "measured"} else "scaled"

"""The `Gpu` record: what a card can do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kernelcast.errors import KernelcastError

OriginKind = Literal["documented", "measured", "fitted", "assumed"]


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
    """Between two global atomics on one address."""
    spill_dram_cost: float
    """What a spilled sector, being scattered, costs DRAM over a streamed one."""
    warp_mma_share: float
    """The share of the tensor peak that `mma.sync` reaches; newer cards need other forms."""
    l2_far_latency_cycles: float | None = None
    """A hit in the far half of a split L2; None where L2 is not split."""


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
    """The clock that it holds under load, at which forecasts are made by default."""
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

    @property
    def power_basis(self) -> Literal["fitted", "scaled"] | None:
        """Whether the power figures were fitted on this card, or taken from another."""
        if self.power is None:
            return None
        kinds = {origin.kind for key, origin in self.origins.items() if key.startswith("power.")}
        return "fitted" if kinds & {"fitted", "measured"} else "scaled"

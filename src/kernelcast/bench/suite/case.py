"""One point of the suite, described without a device."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from kernelcast.bench.results import Parameters
from kernelcast.launch import CacheState

Element: TypeAlias = Literal["bits", "e4m3", "f16", "bf16", "f32", "f64"]
SMALL_BYTES = 1 << 20
LOADS_PER_CHASE_STEP = 32


@dataclass(frozen=True)
class Random:
    """Random bits, or floating-point numbers of about [-1, 1)."""

    element: Element = "f32"
    size_bytes: int = SMALL_BYTES


@dataclass(frozen=True)
class PointerCycle:
    """One cycle of pointers, in a scattered order."""

    links: int
    stride_bytes: int
    skew_bytes: int = 0
    """Link i is moved by `i % 64` times this, which spreads a long stride over a cache's sets."""

    @property
    def size_bytes(self) -> int:
        return self.links * self.stride_bytes


@dataclass(frozen=True)
class Case:
    """A launch of one of the kernels in `kernelcast.bench.kernels`, and how to read its time."""

    benchmark: str
    parameters: Parameters
    source: str
    """The file's name, without `.cu` or `.cl`."""
    kernel: str
    blocks: int
    threads: int
    operations_per_step: int
    """Over the whole grid."""
    arguments: tuple[int, ...] = ()
    """The kernel's `a`, `b` and `c`; those left out are 0."""
    data: Random | PointerCycle = Random()
    output_bytes: int = SMALL_BYTES
    steps: int | None = None
    """None lets the runner choose as many as make the launch long enough."""
    setup_operations: int = 0
    """Done before the timed loop."""
    serial_per_step: float | None = None
    """How many latencies a step takes, where the point has a latency."""
    counts_cycles: bool = False
    """Whether each warp reports the cycles of its timed loop."""
    shared_bytes: int = 0
    cache: CacheState = "warm"
    metered: bool = False
    """Whether power is measured too, which takes seconds."""

    @property
    def warps(self) -> int:
        return self.blocks * -(-self.threads // 32)

    def operations(self, steps: int) -> int:
        return self.setup_operations + steps * self.operations_per_step

    def scalars(self, steps: int) -> tuple[int, ...]:
        """The parameters that follow the buffers."""
        return (steps, *self.arguments, 0, 0, 0)[:4]

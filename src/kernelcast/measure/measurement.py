"""How to measure a launch, and the result."""

from dataclasses import dataclass

from kernelcast.launch import CacheState
from kernelcast.measure.device import TIMEOUT_S


@dataclass(frozen=True)
class Effort:
    """How long to measure. A launch that takes longer than these times still runs."""

    warmup_s: float = 0.1
    least_samples: int = 10
    least_s: float = 0.05
    most_s: float = 2.0
    tolerance: float = 0.005
    """Timing stops once the median is known this closely and no longer drifts."""
    settle_s: float = 0.4
    """The start of the power loop, which is not counted."""
    power_s: float = 1.0
    """The counted part of the power loop. 0 leaves power out."""
    timeout_s: float = TIMEOUT_S


FULL = Effort()
QUICK = Effort(
    warmup_s=0.005, least_samples=5, least_s=0.005, most_s=0.05, tolerance=0.03, power_s=0.0
)


@dataclass(frozen=True)
class Measurement:
    """One launch on a real device. None stands for what no sensor reported."""

    kernel: str
    device: str
    """The device's name."""
    cache: CacheState
    time_s: float
    """The median of single launches, each between two device events."""
    low_s: float
    """Their tenth percentile, which other load on a CPU disturbs less."""
    noise: float
    """Their spread as a share of `time_s`: the standard deviation that the quartiles imply."""
    samples: int
    stable: bool
    """Whether the median settled before the time ran out."""
    core_mhz: float | None = None
    mem_mhz: float | None = None
    temperature_c: float | None = None
    throttled: bool | None = None
    """Whether `time_s` is of launches whose clock was held down, other than by the power cap."""
    throttle_reasons: tuple[str, ...] = ()
    """All that were seen while timing, also those of `dropped` launches."""
    dropped: int = 0
    """Launches left out, because they ran in another state of the clock than the rest."""
    busy: bool | None = None
    """Whether another process was using the device."""
    power_w: float | None = None
    """Mean board power when launched back to back."""
    energy_j: float | None = None
    """`power_w` times `loop_time_s`."""
    loop_time_s: float | None = None
    """The time per launch in the power loop, where L2 is warm."""
    loop_core_mhz: float | None = None
    loop_throttle_reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What was assumed, such as the contents of buffers."""
    simulated: bool = False
    """True from a stand-in device: then nothing here was measured."""
    power_capped: bool | None = None
    """Whether `time_s` is of launches at the power cap, which held the clock at `core_mhz`."""

    @property
    def disturbed(self) -> bool:
        """Whether the device was busy or throttled, so that no fit or score should use this."""
        return bool(self.busy or self.throttled)

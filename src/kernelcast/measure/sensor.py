"""What a device reports about itself while it works."""

from collections.abc import Iterable
from dataclasses import dataclass

POWER_CAP = "power_cap"


def disturbances(reasons: Iterable[str] | None) -> tuple[str, ...]:
    """Those reasons for a low clock that are not of the kernel's making.

    Running at the power cap is a card's normal answer to a heavy load.
    """
    return tuple(reason for reason in reasons or () if reason != POWER_CAP)


@dataclass(frozen=True)
class State:
    """One reading. None stands for what the device does not report."""

    core_mhz: float | None = None
    mem_mhz: float | None = None
    temperature_c: float | None = None
    throttle_reasons: tuple[str, ...] | None = None
    """What holds the clock down: `power_cap`, `thermal`, `power_brake`, `hardware`, `sync`."""


class Sensor:
    """A device that reports nothing. Each real sensor overrides what it can read."""

    def state(self) -> State:
        return State()

    def power_w(self) -> float | None:
        """Board power now."""
        return None

    def energy_j(self) -> float | None:
        """A counter of board energy. It advances in steps."""
        return None

    def power_lag_s(self) -> float:
        """How long `power_w` takes to follow a change of load."""
        return 0.0

    def power_limit_w(self) -> float | None:
        return None

    def utilisation(self) -> float | None:
        """The share of the last second or less in which any process ran a kernel."""
        return None

    def other_processes(self) -> int | None:
        """How many other processes have the device open for computing."""
        return None

    def close(self) -> None:
        """Release the sensor."""

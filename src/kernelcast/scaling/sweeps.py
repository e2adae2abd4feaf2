"""The rows of a training table as they are made, and the settings to make them at."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kernelcast.errors import KernelcastError


@dataclass(frozen=True)
class SweptRow:
    kernel: str
    sms: int
    core_mhz: float | None
    mem_mhz: float | None
    time_s: float
    power_w: float | None
    counters: Mapping[str, float | None]
    capped_mhz: float | None = None


@dataclass(frozen=True)
class Swept:
    """A sweep, finished or so far."""

    device: str
    simulated: bool
    rows: tuple[SweptRow, ...]
    left: int = 0
    """The rows that are still to be tried."""
    failures: tuple[str, ...] = ()
    """Why rows are missing."""
    notes: tuple[str, ...] = ()


def sm_counts(given: Iterable[float] | None, whole: int, step: int = 1) -> list[int]:
    """Largest first, and always with the whole card. By default, down to an eighth or less."""
    if given is None:
        given = (max(whole * eighths // 8 // step, 1) * step for eighths in (1, 2, 4, 6))
        given = (min(count, whole) for count in given)
    counts = positive("--sms", given)
    if wrong := [count for count in counts if count > whole or count != int(count)]:
        raise KernelcastError(f"--sms takes whole numbers from 1 to {whole}, not {wrong[0]:g}")
    return sorted({whole, *map(int, counts)}, reverse=True)


def positive(option: str, given: Iterable[float]) -> list[float]:
    """The distinct values, largest first."""
    values = sorted(set(given), reverse=True)
    if wrong := [value for value in values if not 0 < value < math.inf]:
        raise KernelcastError(f"{option} takes positive numbers, not {wrong[0]:g}")
    return values

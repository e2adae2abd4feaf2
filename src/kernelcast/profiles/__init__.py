"""Reading what profilers and power monitors export."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelcast.profiles.records import (
    Decimal,
    GpuLog,
    PowerLog,
    Profile,
    ProfiledKernel,
    Profiler,
    Quality,
)

__all__ = [
    "Decimal",
    "GpuLog",
    "PowerLog",
    "Profile",
    "ProfiledKernel",
    "Profiler",
    "Quality",
    "collect_command",
    "read_profile",
]


def read_profile(paths: Sequence[str | Path], *, decimal: Decimal | None = None) -> Profile:
    """Join any mix of counter files, timing files and power logs."""
    raise NotImplementedError


def collect_command(profiler: Profiler | None, fields: Iterable[str]) -> str:
    """The command that collects the counters behind `Counts` or `Quality` fields, or `time_s`."""
    raise NotImplementedError

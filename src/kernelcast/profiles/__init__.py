"""Reading what profilers and power monitors export."""

from kernelcast.profiles.counters import collect_command
from kernelcast.profiles.reader import read_profile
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

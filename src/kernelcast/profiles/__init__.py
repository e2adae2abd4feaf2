"""Reading what profilers and power monitors export."""

from kernelcast.profiles.reader import read_profile
from kernelcast.profiles.records import Decimal, GpuLog, Profile, ProfiledKernel, Profiler

__all__ = ["Decimal", "GpuLog", "Profile", "ProfiledKernel", "Profiler", "read_profile"]

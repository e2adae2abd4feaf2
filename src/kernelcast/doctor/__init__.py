"""What this installation can do: its toolchain, extras, devices and cache."""

from kernelcast.doctor.diagnosis import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]

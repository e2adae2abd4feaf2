"""Which points the suite measures on a device."""

from kernelcast.bench.results import Failure
from kernelcast.bench.suite.arithmetic import arithmetic_cases
from kernelcast.bench.suite.bandwidth import bandwidth_cases
from kernelcast.bench.suite.case import Case, PointerCycle, Random
from kernelcast.bench.suite.latency import latency_cases
from kernelcast.bench.suite.overheads import overhead_cases
from kernelcast.bench.suite.target import SuiteTarget

__all__ = ["Case", "PointerCycle", "Random", "SuiteTarget", "plan"]


def plan(target: SuiteTarget) -> list[Case | Failure]:
    """Every point in running order. A benchmark that the device cannot run is a `Failure`."""
    groups = overhead_cases, arithmetic_cases, bandwidth_cases, latency_cases
    return [entry for group in groups for entry in group(target)]

"""The sizes and launches that suit a device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from kernelcast.bench.results import Failure, Parameters
from kernelcast.bench.suite.case import Case
from kernelcast.measure import DeviceInfo

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
_BLOCKS_PER_SM = 4
_LEAST_L2_BYTES = 2 * MIB
"""Some OpenCL drivers report L1 as the cache of global memory."""

_Item = TypeVar("_Item")


def power_of_two_below(value: int) -> int:
    """The largest that is not above `value`."""
    return 1 << max(value.bit_length() - 1, 0)


def power_of_two_above(value: int) -> int:
    """The smallest that is not below `value`."""
    return 1 << (value - 1).bit_length()


@dataclass(frozen=True)
class SuiteTarget:
    """A device, how much of its memory the suite may take, and how thorough to be."""

    info: DeviceInfo
    budget_bytes: int
    quick: bool = False

    @property
    def cuda(self) -> bool:
        return self.info.backend == "cuda"

    @property
    def cpu(self) -> bool:
        return self.info.kind == "cpu"

    @property
    def sm(self) -> int:
        """The architecture as a number, or 0 on OpenCL."""
        return int((self.info.arch or "0").removeprefix("sm_").rstrip("af"))

    @property
    def warp_threads(self) -> int:
        return self.info.warp_threads or 32

    @property
    def lockstep_threads(self) -> int:
        """The threads that run as one. A CPU runs those of a work-group one after another."""
        return 1 if self.cpu else self.warp_threads

    @property
    def most_threads(self) -> int:
        return power_of_two_below(min(self.info.threads_per_block, 1024 if self.cuda else 256))

    @property
    def threads(self) -> int:
        """The block of a throughput benchmark."""
        return min(self.most_threads, 256)

    @property
    def blocks(self) -> int:
        """Enough of them to saturate an SM, and few enough to be resident at once."""
        return _BLOCKS_PER_SM * self.info.sms

    @property
    def l2_bytes(self) -> int:
        reported = self.info.l2_bytes or 0
        return reported if self.cuda and reported else max(reported, _LEAST_L2_BYTES)

    @property
    def in_l2_bytes(self) -> int:
        """An array that fits even where each half of a split L2 holds a copy of it."""
        return power_of_two_below(self.l2_bytes // 4)

    @property
    def beyond_l2_bytes(self) -> int:
        """The least array that the last cache does not help with. OpenCL may not report it."""
        return max(4 * self.l2_bytes, 0 if self.cuda or self.cpu else 512 * MIB)

    @property
    def dram_bytes(self) -> int | None:
        """The size of each of two arrays in DRAM. None if they do not fit."""
        least = self.beyond_l2_bytes
        wanted = least if self.cpu and self.quick else max(4 * least, GIB)
        size = min(power_of_two_above(wanted), power_of_two_below(self.budget_bytes // 2))
        return size if size >= least else None

    def choose(self, full: Sequence[_Item], quick: Sequence[_Item]) -> Sequence[_Item]:
        return quick if self.quick else full

    def saturating(
        self, benchmark: str, parameters: Parameters, source: str, kernel: str, per_thread: int
    ) -> Case:
        """A launch that fills the device, in which a thread does `per_thread` operations a step."""
        operations = self.blocks * self.threads * per_thread
        return Case(benchmark, parameters, source, kernel, self.blocks, self.threads, operations)

    def serial(
        self, benchmark: str, parameters: Parameters, source: str, kernel: str, per_step: int
    ) -> Case:
        """One thread that waits for each operation before it starts the next."""
        case = Case(benchmark, parameters, source, kernel, 1, 1, operations_per_step=per_step)
        return replace(case, serial_per_step=per_step, counts_cycles=self.cuda)

    def too_little_memory(self, benchmark: str) -> Failure:
        needed = 2 * power_of_two_above(self.beyond_l2_bytes)
        reason = (
            f"it needs {needed / MIB:,.0f} MiB to outgrow the caches, and only "
            f"{self.budget_bytes / MIB:,.0f} could be allocated; stop other programs on the device"
        )
        return Failure(benchmark, {}, "failed", reason)


def cuda_only(benchmark: str, need: str) -> Failure:
    return Failure(benchmark, {}, "unsupported", f"OpenCL C has no {need}")

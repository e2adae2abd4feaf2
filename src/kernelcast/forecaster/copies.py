"""The time of a workload's copies and memsets."""

from collections.abc import Iterable, Iterator

from kernelcast.forecast import SequenceCopy
from kernelcast.gpus import Gpu
from kernelcast.launch_files import CopyEntry, Mode
from kernelcast.sass.costs import timing_of
from kernelcast.timing.memory.succession import gap_s
from kernelcast.workload.launches import Launches

_DRAM_PASSES = {"on_device": 2}


def timed_copies(file: Launches, gpu: Gpu) -> Iterator[tuple[int, SequenceCopy, int]]:
    """One run of each, beside no kernel, between the numbers that `Launches.transfers` gives."""
    for turn, entry, size_bytes, unnamed_runs in file.transfers():
        time_s = copy_time_s(entry, size_bytes, gpu, file.workload.mode)
        yield turn, SequenceCopy(entry.kind, 1, size_bytes, time_s), unnamed_runs


def by_kind(copies: Iterable[tuple[SequenceCopy, int]]) -> tuple[SequenceCopy, ...]:
    """Each comes with how often it runs."""
    totals: dict[str, SequenceCopy] = {}
    for each, count in copies:
        if count:
            before = totals.get(each.kind, SequenceCopy(each.kind, 0, 0, 0.0))
            sums = before.bytes + count * each.bytes, before.total_s + count * each.total_s
            totals[each.kind] = SequenceCopy(each.kind, before.count + count, *sums)
    return tuple(totals.values())


def dram_bytes(copies: tuple[SequenceCopy, ...]) -> int:
    return sum(each.bytes * _DRAM_PASSES.get(each.kind, 1) for each in copies)


def copy_time_s(entry: CopyEntry, size_bytes: int, gpu: Gpu, mode: Mode) -> float:
    timing, start_s = timing_of(gpu), gap_s(gpu, mode)
    if entry.kind == "memset":
        return start_s + size_bytes / gpu.dram_bytes_per_s
    if entry.kind == "on_device":
        return start_s + 2 * size_bytes / (gpu.dram_mixed_bytes_per_s or gpu.dram_bytes_per_s)
    rate = timing.host_link_bytes_per_s
    rate = rate if entry.pinned else min(rate, timing.pageable_bytes_per_s)
    return timing.host_copy_s + size_bytes / rate

"""What it costs that a benchmark empties L2 by overwriting a buffer before each run.

`do_bench` and nvbench do so. The lines that they leave are dirty, so DRAM has to take one for most
of those that the run brings in. A profiler's flush leaves none.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kernelcast.forecaster.power_limit import Paced, Timed
from kernelcast.gpus import Gpu
from kernelcast.launch import CacheState
from kernelcast.power import Activity
from kernelcast.ranges.doubts import doubts_of, summed, time_range
from kernelcast.sass.costs import timing_of
from kernelcast.timing.bounds import dram_bytes_per_cycle
from kernelcast.timing.memory.l2 import capacity_bytes

_FLUSHED_BYTES = 256 << 20
"""As in `do_bench`."""
_MOST_PAYING = 10_000
"""Of a sequence's runs. If so many have not filled L2, the others hardly evict anything."""


def flushes(gpu: Gpu, cache: CacheState) -> list[Activity]:
    """What runs between two timed runs. It gives the card a rest."""
    moved = dict.fromkeys(("l2", "dram"), float(_FLUSHED_BYTES))
    return [Activity(_FLUSHED_BYTES / gpu.dram_bytes_per_s, moved)] * (cache == "cold")


def written_back_bytes(gpu: Gpu, brought_bytes: float) -> float:
    """Of the flush's lines, by the time that so much has come into L2."""
    return min(brought_bytes, capacity_bytes(gpu)) * timing_of(gpu).flush_dirty_share


def after_flush(launch: Paced, dirty_bytes: float, brought_bytes: float, first: float = 1) -> Paced:
    """When DRAM has to take so much more while the launch fills L2. `first` is the share of its
    runs that follow the flush at once."""
    if dirty_bytes <= 0 and not first:
        return launch
    time_share = min(capacity_bytes(launch.top.gpu) / max(brought_bytes, 1), 1)
    return Paced(tuple(_slowed(each, dirty_bytes, time_share, first) for each in launch.runs))


def after_one_flush(launches: Sequence[Paced], runs: Sequence[int]) -> list[Paced]:
    """For a sequence. Its launches have paid for all their writes, though some stay in L2."""
    gpu, counts = launches[0].top.gpu, Counter(runs)
    moved = [each.top.forecast.counts.dram_bytes or 0 for each in launches]
    written = sum(
        n * (launches[k].top.forecast.counts.dram_write_bytes or 0) for k, n in counts.items()
    )
    total = sum(n * moved[k] for k, n in counts.items())
    owed, brought, own = 1 - written / max(total, 1), 0.0, [0.0] * len(launches)
    for number in runs[:_MOST_PAYING]:
        if brought >= capacity_bytes(gpu):
            break
        own[number] -= written_back_bytes(gpu, brought)
        own[number] += written_back_bytes(gpu, brought := brought + moved[number])
    return [
        after_flush(x, owed * own[n] / counts[n], moved[n], (n == runs[0]) / counts[n])
        for n, x in enumerate(launches)
    ]


def _slowed(timed: Timed, dirty_bytes: float, time_share: float, first: float) -> Timed:
    """That spell is a smooth maximum of what DRAM needs and what all else does."""
    old, gpu = timed.forecast, timed.gpu
    hz = gpu.core_mhz * 1e6
    read, written = (
        time_share * (each or 0)
        for each in (old.counts.dram_read_bytes, old.counts.dram_write_bytes)
    )
    before_s, after_s = (
        (read + each) / dram_bytes_per_cycle(gpu, read, each) / hz
        for each in (written, written + dirty_bytes)
    )
    spell_s = time_share * (old.time_s - gpu.launch_s)
    busy_s = min(time_share * old.utilisation["dram"] * old.time_s, spell_s)
    longer_s = math.sqrt(spell_s**2 - busy_s**2 + (busy_s + after_s - before_s) ** 2)
    more_s = longer_s - spell_s + first * timing_of(gpu).flush_launch_s
    time_s = old.time_s + more_s
    ratio = time_s / old.time_s
    utilisation = {name: share / ratio for name, share in old.utilisation.items()}
    utilisation["dram"] = min(utilisation["dram"] + (after_s - before_s) / time_s, 1)
    doubts = summed([(1 / ratio, old.doubts), (1, doubts_of({"flush": more_s / time_s}))])
    forecast = replace(
        old,
        time_s=time_s,
        time_range_s=time_range(time_s, doubts),
        doubts=doubts,
        cycles=old.cycles * ratio,
        utilisation=utilisation,
    )
    events = {**timed.activity.events, "dram": timed.activity.events["dram"] + dirty_bytes}
    return Timed(forecast, replace(timed.activity, time_s=time_s, events=events), gpu)

"""Warps that wait for their own results, with too little else to do meanwhile."""

import math
from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.sass.slices import Slicer
from kernelcast.support.arrays import Array
from kernelcast.timing.sm.state import Stall

_CHAINS = 4
"""The remedy is taken to overlap this many waits, so that each seems as much shorter."""
_LEAST_WAITING = 0.08
_ARITHMETIC = (Unit.FP32, Unit.INT, Unit.IMAD, Unit.FP16, Unit.FP64, Unit.SFU, Unit.TENSOR)


def suspects(subject: Subject) -> Iterator[Suspect]:
    slack, computes = 1 - subject.busy(), np.isin(subject.setting.units, _ARITHMETIC)
    # A stall count holds up the instruction after the one that it belongs to.
    fixed = np.roll(subject.stalled(Stall.DEPENDENCY), -1) * computes
    waits = fixed + subject.stalled(Stall.SHORT_LATENCY) * computes
    if waits.sum() > 3 * _LEAST_WAITING:
        yield Suspect(
            waits,
            f"Warps spend {waits.sum():.0%} of their time waiting for their last result",
            f"Keep {_CHAINS} independent chains: several accumulators that are added at the end, "
            "or several outputs for each thread",
            "medium",
            min(slack, float(waits.sum())),
            lambda: _interleaved(subject, computes),
            symptom=True,
        )
    yield from _loads_in_loops(subject)


def _loads_in_loops(subject: Subject) -> Iterator[Suspect]:
    looped = subject.within(*subject.trace.kernel.flow.loops.values())
    loads = subject.accesses(Space.GLOBAL) & subject.loads & looped
    waits = subject.stalled(Stall.GLOBAL_MEMORY) * looped
    if not loads.any() or waits.sum() <= _LEAST_WAITING:
        return
    busiest = int((subject.totals.executions * loads).argmax())
    loop = subject.loop_around(busiest)
    assert loop is not None
    inside = subject.within(loop)
    chased = busiest in Slicer(subject.trace.kernel).exits(loop, [busiest]).needed
    staged = bool((subject.running("BAR") & looped).any())
    chased |= staged and bool(
        subject.gathers[busiest] and not (loads & inside & ~subject.gathers).any()
    )
    if (times := overlap(subject, loads & inside, by_trips=not chased)) < 2:
        return
    yield Suspect(
        waits,
        f"Warps spend {waits.sum():.0%} of their time waiting for loads{subject.array(busiest)} "
        "that the same iteration started",
        f"Each load's address comes from the last one, so let a thread follow {times} searches or "
        "chains side by side"
        if chased
        else _ahead(subject, inside)
        if staged
        else _unrolled(subject, loads & inside, inside, times),
        "low" if (loads & subject.gathers).any() else "medium",
        1 - subject.busy(),
        lambda: _prefetched(subject, times),
        symptom=True,
    )


def overlap(subject: Subject, loads: Array, by_trips: bool = True) -> int:
    """How many iterations' loads to have in flight, as a power of two: enough that a warp waits
    no longer than its simulated work takes, if the loop is so long and registers are left."""
    totals, binary, limits = subject.totals, subject.trace.kernel.binary, subject.setting.gpu.limits
    assert limits is not None
    waiting = float(subject.stalled(Stall.GLOBAL_MEMORY).sum())
    wanted = max(waiting / max(1 - waiting, 1e-3), 2)
    threads = subject.setting.resident_blocks * subject.trace.launch.warps_per_block * 32
    # Half the warps with twice the registers keep as much in flight.
    most = min(2 * limits.registers_per_sm // threads, limits.registers_per_thread)
    room = 1 + max(most - binary.registers, 0) / np.maximum(subject.lane_bytes // 4, 1)[loads].sum()
    trips = totals.executions[loads].max() / subject.warps if by_trips else math.inf
    return int(
        2 ** min(math.ceil(math.log2(wanted)), math.floor(math.log2(max(min(room, trips), 1))))
    )


def _ahead(subject: Subject, inside: Array) -> str:
    copies = (subject.running("LDGSTS") & inside).any()
    by_hand = "Load the next tile into registers"
    return subject.say(
        "Add a stage, so that cp.async fetches one more tile ahead"
        if copies
        else (
            f"{by_hand}{', or with cp.async,' * (subject.trace.kernel.sm >= 80)} before "
            "computing on this one"
        ),
        triton="Raise num_stages"
        + ", and give it to tl.range for a loop with no tl.dot" * (not copies),
        numba=f"{by_hand} before computing on this one",
    )


def _unrolled(subject: Subject, loads: Array, inside: Array, times: int) -> str:
    further = " further" * bool(np.count_nonzero(loads) > len(subject.by_line(loads * 1.0)) + 2)
    stores = subject.accesses(Space.GLOBAL) & ~subject.loads & inside
    stores &= ~np.isin(subject.regions, subject.regions[loads])
    in_cuda = f"unroll the loop{further} with all loads before their uses"
    in_cuda += ", and mark the pointers __restrict__" * bool(stores.any() and subject.may_alias)
    return f"Have {times} times the loads in flight: " + subject.say(
        in_cuda,
        triton="load a larger block in each step, or pass num_stages or loop_unroll_factor to "
        "tl.range",
        numba=f"take {times} steps in each iteration, with all loads before their uses",
    )


def _interleaved(subject: Subject, computes: Array) -> Trial:
    changes = {}
    for index in np.flatnonzero(computes & (subject.totals.executions > 0)).tolist():
        if (control := subject.code[index].control).stall > 1:
            control = control._replace(stall=-(-control.stall // _CHAINS), yields=False)
            changes[index] = subject.code[index]._replace(control=control)
    timing = subject.setting.timing
    return subject.trial.with_code(changes).with_timing(
        fp64_latency_cycles=timing.fp64_latency_cycles / _CHAINS,
        sfu_latency_cycles=timing.sfu_latency_cycles / _CHAINS,
    )


def _prefetched(subject: Subject, times: int) -> Trial:
    """Each wait seems so many times shorter."""
    timing, trial = subject.setting.timing, subject.trial
    return trial.with_traffic(
        hit_latency_cycles=trial.traffic.hit_latency_cycles / times
    ).with_timing(
        l1_latency_cycles=timing.l1_latency_cycles / times,
        dram_latency_cycles=timing.dram_latency_cycles / times,
        dram_queue_cycles=timing.dram_queue_cycles / times,
    )

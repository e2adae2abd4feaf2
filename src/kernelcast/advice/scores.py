"""The four bottleneck scores of Zhou et al. (ICS 2017), from a trace, and what they say."""

import numpy as np

from kernelcast.advice.records import BottleneckScores, Reading
from kernelcast.advice.subject import Subject
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.sass.opcodes import FLOATING, Space, Unit
from kernelcast.support.arrays import Array
from kernelcast.timing.baselines.dag import latencies, warp_path_cycles

_GLOBAL_WIDTH_BYTES = 16
_BANK_BYTES = 4
_SLIGHT = 0.05
_UNITS = {
    Unit.INT: "integer",
    Unit.IMAD: "integer multiply",
    Unit.SFU: "special function",
    Unit.LSU: "load/store",
    **{unit: unit.name for unit in (Unit.FP32, Unit.FP16, Unit.FP64)},
}


def bottleneck_scores(subject: Subject) -> tuple[BottleneckScores, tuple[Reading, ...]]:
    setting, totals, launch = subject.setting, subject.totals, subject.trace.launch
    runs, size = totals.executions, subject.lane_bytes
    costs = np.ceil(setting.pipe_cycles * SCHEDULERS - 1e-9)
    by_unit = np.bincount(setting.units, runs * costs)
    issuing = by_unit.sum() / (launch.blocks * launch.warps_per_block)
    path = warp_path_cycles(setting, costs, latencies(setting, subject.trial.traffic))
    interleave = max(setting.resident_blocks * launch.warps_per_block / SCHEDULERS, 1)

    lanes = totals.threads / np.maximum(32 * runs, 1e-9)
    moved = totals.threads * size
    coalesced = np.minimum(moved / np.maximum(32 * totals.sectors, 1e-9), 1)
    conflict_free = np.minimum(
        runs * np.maximum(size // 4, 1) / np.maximum(totals.wavefronts, 1e-9), 1
    )
    is_global, is_shared = subject.accesses(Space.GLOBAL), subject.accesses(Space.SHARED)
    width = np.minimum(size / np.where(is_global, _GLOBAL_WIDTH_BYTES, _BANK_BYTES), 1)
    efficiency = np.where(is_global, coalesced, conflict_free) * width * lanes

    def score(achieved: Array, chosen: Array) -> float | None:
        weight = runs[chosen].sum()
        return max(float(1 - achieved[chosen] @ runs[chosen] / weight), 0.0) if weight else None

    scores = BottleneckScores(
        ilp=float(1 - by_unit.max() / by_unit.sum()),
        compute=score(lanes, setting.units <= Unit.TENSOR),
        memory=score(efficiency, is_global | is_shared),
        memory_global=score(efficiency, is_global),
        memory_shared=score(efficiency, is_shared),
        pipeline=max(float((path - issuing) / (issuing * interleave)), 0.0),
    )

    def wasted(used: Array, amounts: Array) -> float:
        return float((1 - used) @ amounts / max(amounts.sum(), 1e-9))

    accesses = is_global | is_shared
    losses = {
        "lanes": score(lanes, accesses),
        "width": score(width, accesses),
        "sectors": wasted(coalesced, totals.sectors * is_global),
        "banks": wasted(conflict_free, totals.wavefronts * is_shared),
    }
    return scores, (
        _ilp(scores.ilp, by_unit),
        _compute(scores.compute),
        _memory(subject, scores.memory, max(losses, key=lambda cause: losses[cause] or 0)),
        _pipeline(scores.pipeline, interleave),
    )


def _reading(name: str, value: float, measures: str, lever: str) -> Reading:
    return Reading(name, value, measures, lever if value >= _SLIGHT else "There is little to gain.")


def _ilp(value: float, by_unit: Array) -> Reading:
    order = [Unit(n) for n in np.argsort(-np.r_[by_unit, 0])[:2]]
    first, second = (_UNITS.get(unit, unit.name.lower()) for unit in order)
    measures = f"The share of issue cycles that do not go to the busiest unit, {first}."
    if order[0] not in FLOATING and order[1] in FLOATING:
        return Reading(
            "ilp", value, measures, f"Fewer {first} instructions would raise it, and still help."
        )
    return _reading("ilp", value, measures, f"Fewer {second} instructions would lower it most.")


def _compute(value: float | None) -> Reading:
    if value is None:
        return Reading("compute", None, "The kernel does no arithmetic.", "")
    return _reading(
        "compute",
        value,
        "The share of lanes that are idle in arithmetic.",
        "Full warps, whose lanes take the same branches, would lower it.",
    )


def _memory(subject: Subject, value: float | None, cause: str) -> Reading:
    if value is None:
        return Reading("memory", None, "The kernel has no plain loads or stores.", "")
    wider = subject.say(
        "vector types such as float4",
        triton="more aligned elements for each thread",
        numba="wider elements",
    )
    levers = {
        "lanes": "Most is lost to idle lanes, so full warps would lower it.",
        "width": f"Most is lost to narrow accesses, so {wider} would lower it.",
        "sectors": "Most is lost to scattered lanes, so neighbouring addresses would lower it.",
        "banks": "Most is lost to bank conflicts, so another shared layout would lower it.",
    }
    measures = "How far loads and stores fall short of the most that one can move."
    return _reading("memory", value, measures, levers[cause])


def _pipeline(value: float, interleave: float) -> Reading:
    return _reading(
        "pipeline",
        value,
        f"A warp's latencies over the work of its scheduler's warps ({interleave:.2g}), "
        f"which {'is too little to hide' if value > 1 else 'can hide'} them.",
        "More resident warps, or independent work in each, would lower it.",
    )

"""The figures of a base that must change with those that a file gives over it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from kernelcast.gpus.adjust import dram_cycles_at
from kernelcast.gpus.gpu import Origin
from kernelcast.gpus.reader import GpuFile
from kernelcast.gpus.schema import Value

FOLLOWS = "the base's, moved with"
"""How the origin of such a figure begins."""

_READ, _MIXED, _PEAK = "dram_bytes_per_s", "dram_mixed_bytes_per_s", "dram_peak_bytes_per_s"
_FP16, _FP16_FP32 = "rates.tensor_fp16", "rates.tensor_fp16_fp32"
_LEADERS = {
    _READ: (_MIXED, _PEAK, "mem_mhz"),
    _MIXED: (_READ, _PEAK, "mem_mhz"),
    _PEAK: (_READ, _MIXED, "mem_mhz"),
    "boost_mhz": ("core_mhz",),
    "core_mhz": ("boost_mhz",),
    _FP16_FP32: (_FP16,),
    "rates.tensor_int8": (_FP16,),
    "rates.tensor_tf32": (_FP16_FP32, _FP16),
    "rates.tensor_fp8": (_FP16_FP32, _FP16),
    "rates.tensor_fp64": ("rates.fp64",),
}
"""A figure keeps its ratio to the first of these that the file gives."""

_OF_AN_ARCHITECTURE = "rates.", "limits.", "libraries."

_Values = Mapping[str, Any]
_Follower = tuple[str, Value, str]
"""A key, its new value, and the key that it follows."""


def following(base: GpuFile, given: _Values) -> GpuFile:
    """`base`, with each figure that depends on one of `given` moved along with it."""
    values, origins = dict(base.values), dict(base.origins)
    for rule in (_in_proportion, _with_the_clock, _with_shared_memory):
        for name, value, leader in list(rule(base.values, given, {**values, **given})):
            if name not in given and value != values[name]:
                values[name] = value
                origins[name] = Origin("assumed", f"{FOLLOWS} {leader}")
    return replace(base, values=values, origins=origins)


def on_architecture(base: GpuFile, old: GpuFile, new: GpuFile) -> GpuFile:
    """`base`, which is of the architecture `old`, with what `new` changes of such figures."""
    changed = {
        name
        for name in (*old.values, *new.values)
        if name.startswith(_OF_AN_ARCHITECTURE) and old.values.get(name) != new.values.get(name)
    }

    def merged(kept: _Values, taken: _Values) -> dict[str, Any]:
        return {name: v for name, v in kept.items() if name not in changed} | {
            name: v for name, v in taken.items() if name in changed
        }

    values, origins = merged(base.values, new.values), merged(base.origins, new.origins)
    return replace(base, values=values, origins=origins)


def libraries_alone(architecture: GpuFile) -> GpuFile:
    """For a file with no base: the libraries run the same kernels on all of an architecture."""
    values = {k: v for k, v in architecture.values.items() if k.startswith("libraries.")}
    return replace(
        architecture, values=values, origins={k: architecture.origins[k] for k in values}
    )


def _in_proportion(base: _Values, given: _Values, now: _Values) -> Iterator[_Follower]:
    for name, leaders in _LEADERS.items():
        leader = next((each for each in leaders if each in given and each in base), None)
        if leader and name in base:
            value = base[name] * (given[leader] / base[leader])
            yield name, min(value, given.get(_PEAK, value)) if name == _READ else value, leader


def _with_the_clock(base: _Values, given: _Values, now: _Values) -> Iterator[_Follower]:
    names = [f"timing.{field}_cycles" for field in ("l2_latency", "dram_latency", "dram_queue")]
    if {"core_mhz", *names} <= base.keys() and now["core_mhz"] != base["core_mhz"]:
        l2, latency, queue = (base[name] for name in names)
        far = base.get("timing.l2_far_latency_cycles")
        moved = dram_cycles_at(now["core_mhz"] / base["core_mhz"], l2, far, latency, queue)
        for name, cycles in zip(names[1:], moved, strict=True):
            yield name, cycles, "core_mhz"


def _with_shared_memory(base: _Values, given: _Values, now: _Values) -> Iterator[_Follower]:
    if (leader := "limits.shared_per_sm_bytes") in given and leader in base:
        most = given[leader]
        per_block = max(most - now["limits.shared_reserved_bytes"], 1)
        yield "limits.shared_per_block_bytes", per_block, leader
        smaller = [kib for kib in base["limits.shared_carveouts_kib"] if kib * 1024 < most]
        yield "limits.shared_carveouts_kib", (*smaller, -(-most // 1024)), leader

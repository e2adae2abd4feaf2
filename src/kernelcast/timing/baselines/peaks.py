"""The time that each component of a card needs for given counts, if it runs at its peak."""

from dataclasses import replace

from kernelcast.counts import Counts
from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.timing.bounds import dram_bytes_per_cycle

SECTOR_BYTES = 32
WAVEFRONT_BYTES = 128
ARITHMETIC: tuple[Limiter, ...] = ("fp32", "fp64", "fp16", "int", "sfu")
_RATES = {
    "fp32": "fp32",
    "fp64": "fp64",
    "fp16": "fp16",
    "int": "int32",
    "sfu": "sfu",
    "tensor": "tensor_fp16_fp32",
    "shared": "shared_bytes",
}
_SHARE_OF_FP32 = {"fp64": 1 / 16, "fp16": 1, "int": 1, "sfu": 1 / 4, "tensor": 1, "shared": 2}
"""What stands in for a rate that a card's file lacks."""
_PER_WARP = ("warp", *ARITHMETIC, "tensor", "load_store")


def warp_threads(gpu: Gpu) -> int:
    """AMD's GCN and CDNA cards (gfx6 to gfx9) run wavefronts of 64 threads; all others 32."""
    return 64 if gpu.arch.lower().startswith(("gfx6", "gfx7", "gfx8", "gfx9")) else 32


def rewarped(counts: Counts, threads: int, gpu: Gpu) -> Counts:
    """Counts taken with warps of `threads` threads, as they would be on `gpu`."""
    ratio = threads / warp_threads(gpu)
    if ratio == 1:
        return counts
    known = {name: getattr(counts, name) for name in (f"{u}_instructions" for u in _PER_WARP)}
    return replace(counts, **{name: round(n * ratio) for name, n in known.items() if n is not None})


def peak_per_s(component: Limiter, gpu: Gpu) -> float:
    """Thread operations of an arithmetic unit, or bytes of shared memory, on the whole card."""
    per_cycle: float | None = getattr(gpu.rates, _RATES[component])
    return (per_cycle or _SHARE_OF_FP32[component] * gpu.rates.fp32) * gpu.sms * gpu.core_mhz * 1e6


def guessed_rates(used: dict[Limiter, float], gpu: Gpu) -> list[str]:
    """An assumption for each component in use whose rate the card's file lacks."""
    return [
        f"{gpu.id} has no rates.{key}; it is taken as {_SHARE_OF_FP32[name]:g} times rates.fp32"
        for name, time_s in used.items()
        if time_s and (key := _RATES.get(name)) and getattr(gpu.rates, key) is None
    ]


def known_sum(*counts: int | None) -> int | None:
    """The sum of those that are known, or None if none is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def dram_bytes(counts: Counts) -> int | None:
    if counts.dram_bytes is not None:
        return counts.dram_bytes
    return known_sum(counts.dram_read_bytes, counts.dram_write_bytes)


def thread_operations(unit: Limiter, counts: Counts) -> int | None:
    """What the threads ask of an arithmetic unit, with a multiply-add as one."""
    return known_sum(getattr(counts, f"{unit}_ops", None), getattr(counts, f"{unit}_fmas", None))


def lanes(unit: Limiter, counts: Counts, gpu: Gpu) -> int | None:
    """The operations that a unit is held for: idle lanes of a warp take as long as busy ones."""
    instructions: int | None = getattr(counts, f"{unit}_instructions")
    operations = thread_operations(unit, counts)
    if instructions is None:
        return operations
    packing = 2 if unit == "fp16" else 1
    return max(operations or 0, instructions * warp_threads(gpu) * packing)


def arithmetic_s(counts: Counts, gpu: Gpu) -> dict[Limiter, float]:
    """By unit, without those whose counts are unknown."""
    held = {unit: lanes(unit, counts, gpu) for unit in ARITHMETIC}
    held["tensor"] = counts.tensor_fmas
    return {unit: n / peak_per_s(unit, gpu) for unit, n in held.items() if n is not None}


def load_store_s(counts: Counts, gpu: Gpu) -> float | None:
    """Each lane of a load or store moves a word, at the rate of shared memory."""
    if counts.load_store_instructions is None:
        return None
    return 4 * warp_threads(gpu) * counts.load_store_instructions / peak_per_s("shared", gpu)


def other_s(counts: Counts, gpu: Gpu) -> float | None:
    """Instructions of no counted class, such as branches and moves, at the integer rate."""
    if counts.warp_instructions is None:
        return None
    width = warp_threads(gpu)
    counted = sum((lanes(u, counts, gpu) or 0) / (2 if u == "fp16" else 1) for u in ARITHMETIC)
    counted += width * (known_sum(counts.tensor_instructions, counts.load_store_instructions) or 0)
    return max(0.0, width * counts.warp_instructions - counted) / peak_per_s("int", gpu)


def memory_s(counts: Counts, gpu: Gpu) -> dict[Limiter, float]:
    """By level, without those whose traffic or bandwidth is unknown."""
    times: dict[Limiter, float] = {}
    cycles_per_s, pipe = gpu.core_mhz * 1e6, peak_per_s("shared", gpu)
    wavefronts = known_sum(counts.shared_load_wavefronts, counts.shared_store_wavefronts)
    if wavefronts is not None:
        times["shared"] = wavefronts * WAVEFRONT_BYTES / pipe
    sectors = counts.global_load_sectors, counts.global_store_sectors, counts.local_sectors
    if (asked := known_sum(*sectors)) is not None:
        times["l1"] = asked * SECTOR_BYTES / pipe
    if counts.l2_bytes is not None and gpu.timing:
        times["l2"] = counts.l2_bytes / (gpu.timing.l2_bytes_per_cycle * gpu.sms * cycles_per_s)
    if (moved := dram_bytes(counts)) is not None:
        written = min(moved, counts.dram_write_bytes or 0)
        times["dram"] = moved / (dram_bytes_per_cycle(gpu, moved - written, written) * cycles_per_s)
    return times

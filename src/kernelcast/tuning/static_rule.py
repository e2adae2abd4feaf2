"""The static pruning of Lim, Norris and Malony (ICPP 2017), from one build."""

from collections.abc import Iterable

from kernelcast.forecast import Forecast
from kernelcast.gpus import Gpu, occupancy

_INTENSE = 4
"""Above this many arithmetic instructions for each access, large blocks are kept."""


def kept_block_sizes(sizes: Iterable[int], sample: Forecast, gpu: Gpu) -> tuple[set[int], str]:
    """Of the sizes that give most occupancy, the half that suits the instruction mix, and why."""
    warps = {
        size: occupancy(gpu, size, sample.registers, sample.shared_bytes).warps_per_sm
        for size in set(sizes)
    }
    fullest = sorted(size for size in warps if warps[size] == max(warps.values()))
    counts = sample.counts
    units = counts.fp32_instructions, counts.fp64_instructions, counts.fp16_instructions
    intensity = sum(filter(None, units)) / (counts.load_store_instructions or 1)
    half = -(-len(fullest) // 2)
    kept = fullest[-half:] if intensity > _INTENSE else fullest[:half]
    return set(kept), (
        f"pruned: with {sample.registers} registers and {intensity:.2g} arithmetic instructions "
        f"for each access, only blocks of {', '.join(map(str, kept))} threads are kept"
    )

"""The instruction-mix estimate of Lim, Norris and Malony (ICPP 2017).

The cost is the sum over instruction classes of count × cycles per instruction. No class overlaps
another, and memory has no bandwidth, so it ranks variants of one kernel better than it times them.
"""

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu
from kernelcast.timing.baselines.peaks import guessed_rates
from kernelcast.timing.baselines.roofline import (
    TENSOR_TYPE,
    CountEstimate,
    instruction_classes_s,
    unclassified,
)


def instruction_mix(counts: Counts, gpu: Gpu) -> CountEstimate:
    """The limiter is the class that takes longest."""
    classes = instruction_classes_s(counts, gpu)
    if not classes:
        raise KernelcastError(
            "the instruction mix needs warp_instructions or a count by class such as "
            "fp32_instructions, and none is known; collect the instruction counters"
        )
    assumptions = (
        "the instruction mix prices every load and store as a hit, and ignores DRAM bandwidth",
        *guessed_rates(classes, gpu),
        *unclassified(counts),
        *([TENSOR_TYPE] if classes.get("tensor") else []),
    )
    return CountEstimate(sum(classes.values()), max(classes, key=classes.__getitem__), assumptions)

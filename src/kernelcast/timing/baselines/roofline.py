"""The quantitative roofline of Konstantinidis and Cotronis (PDP 2016, JPDC 2017).

They lower the compute roof by two efficiencies: the share of multiply-adds, and the share of
instructions that are not the kernel's arithmetic. Multiplied out, that is the sum over classes of
instructions / rate, which is the form used here. They price one arithmetic type; here each has
its own rate, and the tensor cores are a roof of their own.
"""

from dataclasses import dataclass

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.timing.baselines import peaks

TENSOR_TYPE = "tensor work is priced as dense FP16 with FP32 accumulation"


@dataclass(frozen=True)
class CountEstimate:
    """What a model makes of counts alone."""

    time_s: float
    """Without the cost of the launch."""
    limiter: Limiter
    assumptions: tuple[str, ...]


def roofline(counts: Counts, gpu: Gpu) -> CountEstimate:
    """The longest of the times for instructions, tensor work and DRAM traffic.

    Instruction counts are of `gpu`'s own warps; `peaks.rewarped` converts those of another card.
    """
    if not (roofs := roofs_s(counts, gpu)):
        raise KernelcastError(
            "the roofline needs dram_bytes, warp_instructions or a count of operations such as "
            "fp32_fmas, and none is known; collect the memory and instruction counters"
        )
    assumptions = peaks.guessed_rates(instruction_classes_s(counts, gpu), gpu)
    if "dram" not in roofs:
        assumptions.append("dram_bytes is not known, so the memory roof is left out")
    if roofs.keys() - {"dram", "tensor"}:
        assumptions += unclassified(counts)
    else:
        assumptions.append("no instruction counts are known, so their roof is left out")
    assumptions += [TENSOR_TYPE] if roofs.get("tensor") else []
    limiter = max(roofs, key=roofs.__getitem__)
    return CountEstimate(roofs[limiter], limiter, tuple(assumptions))


def roofs_s(counts: Counts, gpu: Gpu) -> dict[Limiter, float]:
    """The time under each known roof. That of the instructions is named for its longest class."""
    classes = instruction_classes_s(counts, gpu)
    roofs: dict[Limiter, float] = {}
    if (dram_s := peaks.memory_s(counts, gpu).get("dram")) is not None:
        roofs["dram"] = dram_s
    if (tensor_s := classes.pop("tensor", None)) is not None:
        roofs["tensor"] = tensor_s
    if classes:
        roofs[max(classes, key=classes.__getitem__)] = sum(classes.values())
    return roofs


def instruction_classes_s(counts: Counts, gpu: Gpu) -> dict[Limiter, float]:
    """The time of each known class. `issue` stands for the instructions of no other class."""
    classes = peaks.arithmetic_s(counts, gpu)
    if (load_store_s := peaks.load_store_s(counts, gpu)) is not None:
        memory = peaks.memory_s(counts, gpu)
        classes["shared" if memory.get("shared", 0) > memory.get("l1", 0) else "l1"] = load_store_s
    if (other_s := peaks.other_s(counts, gpu)) is not None:
        classes["issue"] = other_s
    return classes


def unclassified(counts: Counts) -> list[str]:
    """What has to be assumed where the instructions are known only in part."""
    if counts.warp_instructions is None:
        return ["warp_instructions is not known, so only the counted classes take time"]
    if counts.flops is None and counts.fp32_instructions is None:
        return ["the instructions' types are not known, so all are priced as integer additions"]
    if counts.tensor_instructions and counts.tensor_fmas is None:
        return ["tensor_fmas is not known, so the tensor roof is left out"]
    return []

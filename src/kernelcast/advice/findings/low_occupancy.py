"""Too few resident warps to hide latency."""

from collections.abc import Iterator
from dataclasses import replace

from kernelcast.advice.records import Confidence
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.gpus import Occupancy, occupancy
from kernelcast.timing.sm.state import Stall

_SPARE_REGISTERS = 0.25
"""The share of its registers that a kernel can often give up without much spilling."""
_GOOD_BLOCK = 256


def suspects(subject: Subject) -> Iterator[Suspect]:
    setting, launch, binary = subject.setting, subject.trace.launch, subject.trace.kernel.binary
    gpu, now, shared = setting.gpu, setting.occupancy, subject.forecast.shared_bytes
    if gpu.limits is None or setting.blocks_on_busiest_sm <= now.blocks_per_sm:
        return
    threads = launch.threads_per_block
    confidence: Confidence = "medium"
    if now.limited_by == "registers":
        fewest = round(binary.registers * (1 - _SPARE_REGISTERS))
        trial = subject.trial.with_resources(registers=fewest)
        blocks, confidence = trial.setting.occupancy.blocks_per_sm, "low"
        cause = f"{binary.registers} registers a thread"
        verb = "Change the kernel's bounds to" if binary.max_threads else "Add"
        remedy = subject.say(
            f"{verb} __launch_bounds__({threads}, {blocks})",
            triton=f"Use smaller blocks of values, or pass maxnreg={fewest}",
            numba=f"Pass max_registers={fewest} to cuda.jit",
        )
        remedy += ", and check that nothing spills"
    elif now.limited_by == "shared":
        blocks = occupancy(gpu, threads, binary.registers, 0, binary.barriers).blocks_per_sm
        if (
            subject.totals.wavefronts[subject.running("LDS", "LDSM")].sum()
            > 4 * launch.blocks * shared / 128
        ):
            # The memory is a tile that is read again and again, so only a step is in reach.
            blocks, confidence = min(blocks, now.blocks_per_sm + 1), "low"
        limits, unit = gpu.limits, gpu.limits.shared_granularity_bytes
        most = limits.shared_per_sm_bytes // blocks // unit * unit - limits.shared_reserved_bytes
        trial = subject.trial.with_resources(shared_bytes=max(most, 0))
        cause = f"{shared:,} bytes of shared memory a block"
        remedy = f"Use at most {most:,} bytes a block, so that {blocks} blocks fit"
        remedy += subject.say("", triton=": lower num_stages or the block sizes", numba="")
    elif now.limited_by == "blocks":
        trial, cause = _larger_blocks(subject), f"blocks of only {threads} threads"
        remedy = f"Use blocks of 128 or {_GOOD_BLOCK} threads"
        in_triton = "Give each program more elements, with num_warps=4 or 8"
        remedy = subject.say(remedy, triton=in_triton, numba=remedy)
        confidence = "medium" if shared else "high"
    else:
        return
    if trial.setting.occupancy.warps_per_sm <= now.warps_per_sm:
        return
    waits = Stall.GLOBAL_MEMORY, Stall.SHARED_MEMORY, Stall.SHORT_LATENCY, Stall.DEPENDENCY
    yield Suspect(
        subject.stalled(*waits),
        f"An SM holds {now.warps_per_sm} of {gpu.limits.warps_per_sm} warps, because of {cause}; "
        "they wait longest here",
        remedy,
        confidence,
        1 - subject.busy(*(name for name in subject.forecast.utilisation if name != "launch")),
        lambda: trial,
        symptom=confidence == "low",
    )


def _larger_blocks(subject: Subject) -> Trial:
    """Several small blocks stand for a large one, and share the cost of its dispatch."""
    setting, launch = subject.setting, subject.trace.launch
    joined = max(_GOOD_BLOCK // (32 * launch.warps_per_block), 1)
    registers, shared = subject.forecast.registers, subject.forecast.shared_bytes
    large = occupancy(setting.gpu, joined * 32 * launch.warps_per_block, registers, joined * shared)
    resident = Occupancy(large.blocks_per_sm * joined, large.warps_per_sm, large.limited_by)
    assert setting.gpu.limits is not None
    limits = replace(setting.gpu.limits, shared_reserved_bytes=0, shared_granularity_bytes=1)
    trial = subject.trial.with_setting(gpu=replace(setting.gpu, limits=limits), occupancy=resident)
    return trial.with_timing(block_dispatch_cycles=setting.timing.block_dispatch_cycles / joined)

"""One launch that does the work of several, for the model of streams to time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelcast.advice.workloads.dataflow import tensors_of
from kernelcast.forecast import Forecast
from kernelcast.forecaster.edits import Kernel
from kernelcast.forecaster.operators import StandIn
from kernelcast.launch_files import Operand
from kernelcast.operators.plans import Plan
from kernelcast.operators.streams import Stream, plain_stream
from kernelcast.operators.tensors import SECTOR_BYTES, all_bytes, count, touched_bytes
from kernelcast.sass import opcodes

_COOPERATING = opcodes.ATOMICS | opcodes.ASYNCHRONOUS | opcodes.WARP_MMA | {"BAR", "SHFL", "LDS"}
_MOST_MOVED = 1.2
"""How many times its tensors' bytes a streaming kernel may ask for."""
_STREAMING = "dram", "l2", "l1", "latency", "launch"
_MOST_INSTRUCTIONS = 100
"""For each element."""


def is_streaming(kernel: Kernel, forecast: Forecast) -> bool:
    """Whether each thread works alone, does little, and touches bytes that no other does."""
    trace, counts = kernel.step.trace.trace, forecast.counts
    executed = zip(trace.kernel.code, trace.totals.executions, strict=True)
    if trace.guessed_data or any(x.op.opcode in _COOPERATING for x, runs in executed if runs):
        return False
    reads, writes = tensors_of(kernel)
    if not writes or forecast.limiter not in _STREAMING:
        return False
    asked = zip(
        (counts.global_load_sectors, counts.global_store_sectors), (reads, writes), strict=True
    )
    elements, warps = max(map(count, writes)), trace.launch.blocks * trace.launch.warps_per_block
    return 32 * (counts.warp_instructions or 0) <= _MOST_INSTRUCTIONS * elements and all(
        # Each warp may load the same small tensors.
        SECTOR_BYTES * (sectors or 0)
        <= _MOST_MOVED * all_bytes(own) + SECTOR_BYTES * warps * sum(count(x) <= 32 for x in own)
        for sectors, own in asked
    )


def kernels_as_one(
    forecasts: Sequence[Forecast],
    reads: Sequence[Operand],
    writes: Sequence[Operand],
    host_s: float,
) -> StandIn:
    """Of streaming kernels, with their arithmetic."""
    stream = plain_stream(bytes_of(reads), bytes_of(writes))
    sums = (
        sum(each.counts.fp32_ops or 0 for each in forecasts)
        + sum(each.counts.fp32_fmas or 0 for each in forecasts),
        sum(each.counts.fp64_instructions or 0 for each in forecasts),
        sum(each.counts.sfu_ops or 0 for each in forecasts),
    )
    stream = replace(
        stream,
        instructions=sums[0] / stream.elements,
        arithmetic="f64" if sums[1] else "f32",
        is_special=bool(sums[2]),
    )
    return stand_in([stream], reads, writes, host_s)


def stand_in(
    streams: Iterable[Stream], reads: Sequence[Operand], writes: Sequence[Operand], host_s: float
) -> StandIn:
    plan = Plan("merged", tuple(streams))
    tensors = tuple(reads), tuple(writes)
    return StandIn("merged", "merged", 1, *tensors, kind="elementwise", plan=plan, host_s=host_s)


def bytes_of(operands: Iterable[Operand]) -> int:
    return sum(map(touched_bytes, operands))

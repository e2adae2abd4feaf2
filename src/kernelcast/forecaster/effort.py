"""How much work a call is, in rough nanoseconds that name no card.

The step is chosen by these. Forecasts would choose another on each card, and at each clock.
"""

import math

from kernelcast.counts import Counts
from kernelcast.forecast import SequenceCopy
from kernelcast.operators.attention import Attention
from kernelcast.operators.convolutions import Convolution
from kernelcast.operators.gemm import Product
from kernelcast.operators.plans import Plan, Task
from kernelcast.operators.products import Steps
from kernelcast.operators.streams import Stream

CALL_NS = 10_000
"""Of any call, however little it does."""
_BYTES_PER_NS, _HOST_BYTES_PER_NS = 1500, 12
_WARP_INSTRUCTIONS_PER_NS, _PLAIN_FMAS_PER_NS, _TENSOR_FMAS_PER_NS = 500, 15_000, 120_000
_SECTOR_BYTES = 32


def kernel_ns(counts: Counts) -> int:
    sectors = (counts.global_load_sectors or 0) + (counts.global_store_sectors or 0)
    return CALL_NS + max(
        sectors * _SECTOR_BYTES // _BYTES_PER_NS,
        (counts.warp_instructions or 0) // _WARP_INSTRUCTIONS_PER_NS,
        (counts.tensor_fmas or 0) // _TENSOR_FMAS_PER_NS,
    )


def operator_ns(plan: Plan, touched_bytes: int) -> int:
    return CALL_NS + max(touched_bytes // _BYTES_PER_NS, sum(map(_task_ns, plan.tasks)))


def copy_ns(copy: SequenceCopy) -> int:
    crosses = copy.kind in ("to_device", "to_host")
    return CALL_NS + copy.bytes // (_HOST_BYTES_PER_NS if crosses else _BYTES_PER_NS)


def _task_ns(task: Task) -> int:
    match task:
        case Stream():
            return int(task.read_bytes + task.write_bytes) // _BYTES_PER_NS
        case Steps():
            return task.count * (CALL_NS + _task_ns(task.product))
        case Product():
            fmas = task.batch * task.m * task.n * task.k
        case Convolution():
            places = math.prod((task.images, *task.output_sides, *task.window))
            fmas = places * task.filters * task.channels // task.groups
        case Attention():
            fmas = task.batch * task.heads * task.queries * task.keys * task.widths
    is_plain = task.arithmetic in ("f32", "f64")
    return fmas // (_PLAIN_FMAS_PER_NS if is_plain else _TENSOR_FMAS_PER_NS)

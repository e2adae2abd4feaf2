"""A trace as a worker sends it: without the code and the data, which the receiver has."""

from typing import Any, NamedTuple

from kernelcast.binding.arguments import Allocation, bind, in_order
from kernelcast.forecast import Occupancy
from kernelcast.forecaster.stages import with_required_cluster
from kernelcast.gpus import Gpu
from kernelcast.launch import Launch
from kernelcast.sass.kernel import Kernel
from kernelcast.timing.setting import Setting
from kernelcast.trace import Trace
from kernelcast.trace.tracer import COUNTER_BYTES


class SentTrace(NamedTuple):
    fields: dict[str, Any]
    allocations: dict[int, Allocation]
    """By region, those that the tracer adds or may have filled."""
    occupancy: Occupancy


def sent(setting: Setting) -> SentTrace:
    """Of a launch that found nothing left by earlier ones."""
    fields = dict(vars(setting.trace))
    del fields["kernel"], fields["launch"]
    every = fields.pop("allocations")
    added = (0, len(every) - 1)
    own = {n: x for n, x in enumerate(every) if n in added or x.size_bytes <= COUNTER_BYTES}
    return SentTrace(fields, own, setting.occupancy)


def received(trace: SentTrace, kernel: Kernel, launch: Launch, gpu: Gpu) -> Setting:
    launch = in_order(kernel.binary, with_required_cluster(kernel.binary, launch))
    regions = dict(enumerate(bind(kernel.binary, launch).allocations, 1)) | trace.allocations
    allocations = tuple(regions[n] for n in range(len(regions)))
    return Setting(Trace(kernel, launch, allocations, **trace.fields), gpu, trace.occupancy)

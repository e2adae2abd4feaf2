"""Findings about a whole workload. A kind's module has `changes(run)`, which yields what to try."""

from kernelcast.advice.records import Finding
from kernelcast.advice.workloads import fusable, gemm_shape, needless_copy, small_launches
from kernelcast.advice.workloads.run import Run
from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import Gpu

_CHANGES = {
    "small_launches": small_launches.changes,
    "fusable": fusable.changes,
    "needless_copy": needless_copy.changes,
    "gemm_shape": gemm_shape.changes,
}
KINDS: tuple[str, ...] = tuple(_CHANGES)


def workload_findings(forecaster: Forecaster, gpu: Gpu, total: SequenceForecast) -> list[Finding]:
    """`total` is the forecast on `gpu`. Savings are of its script's step, if it has one."""
    run = Run(forecaster, gpu, total)
    tried = (run.tried(kind, each) for kind, changes in _CHANGES.items() for each in changes(run))
    return [finding for finding in tried if finding]

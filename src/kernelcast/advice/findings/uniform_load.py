"""Loads whose lanes all ask for one value, and that still take their turn in the pipe."""

from collections.abc import Iterator

from kernelcast.advice.findings.reload import rereads_rows
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import most_of
from kernelcast.sass.opcodes import Space
from kernelcast.support.terminal import size

_LEAST_SHARING = 3
_BUSY_PIPE = 0.3
_OUTPUTS = 4


def suspects(subject: Subject) -> Iterator[Suspect]:
    """Where a shared tile is due, it takes these loads too."""
    totals, asked = subject.totals, subject.totals.threads * subject.lane_bytes
    shared = (
        subject.accesses(Space.GLOBAL)
        & subject.running("LDG", "LD")
        & (totals.sectors < 1.01 * totals.executions)
        & ~subject.gathers
    )
    shared &= asked >= _LEAST_SHARING * 32 * totals.sectors
    piped = totals.executions * subject.setting.pipe_cycles * shared
    if (share := subject.time_share(piped.sum())) < _BUSY_PIPE or rereads_rows(subject):
        return
    worst = subject.worst(piped)
    read, written = subject.trial.traffic.unique_bytes[:, subject.regions[worst]]
    read = min(read, subject.trace.allocations[subject.regions[worst]].size_bytes)
    table = subject.say("__constant__ memory", triton="", numba="a cuda.const.array_like")
    fits = bool(table and not written and read <= subject.setting.timing.constant_cache_bytes)
    yield Suspect(
        piped,
        f"A warp's lanes all load the same element{subject.array(worst)}, which keeps the load "
        f"pipe busy for {share:.0%} of the time",
        f"Give each thread {_OUTPUTS} times as many outputs, so that one load serves them all"
        + f", or keep its {size(round(read))} in {table}" * fits,
        "medium",
        share,
        lambda: subject.trial.without(most_of(shared, _OUTPUTS)),
        symptom=True,
    )

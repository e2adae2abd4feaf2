"""Local memory: spilled registers, and arrays that could not be kept in registers."""

import re
from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.timing.sm.state import Stall

_STACK_POINTER = 1


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals, binary = subject.totals, subject.trace.kernel.binary
    chosen, limits = subject.accesses(Space.LOCAL), subject.setting.gpu.limits
    # What is stored and never loaded is for a function that is not traced, such as `printf`.
    if not (chosen & subject.loads).any() or limits is None:
        return
    places = (subject.code[index].op.sources[0] for index in np.flatnonzero(chosen))
    indexed = np.zeros_like(chosen)
    indexed[chosen] = [place.register != _STACK_POINTER or place.uniform >= 0 for place in places]
    wanted = binary.registers + binary.stack_bytes // 4
    blame = totals.sectors * indexed if indexed.any() else _at_next_work(totals.sectors, chosen)
    if binary.recursive:
        cause = "the frame of each recursive call"
        remedy = "Turn the recursion into a loop" + subject.say(
            ", or bound its depth with a template parameter", triton="", numba=""
        )
    elif "-G" in binary.flags or "--device-debug" in binary.flags:
        cause, remedy = "the variables of a debug build", "Build with -lineinfo in place of -G"
    elif indexed.any():
        cause = (
            f"{subject.array(subject.worst(blame), '') or 'an array that'} is indexed at run time"
        )
        remedy = subject.say(
            "Make every index a compile-time constant, with #pragma unroll or a template "
            "parameter, or move the array to shared memory",
            triton="Use smaller blocks of values, or a larger num_warps",
            numba="Index it only in loops of a constant length, or make it a cuda.shared.array",
        )
    else:
        cause, remedy = (
            "spilled registers",
            _more_room(subject, wanted, limits.registers_per_thread),
        )

    def trial() -> Trial:
        registers = min(wanted, limits.registers_per_thread)
        return subject.trial.without(chosen).with_resources(registers=registers)

    waiting = float(subject.stalled(Stall.LOCAL_MEMORY).sum())
    share = totals.executions[chosen].sum() / totals.executions.sum()
    held = "Registers" if binary.recursive else f"{binary.stack_bytes} bytes a thread"
    yield Suspect(
        blame,
        f"{held} are in local memory ({cause}); their loads and "
        f"stores are {share:.0%} of the instructions",
        remedy,
        "medium" if wanted <= limits.registers_per_thread and not binary.recursive else "low",
        waiting
        + 4 * share
        + totals.sectors[chosen].sum() / totals.sectors.sum() * subject.busy("l2"),
        trial,
    )


def _more_room(subject: Subject, wanted: int, most: int) -> str:
    binary = subject.trace.kernel.binary
    capped = any(re.search("maxrregcount|maxnreg", flag) for flag in binary.flags)
    if wanted > most or (subject.source.language == "triton" and not capped):
        fewer = "Keep fewer values live: a smaller tile, or "
        return fewer + subject.say(
            "less unrolling", triton="a larger num_warps", numba="less unrolling"
        )
    in_cuda = (
        "raise -maxrregcount" if capped else "set -maxrregcount or __launch_bounds__ to allow them"
    )
    if binary.max_threads:
        in_cuda = "lower the threads or the blocks in __launch_bounds__"
    means = subject.say(
        in_cuda, triton="raise maxnreg", numba="pass that as max_registers to cuda.jit"
    )
    return f"Allow about {wanted} registers in place of {binary.registers}: {means}"


def _at_next_work(amounts: Array, spills: Array) -> Array:
    """A spill comes from no line, and the compiler gives it whichever line came before. So its
    amount goes to the instruction that it makes room for."""
    work, places = np.flatnonzero(~spills), np.flatnonzero(spills)
    return np.bincount(work[np.searchsorted(work, places)], amounts[places], len(spills))

"""Code that outgrows the instruction cache."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.timing.sm.state import Stall
from kernelcast.toolchain.binary import INSTRUCTION_BYTES


def suspects(subject: Subject) -> Iterator[Suspect]:
    code_bytes = INSTRUCTION_BYTES * int(np.count_nonzero(subject.totals.executions))
    cache_bytes = subject.setting.timing.instruction_cache_bytes
    if code_bytes <= cache_bytes:
        return
    waits = subject.stalled(Stall.FETCH)
    yield Suspect(
        waits,
        f"{code_bytes / 1024:.0f} KiB of code runs through an instruction cache of "
        f"{cache_bytes / 1024:.0f} KiB, and warps wait for it {waits.sum():.0%} of their time",
        subject.say(
            "Unroll less (#pragma unroll 4 or 1 on the outer loop), or mark a large "
            "function __noinline__",
            triton="Unroll less (range in place of tl.static_range), or give each warp less: a "
            "smaller block or a larger num_warps",
            numba="Unroll less: make the outer loop's length an argument, and not a constant",
        ),
        "medium",
        float(waits.sum()),
        lambda: subject.trial.with_timing(instruction_cache_bytes=2 * code_bytes + (1 << 20)),
    )

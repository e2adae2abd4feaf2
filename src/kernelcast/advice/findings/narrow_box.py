"""TMA copies whose rows are short. The unit takes about as long for a row of any length."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.packed_lanes import with_whole_lines
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.emulator.access_costs import AMOUNT, SECTORS, WAVEFRONTS
from kernelcast.timing.sm.state import Stall

_LINE_BYTES = 128


def suspects(subject: Subject) -> Iterator[Suspect]:
    copies, timeline = subject.running("UTMALDG", "UTMASTG", "UTMAREDG"), subject.trace.timeline
    if not copies.any():
        return
    owner, patterns = timeline.access_instruction, timeline.patterns
    # A multicast copy counts the wavefronts of every block that receives it.
    moved = np.minimum(_LINE_BYTES * patterns[..., WAVEFRONTS], 32 * patterns[..., SECTORS])
    rows, moved = (
        np.bincount(owner, each.sum(1)[timeline.access_pattern], copies.size)
        for each in (patterns[..., AMOUNT] * (moved > 0), moved)
    )
    row_bytes = moved / np.maximum(rows, 1)
    narrow = copies & (rows > 0) & (row_bytes <= _LINE_BYTES / 2)
    if not narrow.any():
        return
    blame = rows * narrow
    worst = subject.worst(blame)
    yield Suspect(
        blame,
        f"The box{subject.array(worst)} is {row_bytes[worst]:.0f} bytes wide, and TMA takes as "
        f"long for such a row as for one of {_LINE_BYTES}",
        subject.say(
            f"Make the box's innermost side {_LINE_BYTES} bytes, with the 128-byte swizzle",
            triton=f"Make the last side of the descriptor's block_shape {_LINE_BYTES} bytes",
            numba="",
        ),
        "medium",
        float(subject.stalled(Stall.MBARRIER, Stall.GLOBAL_MEMORY, Stall.BARRIER).sum()),
        lambda: with_whole_lines(subject, narrow, row_bytes),
    )

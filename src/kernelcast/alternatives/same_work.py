"""Tells from two traces whether a kernel still does its work with another block size.

It compares amounts, so it finds a kernel that is written for one block size. It proves no result.
"""

from dataclasses import dataclass

import numpy as np

from kernelcast.emulator.notes import STRAY
from kernelcast.sass import opcodes
from kernelcast.sass.opcodes import Space
from kernelcast.sass.signatures import access_bytes
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.setting import Setting

_EXACT = 0.02
_ROUGH = 0.2
"""How far an amount may move: one that is counted, and one that the model of L2 estimates."""
_LEAST_ARITHMETIC = 0.6


@dataclass(frozen=True)
class LaunchWork:
    read_bytes: float
    written_bytes: float
    """Both are of global memory, by threads, without atomics."""
    reached_bytes: float
    arithmetic: float
    shared_bytes: int
    stored_shared_bytes: float
    """By each block."""
    strays: bool


def work_of(setting: Setting) -> LaunchWork:
    trace, totals = setting.trace, setting.trace.totals

    def moved_bytes(kinds: frozenset[str], space: Space) -> float:
        operations = (each.op for each in trace.kernel.code)
        widths = [
            access_bytes(o.opcode, o.modifiers) if o.opcode in kinds else 0 for o in operations
        ]
        return float(totals.threads * (totals.space == space) @ np.array(widths))

    extents = l2_traffic(setting, place(trace)).extents
    return LaunchWork(
        read_bytes=moved_bytes(opcodes.LOADS, Space.GLOBAL),
        written_bytes=moved_bytes(opcodes.STORES, Space.GLOBAL),
        reached_bytes=sum(each.stop - each.start for each in extents),
        arithmetic=float(totals.threads[np.isin(setting.units, opcodes.FLOATING)].sum()),
        shared_bytes=trace.kernel.binary.shared_bytes + trace.launch.shared_bytes,
        stored_shared_bytes=moved_bytes(opcodes.STORES, Space.SHARED) / trace.launch.blocks,
        strays=any(STRAY in text for text in trace.assumptions),
    )


def other_work(given: LaunchWork, other: LaunchWork, retiled: bool) -> str | None:
    """How the other launch's work differs, if it does. Other tiles may read another amount."""
    if other.strays and not given.strays:
        return "an access falls outside its buffer"
    amounts = [
        ("writes", given.written_bytes, other.written_bytes, _EXACT),
        ("reaches", given.reached_bytes, other.reached_bytes, _ROUGH),
    ]
    if not retiled:
        amounts.append(("reads", given.read_bytes, other.read_bytes, _EXACT))
    for verb, before, after, tolerance in amounts:
        if abs(after - before) > tolerance * before:
            amount = f"{after / before:.2f} times as many" if before else "other"
            return f"it {verb} {amount} bytes"
    if retiled:
        return None
    if other.arithmetic < _LEAST_ARITHMETIC * given.arithmetic:
        return f"it does {other.arithmetic / given.arithmetic:.2f} times the arithmetic"
    stored = given.stored_shared_bytes
    fills = stored > given.shared_bytes / 2
    if fills and abs(other.stored_shared_bytes - stored) > _EXACT * stored:
        return "its shared memory is sized for the given block"
    return None

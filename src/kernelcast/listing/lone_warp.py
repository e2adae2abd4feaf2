"""One warp alone in a loop, with no launch: what each instruction waits for."""

from collections import defaultdict
from collections.abc import Sequence

from kernelcast.listing.chains import members
from kernelcast.sass.costs import Cost
from kernelcast.sass.instruction import NO_BARRIER, Instruction
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.timing.sm.state import Stall

_SETTLING_PASSES = 3
_READ_CYCLES = 3.0
_WAITS = {
    Space.GLOBAL: Stall.GLOBAL_MEMORY,
    Space.GENERIC: Stall.GLOBAL_MEMORY,
    Space.SHARED: Stall.SHARED_MEMORY,
    Space.LOCAL: Stall.LOCAL_MEMORY,
}


def lone_warp_stalls(
    code: Sequence[Instruction],
    body: Sequence[int],
    costs: Sequence[Cost],
    encoded: bool,
    repeats: bool,
) -> dict[int, dict[Stall, float]]:
    """The cycles of a steady pass through `body`, by instruction and reason.

    Stall counts and scoreboards set the waits where the code is `encoded`; elsewhere an
    instruction waits for the latency of what it reads.
    """
    pending = defaultdict[int, tuple[float, Stall]](lambda: (0.0, Stall.DEPENDENCY))
    unit_free = defaultdict[Unit, float](float)
    issued, delay, delayed_by = -1.0, 1.0, Stall.DEPENDENCY
    stalls = {}
    for _ in range(_SETTLING_PASSES if repeats else 1):
        for index in body:
            op, control, cost = code[index].op, code[index].control, costs[index]
            awaited = members(control.wait_mask if encoded else op.reads)
            busy = Stall.LOAD_STORE_QUEUE if cost.unit is Unit.LSU else Stall.UNIT_BUSY
            own, now = {Stall.ISSUE: 1.0}, issued + 1
            for until, reason in (
                (issued + delay, delayed_by),
                max((pending[each] for each in awaited), default=(0.0, busy)),
                (unit_free[cost.unit], busy),
            ):
                if until > now:
                    own[reason], now = own.get(reason, 0.0) + until - now, until
            stalls[index], issued = own, now
            unit_free[cost.unit] = now + cost.issue_cycles

            variable = encoded or cost.unit > Unit.FP16
            reason = _WAITS.get(op.space, Stall.SHORT_LATENCY if variable else Stall.DEPENDENCY)
            result = now + cost.latency_cycles, reason
            if not encoded:
                pending.update(dict.fromkeys(members(op.writes), result))
            for board, held in (
                (control.write_barrier, result),
                (control.read_barrier, (now + _READ_CYCLES, reason)),
            ):
                if board != NO_BARRIER:
                    pending[board] = max(pending[board], held)
            delay, delayed_by = max(control.stall, 1 + control.yields), Stall.DEPENDENCY
            if index == body[-1] and cost.unit is Unit.BRANCH and cost.latency_cycles > delay:
                delay, delayed_by = cost.latency_cycles, Stall.BRANCH
    return stalls

"""What the warps of one scheduler do, cycle by cycle, at the start of a simulated launch."""

from typing import NamedTuple

from kernelcast.sass.opcodes import Unit
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.simulation import issue_log
from kernelcast.timing.sm.state import Stall


class WarpSpan(NamedTuple):
    warp: int
    """Its slot on the SM, which the warps of later blocks take over."""
    start_cycle: float
    stop_cycle: float
    reason: Stall


def warp_timeline(setting: Setting, most_issues: int = 4000) -> tuple[WarpSpan, ...]:
    """By warp, then by time. Neighbouring spans of one reason are joined."""
    placement = place(setting.trace)
    log = issue_log(setting, placement, l2_traffic(setting, placement), most_issues)
    spans: list[WarpSpan] = []
    for entry in log[log["warp"].argsort(kind="stable")].tolist():
        previous, own_ready, ready, accepted, issued, warp, waited, unit = entry
        for start, stop, reason in (
            (previous + 1, own_ready, Stall.DEPENDENCY),
            (own_ready, ready, Stall(waited)),
            (ready, accepted, Stall.LOAD_STORE_QUEUE if unit == Unit.LSU else Stall.UNIT_BUSY),
            (accepted, issued, Stall.NOT_SELECTED),
            (issued, issued + 1, Stall.ISSUE),
        ):
            if stop <= start:
                continue
            if spans and spans[-1] == (warp, spans[-1].start_cycle, start, reason):
                start = spans.pop().start_cycle
            spans.append(WarpSpan(warp, start, stop, reason))
    return tuple(spans)

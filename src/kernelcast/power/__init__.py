"""Power and energy from activity, and the clock that a power limit allows."""

from kernelcast.power.activity import EVENTS, Activity, activity_of, activity_of_shares
from kernelcast.power.cap import dilation, settled_mhz
from kernelcast.power.model import Draw, draw, draw_of

__all__ = [
    "EVENTS",
    "Activity",
    "Draw",
    "activity_of",
    "activity_of_shares",
    "dilation",
    "draw",
    "draw_of",
    "settled_mhz",
]

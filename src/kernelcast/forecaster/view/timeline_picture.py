"""A timeline as lanes of bars, few enough for a web page whatever the workload's size."""

from collections.abc import Iterable
from typing import NamedTuple

from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.repetition import OPTIMISER
from kernelcast.forecaster.view.slices import (
    Slice,
    card_slices,
    host_slices,
    module_slices,
    timeline_of,
)

_MOST_ROWS, _MOST_DEPTH = 100_000, 6
_GRAIN = 1 / 400
"""Slices that are narrower, as a share of the width, are joined in bars of this width."""


class Bar(NamedTuple):
    left: float
    width: float
    """These two are shares of the picture's width."""
    name: str
    kind: str
    time_s: float
    slices: int = 1


class Picture(NamedTuple):
    lanes: list[tuple[str, list[Bar]]]
    span_s: float
    rows: int
    all_rows: int


def timeline_picture(total: SequenceForecast) -> Picture:
    """The host's lane starts with its first call, which may be long before the card's."""
    card, host = list(card_slices(total, _MOST_ROWS)), list(host_slices(total, _MOST_ROWS))
    modules = module_slices(total, _MOST_ROWS)
    lead_s = min(host[0].start_s, 0) if host else 0
    span_s = max(card[-1].stop_s, host[-1].stop_s - lead_s if host else 0) or total.time_s
    lanes = [("Host", _bars(host, lead_s, span_s, "host"))]
    for depth in range(_MOST_DEPTH):
        own = (each for each in modules if each.depth == depth)
        lanes.append(("Modules" * (depth == 0), _bars(own, 0, span_s)))
    lanes.append(("Card", _bars((x for x in card if x.stop_s > x.start_s), 0, span_s)))
    drawn = [lane for lane in lanes if lane[1]]
    return Picture(drawn, span_s, len(card), len(timeline_of(total).names))


def _bars(slices: Iterable[Slice], origin_s: float, span_s: float, kind: str = "") -> list[Bar]:
    bars: list[Bar] = []
    for each in slices:
        time_s, name = each.stop_s - each.start_s, each.name.removeprefix("aten::")
        left, width = (each.start_s - origin_s) / span_s, time_s / span_s
        if width < _GRAIN:
            left, width = (left + width / 2) // _GRAIN * _GRAIN, _GRAIN
        if bars and (last := bars[-1])[:2] == (left, width):
            bars[-1] = last._replace(time_s=last.time_s + time_s, slices=last.slices + 1)
        else:
            bars.append(Bar(left, width, name, kind or _kind(each), time_s))
    return bars


def _kind(each: Slice) -> str:
    if not (launch := each.launch):
        return "copy"
    return (
        "backward" if launch.backward else "optimiser" if launch.module == OPTIMISER else "forward"
    )

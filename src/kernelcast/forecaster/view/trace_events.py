"""Timelines in Chrome's trace event format, which Perfetto opens: a process for each card."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from kernelcast import __version__
from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.cards import Comparison
from kernelcast.forecaster.view.slices import (
    Slice,
    card_slices,
    host_slices,
    module_slices,
    timeline_of,
)
from kernelcast.support.documents import SCHEMA_VERSION, Document
from kernelcast.support.terminal import counted

_MOST_ROWS = 50_000
"""Of all the cards together."""
_TRACKS = ("Run", "Host", "Modules", "Card")


class Trace(NamedTuple):
    text: str
    cuts: list[str]
    """What was left out to bound its size."""


def trace_events(comparison: Comparison) -> Trace:
    totals = [x.forecast for x in comparison.cards if isinstance(x.forecast, SequenceForecast)]
    rows, events, cuts = _MOST_ROWS // len(totals), list[Document](), []
    for process, total in enumerate(totals, 1):
        shown, part, count = total, "", len(timeline_of(total).names)
        if count > rows:
            shown = total.step.forecast if total.step else total
            part = "one step" if total.step else "the run"
            if len(timeline_of(shown).names) > rows:
                part = f"the first {rows:,} calls of {part}"
            cuts.append(f"the timeline of {total.gpu} holds only {part}, of {count:,} calls in all")
        remarks = "forecast", part, "does not fit" * (total.fits is False)
        name = f"{total.gpu} ({', '.join(filter(None, remarks))})"
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}})
        events += _events(shown, rows, process)
    about = {"source": "forecast", "kernelcast_version": __version__, "cuts": cuts}
    document = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}
    text = json.dumps({**document, "schema_version": SCHEMA_VERSION}, separators=(",", ":"))
    return Trace(text, cuts)


def _events(total: SequenceForecast, rows: int, process: int) -> Iterator[Document]:
    """The format wants the slices of a track nested, so their ends are rounded, not their spans."""
    host, card = list(host_slices(total, rows)), list(card_slices(total, rows))
    origin_s = min(0, *(each.start_s for each in (*host[:1], card[0])))
    tracks = _phases(total, card[-1].stop_s), host, module_slices(total, rows), card
    for thread, (track, slices) in enumerate(zip(_TRACKS, tracks, strict=True)):
        place = {"pid": process, "tid": process * len(_TRACKS) + thread}
        if slices:
            yield {"ph": "M", "name": "thread_name", **place, "args": {"name": track}}
        for each in slices:
            start_ns, stop_ns = (round((x - origin_s) * 1e9) for x in (each.start_s, each.stop_s))
            times = {"ts": start_ns / 1e3, "dur": (stop_ns - start_ns) / 1e3}
            event = {"ph": "X", "name": each.name, "cat": track.lower(), **place, **times}
            yield event | {"args": _details(each)} if track == "Card" else event


def _phases(total: SequenceForecast, end_s: float) -> list[Slice]:
    if not (step := total.step):
        return []
    phases = (
        Slice("set-up", 0, step.setup_s),
        Slice(counted(step.count, "step"), step.setup_s, end_s - step.after_s),
        Slice("after the steps", end_s - step.after_s, end_s),
    )
    return [each for each in phases if each.stop_s > each.start_s]


def _details(each: Slice) -> Document:
    if not (launch := each.launch):
        return {}
    details = {name: getattr(launch, name) for name in ("line", "module", "backward")}
    details |= {"entry": launch.name, "limiter": launch.forecast.limiter}
    return {name: value for name, value in details.items() if value}

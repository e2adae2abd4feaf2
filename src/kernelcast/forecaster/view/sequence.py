"""The forecast of a sequence: the total, then a row for each launch."""

import re
from dataclasses import asdict, fields, replace
from typing import TypeAlias

from kernelcast.forecast import SequenceCopy, SequenceForecast, SequenceLaunch
from kernelcast.gpus import Gpu
from kernelcast.support.documents import Document
from kernelcast.support.terminal import counted, duration, paragraph, percent, size, table
from kernelcast.toolchain.names import short

_OF_ONE_LAUNCH = ("grid", "block", "registers", "spill_bytes", "shared_bytes", "occupancy")
_MOST_ROWS, _MOST_CALLS, _WIDEST = 40, 8, 32
_COPIES = {
    "to_device": "copies to the card",
    "to_host": "copies to the host",
    "on_device": "copies on the card",
    "memset": "memsets",
}
_Row: TypeAlias = tuple[str, str, str, str, str, str, str]


def sequence_document(total: SequenceForecast) -> Document:
    document = asdict(replace(total, launches=(), order=(), step=None, timeline=None))
    del document["timeline"]
    if len(total.order) > 1:
        document |= dict.fromkeys(_OF_ONE_LAUNCH)
    distinct = {id(each.forecast): each.forecast for each in total.launches}
    shared = {key: asdict(forecast) for key, forecast in distinct.items()}
    launches = [_entry(each, shared[id(each.forecast)]) for each in total.launches]
    return {**document, "launches": launches, "order": total.order}


def sequence_lines(total: SequenceForecast, gpu: Gpu) -> list[str]:
    """What follows the answer. Each name has one row; of very many, `a.2` goes with `a`."""
    by_name: dict[str, list[SequenceLaunch]] = {}
    many = len({each.name for each in total.launches}) > _MOST_ROWS
    for each in total.launches:
        by_name.setdefault(re.sub(r"\.\d+$", "", each.name) if many else each.name, []).append(each)
    groups = list(by_name.items())
    if len(groups) > _MOST_ROWS:
        groups.sort(key=lambda group: -sum(each.total_s for each in group[1]))
    rows = [("Launch", "Count", "Each", "Total", "Share", "In L2", "Limiter")]
    rows += (_row(*group, total.time_s) for group in groups[:_MOST_ROWS])
    if rest := [each for _, group in groups[_MOST_ROWS:] for each in group]:
        rows.append((*_row(f"({len(groups) - _MOST_ROWS:,} more)", rest, total.time_s)[:-1], ""))
    rows += (_copy_row(each, total.time_s) for each in total.copies)
    idle_s = total.time_s - sum(each.total_s for each in total.launches)
    idle_s -= sum(each.total_s for each in total.copies)
    share = percent(idle_s / total.time_s)
    rows.append(("(start and gaps)", "", "", duration(idle_s), share, "", ""))
    left_out = sorted(total.not_forecast, key=lambda call: -call.count)
    if is_few := len(left_out) <= _MOST_CALLS and all(len(x.name) <= _WIDEST for x in left_out):
        rows += ((x.name, f"{x.count:,}", "", "", "", "", "not forecast") for x in left_out)
    listed = ", ".join(f"{call.name} ({call.count:,})" for call in left_out)
    launches = f"{len(total.order):,} launch{'es' * (len(total.order) > 1)} in a {total.mode}"
    if calls := sum(call.count for call in total.not_forecast):
        launches += f", without {counted(calls, 'library call')}"
    return [
        *paragraph(f"{short(total.kernel)}: {launches}, on {gpu.name} at {total.core_mhz:.0f} MHz"),
        "",
        *table(rows, right=(1, 2, 3, 4, 5)),
        "",
        *([] if is_few else [*paragraph(listed, "Not forecast: "), ""]),
        *paragraph(
            "In L2 is the share of a launch's data that earlier launches left there, from a "
            f"{total.cache} start."
            + " Copies go at assumed rates, and overlap no kernel."
            * bool(total.copies)
        ),
    ]


def _entry(launch: SequenceLaunch, forecast: Document) -> Document:
    own = (each.name for each in fields(launch) if each.name != "forecast")
    return {**forecast, **{name: getattr(launch, name) for name in own}}


def _copy_row(copy: SequenceCopy, time_s: float) -> _Row:
    name = f"({_COPIES[copy.kind]}, {size(copy.bytes)})"
    times = duration(copy.total_s / copy.count), duration(copy.total_s)
    return name, f"{copy.count:,}", *times, percent(copy.total_s / time_s), "", ""


def _row(name: str, group: list[SequenceLaunch], time_s: float) -> _Row:
    count, total_s = sum(each.count for each in group), sum(each.total_s for each in group)
    return (
        name,
        f"{count:,}",
        duration(total_s / count),
        duration(total_s),
        percent(total_s / time_s),
        percent(sum(each.count * each.resident_share for each in group) / count),
        max(group, key=lambda each: each.total_s).forecast.limiter,
    )

"""The forecast of a sequence: the total, then a row for each launch."""

from dataclasses import asdict, fields, replace

from kernelcast.forecast import SequenceForecast, SequenceLaunch
from kernelcast.gpus import Gpu
from kernelcast.support.documents import Document
from kernelcast.support.terminal import counted, duration, paragraph, percent, table

_OF_ONE_LAUNCH = ("grid", "block", "registers", "spill_bytes", "shared_bytes", "occupancy")
_MOST_ROWS = 40


def sequence_document(total: SequenceForecast) -> Document:
    document = asdict(replace(total, launches=(), order=()))
    if len(total.order) > 1:
        document |= dict.fromkeys(_OF_ONE_LAUNCH)
    return {**document, "launches": list(map(_entry, total.launches)), "order": total.order}


def sequence_lines(total: SequenceForecast, gpu: Gpu) -> list[str]:
    """What follows the answer. Each name has one row, whatever states of L2 it meets."""
    by_name: dict[str, list[SequenceLaunch]] = {}
    for each in total.launches:
        by_name.setdefault(each.name, []).append(each)
    groups = list(by_name.values())
    if len(groups) > _MOST_ROWS:
        groups.sort(key=lambda group: -sum(each.total_s for each in group))
    rows = [("Launch", "Count", "Each", "Total", "Share", "In L2", "Limiter")]
    rows += (_row(group, total.time_s) for group in groups[:_MOST_ROWS])
    if rest := [each for group in groups[_MOST_ROWS:] for each in group]:
        rows.append((f"({len(groups) - _MOST_ROWS:,} more)", *_row(rest, total.time_s)[1:-1], ""))
    idle_s = total.time_s - sum(each.total_s for each in total.launches)
    share = percent(idle_s / total.time_s)
    rows.append(("(start and gaps)", "", "", duration(idle_s), share, "", ""))
    rows += ((c.name, f"{c.count:,}", "", "", "", "", "not forecast") for c in total.not_forecast)
    launches = f"{len(total.order):,} launches in a {total.mode}"
    if calls := sum(call.count for call in total.not_forecast):
        launches += f", without {counted(calls, 'library call')}"
    return [
        *paragraph(f"{total.kernel}: {launches}, on {gpu.name} at {total.core_mhz:.0f} MHz"),
        "",
        *table(rows, right=(1, 2, 3, 4, 5)),
        "",
        *paragraph(
            "In L2 is the share of a launch's data that earlier launches left there, from a "
            f"{total.cache} start."
        ),
    ]


def _entry(launch: SequenceLaunch) -> Document:
    own = {each.name: getattr(launch, each.name) for each in fields(launch)}
    return {**asdict(own.pop("forecast")), **own}


def _row(group: list[SequenceLaunch], time_s: float) -> tuple[str, str, str, str, str, str, str]:
    count, total_s = sum(each.count for each in group), sum(each.total_s for each in group)
    return (
        group[0].name,
        f"{count:,}",
        duration(total_s / count),
        duration(total_s),
        percent(total_s / time_s),
        percent(sum(each.count * each.resident_share for each in group) / count),
        max(group, key=lambda each: each.total_s).forecast.limiter,
    )

"""Where a sequence's time goes: a row for each launch or, for a model, tables of sums."""

import re
from typing import TypeAlias

from kernelcast.forecast import SequenceForecast, SequenceLaunch
from kernelcast.forecaster.view.split_tables import Row, SplitTable, other_rows, split_tables
from kernelcast.support.terminal import duration, paragraph, percent, table

_MOST_ROWS, _MOST_CALLS, _WIDEST = 40, 8, 32
_FEW_LAUNCHES, _MOST_SUMS, _WIDEST_NAME = 8, 10, 50
_Row: TypeAlias = tuple[str, str, str, str, str, str, str]


def has_split(total: SequenceForecast) -> bool:
    return total.is_script and len({each.name for each in total.launches}) > _FEW_LAUNCHES


def sequence_lines(total: SequenceForecast) -> list[str]:
    if not has_split(total):
        return _launch_lines(total)
    parts = [_sum_lines(each) for each in split_tables(total, _MOST_SUMS)]
    parts += [_left_out(total)] * bool(total.not_forecast)
    parts += [paragraph(copies_note(total))] * bool(total.copies)
    return [line for part in parts for line in ("", *part)][1:]


def copies_note(total: SequenceForecast) -> str:
    return "Copies go at assumed rates, and overlap no kernel." * bool(total.copies)


def left_out_list(total: SequenceForecast) -> str:
    calls = sorted(total.not_forecast, key=lambda call: -call.count)
    return ", ".join(f"{call.name} ({call.count:,})" for call in calls)


def _left_out(total: SequenceForecast) -> list[str]:
    return paragraph(left_out_list(total), "Not forecast: ")


def _sum_lines(sums: SplitTable) -> list[str]:
    rows = [[sums.title, *sums.columns], *([_fitted(x.name), *sums.cells(x)] for x in sums.rows)]
    return table(rows, right=[n for n, name in enumerate(sums.columns, 1) if name != "Limiter"])


def _fitted(name: str) -> str:
    """Paths and generated kernels' names differ most at their ends."""
    return name if len(name) <= _WIDEST_NAME else f"{name[:15]}...{name[18 - _WIDEST_NAME :]}"


def _launch_lines(total: SequenceForecast) -> list[str]:
    """Each name has one row; of very many, `a.2` goes with `a`."""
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
    rows += map(_other_row, other_rows(total))
    left_out = sorted(total.not_forecast, key=lambda call: -call.count)
    if is_few := len(left_out) <= _MOST_CALLS and all(len(x.name) <= _WIDEST for x in left_out):
        rows += ((x.name, f"{x.count:,}", "", "", "", "", "not forecast") for x in left_out)
    return [
        *table(rows, right=(1, 2, 3, 4, 5)),
        "",
        *([] if is_few else [*_left_out(total), ""]),
        *paragraph(
            "In L2 is the share of a launch's data that earlier launches left there, from a "
            f"{total.cache} start. {copies_note(total)}"
        ),
    ]


def _other_row(row: Row) -> _Row:
    count, each = (f"{row.runs:,}", duration(row.total_s / row.runs)) if row.runs else ("", "")
    return row.name, count, each, duration(row.total_s), percent(row.share), "", ""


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

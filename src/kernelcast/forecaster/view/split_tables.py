"""Where a workload's time goes, as short tables for the terminal and for the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.repetition import OPTIMISER
from kernelcast.forecaster.time_split import TimeShare, main_modules, time_split
from kernelcast.support.terminal import duration, percent, size

COPIES = {
    "to_device": "copies to the card",
    "to_host": "copies to the host",
    "on_device": "copies on the card",
    "memset": "memsets",
}
_LEAST_SHOWN = 0.85
"""Modules are split for as long as the rows shown hold so much of the time."""
_LEAST_SHARE = 0.005


class Row(NamedTuple):
    name: str
    total_s: float
    share: float
    runs: int | None = None
    backward_s: float | None = None
    limiter: str = ""


class SplitTable(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[Row]

    def cells(self, row: Row) -> list[str]:
        backward_s = row.backward_s or 0
        forward_s = 0 if row.name == OPTIMISER else row.total_s - backward_s
        texts = {
            "Count": "" if row.runs is None else f"{row.runs:,}",
            "Forward": _unless_none(forward_s),
            "Backward": _unless_none(backward_s),
            "Total": duration(row.total_s),
            "Share": percent(row.share),
            "Limiter": row.limiter,
        }
        return [texts[each] for each in self.columns]


def split_tables(total: SequenceForecast, most: int) -> list[SplitTable]:
    """The first adds up to the whole time, and the others to that of the launches."""
    split = time_split(total)
    operators = [replace(x, name=(x.name or "").removeprefix("aten::")) for x in split.by_operator]
    rows = _rows(operators, most, "") + other_rows(total)
    title = "Operator" if any(each.operator for each in total.launches) else "Kernel"
    tables = [SplitTable(title, ("Count", "Total", "Share", "Limiter"), rows)]
    trains = any(each.backward for each in total.launches)
    for title, shares, phases in (
        ("Module", main_modules(total, most, _LEAST_SHOWN), ("Forward", "Backward") * trains),
        ("Line", split.by_line, ("Backward",) * trains),
    ):
        if len(shares) > 1:
            rows = _rows(shares, most, f"(no {title.lower()})")
            tables.append(SplitTable(title, ("Count", *phases, "Total", "Share"), rows))
    return tables


def other_rows(total: SequenceForecast) -> list[Row]:
    """The time in which no launch runs."""
    times = [(f"({COPIES[x.kind]}, {size(x.bytes)})", x.total_s, x.count) for x in total.copies]
    rest: list[tuple[str, float, int | None]] = [*times]
    rest += [("(waiting for the host)", total.host_wait_s, None)] * (total.host_wait_s > 0)
    known_s = sum(each.total_s for each in total.launches) + sum(each[1] for each in rest)
    rest.append(("(start and gaps)", max(total.time_s - known_s, 0), None))
    return [Row(name, time_s, time_s / total.time_s, count) for name, time_s, count in rest]


def _rows(shares: Sequence[TimeShare], most: int, nameless: str) -> list[Row]:
    least_s = _LEAST_SHARE * sum(each.total_s for each in shares)
    shown = max(sum(each.total_s >= least_s for each in shares[:most]), 1)
    shown += len(shares) == shown + 1
    rows = [
        Row(x.name or nameless, x.total_s, x.share, x.count, x.backward_s, x.limiter)
        for x in shares[:shown]
    ]
    if rest := shares[shown:]:
        total_s, share = sum(x.total_s for x in rest), sum(x.share for x in rest)
        runs, backward_s = sum(x.count for x in rest), sum(x.backward_s for x in rest)
        rows.append(Row(f"({len(rest):,} more)", total_s, share, runs, backward_s))
    return rows


def _unless_none(time_s: float) -> str:
    return duration(time_s) if time_s > 1e-12 else ""

"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9g}"
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    # A spreadsheet would run text that starts like this as a formula.
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

"""Counts in words, and tables for a notebook."""

import html
from collections.abc import Iterable, Sequence

from kernelcast.symbolic.entries import CountEntry, Strides


def describe(entry: CountEntry) -> tuple[str, str, str, str]:
    """An entry in words: what is counted, its access pattern, its granularity and its formula."""

    def listed(strides: Strides) -> str:
        return ", ".join("?" if each is None else str(each) for each in strides)

    array = entry.array and "$".join([entry.array, *entry.tags])
    words = (entry.space, entry.dtype, entry.op, entry.direction, array)
    pattern = ""
    if entry.kind == "mem_access":
        pattern = (
            f"local strides ({listed(entry.local_strides)}), "
            f"group strides ({listed(entry.group_strides)}), AFR {entry.afr or '?'}"
        )
    count = entry.formula if entry.exact else f"at most {entry.formula}"
    return " ".join(filter(None, words)) or entry.kind, pattern, entry.granularity, count


def html_table(
    title: str, rows: Sequence[Sequence[str]], notes: Iterable[str] = (), attributes: str = ""
) -> str:
    """The first row holds the headings. `attributes` go into the tag of each cell."""
    body = ""
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        cells = (f"<{tag}{attributes}>{html.escape(cell)}</{tag}>" for cell in row)
        body += f"<tr>{''.join(cells)}</tr>"
    below = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    return f"<table><caption>{html.escape(title)}</caption>{body}</table>{below}"

"""A kernel's counts in words, for a prompt or a notebook."""

import html
from collections.abc import Iterable

from kernelcast.symbolic.entries import CountEntry, Strides

HEADINGS = ("what", "pattern", "per", "count")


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


def as_text(title: str, entries: Iterable[CountEntry]) -> str:
    lines = [f"Counts of {title}"]
    for what, pattern, per, count in map(describe, entries):
        lines.append(f"  {what}, per {per}: {count}")
        lines += [f"      {pattern}"] if pattern else []
    return "\n".join(lines)


def as_html(title: str, entries: Iterable[CountEntry]) -> str:
    rows = [_row(HEADINGS, "th"), *(_row(describe(entry), "td") for entry in entries)]
    return f"<table><caption>Counts of {html.escape(title)}</caption>{''.join(rows)}</table>"


def _row(texts: Iterable[str], tag: str) -> str:
    cells = (f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>' for text in texts)
    return f"<tr>{''.join(cells)}</tr>"

"""Plain text within 100 columns: quantities, paragraphs and aligned tables."""

import re
import textwrap
from collections.abc import Container, Iterable, Sequence

WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def figures(value: float) -> str:
    """Three significant figures, or all those before the point, and never an exponent."""
    if value == 0 or abs(value) >= 99.95:
        return f"{value:,.0f}"
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{2 - exponent}f}"


def number(value: float) -> str:
    """At most four digits."""
    for suffix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= (9999.5 if suffix == "k" else 0.9995 * scale):
            return f"{figures(value / scale)}{suffix}"
    return f"{value:.0f}" if value >= 99.95 else f"{value:.1f}".removesuffix(".0")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{figures(seconds / size)} {unit}"
    return f"{figures(seconds * 1e6)} us"


def energy(joules: float | None) -> str:
    if joules is None:
        return "n/a"
    for unit, size in (("J", 1.0), ("mJ", 1e-3)):
        if abs(joules) >= 0.9995 * size:
            return f"{figures(joules / size)} {unit}"
    return f"{figures(joules * 1e6)} uJ"


def size(count_bytes: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count_bytes >= scale:
            whole, rest = divmod(count_bytes, scale)
            return f"{figures(count_bytes / scale) if rest else whole} {unit}"
    return f"{count_bytes} bytes"


def percent(share: float | None, decimals: int = 0) -> str:
    return "n/a" if share is None else f"{share:.{decimals}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """The text without the control characters that a terminal would act on."""
    return _CONTROL.sub("?", text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def paragraph(
    text: str, first: str = "", later: str | None = None, whole_words: bool = False
) -> list[str]:
    """`text` wrapped, with `first` before its first line and as much space before the others."""
    lines = textwrap.wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first) if later is None else later,
        break_long_words=not whole_words,
        break_on_hyphens=False,
    )
    return lines or [first.rstrip()]


def bulleted(title: str, texts: Iterable[str]) -> list[str]:
    """A list under its title, after a blank line. Without texts, nothing."""
    lines = [line for text in texts for line in paragraph(text, "  - ")]
    return ["", title, *lines] if lines else []


def table(rows: Sequence[Sequence[str]], right: Container[int] = (), indent: str = "") -> list[str]:
    """Aligned columns, of which the last wraps. `right` holds the columns of numbers."""
    widths = [min(max(map(len, column)), WIDTH // 2) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        *leading, last = (
            cell.rjust(width) if column in right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        start = indent + "".join(f"{cell}  " for cell in leading)
        if len(start) > WIDTH - 20:
            lines += paragraph(start + last, later=indent + "    ")
        else:
            lines += paragraph(last, start)
    return lines

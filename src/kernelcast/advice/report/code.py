"""The data behind the source and SASS panes. The page's script draws only the rows in view."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from kernelcast.advice.records import Finding
from kernelcast.listing.annotation import Annotation
from kernelcast.support.terminal import number
from kernelcast.timing.sm.state import Stall

_CONTEXT_LINES = 6
_REASONS = {reason.name.lower(): reason.value for reason in Stall}


class Link(NamedTuple):
    text: str
    instruction: int | None
    """None where the place is in another kernel than the one shown."""


def code_panes(annotation: Annotation) -> dict[str, Any]:
    """Rows are lists, whose fields report.js names."""
    rows = annotation.instructions
    total = sum(row.cycles for row in rows)
    used = defaultdict[str, set[int]](set)
    for row in rows:
        if row.file and row.line is not None:
            used[row.file].add(row.line)
    source: list[tuple[int | None, str]] = []
    position: dict[tuple[str | None, int | None], int] = {}
    names = [PureWindowsPath(file).name for file in used]
    for file, own in used.items():
        known = annotation.sources.get(file)
        title = file if names.count(name := PureWindowsPath(file).name) > 1 else name
        source.append((None, title if known is not None else f"{title} (cannot be read)"))
        near = {n + step for n in own for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        for line in sorted(own | near.intersection(known or ())):
            position[file, line] = len(source)
            source.append((line, (annotation.source_line(file, line) or "").expandtabs(4)))
    sass = [
        (
            row.address,
            row.text,
            position.get((row.file, row.line), -1),
            number(row.executions or 0),
            [(_REASONS[name], float(f"{c / total:.3g}")) for name, c in row.stall_cycles.items()],
            f"{row.unit} {number(row.unit_cycles)}",
            row.bank_conflict_cycles,
            row.live_registers,
            "*" * row.critical + "^" * row.carried,
        )
        for row in rows
    ]
    return {"source": source, "sass": sass, "reasons": list(_REASONS)}


def finding_links(
    findings: Iterable[Finding], annotation: Annotation | None
) -> Iterator[list[Link]]:
    """For each finding, its places."""
    rows = annotation.instructions if annotation else ()
    hottest = {
        (rows[index].file, rows[index].line): index
        for index in sorted(range(len(rows)), key=lambda index: rows[index].cycles)
    }
    for finding in findings:
        at = finding.address, finding.file, finding.line
        own = next((i for i, r in enumerate(rows) if (r.address, r.file, r.line) == at), None)
        if finding.file is None:
            yield [] if finding.address is None else [Link(f"SASS {finding.address:#06x}", own)]
            continue
        file, name = finding.file, PureWindowsPath(finding.file).name
        first = hottest.get((file, finding.line)) if own is None else own
        others = (Link(f"line {line}", hottest.get((file, line))) for line in finding.other_lines)
        yield [Link(f"{name}:{finding.line}", first), *others]

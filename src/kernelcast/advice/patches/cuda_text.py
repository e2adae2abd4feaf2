"""Finds a kernel's lines, statements and head in a draft of its files."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernelcast.advice.patches.drafts import Draft
from kernelcast.listing.device_source.braces import scan, without_text
from kernelcast.sass.instruction import Location

_GENERIC = re.compile(r"template\s*<[^;{}]*?\b(?:typename|class)\b|\bauto\s*[&*]*\s*\w+\s*[,)]")


class Place(NamedTuple):
    path: Path
    code: str
    """The whole file, with its comments and strings blanked."""
    start: int
    stop: int

    @property
    def text(self) -> str:
        return self.code[self.start : self.stop]

    @property
    def is_generic(self) -> bool:
        """Whether it is within a template over types."""
        code, blocks = scan(self.code)
        around = (
            each for each in blocks if each.brace < self.stop and self.start <= (each.end or 0)
        )
        return any(_GENERIC.search(code, each.start, each.brace) for each in around)

    def matches(self, pattern: str | re.Pattern[str]) -> Iterator[re.Match[str]]:
        return re.compile(pattern).finditer(self.code, self.start, self.stop)


@dataclass(frozen=True)
class CudaText:
    paths: Mapping[str, Path]
    """By their names in the line information."""
    own: Collection[Location]
    """The lines of the kernel's functions. Nothing else is found."""

    def lines(self, draft: Draft, wanted: Collection[Location | None]) -> Iterator[Place]:
        for file, path in self.paths.items():
            code = without_text(draft.texts[path])
            starts = [0, *(found.end() for found in re.finditer("\n", code)), len(code) + 1]
            for line in sorted(at.line for at in self.own if at.file == file and at in wanted):
                yield Place(path, code, starts[line - 1], starts[line] - 1)

    def statements(self, draft: Draft, wanted: Collection[Location | None]) -> Iterator[Place]:
        """Those that the lines are parts of."""
        for line in self.lines(draft, wanted):
            start = max(line.code.rfind(mark, 0, line.start) for mark in ";{}") + 1
            end = re.compile(r"[;{}]").search(line.code, line.start + len(line.text.rstrip()) - 1)
            yield line._replace(start=start, stop=end.end() if end else line.stop)

    def functions(self, draft: Draft) -> list[Place]:
        """The runs of its own lines."""
        runs: list[Place] = []
        for line in self.lines(draft, self.own):
            if runs and (runs[-1].path, runs[-1].stop + 1) == (line.path, line.start):
                line = line._replace(start=runs.pop().start)
            runs.append(line)
        return runs

    def head(self, draft: Draft, kernel: str) -> Place | None:
        """The kernel's name and its opening bracket."""
        named = rf"\b{re.escape(kernel)}\s*\("
        heads = ((each, found) for each in self.functions(draft) for found in each.matches(named))
        return next((each._replace(start=x.start(), stop=x.end()) for each, x in heads), None)

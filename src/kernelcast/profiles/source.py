"""One export file as a reader sees it: a stream of lines or rows, from its header on."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.profiles.launches import Export, Metrics, ProfiledRow, Shape
from kernelcast.profiles.numbers import Numbers
from kernelcast.profiles.records import Profiler
from kernelcast.support.tables import column_key, split_cells, stream_lines


@dataclass(frozen=True)
class HeaderLine:
    """A line that may begin an export, split at one delimiter."""

    number: int
    text: str
    delimiter: str
    cells: tuple[str, ...]
    keys: tuple[str, ...]

    @classmethod
    def split(cls, number: int, text: str, delimiter: str) -> "HeaderLine":
        """Split a line. A program's unfinished last line may stand before Nsight's `"ID"`."""
        start = text.find(f'"ID"{delimiter}"Process ID"')
        glued = start > 0 and text[start - 1] != delimiter
        cells = tuple(split_cells(text[start:] if glued else text, delimiter))
        return cls(number, text, delimiter, cells, tuple(map(column_key, cells)))

    def has(self, *keys: str) -> bool:
        """Whether all these columns are there."""
        return all(key in self.keys for key in keys)

    def cell(self, *keys: str) -> Callable[[Sequence[str]], str]:
        """What takes the first of these columns from a row; it gives "" if there is none."""
        for key in keys:
            if key in self.keys:
                at = self.keys.index(key)
                return lambda row: row[at]
        return lambda row: ""


class ExportFile:
    """A file being read, and the export that its reader fills."""

    def __init__(
        self, path: Path, header: HeaderLine, numbers: Numbers, index: dict[str, int]
    ) -> None:
        self.path, self.header, self.numbers = path, header, numbers
        self.export = Export()
        self.line = header.number
        self._index = index
        self.shape = functools.lru_cache(maxsize=4096)(self._shape)
        self._skipped = 0
        self._first_skipped = 0

    def lines(self) -> Iterator[str]:
        """The header line and all after it."""
        start = self.header.number
        rest = itertools.islice(stream_lines(self.path), start - 1, None)
        for self.line, text in enumerate(rest, start):
            yield text

    def rows(self, least: int | None = None) -> Iterator[list[str]]:
        """The rows under the header that have `least` cells (by default all), padded."""
        header = self.header
        for text in itertools.islice(self.lines(), 1, None):
            if not text.startswith(("==", "#")):
                row = self.fit(text, split_cells(text, header.delimiter), header, least)
                if row and tuple(row) != header.cells:
                    yield row

    def fit(
        self, text: str, cells: list[str], header: HeaderLine, least: int | None = None
    ) -> list[str] | None:
        """A line's cells at the header's width; None if it is blank, cut off or not a row."""
        width = len(header.cells)
        if not any(cells) or text.startswith("```"):
            if text.strip('"`\n\t ' + header.delimiter):
                self.skip()
            return None
        if len(cells) == width:
            return cells
        if any(cells[width:]):
            raise self.error(
                f"{len(cells)} cells under a header of {width}; put quotes around cells that "
                "hold the separator, and give each export as a file of its own"
            )
        if len(cells) < (least or max(at for at, cell in enumerate(header.cells, 1) if cell)):
            self.skip()
            return None
        return (cells + [""] * width)[:width]

    def skip(self) -> None:
        """Record that the current line was left out."""
        self._skipped += 1
        self._first_skipped = self._first_skipped or self.line

    def skipped(self) -> list[str]:
        """The note on lines left out, if there were any."""
        note = (
            f"{self.path.name}: {self._skipped} line(s) are cut off or are not rows, and were "
            f"left out; the first is line {self._first_skipped}"
        )
        return [note] if self._skipped else []

    def put(self, launch: ProfiledRow, name: str, value: float | None) -> None:
        """Give a launch a counter, unless its value is unknown."""
        if value is not None:
            if launch.metrics is None:
                launch.metrics = Metrics(self._index)
            launch.metrics.put(name, value)
            self.export.counters.add(name)

    def _shape(self, *sizes: str, per: Shape | None = (1, 1, 1)) -> Shape | None:
        """One to three sizes as a shape, each divided by that of `per` and rounded up."""
        known = [size for size in map(self.numbers.integer, sizes) if size]
        if per is None or len(known) != len(sizes) or not 1 <= len(known) <= 3:
            return None
        x, y, z = (*known, 1, 1)[:3]
        return -(-x // per[0]), -(-y // per[1]), -(-z // per[2])

    def error(self, cause: str) -> KernelcastError:
        """An error that names the file and the current line."""
        return KernelcastError(f"{self.path}, line {self.line}: {cause}")


@dataclass(frozen=True)
class Format:
    """How to recognise and read one kind of file."""

    name: str
    profiler: Profiler | None
    begins: Callable[[HeaderLine], object]
    read: Callable[[ExportFile], None]
    localised: bool = False
    """Whether the tool itself follows the user's locale."""
    headless: bool = False
    """Known only by its values, so tried when nothing else in the file is recognised."""

"""The language that a kernel is written in, and what its device functions say."""

import functools
import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from kernelcast.listing.device_source import read_device_lines, text_of
from kernelcast.listing.device_source.braces import without_text
from kernelcast.sass import Kernel
from kernelcast.sass.instruction import Location
from kernelcast.sass.listing import is_library
from kernelcast.toolchain.names import unqualified
from kernelcast.toolchain.source import without_comments
from kernelcast.workload.numba_arrays import is_numba

Language: TypeAlias = Literal["cuda", "triton", "numba"]

DOUBLE_LITERAL = re.compile(
    r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?![\w.])"
)
_MATHS = re.compile(
    r"(?<![\w>])((?:a?(?:sin|cos|tan)h?|atan2|(?:sin|cos|sincos)(?:pi)?|exp(?:2|10|m1)?"
    r"|log(?:2|10|1p)?|pow|r?(?:sqrt|cbrt|hypot)|erfc?x?(?:inv)?|[lt]gamma|normcdf(?:inv)?|fmod"
    r"|remainder|[jy][01n]|cyl_bessel_i[01])f?)\s*\("
)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)", re.MULTILINE)
_SUBSCRIPTED = re.compile(r"(\w+)\s*\[")
_LOCAL_ARRAYS = re.compile(r"(?:\s*#.*)*\s*(?!return|else|do\b)(?:[\w:<>]+\s+)+(\w+\s*\[[^=]*)")
_OPENING, _CLOSING = "([{<", ")]}>"


class SourceText:
    """Without line information or the files, it holds no text."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, binary = kernel, kernel.binary
        in_python = any(x.location and x.location.file.endswith(".py") for x in kernel.code)
        self.language: Language = "cuda"
        if is_numba(binary.symbol):
            self.language = "numba"
        elif in_python or (binary.compiler or "").startswith("Triton"):
            self.language = "triton"

    @property
    def is_a_librarys(self) -> bool:
        """Whether the kernel itself stands in a header of CUDA's, as those of CUB do."""
        first = next((each.location for each in self._kernel.code if each.location), None)
        return bool(first and is_library(first))

    @functools.cached_property
    def lines(self) -> dict[Location, str]:
        """With comments and strings blanked, or for Python with comments cut."""
        found: dict[Location, str] = {}
        for file, lines in read_device_lines(
            self._kernel.code, cubin=self._kernel.binary.cubin
        ).items():
            if self.language == "cuda":
                texts = without_text("\n".join(lines.values())).split("\n")
            else:
                texts = [text.partition("#")[0] for text in lines.values()]
            found |= {Location(file, n): text for n, text in zip(lines, texts, strict=False)}
        return found

    @functools.cached_property
    def whole(self) -> str:
        return "\n".join(self.lines.values())

    def at(self, index: int) -> str:
        """The line of an instruction."""
        location = self._kernel.code[index].location
        return self.lines.get(location, "") if location else ""

    def expanded_at(self, index: int) -> str:
        """Its line, followed by the bodies of the macros that it uses."""
        text, seen = self.at(index), set[str]()
        while names := {*re.findall(r"\w+", text)} & self._macros.keys() - seen:
            text, seen = " ".join([text, *(self._macros[x] for x in sorted(names))]), seen | names
        return text

    @functools.cached_property
    def _macros(self) -> dict[str, str]:
        """A bracket follows each, as it does one that is another name for a function."""
        files = {at.file for at in self.lines} if self.language == "cuda" else ()
        texts = (without_comments(text_of(file)) for file in files)
        return {name: f"{body}(" for text in texts for name, body in _MACRO.findall(text)}

    def maths_at(self, index: int) -> list[str]:
        """The functions of the maths library that its line calls."""
        return list(dict.fromkeys(_MATHS.findall(self.expanded_at(index))))

    @functools.cached_property
    def parameters(self) -> list[str]:
        """The kernel's, as they are declared."""
        name = re.escape(unqualified(self._kernel.binary.name).partition("<")[0])
        found = re.search(rf"\b{name}\s*\(", self.whole)
        spans = arguments(self.whole, found.end(), templates=True) if found else []
        return [self.whole[span] for span in spans]

    def parameter_name(self, number: int) -> str | None:
        """From 0."""
        if number >= len(self.parameters):
            return None
        bare = re.sub(r"\[.*|=.*|(?<!:):(?!:).*", "", self.parameters[number], flags=re.DOTALL)
        return next(reversed(re.findall(r"[A-Za-z_]\w*", bare)), None)

    def arrays_at(self, index: int, shared: bool, stored: bool) -> list[str]:
        """The shared or local arrays on the line of an access that it may reach."""
        declared, line = set(self._arrays(shared)), self.at(index)
        names = [name for name in _SUBSCRIPTED.findall(line) if name in declared]
        if len(set(names)) > 1 and (assigned := re.search(r"(?<![=!<>])=(?!=)", line)):
            side = line[: assigned.start()] if stored else line[assigned.end() :]
            names = [name for name in _SUBSCRIPTED.findall(side) if name in declared]
        return list(dict.fromkeys(names))

    def _arrays(self, shared: bool) -> Iterator[str]:
        if self.language != "cuda":
            yield from re.findall(
                rf"(\w+)\s*=.*{'shared' if shared else 'local'}\.array", self.whole
            )
            return
        if shared:
            for statement in re.findall(r"__shared__(?:[^;{]|\{[^}]*\})*", self.whole):
                yield from _SUBSCRIPTED.findall(statement)
            return
        for statement in re.split(r"[;{}]", self.whole):
            if (declared := _LOCAL_ARRAYS.match(statement)) and "__shared__" not in statement:
                yield from _SUBSCRIPTED.findall(declared[1])


def arguments(code: str, start: int, templates: bool = False) -> list[slice]:
    """Those of a call whose opening bracket ends at `start`; none if it is never closed."""
    kinds, depth, found = 3 + templates, 0, []
    for at in range(start, len(code)):
        depth += (code[at] in _OPENING[:kinds]) - (code[at] in _CLOSING[:kinds])
        if depth < 0 or (code[at] == "," and not depth):
            found.append(slice(start, at))
            start = at + 1
        if depth < 0:
            return found
    return []

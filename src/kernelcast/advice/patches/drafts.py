"""A kernel with some changes made, and the diff that makes them in the user's files."""

import contextlib
import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.process import scratch_folder
from kernelcast.toolchain.source import decode, encode, read_file


@dataclass(frozen=True)
class Draft:
    texts: Mapping[Path, str]
    """Byte for byte as the files would be, in `verbatim`'s form."""
    options: Mapping[str, int] = field(default_factory=dict)
    """For Triton's compiler."""
    rewritten: bool = False
    """Whether a Triton kernel's own code is changed."""


@dataclass(frozen=True)
class Proposal:
    text: str
    draft: Draft
    refused: str | None = None
    """Why it cannot be tried."""


def verbatim(path: Path) -> str:
    """With its line ends and its bytes as they are, so that a diff applies."""
    content = read_file(path)
    if b"\0" in content or decode(content).count("\n") != content.count(b"\n"):
        raise KernelcastError(
            f"a diff cannot be applied to {path}; save it as UTF-8, with LF or CRLF line ends"
        )
    return content.decode(errors="surrogateescape")


@contextlib.contextmanager
def mirrored(files: Iterable[Path], texts: Mapping[Path, str]) -> Iterator[Callable[[Path], Path]]:
    """A copy of the files, with these texts in place of theirs. It gives where each path is."""
    with scratch_folder() as folder:

        def moved(path: Path) -> Path:
            return folder.joinpath(*path.absolute().parts[1:])

        for path in (*files, *texts):
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(encode(texts[path]) if path in texts else read_file(path))
        yield moved


def replaced(text: str, changes: Mapping[tuple[int, int], str]) -> str:
    """`changes` are by their start and stop, and do not overlap."""
    for (start, stop), new in sorted(changes.items(), reverse=True):
        text = text[:start] + new + text[stop:]
    return text


def unified_diff(before: Mapping[Path, str], after: Mapping[Path, str]) -> tuple[str, str]:
    """With the folder that its paths start from: the current one, if that holds the files."""
    changed = {Path(os.path.normpath(p)): p for p, text in after.items() if text != before[p]}
    folder = Path.cwd()
    if not all(path.is_relative_to(folder) for path in changed):
        folder = Path(os.path.commonpath([path.parent for path in changed]))
    lines: list[str] = []
    for path, given in sorted(changed.items()):
        old, new = (_quoted(f"{side}/{path.relative_to(folder).as_posix()}") for side in "ab")
        lines += difflib.unified_diff(
            list(_lines(before[given])), list(_lines(after[given])), old, new
        )
    ended = (x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
    return "".join(ended), "." if folder == Path.cwd() else str(folder)


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _quoted(name: str) -> str:
    """As git writes a name that holds more than plain characters."""
    if re.fullmatch(r"[\w./+-]+", name, re.ASCII):
        return name
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in encode(name))
    return f'"{"".join(plain)}"'

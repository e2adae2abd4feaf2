"""Reads input files, and prepares their text for a compiler."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.support.limits import read_bounded
from kernelcast.support.text import decode_text

_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')""", re.DOTALL
)


@dataclass(frozen=True)
class Source:
    """Text, and the path that messages and line information give for it."""

    path: Path
    text: str = field(repr=False)

    @property
    def located_text(self) -> str:
        """The text, set to report its own path from wherever a compiler reads it."""
        quoted = str(self.path.absolute()).replace("\\", "\\\\").replace('"', '\\"')
        return f'#line 1 "{quoted}"\n{self.text}\n'


def read_file(path: Path, limit: int = -1) -> bytes:
    """The whole file, or its first `limit` bytes."""
    try:
        if limit < 0:
            return read_bounded(path)
        with path.open("rb") as file:
            return file.read(limit)
    except IsADirectoryError:
        raise KernelcastError(
            f"{path} is a directory; name a .cu, .ptx or .cubin file, or a program or library"
        ) from None
    except FileNotFoundError:
        is_an_example = path.parts[:1] == ("examples",) and not Path("examples").exists()
        fix = (
            "'kernelcast examples' copies the examples here" if is_an_example else "check the path"
        )
        raise KernelcastError(f"{path} does not exist; {fix}") from None
    except OSError as error:
        raise KernelcastError(
            f"cannot read {path}: {error.strerror}; check the path and its permissions"
        ) from error


def decode(content: bytes) -> str:
    """As a compiler needs it: with no byte order mark, and with Unix line ends."""
    return normalise(decode_text(content))


def normalise(text: str) -> str:
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    return re.sub(r"\r+\n?", "\n", text).replace("\xa0", " ")


def encode(text: str) -> bytes:
    """UTF-8, but for the bytes of a path that are not."""
    return text.encode(errors="surrogateescape")


def without_comments(text: str) -> str:
    """The text as the preprocessor sees it, with continued lines joined."""
    return _COMMENT_OR_LITERAL.sub(lambda found: found[1] or " ", text.replace("\\\n", ""))

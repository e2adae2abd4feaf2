"""Writes answers to stdout and errors to stderr, and guards the files that commands save."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from kernelcast.errors import KernelcastError
from kernelcast.support.documents import Document, to_json
from kernelcast.support.terminal import WIDTH, paragraph, printable


def show(as_json: bool, document: Document, lines: Sequence[str]) -> None:
    """Print a result. The first of `lines` is the answer, which a terminal shows in bold."""
    if as_json:
        write(to_json(document), sys.stdout)
    else:
        answer, *rest = map(printable, lines)
        write("\n".join([_bold(answer, sys.stdout), *rest]), sys.stdout)


def show_error(message: str, as_json: bool, wrap: bool = True) -> None:
    """Without `wrap` the lines stay whole, as a compiler's must for editors to follow them."""
    lines = printable(f"error: {message}").split("\n")
    if wrap:
        lines = [part for line in lines for part in _wrapped(line)]
    write("\n".join(lines), sys.stderr)
    if as_json:
        write(to_json({"error": message}), sys.stdout)


def write(text: str, stream: TextIO) -> None:
    """Print, whatever the stream's encoding, and even if its reader has gone (`| head`)."""
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        # Python flushes the stream again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before the work starts, an output that cannot be written or is one of the inputs."""
    try:
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise KernelcastError(f"{path} is an input; choose another name for the output")
        if path.exists() and not path.is_file():
            raise KernelcastError(f"{path} is not an ordinary file; give a file name")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
    except OSError as error:
        raise KernelcastError(f"cannot write {path}: {error.strerror}") from error
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise KernelcastError(f"cannot write {path}: {folder} is not a writable folder")


def _bold(text: str, stream: TextIO) -> str:
    styled = is_terminal(stream) and not os.environ.get("NO_COLOR")
    return f"\x1b[1m{text}\x1b[0m" if styled else text


def _wrapped(line: str) -> list[str]:
    """An indented line is a command, a path or a signature, and stays whole to be copied."""
    whole = len(line) <= WIDTH or line.startswith(" ")
    return [line] if whole else paragraph(line, later="  ", whole_words=True)

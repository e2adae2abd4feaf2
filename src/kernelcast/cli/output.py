"""Writes answers to stdout and errors to stderr, and guards the files that commands save."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from kernelcast.errors import KernelcastError
from kernelcast.support.documents import Document, to_json
from kernelcast.support.files import check_writable, is_stream
from kernelcast.support.terminal import WIDTH, paragraph, printable

_ONLY_READ = {
    *(".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl"),
    *(".cl", ".py", ".ptx", ".cubin", ".fatbin", ".sass", ".o", ".so", ".a", ".npy"),
}
"""What an input may lead to, such as a header or an argument's array. No output is one of these."""


def show(as_json: bool, document: Document, lines: Sequence[str]) -> None:
    """Print a result. The first of `lines` is the answer, which a terminal shows in bold."""
    if as_json:
        write(to_json(document), sys.stdout)
    else:
        answer, *rest = map(printable, lines)
        write("\n".join([_bold(answer, sys.stdout), *rest]), sys.stdout)


def show_diff(comments: Sequence[str], diff: str) -> None:
    """Into a file or a pipe, the diff keeps every byte of the lines that it quotes."""
    write("\n".join(comments), sys.stdout)
    if diff and is_terminal(sys.stdout):
        write(printable(diff.replace("\r", "")).removesuffix("\n"), sys.stdout)
    elif diff:
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.buffer.write(diff.encode(errors="surrogateescape"))
            sys.stdout.buffer.flush()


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


def check_output(
    path: Path, inputs: Iterable[Path], overwrite: bool | None = None, own: str | None = None
) -> None:
    """Refuse, before the work starts, an output that cannot be written or must not be replaced.

    `overwrite` is None for a command with no such option. `own` is as for `keep_measurements`.
    """
    from kernelcast.measured_files import keep_measurements

    check_writable(path)
    if is_stream(path) or not path.exists():
        return
    # An input may be a word too long for a file's name, which Path.exists takes for an error.
    if any(os.path.exists(each) and path.samefile(each) for each in inputs):  # noqa: PTH110
        raise KernelcastError(f"{path} is an input; choose another name for the output")
    if path.resolve().suffix.lower() in _ONLY_READ:
        raise KernelcastError(f"{path} is an input's code or data; choose another output")
    if overwrite is None:
        keep_measurements(path, own=own)
    elif not overwrite:
        keep_measurements(path, "add --overwrite to replace it", own)


def check_changed(path: Path, content: bytes, overwrite: bool) -> None:
    """`check_output` once the content is known. Writing the same again loses nothing."""
    check_writable(path)
    if path.exists() and not is_stream(path):
        same = path.stat().st_size == len(content) and path.read_bytes() == content
        check_output(path, (), overwrite or same)


def _bold(text: str, stream: TextIO) -> str:
    styled = is_terminal(stream) and not os.environ.get("NO_COLOR")
    return f"\x1b[1m{text}\x1b[0m" if styled else text


def _wrapped(line: str) -> list[str]:
    """An indented line is a command, a path or a signature, and stays whole to be copied."""
    whole = len(line) <= WIDTH or line.startswith(" ")
    return [line] if whole else paragraph(line, later="  ", whole_words=True)

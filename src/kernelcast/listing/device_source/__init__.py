"""Cuts source down to the device functions that a kernel uses, so that no output holds the rest.

Line information only says where to look. A file may have changed since it was compiled, so a line
is shown only if it is in what can be recognised as device code.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PureWindowsPath

from kernelcast.errors import KernelcastError
from kernelcast.listing.device_source import cuda, python
from kernelcast.sass.instruction import Instruction
from kernelcast.toolchain.source import decode, read_file

__all__ = ["device_lines", "read_device_lines", "text_of"]


def read_device_lines(
    code: Iterable[Instruction], folder: Path | None = None
) -> dict[str, dict[int, str]]:
    """Of each file that can be read, at its own path or else in `folder`."""
    used = defaultdict[str, set[int]](set)
    for file, line in (each.location for each in code if each.location):
        used[file].add(line)
    return device_lines({file: text for file in used if (text := text_of(file, folder))}, used)


def text_of(file: str, folder: Path | None = None) -> str:
    """Empty if it cannot be read."""
    for path in (Path(file), *([folder / PureWindowsPath(file).name] if folder else ())):
        try:
            if path.is_file():
                return decode(read_file(path))
        except (OSError, KernelcastError):
            continue
    return ""


def device_lines(
    texts: Mapping[str, str], used: Mapping[str, Collection[int]]
) -> dict[str, dict[int, str]]:
    """For each file, the text by line number of the functions that hold its `used` lines."""
    scripts = {file: text for file, text in texts.items() if file.lower().endswith(".py")}
    found = cuda.device_lines({f: text for f, text in texts.items() if f not in scripts}, used)
    return found | {file: python.device_lines(text, used[file]) for file, text in scripts.items()}

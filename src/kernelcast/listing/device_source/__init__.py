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
from kernelcast.toolchain.line_table import source_sizes
from kernelcast.toolchain.source import decode, read_file

__all__ = ["device_lines", "read_device_lines", "text_of"]


def read_device_lines(
    code: Iterable[Instruction], folder: Path | None = None, cubin: bytes | None = None
) -> dict[str, dict[int, str]]:
    """Of each file that is as `cubin` was built from it, at its own path or else in `folder`."""
    used, sizes = defaultdict[str, set[int]](set), source_sizes(cubin) if cubin else {}
    for file, line in (each.location for each in code if each.location):
        used[file].add(line)
    # Triton keeps a kernel's build when the rest of its file changes.
    sizes = {file: size for file, size in sizes.items() if not file.endswith(".py")}
    texts = {file: text_of(file, folder, sizes.get(str(Path(file)))) for file in used}
    return device_lines({file: text for file, text in texts.items() if text}, used)


def text_of(file: str, folder: Path | None = None, size_bytes: int | None = None) -> str:
    """Empty if it cannot be read, or has another size than the given one with any line ends."""
    for path in (Path(file), *([folder / PureWindowsPath(file).name] if folder else ())):
        try:
            if path.is_file():
                plain = (content := read_file(path)).replace(b"\r\n", b"\n")
                if size_bytes in (None, len(content), len(plain), len(plain) + plain.count(b"\n")):
                    return decode(content)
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

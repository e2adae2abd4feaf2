"""Disassembles cubins with nvdisasm, with encodings and source lines."""

import re
from collections.abc import Sequence

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.cache import CacheEntry, digest, fingerprint
from kernelcast.toolchain.locate import find_utility
from kernelcast.toolchain.process import run, scratch_folder

_OPTIONS = ("-c", "-hex", "-gi")
_SPACES = re.compile(r"  +")
_SECTION_BANNER = re.compile(r"^(?=//-{10,} )", re.MULTILINE)


def disassemble(
    cubin: bytes, functions: Sequence[tuple[int, str]] = (), ptx_lines: bool = False
) -> str:
    """These functions (symbol index and name), the first one first; by default, every one."""
    options = (*_OPTIONS, "-gp") if ptx_lines else _OPTIONS
    nvdisasm = find_utility("nvdisasm")
    entry = CacheEntry.of("listings", digest(cubin), functions, fingerprint(nvdisasm), options)
    if stored := entry.read():
        return stored[0].decode()
    only = ["-fun", ",".join(str(index) for index, _ in functions)] if functions else []
    with scratch_folder() as folder:
        (folder / "input.cubin").write_bytes(cubin)
        outcome = run([nvdisasm, *options, *only, "input.cubin"], cwd=folder)
    if outcome.status:
        reason = outcome.errors.strip() or f"it ended with status {outcome.status}"
        raise KernelcastError(
            f"nvdisasm cannot read the cubin:\n{reason}\n"
            "Rebuild it for sm_75 or later, or upgrade nvidia-cuda-nvdisasm."
        )
    listing = "\n".join(map(_tidy, outcome.output.split("\n")))
    if len(functions) > 1:
        listing = _with_section_first(listing, functions[0][1])
    entry.write([listing.encode()])
    return listing


def _tidy(line: str) -> str:
    return unescaped(line) if "//##" in line else _SPACES.sub(" ", line)


def unescaped(line: str) -> str:
    """Listings and PTX write a path's bytes beyond ASCII in octal."""
    raw = re.sub(rb"\\([23][0-7]{2})", lambda found: bytes([int(found[1], 8)]), line.encode())
    return raw.decode(errors="replace")


def _with_section_first(listing: str, symbol: str) -> str:
    preamble, *sections = _SECTION_BANNER.split(listing)
    return preamble + "".join(sorted(sections, key=lambda text: f"\t.text.{symbol}," not in text))

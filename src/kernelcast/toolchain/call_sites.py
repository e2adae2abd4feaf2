"""The source lines of Triton's code, where those that reach the cubin would mislead.

Triton 3.6 and 3.7 give the calling lines of inlined code only in the PTX's comments, so the time
of `tl.sum` would be charged to a line of Triton's own library. Later ones count the lines of inline
assembly as lines of the script, so a `tl.load` would be charged to a line some way below it.
"""

import re
from pathlib import PurePath

from kernelcast.toolchain.listing import unescaped

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_LOCATION = re.compile(r"\s*\.loc\s+((\d+)\s+(\d+)\s+\d+)(.*)")
_CALLER = re.compile(r"@\[ (.+?):(\d+)(?::\d+)?(?= )")
_INLINED = re.compile(r"inlined_at (\d+ \d+ \d+)")
_PTX_LINE = re.compile(r'\s*//## File "\.nv_debug_ptx_txt", line (\d+)')
_ASSEMBLY = "// begin inline asm", "// end inline asm"
_COUNTED_ASSEMBLY = re.compile(rf"{_ASSEMBLY[0]}\s+\.loc.*\n(?:(?!\s*//).*\n)*?\s*\.loc")


def has_misleading_lines(ptx: str) -> bool:
    return "@[ " in ptx or bool(_COUNTED_ASSEMBLY.search(ptx))


def with_callers(listing: str, ptx: str) -> str:
    """From a listing that names PTX lines, one with source lines: the innermost first."""
    places, shown, lines = _places(ptx), "", []
    for line in listing.split("\n"):
        if found := _PTX_LINE.match(line):
            if (place := places.get(int(found[1]), "")) not in ("", shown):
                lines.append(shown := place)
        elif "//## File" not in line or not shown:  # the prologue comes from no line of the PTX
            lines.append(line)
    return "\n".join(lines)


def _places(ptx: str) -> dict[int, str]:
    """For each line of the PTX, its source lines as a listing writes them."""
    files = {number: unescaped(path) for number, path in _FILE.findall(ptx)}
    by_name = {PurePath(path).name: path for path in reversed(files.values())}
    chains: dict[str, list[tuple[str | None, str]]] = {}
    places, place, in_assembly = {}, "", False
    for number, line in enumerate(ptx.split("\n"), 1):
        if line.strip() in _ASSEMBLY:
            in_assembly = line.strip() == _ASSEMBLY[0]
        elif not in_assembly and (found := _LOCATION.match(line)):
            chain = [(files.get(found[2]), found[3])]
            if outer := _INLINED.search(found[4]):
                file, at, _ = outer[1].split()
                chain += chains.get(outer[1], [(files.get(file), at)])
            else:
                chain += ((by_name.get(name), at) for name, at in _CALLER.findall(found[4]))
            chains[found[1]] = chain
            place = "\n".join(
                f'\t//## File "{path}", line {at}' for path, at in chain if path and at != "0"
            )
        places[number] = place
    return places

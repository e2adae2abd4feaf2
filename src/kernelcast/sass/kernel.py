"""A parsed kernel."""

import re
from dataclasses import dataclass, replace

from kernelcast.sass.flow import Flow, control_flow
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.listing import parse_listing
from kernelcast.sass.routines import at_calling_lines
from kernelcast.toolchain.binary import KernelBinary

_NAMED = re.compile(r"(c\[(?:U?R\w+\+)?)?`\((\()?([^\s()]+)(?: \+ (-?0x[0-9a-f]+))?(?(2)\))\)")
_TABLE_JUMP = re.compile(r"(/\*([0-9a-f]+)\*/[^\n`]*)`\(\(\(\S+ - \.\) - 0x10\)\)")
"""Its table counts from the start of the function."""


@dataclass(frozen=True)
class Kernel:
    binary: KernelBinary
    code: tuple[Instruction, ...]
    flow: Flow

    @property
    def sm(self) -> int:
        """The architecture as a number: 90 for `sm_90a`."""
        return int(self.binary.arch.removeprefix("sm_").rstrip("af"))


def parse_kernel(binary: KernelBinary) -> Kernel:
    code = parse_listing(_with_places(binary), binary.symbol)
    flow = control_flow(code)
    if flow.recurses():  # the cubins of some compilers, such as 13.0, do not say so
        binary = replace(binary, recursive=True)
    return Kernel(binary, at_calling_lines(code, flow), flow)


def _with_places(binary: KernelBinary) -> str:
    """The listing, with numbers where relocatable code names variables and jump tables."""

    def number(found: re.Match[str]) -> str:
        if found[3] not in binary.places:
            return found[0]
        bank, offset = binary.places[found[3]]
        start = f"c[{bank:#x}]{found[1][1:]}" if found[1] else ""
        return start + hex(offset + int(found[4] or "0", 16))

    if not binary.places:
        return binary.listing
    text = _NAMED.sub(number, binary.listing)
    return _TABLE_JUMP.sub(lambda found: found[1] + hex(-16 - int(found[2], 16)), text)

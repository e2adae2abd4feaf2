"""A parsed kernel."""

from dataclasses import dataclass, replace

from kernelcast.sass.flow import Flow, control_flow
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.listing import parse_listing
from kernelcast.toolchain.binary import KernelBinary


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
    code = parse_listing(binary.listing, binary.symbol)
    flow = control_flow(code)
    if flow.recurses():  # the cubins of some compilers, such as 13.0, do not say so
        binary = replace(binary, recursive=True)
    return Kernel(binary, code, flow)

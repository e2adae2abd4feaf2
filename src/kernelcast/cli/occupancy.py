"""`kernelcast occupancy`."""

from typing import Annotated

from typer import Option

import kernelcast
from kernelcast.cli import options
from kernelcast.cli.output import show


def occupancy(
    gpu: options.GpuName,
    block: Annotated[int, Option(metavar="N", help="Threads per block.")],
    registers: Annotated[int, Option(metavar="R", help="Registers per thread.")],
    shared: Annotated[
        int, Option(metavar="BYTES", help="Static and dynamic shared memory per block.")
    ] = 0,
    as_json: options.Json = False,
) -> None:
    """Count the blocks and warps that an SM holds."""
    from kernelcast.gpus.view import occupancy_document, occupancy_text

    card = kernelcast.load_gpu(gpu)
    resident = kernelcast.occupancy(card, block, registers, shared)
    text = occupancy_text(resident, card, block, registers, shared)
    show(as_json, occupancy_document(resident, card), text)

"""What to tell a user whose launch has no grid or block."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kernelcast.cli.launch_words import LaunchWords
from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.support.terminal import shortened

if TYPE_CHECKING:
    from kernelcast.workload.record import Workload

_MOST_KERNELS = 8
_MOST_SIGNATURE_CHARACTERS = 240


def complete_workload(launch: LaunchWords, file: Path, gpu: str) -> "Workload":
    """Refuse a launch that lacks its shape, and say at once all that there is to give."""
    workload = launch.workload(file)
    if workload.stored or (launch.grid is not None and launch.block is not None):
        return workload
    if not workload.is_one_cuda_launch:
        if launch.grid is None:
            raise LaunchError(
                "--grid is missing. Give Triton's grid, which may use constexprs, and an --arg for "
                "each other parameter, as in\n"
                "  --set N=1048576 --grid 'cdiv(N,BLOCK)' --arg 'f32[N]' --arg N"
            )
        return workload
    shape = {"--grid": launch.grid, "--block": launch.block}
    first, *second = (option for option, given in shape.items() if given is None)
    cause = f"{first} is missing{', and so is --block' * bool(second)}."
    raise LaunchError("\n".join([cause, *_choices(workload, gpu)]))


def _choices(workload: "Workload", gpu: str) -> Iterator[str]:
    from kernelcast.listing.inspection import inspect
    from kernelcast.listing.view.inspection import continued

    try:
        found = inspect(workload, gpu, limit=_MOST_KERNELS)
    except KernelcastError as error:
        yield f"The kernels could not be listed: {str(error).splitlines()[0]}"
        return
    if not found.kernels:
        return
    yield "The kernel is" if found.matched == 1 else "Choose one of these with --kernel:"
    yield from (f"  {shortened(k.signature, _MOST_SIGNATURE_CHARACTERS)}" for k in found.kernels)
    if more := found.matched - len(found.kernels):
        yield f"  and {more:,} more, which 'kernelcast inspect' lists"
    start = found.kernels[0].launch
    options = [*[("--kernel", start.kernel)] * (found.total > 1), *start.options]
    yield "A launch to start from, with placeholders for the sizes:"
    yield from continued([shlex.join(option) for option in options])

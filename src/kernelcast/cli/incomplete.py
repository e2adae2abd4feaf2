"""What to tell a user whose launch has no grid or block."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from kernelcast.cli.launch_words import LaunchWords
from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.support.terminal import shortened

_MOST_KERNELS = 8
_MOST_SIGNATURE_CHARACTERS = 240


def check_complete(launch: LaunchWords, file: Path, gpu: str) -> None:
    """Refuse a launch that lacks its shape, and say at once all that there is to give."""
    if launch.grid is not None and launch.block is not None:
        return
    from kernelcast.launch_files import is_launch_file
    from kernelcast.workload.triton_launch import is_triton_input

    if is_launch_file(file):
        return
    if is_triton_input(file):
        if launch.grid is None:
            raise LaunchError(
                "--grid is missing. Give Triton's grid, which may use constexprs, and an --arg for "
                "each other parameter, as in\n"
                "  --set N=1048576 --grid 'cdiv(N,BLOCK)' --arg 'f32[N]' --arg N"
            )
        return
    shape = {"--grid": launch.grid, "--block": launch.block}
    first, *second = (option for option, given in shape.items() if given is None)
    cause = f"{first} is missing{', and so is --block' * bool(second)}."
    raise LaunchError("\n".join([cause, *_choices(launch, file, gpu)]))


def _choices(launch: LaunchWords, file: Path, gpu: str) -> Iterator[str]:
    from kernelcast.listing.inspection import inspect
    from kernelcast.listing.view.inspection import continued

    given = launch.keywords
    try:
        found = inspect(
            file,
            gpu,
            kernel=launch.kernel,
            limit=_MOST_KERNELS,
            defines=given["defines"],
            include_dirs=given["include_dirs"],
            flags=given["flags"],
            cuda=launch.cuda,
        )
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
    options = [
        *[("--kernel", start.kernel)] * (found.total > 1),
        *(("--set", f"{name}={value}") for name, value in start.variables.items()),
        ("--grid", start.grid),
        ("--block", start.block),
        *(("--arg", argument) for argument in start.args),
    ]
    yield "A launch to start from, with placeholders for the sizes:"
    yield from continued([shlex.join(option) for option in options])

"""`kernelcast what-if`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import kernelcast
from kernelcast.cli import options, related
from kernelcast.cli.incomplete import complete_workload
from kernelcast.cli.launch_words import CardWords, LaunchWords, grouped
from kernelcast.cli.output import show, write
from kernelcast.errors import KernelcastError


@grouped
def what_if(
    file: options.File,
    gpu: options.GpuName,
    launch: LaunchWords,
    setting: CardWords,
    vary: Annotated[
        str | None,
        Option(
            "--vary",
            metavar="NAME=VALUES",
            help="In place of block sizes, try these values of a -D or --set name, "
            "as in TILE=8,16,32.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option("--plot", metavar="FILE", help="Draw it as a PNG, SVG or PDF.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Forecast a launch with other block sizes, register caps, occupancies and work per thread."""
    from kernelcast.alternatives.view import what_if_document, what_if_text
    from kernelcast.forecaster.sweeps import parse_sweep
    from kernelcast.forecaster.view.forecast import stray_warnings

    related.check_plot(plot, True, (file, Path(gpu)))
    try:
        values = None if vary is None else parse_sweep(vary)
    except KernelcastError as error:
        raise KernelcastError(str(error).replace("--sweep", "--vary")) from error
    workload = complete_workload(launch, file, gpu)
    card = setting.card(gpu, workload)
    found = kernelcast.what_if(workload, card, vary=values)
    if plot:
        from kernelcast.alternatives.plot import what_if_plot
        from kernelcast.support.files import write_whole
        from kernelcast.support.images import image_format

        write_whole(plot, what_if_plot(found, image_format(plot)))
    show(as_json, what_if_document(found), what_if_text(found))
    for line in stray_warnings([found.forecast]):
        write(line, sys.stderr)

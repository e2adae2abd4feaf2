"""`kernelcast profile`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from kernelcast.cli import options
from kernelcast.cli.output import check_output, show, write
from kernelcast.errors import KernelcastError


def profile(
    exports: Annotated[
        list[Path],
        Argument(
            metavar="EXPORT...",
            help="What ncu, nvprof or rocprof saved, and nvidia-smi or dcgmi logs, of one program.",
        ),
    ],
    gpu: Annotated[
        str | None,
        Option("--gpu", metavar="GPU", help="The profiled card, if the export does not name it."),
    ] = None,
    to: Annotated[
        str | None, Option("--to", metavar="GPU", help="Forecast each kernel on this card.")
    ] = None,
    objective: Annotated[
        Literal["time", "energy", "power"], Option(help="What to rank by.")
    ] = "time",
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the roofline: .png, .svg or .pdf.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="The export's decimal mark, where its numbers leave that open."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rank what to fix from a profiler's export, and forecast it on another card."""
    from kernelcast.advice.profiling import analyse_profile, roofline_charts
    from kernelcast.storage import write_whole
    from kernelcast.views.profile import profile_text
    from kernelcast.views.profile_document import profile_json

    if plot:
        from kernelcast.views.plots import image_format
        from kernelcast.views.roofline_plot import roofline_plot

        check_output(plot, [*exports, *(Path(card) for card in (gpu, to) if card)])
        image_format(plot)
    analysis = analyse_profile(exports, gpu, to, objective, decimal)
    if plot:
        if not (charts := roofline_charts(analysis)):
            raise KernelcastError("a roofline needs kernels and their card; give --gpu or --to")
        write_whole(plot, roofline_plot(charts, image_format(plot)))
        if not any(chart.points for chart in charts):
            write(f"warning: {plot} has roofs only; points need FLOPs and DRAM bytes", sys.stderr)
    if as_json:
        for part in profile_json(analysis):
            write(part, sys.stdout)
    else:
        show(False, {}, profile_text(analysis))

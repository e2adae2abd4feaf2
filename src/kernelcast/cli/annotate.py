"""`kernelcast annotate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kernelcast.cli import options
from kernelcast.cli.launch_words import LaunchWords, grouped
from kernelcast.cli.output import show

File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="Any input of predict, or a listing saved from nvdisasm or cuobjdump -sass.",
    ),
]
GpuName = Annotated[
    str | None,
    options.card_option("--gpu", "The card; by default an A100 or one that suits the file."),
]
Whole = Annotated[bool, Option("--all", help="Show every instruction, in lines of any length.")]


@grouped
def annotate(
    file: File,
    launch: LaunchWords,
    gpu: GpuName = None,
    whole: Whole = False,
    as_json: options.Json = False,
) -> None:
    """Show source lines with their SASS, and what each instruction costs.

    With --grid the launch is simulated. Without it, the figures are for one loop iteration.
    """
    from kernelcast.listing import inputs
    from kernelcast.listing.view.annotation import listing_document, listing_text

    annotation = inputs.annotate(launch.workload(file), gpu)
    show(as_json, listing_document(annotation), listing_text(annotation, whole))

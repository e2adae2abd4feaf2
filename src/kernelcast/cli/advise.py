"""`kernelcast advise`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import kernelcast
from kernelcast.cli import options
from kernelcast.cli.incomplete import complete_workload
from kernelcast.cli.launch_words import CardWords, LaunchWords, grouped
from kernelcast.cli.output import check_output, show, show_diff
from kernelcast.errors import KernelcastError


@grouped
def advise(
    file: options.File,
    gpu: options.GpuName,
    launch: LaunchWords,
    setting: CardWords,
    objective: Annotated[
        Literal["time", "energy", "power"], Option(help="What the findings are ranked by.")
    ] = "time",
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a self-contained page.")
    ] = None,
    listing: Annotated[
        bool, Option("--listing", help="Also show the hot source and SASS, as annotate does.")
    ] = False,
    patch: Annotated[
        bool,
        Option("--patch", help="Print a diff of the mechanical changes that pass their checks."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Say what to change in a kernel, on which line, and what it would save."""
    from kernelcast.advice.view import advice_document, advice_text

    if patch and listing and not as_json:
        raise KernelcastError("--patch prints only a diff; leave out --listing, or add --json")
    if html:
        check_output(html, (file, Path(gpu)))
    workload = complete_workload(launch, file, gpu)
    card = setting.card(gpu, workload)
    advice = kernelcast.advise(workload, card, objective=objective, patch=patch)
    if html:
        from kernelcast.advice.report import report_html
        from kernelcast.support.files import write_whole

        write_whole(html, report_html(advice).encode(errors="backslashreplace"))
    document, lines = advice_document(advice), advice_text(advice)
    if advice.patch and not as_json:
        from kernelcast.advice.patches.view import patch_comments

        return show_diff(patch_comments(advice.patch), advice.patch.diff)
    if listing:
        if advice.setting is None or advice.stalls is None:
            workload.require_kernels(())
        assert advice.setting and advice.stalls is not None
        from kernelcast.listing.annotation import annotate_setting
        from kernelcast.listing.view.annotation import listing_document, listing_text

        annotation = annotate_setting(advice.setting, advice.stalls)
        document = {**document, "listing": listing_document(annotation)}
        lines = [*lines, "", *listing_text(annotation)]
    show(as_json, document, lines)

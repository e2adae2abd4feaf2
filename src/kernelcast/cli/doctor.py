"""`kernelcast doctor`."""

from typing import Annotated

from typer import Exit, Option

from kernelcast.cli import options
from kernelcast.cli.output import show


def doctor(
    clear: Annotated[
        bool, Option("--clear-cache", help="Remove what kernelcast has cached, and nothing else.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show the toolchain, extras, devices and cache. Exits 1 if a forecast would lack a tool."""
    from kernelcast.doctor import diagnose, view
    from kernelcast.toolchain.cache_contents import clear_cache

    if clear:
        removed = clear_cache()
        show(as_json, {"removed": view.cache_document(removed)}, view.cleared_text(removed))
        return
    found = diagnose()
    show(as_json, view.diagnosis_document(found), view.diagnosis_text(found))
    if not found.ready:
        raise Exit(1)

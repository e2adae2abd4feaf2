"""`kernelcast examples`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from kernelcast.cli import options
from kernelcast.cli.output import show
from kernelcast.support.terminal import counted, paragraph


def examples(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where they go.")] = Path("examples"),
    as_json: options.Json = False,
) -> None:
    """Copy the manual's examples into a folder. No file is replaced."""
    from kernelcast.example_files import copy_examples

    copied, kept = copy_examples(folder)
    text = f"Copied {counted(len(copied), 'file')} to {folder}"
    text += f", and kept {len(kept)} already there" * bool(kept)
    document = {"copied": list(map(str, copied)), "kept": list(map(str, kept))}
    show(as_json, document, paragraph(text))

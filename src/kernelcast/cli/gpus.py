"""`kernelcast gpus`."""

from typing import Annotated

from typer import Argument

import kernelcast
from kernelcast.cli import options
from kernelcast.cli.output import show


def gpus(
    gpu: Annotated[
        str | None,
        Argument(
            metavar="GPU", help="An id, a name or a GPU file.", autocompletion=options.card_ids
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the cards, or show one card's figures with their origins."""
    from kernelcast.gpus.view import card_document, card_text, cards_document, cards_text

    if gpu is None:
        cards = kernelcast.shipped_gpus()
        show(as_json, cards_document(cards), cards_text(cards))
    else:
        card = kernelcast.load_gpu(gpu)
        show(as_json, card_document(card), card_text(card))

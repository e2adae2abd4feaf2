"""A card's exposure to doubt, by how little has been measured on it and on its architecture."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kernelcast.gpus import Gpu
from kernelcast.gpus.evidence import Score, scores, scores_of

_CHOSEN = "tensor_product", "plain_product", "attention"
"""These follow the kernels that a library has for an architecture, where streams follow DRAM."""


class Unknown(NamedTuple):
    """From 0 to 1."""

    kernels: float
    """It falls as a standard error does, with the number of programs that were scored."""
    operators: float

    @classmethod
    def of(cls, scored: Sequence[Score], least_programs: int = 0) -> "Unknown":
        programs = sum(each.programs for each in scored if each.kind == "kernels")
        no_others = all(each.kind == "kernels" for each in scored)
        return cls((1 + max(programs, least_programs)) ** -0.5, no_others)


def on_card(exposures: Mapping[str, float], gpu: Gpu) -> dict[str, float]:
    card = Unknown.of(list(scores_of(gpu).values()), gpu.validated)
    return with_unknown(exposures, card, _of_architecture(gpu.arch))


def with_unknown(
    exposures: Mapping[str, float], card: Unknown, architecture: Unknown
) -> dict[str, float]:
    def share(causes: Iterable[str]) -> float:
        return sum(exposures.get(cause, 0) for cause in causes)

    return {
        **exposures,
        "card": card.kernels * share(["kernel"]),
        "architecture": architecture.kernels * share(["kernel"]),
        "library_card": card.operators * share([*_CHOSEN, "stream"]),
        "library_architecture": architecture.operators * share(_CHOSEN),
    }


@functools.cache
def _of_architecture(arch: str) -> Unknown:
    return Unknown.of([each for each in scores() if each.arch == arch])

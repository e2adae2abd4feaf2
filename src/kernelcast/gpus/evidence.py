"""How each shipped card's forecasts scored against measurements that they were not fitted on."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from kernelcast.gpus.gpu import Gpu

Kind: TypeAlias = Literal["kernels", "operators", "models"]

EVIDENCE_FILE = Path(__file__).with_name("evidence.toml")
CALIBRATED = "-measured"
"""What `bench run` adds to the id of a shipped card."""


class Score(NamedTuple):
    card: str
    arch: str
    kind: Kind
    rows: int
    programs: int
    median_error: float


@functools.cache
def scores() -> tuple[Score, ...]:
    listed = tomllib.loads(EVIDENCE_FILE.read_text(encoding="utf-8"))["scores"]
    return tuple(Score(*each) for each in listed)


def scores_of(gpu: Gpu) -> Mapping[Kind, Score]:
    """Kernels count only where the card's file says that they were scored."""
    card = gpu.id.removesuffix(CALIBRATED), gpu.arch
    own = (each for each in scores() if (each.card, each.arch) == card)
    return {each.kind: each for each in own if gpu.validated or each.kind != "kernels"}

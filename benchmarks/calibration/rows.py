"""Scored rows with what was known of their cards, and the weight that each has in a pool."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from scored_rows import ScoredRow

from kernelcast import load_gpu
from kernelcast.gpus.evidence import Score
from kernelcast.ranges.cards import Unknown, with_unknown

_TABLES = {
    "kernels": "hecbench tritonbench liger inductor-mm gluon",
    "operators": "gemm attention gemm-power matmul-fp32 convolution-fp32 elementwise-fp32",
    "models": "transformers timm energy",
}


def folder_of(row: ScoredRow) -> str:
    return next((k for k, v in _TABLES.items() if row.place.table in v.split()), "timings")


def grouped(
    rows: Iterable[ScoredRow], key: Callable[[ScoredRow], Hashable]
) -> dict[Hashable, list[ScoredRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(sorted(groups.items()))


def program_of(row: ScoredRow) -> tuple[str, str]:
    return row.place.table, row.place.program


def weights_of(rows: Sequence[ScoredRow]) -> np.ndarray:
    """Each program has 1. A table of operators is one program."""
    sizes = Counter(map(program_of, rows))
    return np.array([1 / sizes[program_of(row)] for row in rows])


def quantile(values: Iterable[float], weights: np.ndarray, share: float) -> float:
    return float(np.quantile(list(values), share, weights=weights, method="inverted_cdf"))


def evidence_of(rows: Iterable[ScoredRow]) -> list[Score]:
    """Each card's median error on `score` rows, with programs weighted equally."""
    scored = (x for x in rows if x.place.split == "score" and x.forecast_s and not x.place.left_out)
    groups = grouped(scored, lambda x: (x.place.card, folder_of(x).replace("timings", "kernels")))
    return [
        Score(
            card,
            load_gpu(card).arch,
            kind,
            len(own),
            len(set(map(program_of, own))),
            round(quantile((x.error for x in own), weights_of(own), 0.5), 3),
        )
        for (card, kind), own in groups.items()
    ]


def on_their_cards(rows: Iterable[ScoredRow], evidence: Sequence[Score]) -> list[ScoredRow]:
    """A card that is left out has no evidence, and gives none to its architecture."""
    found = []
    for (card, left_out), own in grouped(rows, lambda x: (x.place.card, x.place.left_out)).items():
        known = [each for each in evidence if not (left_out and each.card == card)]
        itself = Unknown.of([each for each in known if each.card == card])
        kin = Unknown.of([each for each in known if each.arch == load_gpu(card).arch])
        found += (x._replace(exposures=with_unknown(x.exposures, itself, kin)) for x in own)
    return found

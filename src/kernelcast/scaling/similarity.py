"""Groups of kernels with similar counters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_GROUPS, _LEAST_GROUPS, _TRAITS = 8, 3, 2


@dataclass(frozen=True)
class SimilarKernels:
    representative: str
    """The kernel nearest to the group's centre."""
    kernels: tuple[str, ...]
    high: tuple[str, ...]
    """This and `low` are the counters that set the group apart most."""
    low: tuple[str, ...]


def similar_kernels(
    kernels: Sequence[str], names: Sequence[str], features: NDArray[np.float64]
) -> tuple[SimilarKernels, ...]:
    """Ward's clustering of the counters' ranks, cut where the silhouette is best."""
    from scipy.stats import rankdata
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.metrics import silhouette_score

    if not names:
        return (SimilarKernels(kernels[0], tuple(kernels), (), ()),)
    # Counters span orders of magnitude; ranks keep one outlier from deciding the groups.
    ranks = rankdata(features, axis=0) - (len(kernels) + 1) / 2
    most = min(_MOST_GROUPS, len(kernels) // 2, len(np.unique(ranks, axis=0)))
    cuts = (
        AgglomerativeClustering(count).fit_predict(ranks)
        for count in range(min(_LEAST_GROUPS, most), most + 1)
    )
    labels = max(cuts, key=lambda cut: silhouette_score(ranks, cut))
    groups = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        centre = ranks[members].mean(axis=0)
        nearest = members[np.linalg.norm(ranks[members] - centre, axis=1).argmin()]
        order = np.argsort(centre, kind="stable")
        groups.append(
            SimilarKernels(
                kernels[int(nearest)],
                tuple(kernels[member] for member in members.tolist()),
                tuple(names[at] for at in order[::-1][:_TRAITS] if centre[at] > 0),
                tuple(names[at] for at in order[:_TRAITS] if centre[at] < 0),
            )
        )
    return tuple(sorted(groups, key=lambda group: (-len(group.kernels), group.representative)))

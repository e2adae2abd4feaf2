"""What a set of forecasts shows beyond its best: the Pareto front, and which parameters matter."""

import math
from collections.abc import Sequence

import numpy as np

from kernelcast.tuning.records import Importance, RankedConfig


def pareto_front(ranked: Sequence[RankedConfig]) -> list[RankedConfig]:
    front, least_j = [], math.inf
    for each in sorted(ranked, key=lambda each: (float(f"{each.time_s:.9g}"), each.energy_j or 0)):
        if each.energy_j is not None and each.energy_j < least_j:
            front.append(each)
            least_j = each.energy_j
    return front


def importance(ranked: Sequence[RankedConfig], costs: Sequence[float]) -> list[Importance]:
    """By the variance between a parameter's values, less what as many random groups would show."""
    logs = np.log(costs) - np.log(costs).mean()
    total, found = float(logs @ logs), []
    for name, best in ranked[0].config.items():
        groups: dict[object, int] = {}
        labels = [groups.setdefault(each.config[name], len(groups)) for each in ranked]
        if len(groups) > 1:
            between = float((np.bincount(labels, logs) ** 2 / np.bincount(labels)).sum())
            spare = len(ranked) - len(groups)
            chance = (total - between) / spare * (len(groups) - 1) if spare else 0.0
            found.append(
                Importance(name, max(between - chance, 0) / total if total > 1e-18 else 0.0, best)
            )
    return sorted(found, key=lambda each: -each.share)

"""Chooses which configurations to forecast next, from the forecasts so far."""

import math
import random
from collections.abc import Callable, Collection, Mapping

import numpy as np

from kernelcast.tuning.space import Point, TuningSpace
from kernelcast.tuning.surrogate import Encoding, GaussianProcess

_POOL = 8000
_DRAWN = 1000
_PARENTS = 12
_MOST_KNOWN = 400
"""The process sees the best points and the latest, up to this many, which bounds its cost."""
_RANDOM_SHARE = 0.12
_DARING = 2.0
_RELEARN_GROWTH = 1.3


class Proposer:
    """Its choices depend only on the seed and on what it is shown."""

    def __init__(
        self,
        space: TuningSpace,
        listed: list[Point] | None,
        budget: int,
        seed: int,
        usable: Callable[[Point], bool],
    ) -> None:
        self._space, self._listed, self._budget, self._usable = space, listed, budget, usable
        self._members = None if listed is None else set(listed)
        self._rng, self._encoding = random.Random(seed), Encoding(space)
        self._process: GaussianProcess | None = None
        self._learned_from = 0
        self._taken: set[Point] = set()

    def propose(
        self, count: int, costs: Mapping[Point, float | None], pending: Collection[Point]
    ) -> list[Point]:
        """`costs` has None for a failure. Fewer than `count` come only if no more are found."""
        chosen: list[Point] = []
        worked = sum(cost is not None for cost in costs.values())
        guided = worked >= 4 and len(costs) + len(pending) >= _RANDOM_SHARE * self._budget
        for _ in range(50):
            if len(chosen) == count or not (pool := self._pool(costs if guided else {})):
                break
            if guided:
                pool = self._promising(pool, costs, [*pending, *chosen], count - len(chosen))
            for point in pool:
                self._taken.add(point)
                if self._usable(point):
                    chosen.append(point)
                if len(chosen) == count:
                    break
        return chosen

    def _pool(self, costs: Mapping[Point, float | None]) -> list[Point]:
        """Untried points in random order: all if they are few, and those next to the best."""
        if self._listed is None:
            pool = self._space.draw(self._rng, _DRAWN if costs else _DRAWN // 10)
        else:
            self._listed = [point for point in self._listed if point not in self._taken]
            pool = self._rng.sample(self._listed, min(len(self._listed), _POOL))
        for parent in sorted(costs, key=lambda point: costs[point] or math.inf)[:_PARENTS]:
            near = self._space.neighbours(parent, self._rng)
            pool += near if self._members is None else filter(self._members.__contains__, near)
        return [point for point in dict.fromkeys(pool) if point not in self._taken]

    def _promising(
        self,
        pool: list[Point],
        costs: Mapping[Point, float | None],
        pending: list[Point],
        count: int,
    ) -> list[Point]:
        best = sorted(costs, key=lambda point: costs[point] or math.inf)[: _MOST_KNOWN // 2]
        known = list(dict.fromkeys([*best, *reversed(list(costs))]))[:_MOST_KNOWN]
        values = np.array([costs[point] or math.inf for point in known])
        # As speeds, the slow points and the failures lie close together, and the fast ones apart.
        y = -values.min() / values
        x, y = self._encoding.of(known), (y - y.mean()) / max(y.std(), 1e-9)
        self._process = self._process or GaussianProcess(x.shape[1])
        if len(costs) >= _RELEARN_GROWTH * self._learned_from:
            self._process.learn(x, y)
            self._learned_from = len(costs)
        waiting = self._encoding.of(pending[-_MOST_KNOWN:]) if pending else x[:0]
        daring = _DARING * (1 - len(costs) / self._budget)
        rows = self._process.choose(x, y, waiting, self._encoding.of(pool), count, daring)
        return [pool[row] for row in rows]

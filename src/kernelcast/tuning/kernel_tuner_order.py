"""The order in which to measure a space, given forecasts for a part of it."""

import heapq
import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

_Config = TypeVar("_Config", bound=Hashable)


def measure_in_order(
    ranked: Sequence[_Config],
    unknown: Iterable[_Config],
    refused: Iterable[_Config],
    neighbours: Callable[[_Config], Iterable[_Config]],
    measure: Callable[[_Config], float],
    top: int,
    seed: int = 0,
) -> None:
    """Measure each configuration once, until `measure` raises. Its result is a cost, or infinity.

    The first `top` of `ranked` go in order. From then on the next of `ranked` takes turns with a
    neighbour of the best measured. What is left goes in random order, and `refused` last.
    """
    places = {config: place for place, config in enumerate(ranked)}
    last = dict.fromkeys(refused)
    tried: set[_Config] = set()
    measured: list[tuple[float, int, Iterator[_Config]]] = []

    def around(config: _Config) -> Iterator[_Config]:
        # One with no forecast counts as middling.
        allowed = (each for each in neighbours(config) if each not in last)
        yield from sorted(allowed, key=lambda each: places.get(each, len(places) / 2))

    def take(configs: Iterator[_Config]) -> bool:
        for config in configs:
            if config not in tried:
                tried.add(config)
                if (cost := measure(config)) < math.inf:
                    heapq.heappush(measured, (cost, len(tried), around(config)))
                return True
        return False

    def take_neighbour() -> bool:
        while measured:
            if take(measured[0][2]):
                return True
            heapq.heappop(measured)
        return False

    others = list(unknown)
    random.Random(seed).shuffle(others)
    forecast, rest = iter(ranked), iter([*others, *last])
    for _ in range(top):
        take(forecast)
    while take_neighbour() | take(forecast) or take(rest):
        pass

"""Finds the step that a whole program repeats, between its set-up and its end."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

_LEAST_SHARE, _LEAST_ALIKE = 0.5, 0.6
"""Of the time from the first step on that steps must take, and of the steps that must be alike."""
_LEAST_ADDED = 0.01
"""An outer loop is the step if it does so much besides running an inner one."""
_MOST_TRIED = 32


class Repetition(NamedTuple):
    """Places in the sequence."""

    steps: int
    first: int
    """Where the first step starts."""
    last: int
    """Where the last one stops."""
    usual: range
    """The step of median time."""


def find_step(
    calls: Sequence[Hashable], times_s: Sequence[float], updates: Sequence[bool]
) -> Repetition | None:
    """`calls` are equal where a program does the same again, whatever the sizes. `updates` marks
    an optimiser's work, with which a training step ends."""
    clock = [0.0, *itertools.accumulate(times_s)]
    ends = [n + 1 for n, own in enumerate(updates) if own and not any(updates[n + 1 : n + 2])]
    if found := _of_updates(calls, clock, ends):
        return found
    places: dict[Hashable, list[int]] = defaultdict(list)
    for number, call in enumerate(calls, 1):
        places[call].append(number)
    by_count: dict[int, list[list[int]]] = defaultdict(list)
    for each in places.values():
        by_count[len(each)].append(each)
    loops: list[Repetition] = []
    for count in sorted(by_count.keys() - {1})[:_MOST_TRIED]:
        alike = sorted(by_count[count], key=lambda each: -each[-1])[:_MOST_TRIED]
        loops += itertools.islice(filter(None, (_loop(calls, clock, each) for each in alike)), 1)
    for outer, inner in itertools.zip_longest(loops, loops[1:]):
        if not inner or _adds_to(outer, inner, calls, times_s):
            return outer
    return None


def _of_updates(
    calls: Sequence[Hashable], clock: Sequence[float], ends: Sequence[int]
) -> Repetition | None:
    """A step may hold several updates, as a GAN's does, or wait for the host within one."""
    for each in range(1, min(len(ends) // 2, _MOST_TRIED) + 1):
        if found := _loop(calls, clock, ends[(len(ends) - 1) % each :: each], False):
            return found
    return None


def _loop(
    calls: Sequence[Hashable], clock: Sequence[float], ends: Sequence[int], is_most: bool = True
) -> Repetition | None:
    """If the stretches between `ends` are alike. The first step is as much as matches the next."""
    steps = [range(*pair) for pair in itertools.pairwise(ends)]
    kinds: dict[frozenset[Hashable], list[range]] = defaultdict(list)
    for each in steps:
        kinds[frozenset(calls[each.start : each.stop])].append(each)
    members, alike = max(kinds.items(), key=lambda kind: len(kind[1]))
    if len(alike) < _LEAST_ALIKE * len(steps):
        return None
    usual = sorted(alike, key=lambda x: clock[x.stop] - clock[x.start])[(len(alike) - 1) // 2]
    before = members.intersection(calls[: ends[0]])
    if is_most and len(before) < _LEAST_ALIKE * len(members):
        return None
    wanted, first = [calls[n] for n in usual if calls[n] in before], ends[0]
    for place in range(ends[0] - 1, -1, -1):
        if wanted and calls[place] == wanted[-1]:
            first = place
            wanted.pop()
    if is_most and clock[ends[-1]] - clock[first] < _LEAST_SHARE * (clock[-1] - clock[first]):
        return None
    if is_most and len(ends) == 2 and 2 * (clock[ends[-1]] - clock[first]) < clock[-1]:
        return None  # so little, done twice, is a part of the set-up
    return Repetition(len(ends), first, ends[-1], usual)


def _adds_to(
    outer: Repetition, inner: Repetition, calls: Sequence[Hashable], times_s: Sequence[float]
) -> bool:
    own = {calls[n] for n in inner.usual}
    added_s = sum(times_s[n] for n in outer.usual if calls[n] not in own)
    return added_s >= _LEAST_ADDED * sum(times_s[n] for n in outer.usual)

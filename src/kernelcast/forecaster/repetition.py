"""Finds the step that a whole program repeats, between its set-up and its end.

Time here is the calls' effort, which is the same on every card.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

OPTIMISER = "Optimizer.step"
"""The module that a capture gives to an optimiser's work."""
_LEAST_SHARE, _LEAST_ALIKE = 0.5, 0.6
"""Of the time from the first step on that steps must take, and of the steps that must be alike."""
_LEAST_ADDED = 0.01
"""An outer loop is the step if it does so much besides running an inner one."""
_MOST_EXTRA = 0.1
"""Of its time, what a turn may spend on calls that others lack."""
_MOST_TRIED, _MOST_KINDS = 32, 4


class Call(NamedTuple):
    """Equal where a program does the same again, whatever the sizes."""

    name: str
    line: str = ""
    module: str = ""
    backward: bool = False


class Buffers(NamedTuple):
    factors: frozenset[str] = frozenset()
    """Those that a product or a convolution reads."""
    written: frozenset[str] = frozenset()


class Repetition(NamedTuple):
    """Places in the sequence."""

    steps: int
    first: int
    """Where the first step starts."""
    last: int
    """Where the last one stops."""
    usual: range
    """The step at the median of their time."""


def find_step(
    calls: Sequence[Call], efforts: Sequence[float], buffers: Sequence[Buffers]
) -> Repetition | None:
    """A training step ends with an optimiser's work. Any other ends with a call that recurs."""
    updates = [each.module == OPTIMISER for each in calls]
    clock = [0.0, *itertools.accumulate(efforts)]
    ends = [n + 1 for n, own in enumerate(updates) if own and not any(updates[n + 1 : n + 2])]
    if found := _of_updates(calls, clock, ends):
        return found
    places: dict[Call, list[int]] = defaultdict(list)
    for number, call in enumerate(calls, 1):
        places[call].append(number)
    by_count: dict[int, list[list[int]]] = defaultdict(list)
    for each in places.values():
        by_count[len(each)].append(each)
    loops: list[Repetition] = []
    for count in sorted(by_count.keys() - {1})[:_MOST_TRIED]:
        alike = sorted(by_count[count], key=lambda each: -each[-1])[:_MOST_TRIED]
        found = next(filter(None, (_loop(calls, clock, each) for each in alike)), None)
        if found and not _is_chore(found, calls, efforts) and not _is_layer(found, buffers):
            loops += [found] * (not _is_within_a_model(found, calls))
    for outer, inner in itertools.zip_longest(loops, loops[1:]):
        if not inner or _adds_to(outer, inner, calls, efforts):
            return outer
    return None


def _of_updates(
    calls: Sequence[Call], clock: Sequence[float], ends: Sequence[int]
) -> Repetition | None:
    """A step may hold several updates, as a GAN's does, or wait for the host within one."""
    by_line: dict[str, list[int]] = defaultdict(list)
    for end in reversed(ends):
        by_line[calls[end - 1].line].append(end)
    if loops := [each[::-1] for each in by_line.values() if len(each) > 1]:
        ends = min((each for each in loops if each[-1] >= loops[0][0]), key=len)
    for each in range(1, min(len(ends) // 2, _MOST_TRIED) + 1):
        if found := _loop(calls, clock, ends[(len(ends) - 1) % each :: each], False):
            return found
    return None


def _loop(
    calls: Sequence[Call], clock: Sequence[float], ends: Sequence[int], is_most: bool = True
) -> Repetition | None:
    """If the stretches between `ends` are alike. The first step is as much as matches the next."""
    steps = [range(*pair) for pair in itertools.pairwise(ends)]
    kinds: dict[frozenset[Call], list[range]] = defaultdict(list)
    for each in steps:
        kinds[frozenset(calls[each.start : each.stop])].append(each)

    def akin(members: frozenset[Call]) -> list[range]:
        """With those that do more, as to log a loss or to evaluate after an update."""
        own = (step for kind, found in kinds.items() if kind >= members for step in found)
        return sorted(
            (x for x in own if not is_most or is_mostly(members, x)), key=lambda x: x.start
        )

    def is_mostly(members: frozenset[Call], step: range) -> bool:
        more = sum(clock[n + 1] - clock[n] for n in step if calls[n] not in members)
        return more <= _MOST_EXTRA * (clock[step.stop] - clock[step.start])

    commonest = sorted(kinds, key=lambda kind: -len(kinds[kind]))[:_MOST_KINDS]
    members, alike = max(((each, akin(each)) for each in commonest), key=lambda pair: len(pair[1]))
    if len(alike) < _LEAST_ALIKE * len(steps):
        return None
    if len(alike) > 1 and all(a.stop != b.start for a, b in itertools.pairwise(alike)):
        return None  # they are halves of a step
    usual = _middle(kinds[members], clock)
    before = members.intersection(calls[: ends[0]])
    if is_most and len(before) < _LEAST_ALIKE * len(members):
        return None
    first = _start(calls, usual, ends[0])
    if is_most and clock[ends[-1]] - clock[first] < _LEAST_SHARE * (clock[-1] - clock[first]):
        return None
    if is_most and len(ends) == 2 and 2 * (clock[ends[-1]] - clock[first]) < clock[-1]:
        return None  # so little, done twice, is a part of the set-up
    return Repetition(len(ends), first, ends[-1], usual)


def _middle(steps: Sequence[range], clock: Sequence[float]) -> range:
    """Half of their time is in steps at least as long, so a short last batch is not chosen."""
    steps = sorted(steps, key=lambda x: clock[x.stop] - clock[x.start])
    spent = list(itertools.accumulate(clock[x.stop] - clock[x.start] for x in steps))
    return steps[bisect.bisect_left(spent, spent[-1] / 2)]


def _start(calls: Sequence[Call], usual: range, stop: int) -> int:
    """Of the first step, which may lack some of the usual calls and have others."""
    places: dict[Call, list[int]] = defaultdict(list)
    for place in range(stop):
        places[calls[place]].append(place)
    for own in (places[calls[n]] for n in reversed(usual)):
        if earlier := bisect.bisect_left(own, stop):
            stop = own[earlier - 1]
    return stop


def _is_chore(loop: Repetition, calls: Sequence[Call], efforts: Sequence[float]) -> bool:
    """Whether it only goes over the parameters or the results of a model that runs once."""
    modules = {calls[n].module for n in loop.usual}
    if modules - {"", OPTIMISER}:
        return False
    in_model = sum(effort for call, effort in zip(calls, efforts, strict=True) if call.module)
    return OPTIMISER in modules or in_model > sum(efforts[loop.first : loop.last])


def _is_layer(loop: Repetition, buffers: Sequence[Buffers]) -> bool:
    """Steps share their weights, and the layers of a model each have their own."""
    start, stop = loop.usual.start, loop.usual.stop
    before, own = buffers[max(2 * start - stop, loop.first) : start], buffers[start:stop]
    weights = {name for each in own for name in each.factors}
    weights -= {name for each in (*before, *own) for name in each.written}
    return bool(weights) and all(weights.isdisjoint(each.factors) for each in before)


def _is_within_a_model(loop: Repetition, calls: Sequence[Call]) -> bool:
    """Whether it runs only a part of a model whose other parts run too, as shared layers do."""
    paths = {tuple(calls[n].module.split(".")) for n in loop.usual if calls[n].line}
    shared = tuple(
        x[0] for x in itertools.takewhile(lambda x: len(set(x)) == 1, zip(*paths, strict=False))
    )
    others = (tuple(module.split(".")) for module in {each.module for each in calls})
    return len(shared) > 1 and any(x[0] == shared[0] and x[: len(shared)] != shared for x in others)


def _adds_to(
    outer: Repetition, inner: Repetition, calls: Sequence[Call], efforts: Sequence[float]
) -> bool:
    own = {calls[n] for n in inner.usual}
    added = sum(efforts[n] for n in outer.usual if calls[n] not in own)
    return added >= _LEAST_ADDED * sum(efforts[n] for n in outer.usual)

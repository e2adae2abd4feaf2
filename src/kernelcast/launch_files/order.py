"""The order of a sequence as text: `embed 12*(attention mlp) head`."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence

from kernelcast.errors import KernelcastError

MOST_LAUNCHES = 10_000_000
NAME = re.compile(r"[\w.-]+")
WAIT, GRAPH_START, GRAPH_END = MARKS = "|", "[", "]"
"""The host waits for the card at the first. What lies between the others is one CUDA graph."""

_TOKEN = re.compile(r"(\w+|\{[^{}]*\})\s*\*|([\w.-]+|[^\s,])")
_MOST_TRIED_PERIODS = 64
_MOST_COPIED = 10 * MOST_LAUNCHES


def expand_order(
    text: str, runs: Mapping[str, list[int]], count: Callable[[str], int]
) -> list[int]:
    """Joins the `runs` of the names in `text`. `count` evaluates what stands before a `*`."""
    groups: list[tuple[int, list[int]]] = []
    order: list[int] = []
    times, outside, copied = None, 0, 0
    for factor, word in _TOKEN.findall(text):
        if factor:
            if times is not None:
                raise KernelcastError(f"'{factor}*' follows a count; write {{A*B}}*NAME")
            times = count(factor.strip("{}"))
            continue
        if word == "(":
            groups.append((1 if times is None else times, order))
            outside += len(order)
            order = []
        elif word == ")":
            if not groups or times is not None:
                raise KernelcastError("a ')' is out of place; write a group as 3*(a b)")
            inner, (times, order) = order, groups.pop()
            outside -= len(order)
            order += repeated(inner, times, outside + len(order))
            if (copied := copied + len(inner) * max(times, 1)) > _MOST_COPIED:
                raise KernelcastError(
                    f"its groups hold over {_MOST_COPIED:,} launches in all; use fewer brackets"
                )
        elif word in runs:
            order += repeated(runs[word], 1 if times is None else times, outside + len(order))
        else:
            near = difflib.get_close_matches(word, runs, 1)
            hint = f"did you mean '{near[0]}'?" if near else "write it as in 'a 3*(b c)'"
            raise KernelcastError(f"no launch is named '{word:.60}'; {hint}")
        times = None
    if groups:
        raise KernelcastError("a closing ')' is missing")
    if times is not None:
        raise KernelcastError("it ends with a count; the count goes first, as in 3*NAME")
    return order


def repeated(run: list[int], times: int, before: int = 0) -> list[int]:
    """`run` so many times over, if that keeps the sequence within bounds."""
    if max(before + len(run) * times, times) > MOST_LAUNCHES:
        raise KernelcastError(f"a sequence may hold at most {MOST_LAUNCHES:,} launches")
    return run * times


def compact_order(names: Sequence[str]) -> str:
    """The text for launches in this order, with what repeats back to back written once."""
    names = list(names)
    following, latest = [0] * len(names), dict.fromkeys(names, len(names))
    for position in reversed(range(len(names))):
        following[position], latest[names[position]] = latest[names[position]], position
    words, start = [], 0
    while start < len(names):
        period, times = _longest_run(names, following, start)
        body = names[start] if period == 1 else f"({compact_order(names[start : start + period])})"
        words.append(body if times == 1 else f"{times}*{body}")
        start += period * times
    return " ".join(words)


def _longest_run(names: list[str], following: list[int], start: int) -> tuple[int, int]:
    """The period and the count of the repetition that covers most from `start`."""
    best, again = (1, 1), start
    for _ in range(_MOST_TRIED_PERIODS):
        again = following[again]
        period = again - start
        if again + period > len(names):
            break
        if names[again - 1] != names[again + period - 1]:
            continue
        body, times = names[start:again], 1
        while names[start + times * period : again + times * period] == body:
            times += 1
        if times > 1 and times * period > best[0] * best[1]:
            best = period, times
    return best

"""Where a workload's time goes: by operator, by module and by line of the script."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Limiter, SequenceForecast, SequenceLaunch
from kernelcast.forecaster.repetition import OPTIMISER
from kernelcast.toolchain.names import short

_LEAST_COMMON = 0.5
"""Numbered siblings are joined if they have so much of their work in common."""
_MOST_LISTED = 3
_Path: TypeAlias = tuple[str, ...]
_Work: TypeAlias = dict[_Path, set[str]]
"""The operators of each module."""


@dataclass(frozen=True)
class TimeShare:
    name: str | None
    """None for the launches outside every module, or with no line."""
    count: int
    total_s: float
    """On the card, without the cost of launching."""
    backward_s: float
    """The part of it that autograd called."""
    share: float
    """Of the forecast's `time_s`."""
    limiter: Limiter
    """That of most of its time."""


@dataclass(frozen=True)
class TimeSplit:
    """Each holds every launch once, costliest first, or is empty if no launch has such a place.
    Copies, gaps and the wait for the host are in none."""

    by_operator: tuple[TimeShare, ...]
    """A kernel goes by its name."""
    by_module: tuple[TimeShare, ...]
    """Numbered siblings that do the same are one, as in `h.*` or `features.{0,3}`."""
    by_line: tuple[TimeShare, ...]


def time_split(forecast: SequenceForecast, module_depth: int | None = None) -> TimeSplit:
    """Of a workload, or of `forecast.step.forecast`. A module's time is without that of its
    children, unless their names have more than `module_depth` parts."""
    if not isinstance(forecast, SequenceForecast):
        raise KernelcastError("time_split takes the forecast of a launch file or of a run")
    if module_depth is not None and module_depth < 1:
        raise KernelcastError(f"module_depth must be 1 or more, not {module_depth}")
    paths = _joined_paths(forecast.launches)
    return TimeSplit(
        _shares(forecast, operator_of),
        _by_module(forecast, paths, module_depth),
        _shares(forecast, lambda each: each.line),
    )


def main_modules(forecast: SequenceForecast, rows: int, least: float) -> tuple[TimeShare, ...]:
    """At the greatest depth at which the first `rows` hold the share `least` of all."""
    paths, found = _joined_paths(forecast.launches), tuple[TimeShare, ...]()
    for depth in range(1, max(map(len, paths.values()), default=0) + 1):
        deeper = _by_module(forecast, paths, depth)
        held_s, all_s = (sum(x.total_s for x in each) for each in (deeper[:rows], deeper))
        if len(found) > rows // 3 and held_s < least * all_s:
            break
        found = deeper
    return found


def operator_of(launch: SequenceLaunch) -> str:
    return launch.operator or _short(launch.forecast.kernel)


def module_path(module: str | None) -> _Path:
    return () if not module else (module,) if module == OPTIMISER else tuple(module.split("."))


_short = functools.lru_cache(4096)(short)


def _by_module(
    forecast: SequenceForecast, paths: dict[str, _Path], depth: int | None
) -> tuple[TimeShare, ...]:
    names = {module: ".".join(path[:depth]) for module, path in paths.items()}
    return _shares(forecast, lambda each: names.get(each.module or ""))


def _shares(
    forecast: SequenceForecast, name_of: Callable[[SequenceLaunch], str | None]
) -> tuple[TimeShare, ...]:
    groups: dict[str | None, list[SequenceLaunch]] = defaultdict(list)
    for each in forecast.launches:
        groups[name_of(each)].append(each)
    shares = (_share(name, group, forecast.time_s) for name, group in groups.items())
    return tuple(sorted(shares, key=lambda each: -each.total_s)) if any(groups) else ()


def _share(name: str | None, group: Sequence[SequenceLaunch], time_s: float) -> TimeShare:
    limited: dict[Limiter, float] = defaultdict(float)
    count, backward_s = 0, 0.0
    for each in group:
        limited[each.forecast.limiter] += each.total_s
        count, backward_s = count + each.count, backward_s + each.total_s * each.backward
    total_s, limiter = sum(limited.values()), max(limited, key=limited.__getitem__)
    return TimeShare(name, count, total_s, min(backward_s, total_s), total_s / time_s, limiter)


def _joined_paths(launches: Iterable[SequenceLaunch]) -> dict[str, _Path]:
    operators: dict[str, set[str]] = defaultdict(set)
    for each in launches:
        if each.module:
            operators[each.module].add(operator_of(each))
    work = {module_path(module): own for module, own in operators.items()}
    joined, pending = {}, [(tuple[str, ...](), work)]
    while pending:
        name, below = pending.pop()
        children: dict[str, _Work] = defaultdict(dict)
        for path, own in below.items():
            if len(path) == len(name):
                joined[".".join(path)] = name
            else:
                children[path[len(name)]][path] = own
        pending += (((*name, label), each) for label, each in _labelled(children, len(name) + 1))
    return joined


def _labelled(children: dict[str, _Work], depth: int) -> Iterator[tuple[str, _Work]]:
    kinds: dict[frozenset[tuple[_Path, str]], list[str]] = {}
    numbers = sorted(filter(str.isdecimal, children), key=lambda number: (len(number), number))
    for number in numbers:
        own = frozenset((path[depth:], x) for path, own in children[number].items() for x in own)
        alike = (x for x in kinds if len(x & own) > _LEAST_COMMON * len(x | own))
        kinds.setdefault(own if own in kinds else next(alike, own), []).append(number)
    yield from ((name, work) for name, work in children.items() if not name.isdecimal())
    for names in kinds.values():
        listed = names if len(names) <= _MOST_LISTED else [*names[:2], "..", names[-1]]
        label = (
            names[0] if len(names) == 1 else "*" if len(kinds) == 1 else f"{{{','.join(listed)}}}"
        )
        yield label, {path: own for name in names for path, own in children[name].items()}

"""Joining the launches of several files by kernel name and order."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache

from kernelcast.profiles.launches import Export, Metrics, ProfiledRow

_DECORATION = re.compile(r"^void |\[clone \.kd\]$|\(\.kd\)$|\.kd$|\s")
_Key = Callable[[ProfiledRow], Hashable]


def join(exports: Sequence[Export]) -> Export:
    """One export. Files of launches come before summaries, and counters before times."""
    ordered = sorted(exports, key=lambda export: (export.summary, not export.counters))
    joined = ordered[0]
    for other in ordered[1:]:
        repeats = other.counters <= joined.counters if other.counters else not joined.counters
        if repeats and other.summary == joined.summary and _timed(other) <= _timed(joined):
            joined.launches += other.launches
            joined.notes.append("two files measure the same things, so both sets are listed")
        else:
            _merge(joined, other)
        joined.counters |= other.counters
    return joined


def _timed(export: Export) -> bool:
    return any(launch.time_s for launch in export.launches)


def _merge(joined: Export, other: Export) -> None:
    key = _key(joined.launches, other.launches)
    ours, theirs = _groups(joined.launches, key), _groups(other.launches, key)
    # Collecting counters slows a kernel, so a run without them has the better time.
    retime = not other.counters and other.summary == joined.summary
    averaged = unmatched = 0
    for name, group in theirs.items():
        mine = ours.get(name)
        if mine is None:
            joined.launches += group
            unmatched += 1
            continue
        by_dispatch = {launch.dispatch: launch for launch in group}
        if len(mine) == len(group) and other.summary == joined.summary:
            partners = group
        elif None not in by_dispatch and all(launch.dispatch in by_dispatch for launch in mine):
            partners = [by_dispatch[launch.dispatch] for launch in mine]
            paired = set(map(id, partners))
            joined.launches += [launch for launch in group if id(launch) not in paired]
        else:
            partners = [_mean(group)] * len(mine)
            used = retime or bool(other.counters) or not all(one.time_s for one in mine)
            averaged += used and sum(launch.calls for launch in group) > 1
        for launch, partner in zip(mine, partners, strict=True):
            _fill(launch, partner, retime)
    if all(launch.dispatch is not None for launch in joined.launches):
        joined.launches.sort(key=lambda launch: launch.dispatch or 0)
    if averaged:
        joined.notes.append(
            f"the launches of {averaged} kernel(s) do not pair up between the files, so what "
            "one file lacks is the other's mean for that kernel"
        )
    if unmatched := unmatched + len(ours.keys() - theirs.keys()):
        joined.notes.append(f"{unmatched} kernel(s) are in only one of two joined files")


@lru_cache(maxsize=4096)
def _signature(name: str) -> str:
    return _DECORATION.sub("", name).replace("(void)", "()")


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    """A name without its parameters, which each tool spells in its own way."""
    return _signature(name).replace("(anonymousnamespace)::", "").partition("(")[0]


def _key(ours: Sequence[ProfiledRow], theirs: Sequence[ProfiledRow]) -> _Key:
    """What two launches must share: the name, and the grid's size where all have one."""
    overloaded = set()
    for launches in (ours, theirs):
        signatures = defaultdict(set)
        for name in {launch.name for launch in launches}:
            signatures[_stem(name)].add(_signature(name))
        overloaded |= {stem for stem, found in signatures.items() if len(found) > 1}
    sized = all(launch.grid for launches in (ours, theirs) for launch in launches)

    def key(launch: ProfiledRow) -> Hashable:
        stem = _stem(launch.name)
        name = _signature(launch.name) if stem in overloaded else stem
        return name, math.prod(launch.grid) if sized and launch.grid else None

    return key


def _groups(launches: Sequence[ProfiledRow], key: _Key) -> dict[Hashable, list[ProfiledRow]]:
    groups = defaultdict(list)
    for launch in launches:
        groups[key(launch)].append(launch)
    return groups


def _mean(group: Sequence[ProfiledRow]) -> ProfiledRow:
    def mean(values: Sequence[float | None]) -> float | None:
        known = [
            (v, launch.calls) for v, launch in zip(values, group, strict=True) if v is not None
        ]
        return sum(v * n for v, n in known) / sum(n for _, n in known) if known else None

    first = group[0]
    launch = replace(first, time_s=mean([one.time_s for one in group]), clock_s=None)
    if any((one.grid, one.block) != (first.grid, first.block) for one in group):
        launch.grid = launch.block = launch.shared_bytes = None
    if first.metrics is not None:
        launch.metrics = Metrics(first.metrics.index)
        for name in first.metrics:
            value = mean([None if one.metrics is None else one.metrics.get(name) for one in group])
            launch.metrics.put(name, math.nan if value is None else value)
    return launch


def _fill(launch: ProfiledRow, other: ProfiledRow, retime: bool) -> None:
    if other.time_s and (retime or launch.time_s is None):
        launch.time_s = other.time_s
    if other.grid and other.block and (not launch.grid or launch.grid[1:] == (1, 1)):
        launch.grid, launch.block = other.grid, other.block
    for field in ("time_reason", "clock_s", "registers", "shared_bytes"):
        if getattr(launch, field) is None:
            setattr(launch, field, getattr(other, field))
    if other.metrics is not None:
        if launch.metrics is None:
            launch.metrics = Metrics(other.metrics.index)
        for name, value in other.metrics.items():
            if name not in launch.metrics:
                launch.metrics.put(name, value)

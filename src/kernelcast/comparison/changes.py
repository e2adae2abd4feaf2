"""What differs between two saved forecasts, ranked by how much of the time it can explain."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from kernelcast.forecaster.saved import Figure, Remark, SavedForecast

_LEAST_CHANGE = 0.01
_LEAST_SHARE = 0.05
"""Of the time: a resource's busy time or a stall that moves by less is left out."""
_USES = {
    "dram_bytes": "dram",
    "l2_bytes": "l2",
    "global_load_sectors": "l1",
    "global_store_sectors": "l1",
    "local_sectors": "l1",
    "shared_load_wavefronts": "shared",
    "shared_store_wavefronts": "shared",
    "warp_instructions": "issue",
    **{f"{unit}_instructions": unit for unit in ("fp32", "fp64", "fp16", "int", "sfu", "tensor")},
}
_WEIGHTS = {
    "limiter": 2.0,
    "spill_bytes": 1.0,
    "core_mhz": 1.0,
    "warps_per_sm": 0.7,
    "registers": 0.3,
    "shared_bytes": 0.1,
    "block": 0.1,
    "grid": 0.1,
    "power_limit_w": 0.1,
}
"""These only order the list. A count is weighed by how busy its resource is."""
_LINE_NUMBERS = re.compile(r"(?<=:)\d+\b|(?<=line )\d+|(?<=lines )[\d, and]+|0x[0-9a-f]+")


@dataclass(frozen=True)
class Change:
    kind: str
    """figure, busy, stall, hotspot, assumption, finding or launch."""
    name: str
    old: Figure
    new: Figure
    """`old` is None for what was added, and `new` for what is gone."""
    launch: str | None = None
    """Its entry in a launch file."""


_Weighed = tuple[float, Change]


def changes(old: SavedForecast, new: SavedForecast) -> tuple[Change, ...]:
    """Most important first. Those of one entry of a launch file stay together."""
    notes = [*_assumptions(old, new), *_findings(old, new)]
    if not (old.launches and new.launches):
        return _ranked([*_of_launch(old, new), *notes])
    before, after = by_name(old), by_name(new)
    entries = []
    for name in {**before, **after}:
        was, now = before.get(name, []), after.get(name, [])
        old_s, new_s = (sum(each.total_s for each in group) for group in (was, now))
        own: list[Change] = []
        if was and now:
            runs = [sum(each.count for each in group) for group in (was, now)]
            own += [Change("figure", "count", runs[0], runs[1])] * (runs[0] != runs[1])
            costliest = max(now, key=lambda each: each.total_s)
            own += _ranked(list(_of_launch(counterpart(costliest, was), costliest)))
        if own or _relative(old_s, new_s) >= _LEAST_CHANGE:
            own.insert(
                0, Change("launch", "total_s", old_s if was else None, new_s if now else None)
            )
        entries.append((abs(new_s - old_s), [replace(each, launch=name) for each in own]))
    for name in ("copies_s", "host_wait_s"):
        entries.append((abs(getattr(new, name) - getattr(old, name)), _moved(old, new, name)))
    entries.sort(key=lambda entry: -entry[0])
    wholes = _moved(old, new, "step_s", "peak_memory_bytes") * (len(after) > 1)
    wholes += _moved(old, new, "time_s") * bool(old.script_step and new.script_step)
    return (*wholes, *(each for _, own in entries for each in own), *_ranked(notes))


def _moved(old: SavedForecast, new: SavedForecast, *names: str) -> list[Change]:
    pairs = (Change("figure", name, getattr(old, name), getattr(new, name)) for name in names)
    return [each for each in pairs if _relative(each.old, each.new) >= _LEAST_CHANGE]


def by_name(forecast: SavedForecast) -> dict[str, list[SavedForecast]]:
    """A name has an entry for each state of L2 that it meets."""
    groups: dict[str, list[SavedForecast]] = {}
    for each in forecast.launches:
        groups.setdefault(each.name, []).append(each)
    return groups


def counterpart(launch: SavedForecast, namesakes: Sequence[SavedForecast]) -> SavedForecast:
    return min(
        namesakes,
        key=lambda each: (
            each.figures["grid"] != launch.figures["grid"],
            abs(each.resident_share - launch.resident_share),
            abs(each.time_s - launch.time_s),
        ),
    )


def place(remark: Remark) -> str:
    if remark.file is None or remark.line is None:
        return "an unknown line"
    return f"{PureWindowsPath(remark.file).name}:{remark.line}"


def _ranked(weighed: list[_Weighed]) -> tuple[Change, ...]:
    return tuple(change for _, change in sorted(weighed, key=lambda each: -each[0]))


def _relative(old: Figure, new: Figure) -> float:
    if old == new or old is None or new is None:
        return 0.0
    if isinstance(old, str) or isinstance(new, str):
        return 1.0
    return abs(new - old) / max(old, new)


def _of_launch(old: SavedForecast, new: SavedForecast) -> Iterator[_Weighed]:
    def busiest(resource: str) -> float:
        return max(each.utilisation.get(resource, 0) for each in (old, new))

    for name, weight in {**_WEIGHTS, **{n: busiest(use) for n, use in _USES.items()}}.items():
        was, now = old.figures[name], new.figures[name]
        if (moved := _relative(was, now)) > (_LEAST_CHANGE if name in _USES else 0):
            yield weight * moved, Change("figure", name, was, now)

    longer_s = max(old.time_s, new.time_s)
    for kind, weight, before, after in (
        ("busy", 1.0, old.utilisation, new.utilisation),
        ("stall", 0.6, old.stalls, new.stalls),
    ):
        for name in {**before, **after} if before and after else ():
            old_s, new_s = before.get(name, 0) * old.time_s, after.get(name, 0) * new.time_s
            if (share := abs(new_s - old_s) / longer_s) >= _LEAST_SHARE:
                yield weight * share, Change(kind, name, old_s, new_s)

    # Lines move when a file is edited, so the hottest is news only if the time moved too.
    if old.hotspots and new.hotspots and _relative(old.time_s, new.time_s) >= _LEAST_CHANGE:
        spots = old.hotspots[0], new.hotspots[0]
        was, now = (f"{place(each)} ({each.kind.replace('_', ' ')})" for each in spots)
        if was != now:
            weight = abs(spots[1].time_s - spots[0].time_s) / longer_s
            yield 0.6 * weight, Change("hotspot", "hottest_line", was, now)


def _assumptions(old: SavedForecast, new: SavedForecast) -> Iterator[_Weighed]:
    before, after = (
        {_LINE_NUMBERS.sub("", text): text for text in each.assumptions} for each in (old, new)
    )
    for key in {**before, **after}:
        if (key in before) != (key in after):
            weight = 0.5 if key in after else 0.1
            yield weight, Change("assumption", "assumption", before.get(key), after.get(key))


def _findings(old: SavedForecast, new: SavedForecast) -> Iterator[_Weighed]:
    if old.findings is None or new.findings is None:
        return
    longer_s = max(old.time_s, new.time_s)
    for own, others in ((new.findings, old.findings), (old.findings, new.findings)):
        known = {(each.kind, each.launch) for each in others}
        for each in own:
            if (each.kind, each.launch) not in known:
                text = f"{place(each)}: {each.text}"
                was, now = (None, text) if own is new.findings else (text, None)
                yield each.time_s / longer_s, Change("finding", each.kind, was, now, each.launch)

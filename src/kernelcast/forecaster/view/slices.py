"""A timeline's rows as slices on the card, on the host, and of nested modules."""

from collections.abc import Iterator
from typing import NamedTuple

from kernelcast.forecast import SequenceForecast, SequenceLaunch, Timeline
from kernelcast.forecaster.time_split import module_path, operator_of
from kernelcast.forecaster.view.split_tables import COPIES

BACKWARD = "backward"


class Slice(NamedTuple):
    name: str
    start_s: float
    stop_s: float
    launch: SequenceLaunch | None = None
    depth: int = 0


def timeline_of(total: SequenceForecast) -> Timeline:
    assert total.timeline is not None
    return total.timeline


def card_slices(total: SequenceForecast, rows: int) -> Iterator[Slice]:
    """Of the first `rows`, as are the others. A call that has no forecast takes no time."""
    line = timeline_of(total)
    for name, launch, start_s, time_s in zip(
        *_named(total, rows), line.starts_s, line.card_s, strict=False
    ):
        yield Slice(name, start_s, start_s + time_s, launch)


def host_slices(total: SequenceForecast, rows: int) -> Iterator[Slice]:
    line = timeline_of(total)
    for name, launch, start_s, time_s in zip(
        *_named(total, rows), line.calls_s, line.host_s, strict=False
    ):
        if time_s:
            yield Slice(name, start_s, start_s + time_s, launch)


def module_slices(total: SequenceForecast, rows: int) -> list[Slice]:
    """Each spans its launches on the card. A slice comes before those within it."""
    slices: list[Slice] = []
    opened: list[int] = []
    last_s = 0.0

    def close(depth: int) -> None:
        while len(opened) > depth:
            place = opened.pop()
            slices[place] = slices[place]._replace(stop_s=last_s)

    for each in card_slices(total, rows):
        if launch := each.launch:
            path = (BACKWARD,) * launch.backward + module_path(launch.module)
            pairs = enumerate(zip(opened, path, strict=False))
            # Autograd sums gradients in no module, between the calls of one.
            kept = len(opened) if path == (BACKWARD,) else len(path)
            close(next((n for n, (x, name) in pairs if slices[x].name != name), kept))
            for name in path[len(opened) :]:
                slices.append(Slice(name, each.start_s, each.stop_s, launch, len(opened)))
                opened.append(len(slices) - 1)
            last_s = each.stop_s
    close(0)
    return slices


def _named(total: SequenceForecast, rows: int) -> tuple[list[str], list[SequenceLaunch | None]]:
    line = timeline_of(total)
    launches = [None if n is None else total.launches[n] for n in line.launches[:rows]]
    names = [
        operator_of(launch) if launch else COPIES[name] if time_s else f"{name} (not forecast)"
        for launch, name, time_s in zip(launches, line.names, line.card_s, strict=False)
    ]
    return names, launches

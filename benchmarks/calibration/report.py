"""The errors of `score` rows, and how many of them the ranges hold."""

from collections.abc import Iterator, Sequence

import numpy as np
from scored_rows import ScoredRow

from calibration.intervals import Intervals, Widths, of_energy, of_power, of_time
from calibration.rows import folder_of, grouped, quantile, weights_of
from kernelcast.support.terminal import percent, table

_POOLED, _LEAST_ALONE, _MOST_HALF_WIDTH = (0.75, 0.88), 0.70, 0.20
_HEADS = "rows", "n", "forecast", "median", "mean", "p90", "roofline", "in range", "half-width", ""


def report(rows: Sequence[ScoredRow], widths: Widths) -> bool:
    """Says whether the targets are met."""
    lines = [_HEADS, *_lines(rows, widths)]
    print(*table(lines, right=range(1, 9)), sep="\n")
    print("\nPools weigh programs equally, and the others rows. The roofline's is a median error.")
    return all(line[-1] != "MISSED" for line in lines)


def _lines(rows: Sequence[ScoredRow], widths: Widths) -> Iterator[tuple[str, ...]]:
    own = [row for row in rows if not row.place.left_out]
    for folder, pool in grouped(own, folder_of).items():
        bounds = (0, 1) if folder == "timings" else _POOLED
        yield _line(f"{folder}/, pooled", pool, widths, weights_of(pool), *bounds, _MOST_HALF_WIDTH)
        for name, whole in grouped(pool, lambda x: x.place.table).items():
            yield _line(f"  {name}", whole, widths, least=_LEAST_ALONE)
            if len(cards := grouped(whole, lambda x: x.place.card)) > 1:
                yield from (_line(f"    {card}", x, widths) for card, x in cards.items())
    for card, left in grouped(
        (x for x in rows if x.place.left_out), lambda x: x.place.card
    ).items():
        yield _line(f"{card}, left out", left, widths, weights_of(left), _LEAST_ALONE)
        for name, whole in grouped(left, lambda x: x.place.table).items():
            yield _line(f"  {name}", whole, widths)
    drawn = grouped((x for x in rows if x.drawing), lambda x: (x.place.table, x.drawing.basis))
    for name, intervals in (("power", of_power), ("energy", of_energy)):
        for (source, basis), whole in drawn.items():
            yield _cells(f"{name}: {source}, {basis}", whole, intervals(whole, widths)(widths))


def _line(
    name: str, rows: Sequence[ScoredRow], widths: Widths, weights: np.ndarray | None = None,
    least: float = 0, most: float = 1, widest: float = np.inf,
) -> tuple[str, ...]:  # fmt: skip
    found = of_time(rows)(widths)
    weights = np.ones(len(rows)) if weights is None else weights
    held = np.average(found.holds, weights=weights)
    met = least <= held <= most and quantile(found.half_widths, weights, 0.5) <= widest
    return *_cells(name, rows, found, weights)[:-1], ("met" if met else "MISSED") * bool(least)


def _cells(
    name: str, rows: Sequence[ScoredRow], found: Intervals, weights: np.ndarray | None = None
) -> tuple[str, ...]:
    """A row with no forecast is in no error, and counts as outside its range."""
    weights = np.ones(len(rows)) if weights is None else weights
    known = np.isfinite(found.measured)
    errors, own = np.abs(np.expm1(-found.measured[known])), weights[known]
    floors = np.array([abs((x.roofline_s or np.nan) / x.measured_s - 1) for x in rows])
    has_floor = np.isfinite(floors) & (not name.startswith(("power", "energy:")))
    shares = (
        known.mean(),
        quantile(errors, own, 0.5),
        np.average(errors, weights=own),
        quantile(errors, own, 0.9),
        quantile(floors[has_floor], weights[has_floor], 0.5) if has_floor.any() else None,
        np.average(found.holds, weights=weights),
        quantile(found.half_widths[known], own, 0.5),
    )
    return name, str(len(rows)), *(percent(share, 1) for share in shares), ""

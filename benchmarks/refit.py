"""Fits the figures of `refit.toml` to kept traces, and writes them into the GPU files.

It minimises the absolute error of the logarithm of time, discounting rows that are far off, as
those lack a mechanism and not a figure. Each round measures how each row follows each figure, and
then takes as many steps along those slopes as lower the error.
"""

import argparse
import functools
import math
import multiprocessing
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import fitted_figures
import kept_traces
import numpy as np
from fitted_figures import PLAN, Figure
from kept_traces import Row

from kernelcast.forecaster.stages import forecast_setting
from kernelcast.gpus import held_at
from kernelcast.support.arrays import Array
from kernelcast.support.terminal import percent, table
from kernelcast.timing.setting import Setting

_NOISE = 0.004
"""A smaller change in the logarithm of a time is taken for none."""
_EXACT, _FAR_OFF = 0.02, 0.5
_PULL = 0.02
"""Toward each figure's usual value: a step away costs as much as this error in one program."""
_LONGEST_MOVE, _MOST_MOVES = 2.0, 4


def error_of(row: Row, setting: Setting, values: Mapping[str, float]) -> float:
    """The logarithm of forecast over measured."""
    gpu = held_at(fitted_figures.card_with(row.card, values), row.core_mhz)
    forecast = forecast_setting(replace(setting, gpu=gpu), "sim")
    return math.log((forecast.kernel_time_s if row.profiled else forecast.time_s) / row.time_s)


def _probe(task: tuple[Path, dict[str, float], dict[str, float]]) -> tuple[float, dict[str, float]]:
    """A row's error, and its change for each step. Steps that change nothing together are not
    tried apart, which they can be as each of them slows."""
    path, values, steps = task
    error = functools.partial(error_of, kept_traces.row_of(path), kept_traces.setting_of(path))
    base, changes = error(values), {}

    def try_out(keys: list[str], whole: float | None) -> None:
        if whole is None:
            whole = error(values | {key: values[key] + steps[key] for key in keys}) - base
        if abs(whole) > _NOISE and len(keys) == 1:
            changes[keys[0]] = whole
        elif abs(whole) > _NOISE:
            first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]
            part = error(values | {key: values[key] + steps[key] for key in first}) - base
            try_out(first, part)
            try_out(
                second, whole if abs(part) <= _NOISE else 0 if abs(whole - part) <= _NOISE else None
            )

    if steps:
        try_out(list(steps), None)
    return base, changes


class Rows:
    def __init__(self, paths: Sequence[Path], figures: Sequence[Figure], each: Callable) -> None:
        self.paths, self.figures, self._each = paths, figures, each
        self.rows = [kept_traces.row_of(path) for path in paths]
        self._owners = {c: fitted_figures.reaching(c, figures) for c in {r.card for r in self.rows}}
        programs = [(row.table, row.program, row.card) for row in self.rows]
        sizes, tables = Counter(programs), PLAN["programs"]
        self.weights = np.array([tables.get(each[0], 1) / sizes[each] for each in programs])

    def probe(self, values: Array, slopes: bool = False) -> tuple[Array, Array]:
        """The errors, and their changes for a step in each figure."""
        tasks, changes = [], np.zeros((len(self.rows), len(self.figures)))
        for path, row in zip(self.paths, self.rows, strict=True):
            own = self._owners[row.card]
            steps = {key: self.figures[n].step for key, n in own.items() if slopes}
            tasks.append((path, {key: float(values[n]) for key, n in own.items()}, steps))
        errors, found = zip(*self._each(_probe, tasks), strict=True)
        for line, row, by_key in zip(changes, self.rows, found, strict=True):
            line[[self._owners[row.card][key] for key in by_key]] = list(by_key.values())
        return np.array(errors), changes

    def report(self, errors: Array) -> None:
        lines, names = (
            [("table", "card", "rows", "median", "mean")],
            [(r.table, r.card) for r in self.rows],
        )
        for name in sorted(set(names)):
            own = np.abs(np.expm1(errors[[each == name for each in names]]))
            lines.append((*name, str(own.size), percent(np.median(own), 1), percent(own.mean(), 1)))
        print(*table(lines, right=(2, 3, 4)), "", sep="\n", flush=True)


def loss(errors: Array, weights: Array, away: Array) -> float:
    """`away` is each figure's distance from its usual value, in steps."""
    discounted = _FAR_OFF * np.arctan(np.hypot(errors, _EXACT) / _FAR_OFF)
    return float(weights @ discounted + _PULL * away @ away)


def best_move(
    errors: Array, slopes: Array, weights: Array, away: Array, low: Array, high: Array
) -> Array:
    """In steps, between `low` and `high`, if the errors followed their slopes."""
    move, errors = np.zeros(away.size), errors.copy()
    for _ in range(200):
        size = np.hypot(errors, _EXACT)
        trust = weights / size / (1 + (size / _FAR_OFF) ** 2)
        for n, column in enumerate(slopes.T):
            gradient = (trust * column) @ errors + 2 * _PULL * (away[n] + move[n])
            change = -gradient / ((trust * column) @ column + 2 * _PULL)
            change = np.clip(move[n] + change, low[n], high[n]) - move[n]
            move[n] += change
            errors += change * column
    return move


def _scales(figures: Sequence[Figure]) -> Array:
    return np.array([(each.step, each.usual, each.low, each.high) for each in figures]).T


def _moved(
    rows: Rows, values: Array, errors: Array, slopes: Array, weights: Array, reach: float
) -> Array:
    """Figures that no row with a weight follows go back to their usual values."""
    steps, usual, *bounds = _scales(rows.figures)
    away, ends = (values - usual) / steps, np.sort((bounds - values) / steps, 0)
    move = best_move(errors, slopes, weights, away, *np.clip(ends, -reach, reach))
    return np.where(slopes[weights > 0].any(0), values + move * steps, usual)


def fit(rows: Rows, values: Array, rounds: int) -> tuple[Array, Array, Array]:
    """The values, their errors, and the slopes of the last round."""
    steps, usual, *_ = _scales(rows.figures)
    for _ in range(rounds):
        errors, slopes = rows.probe(values, slopes=True)
        rows.report(errors)
        reach = _LONGEST_MOVE
        for _ in range(_MOST_MOVES):
            moved = _moved(rows, values, errors, slopes, rows.weights, reach)
            tried, (away, then) = rows.probe(moved)[0], ([values, moved] - usual) / steps
            if loss(tried, rows.weights, then) < loss(errors, rows.weights, away):
                values, errors = moved, tried
            else:
                reach = np.abs(then - away).max() / 3
    rows.report(errors)
    return values, errors, slopes


def without(card: str, rows: Rows, values: Array, errors: Array, slopes: Array) -> Array:
    """The values that the other cards' rows lead to, along the slopes."""
    weights = rows.weights * [row.card != card for row in rows.rows]
    return _moved(rows, values, errors, slopes, weights, math.inf)


def chosen(folder: Path, most: float = math.inf, card: str | None = None) -> list[Path]:
    """Up to `most` rows of each program of a suite on each card, and all of any other table."""
    seen, paths = Counter(), []
    for path in sorted(folder.glob("*.npz")):
        row = kept_traces.row_of(path)
        seen[program := (row.table, row.program, row.card)] += 1
        if card in (None, row.card) and (seen[program] <= most or not row.profiled):
            paths.append(path)
    if not paths:
        sys.exit(f"{folder} holds no traces of {card or 'any card'}; keep some with kept_traces.py")
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of `fit` rows, from kept_traces.py")
    parser.add_argument("--rounds", type=int, default=2, choices=range(1, 10), metavar="N")
    parser.add_argument("--kernels", type=int, default=3, help="the most of each program")
    parser.add_argument("--only", nargs="+", metavar="KEY", help="fit just these figures")
    parser.add_argument("--score", type=Path, metavar="FOLDER", help="then score these kept traces")
    parser.add_argument(
        "--without", nargs="+", metavar="CARD", help="score each as if its rows had not been fitted"
    )
    options, figures = parser.parse_args(), fitted_figures.planned()
    if unknown := set(options.only or ()) - PLAN["figures"].keys():
        parser.error(f"refit.toml has no figure named {', '.join(sorted(unknown))}")
    if options.without and not options.score:
        parser.error("--without needs --score")
    figures = [each for each in figures if each.key in (options.only or [each.key])]
    paths = chosen(options.folder, options.kernels)
    cards = (options.without or [None]) if options.score else []
    scored = {card: chosen(options.score, card=card) for card in cards}
    before = np.array([each.value for each in figures], float)
    with multiprocessing.Pool() as pool:
        each = functools.partial(pool.imap, chunksize=4)
        values, errors, slopes = fit(rows := Rows(paths, figures, each), before, options.rounds)
        for figure, old, new in zip(figures, before, values, strict=True):
            print(f"{figure.file:15} {figure.key:32} {old:10.3g} {new:10.3g}")
            fitted_figures.write(figure, new)
        for card, paths in scored.items():
            print(f"\nScored with {card} left out of the fit" if card else "\nScored")
            own = without(card, rows, values, errors, slopes) if card else values
            (others := Rows(paths, figures, each)).report(others.probe(own)[0])


if __name__ == "__main__":
    main()

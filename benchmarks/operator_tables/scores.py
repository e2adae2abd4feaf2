"""The sections of `accuracy.py` on operators and whole models. Each says if its targets are met."""

import argparse
import contextlib
import csv
import math
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import scored_rows
from scored_rows import Place, ScoredRow, exposures_of, power_of

from kernelcast import load_gpu
from kernelcast.support.terminal import percent, table
from operator_tables.captures import Job, capture_all
from operator_tables.fit import Figures, card_with
from operator_tables.forecasts import Outcome, card_for, outcome, workload_of
from operator_tables.planned import FITS, Fit
from operator_tables.rows import Case, cases_of

_ROWS_PER_SAMPLE = 5
"""These rows are quick, so `--sample` counts so many times over, for each card."""
_THROTTLED = "l4", "t4"
_MOST_MEAN = {"gemm": 0.08, "attention": 0.12, "elementwise-fp32": 0.08}
_MOST_MATMUL, _MOST_LEFT_OUT = (0.08, 0.15), (0.13, 0.20)
"""On the other cards, and on those that throttle."""
_MOST_CONVOLUTION, _MOST_POWER, _MOST_TIMM, _MOST_ENERGY = 0.20, 0.05, 0.12, 0.10
_STAND_INS = {
    "sm_89": "sm_75",
    "sm_90": "sm_80",
    "sm_100": "sm_90",
    "sm_75": "sm_89",
    "sm_80": "sm_90",
}
"""For a card that is the only one of its architecture: that which its file would inherit from. The
last two are the oldest in their tables, and take the next."""
_FIRST_K = "65536"
"""At this k alone, the table's power is a quarter lower for the same rate."""
_HEADS = "table", "rows", "n", "mean", "median", "in range", "roofline", "target"
_FAILED = Outcome(0.0, 0.0, (0.0, 0.0), 0.0)
"""A model that cannot be captured errs by 100%."""


class Scored(NamedTuple):
    case: Case
    found: Outcome
    kept: ScoredRow

    @property
    def error(self) -> float:
        return abs(self.found.time_s / self.case.time_s - 1)


def _outcome(task: tuple[Case, Path, Figures | None]) -> tuple[Outcome, ScoredRow]:
    case, captures, figures = task
    row, left_out = case.row, figures is not None
    place = Place(case.table, row.get("model", case.table), row["card"], row["split"], left_out)
    if isinstance(case.work, Job) and not case.work.path(captures).exists():
        return _FAILED, ScoredRow(place, case.time_s)
    gpu = card_with(row["card"], figures or {})
    found = outcome(case, workload_of(case, captures), gpu)
    power = power_of(found.whole, card_for(case, gpu), row)
    known = found.time_s, exposures_of(found.whole.doubts), found.roofline_s
    return found._replace(whole=None), ScoredRow(place, case.time_s, *known, **power)


def scored(cases: Sequence[Case], captures: Path, figures: Figures | None = None) -> list[Scored]:
    capture_all((each.work for each in cases if isinstance(each.work, Job)), captures)
    with multiprocessing.Pool() as pool:
        found = pool.map(_outcome, [(each, captures, figures) for each in cases], 4)
    return [Scored(case, *each) for case, each in zip(cases, found, strict=True)]


class _Report:
    def __init__(self, options: argparse.Namespace, captures: Path) -> None:
        self._options, self.captures, self.lines = options, captures, [_HEADS]

    def cases(self, name: str) -> list[Case]:
        options = self._options
        return cases_of(options.data, name, options.split, options.sample * _ROWS_PER_SAMPLE)

    def rows(self, name: str) -> list[Scored]:
        found = scored(self.cases(name), self.captures)
        self.keep(name, found)
        if self._options.save:
            self._options.save.mkdir(parents=True, exist_ok=True)
            with (self._options.save / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(
                    [(*found[0].case.row, "forecast_s", "forecast_w", "low_s", "high_s")]
                    + [(*x.case.row.values(), *x.found[:2], *x.found.range_s) for x in found]
                )
        return found

    def keep(self, name: str, rows: Sequence[Scored]) -> None:
        options = self._options
        scored_rows.keep(options.rows, f"{name}.{options.split}", (each.kept for each in rows))

    def add(
        self, label: str, rows: Sequence[Scored], most: float = 0, of: Callable = fmean
    ) -> None:
        """The roofline's error is of the same kind as the target."""
        errors = [each.error for each in rows]
        held = fmean(x.found.range_s[0] <= x.case.time_s <= x.found.range_s[1] for x in rows)
        roofline = of([abs(x.found.roofline_s / x.case.time_s - 1) for x in rows])
        failed = sum(each.found == _FAILED for each in rows)
        label += f", {failed} failed" * bool(failed)
        self.add_errors(rows[0].case.table, label, errors, most, of, (held, roofline))

    def add_errors(
        self, name: str, label: str, errors: Sequence[float], most: float = 0, of: Callable = fmean,
        beside: Sequence[float] = (),
    ) -> None:  # fmt: skip
        verdict = "met" if of(errors) <= most else "MISSED"
        target = f"{most:.1%}{' med.' * (of is median)} {verdict}" if most else ""
        shares = [percent(x, 1) for x in (fmean(errors), median(errors), *beside)]
        self.lines.append((name, label, str(len(errors)), *(*shares, "", "")[:4], target))

    def by(self, rows: Sequence[Scored], *keys: str) -> None:
        for values in sorted({tuple(x.case.row[key] for key in keys) for x in rows}):
            self.add(f"  {' '.join(values)}", _where(rows, **dict(zip(keys, values, strict=True))))

    def finish(self, title: str) -> bool:
        print(f"{title}: '{self._options.split}' rows (seed 0)\n")
        print(*table(self.lines, right=range(2, 7)), sep="\n")
        return not any(line[-1].endswith("MISSED") for line in self.lines)


def _where(rows: Sequence[Scored], **wanted: str) -> list[Scored]:
    return [each for each in rows if wanted.items() <= each.case.row.items()]


@contextlib.contextmanager
def _report(options: argparse.Namespace) -> Iterator[_Report]:
    with tempfile.TemporaryDirectory() as scratch:
        yield _Report(options, options.captures or Path(scratch))


def operators_section(options: argparse.Namespace) -> bool:
    with _report(options) as report:
        for name, most in _MOST_MEAN.items():
            report.add("all", rows := report.rows(name), most)
            report.by(rows, "card", *["dtype"] * (name == "gemm"))
        rows = report.rows("matmul-fp32")
        for throttles, label in enumerate(("A100s and H100", "L4 and T4")):
            own = [x for x in rows if (x.case.row["card"] in _THROTTLED) == throttles]
            report.add(label, own, _MOST_MATMUL[throttles])
            report.by(own, "card")
        report.add("all", rows := report.rows("convolution-fp32"), _MOST_CONVOLUTION, median)
        report.by(rows, "card")
        rows = report.rows("gemm-power")
        errors = [abs(x.found.power_w / float(x.case.row["power_w"]) - 1) for x in rows]
        report.add_errors("gemm-power", "power, over 100 us", errors, _MOST_POWER)
        others = [x for x, row in zip(errors, rows, strict=True) if row.case.row["k"] != _FIRST_K]
        report.add_errors("gemm-power", f"  k below {_FIRST_K}", others)
        report.add("time of those", rows)
        return report.finish("Operators")


def left_out_section(options: argparse.Namespace) -> bool:
    """A card takes the figures that the others of its architecture give, or else a neighbour's."""
    with _report(options) as report:
        for name in ("gemm", "matmul-fp32"):
            cases, fits = report.cases(name), [x for x in FITS if name in x.rows and x.cards]
            for fit in fits:
                for card in fit.cards:
                    if others := [each for each in fit.cards if each != card]:
                        alone = replace(fit, cards=others, rounds=4)
                        figures = alone.run(options.data, report.captures)
                    else:
                        arch = _STAND_INS[load_gpu(card).arch]
                        near = next(x for x in fits if load_gpu(x.cards[0]).arch == arch)
                        figures = _figures_of(near.cards[0], fit, name)
                    own = [each for each in cases if each.row["card"] == card]
                    rows = scored(own, report.captures, figures)
                    report.keep(f"{name}.without-{card}", rows)
                    report.add(card, rows, _MOST_LEFT_OUT[card in _THROTTLED])
        return report.finish("Each card left out of the fit")


def _figures_of(card: str, fit: Fit, name: str) -> Figures:
    """This card's, for all that the table has decided about the card of `fit`."""
    figures, origins = vars(load_gpu(card).libraries), load_gpu(fit.cards[0]).origins
    if name == "matmul-fp32":
        return {key: value for key, value in figures.items() if key.startswith("simt_")}
    return {k: v for k, v in figures.items() if f"{name}.csv" in origins[f"libraries.{k}"].source}


def models_section(options: argparse.Namespace) -> bool:
    with _report(options) as report:
        if options.split == "score":  # the table has no others
            rows = report.rows("transformers")
            peers = {
                name: [_peer_error(x.case, name) for x in rows] for name in ("neusight", "habitat")
            }
            report.add("all", rows, fmean(peers["neusight"]))
            report.by(rows, "card")
            report.by(rows, "mode", "option")
            for name, errors in peers.items():
                known = [each for each in errors if not math.isnan(each)]
                report.add_errors("transformers", f"{name}'s forecasts", known)
        rows = report.rows("timm")
        for mode in ("infer", "train"):
            report.add(mode, own := _where(rows, mode=mode), _MOST_TIMM, median)
            report.by(own, "card", "layout")
        rows = report.rows("energy")
        possible = [each for each in rows if each.found.roofline_s <= each.case.time_s]
        for label, own in (("all", rows), ("none below the roofline", possible)):
            report.add(f"time, {label}", own, _MOST_ENERGY)
            joules = [
                (x.found.time_s * x.found.power_w, float(x.case.row["energy_j"])) for x in own
            ]
            errors = [abs(a / b - 1) for a, b in joules]
            report.add_errors("energy", f"energy, {label}", errors, _MOST_ENERGY)
        report.by(possible, "model")
        return report.finish("Whole models")


def _peer_error(case: Case, peer: str) -> float:
    return abs(float(case.row[f"forecast_{peer}_ms"] or "nan") / float(case.row["time_ms"]) - 1)

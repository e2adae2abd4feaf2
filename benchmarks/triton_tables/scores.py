"""The sections of `accuracy.py` on Triton kernels. Each prints a table, and says if it is met."""

import argparse
import itertools
import math
import multiprocessing
import random
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

import scored_rows

from kernelcast.support.terminal import percent, table
from triton_tables import inductor, liger

MOST_INDUCTOR_MEAN, MOST_LIGER_MEDIAN = 0.08, 0.08
MOST_LOSS_OF_FIRST, MOST_LOSS_OF_THREE = 0.02, 0.005
CLEAR_WIN = 1.2
_CONFIGS_PER_SHAPE = 27

Ranked = list[tuple[float, inductor.Row]]
"""One shape's forecasts, each with its row, fastest first."""


def inductor_section(options: argparse.Namespace) -> bool:
    """Whole shapes are sampled, since a pick needs all their configs."""
    shapes, cublas = defaultdict(list), {}
    for row in inductor.rows_of(options.data, options.split):
        if row.config:
            shapes[row.shape].append(row)
        else:
            cublas[row.shape] = row.time_s
    chosen = list(shapes)
    random.Random(0).shuffle(chosen)
    chosen = chosen[: max(options.sample // _CONFIGS_PER_SHAPE, 2)]
    with multiprocessing.Pool() as pool:
        groups = pool.map(_scored, [(shapes[shape], options.split) for shape in chosen], 1)
    scored_rows.keep(options.rows, f"inductor-mm.{options.split}", itertools.chain(*groups))
    ranked = [
        sorted(zip((each.forecast_s for each in group), shapes[shape], strict=True))
        for shape, group in zip(chosen, groups, strict=True)
    ]
    return report_inductor(ranked, cublas)


def _scored(task: tuple[Sequence[inductor.Row], str]) -> list[scored_rows.ScoredRow]:
    return [inductor.scored_row(row, task[1]) for row in task[0]]


def report_inductor(ranked: Sequence[Ranked], cublas: dict[inductor.Shape, float]) -> bool:
    heads = "shapes", "rows", "median", "mean", "first", "of three", "beats cuBLAS", "could", "1.2x"
    lines, met = [("card", *heads)], True
    by_card = defaultdict(list)
    for each in ranked:
        by_card[each[0][1].shape.card].append(each)
    for card, shapes in (*sorted(by_card.items()), ("both", ranked)):
        errors = [abs(time_s / row.time_s - 1) for each in shapes for time_s, row in each]
        times = [[row.time_s for _, row in each] for each in shapes]
        first, three = (fmean(min(x[:top]) / min(x) - 1 for x in times) for top in (1, 3))
        library = [cublas.get(each[0][1].shape, 0) for each in shapes]
        gains = [(own / x[0], own / min(x)) for own, x in zip(library, times, strict=True)]
        wins, could, clear, could_clear = (
            sum(gain[which] > least for gain in gains)
            for least in (1, CLEAR_WIN)
            for which in (0, 1)
        )
        shares = (percent(each, 1) for each in (median(errors), fmean(errors), first, three))
        counts = map(str, (len(shapes), len(errors)))
        lines.append((card, *counts, *shares, str(wins), str(could), f"{clear} of {could_clear}"))
        met &= fmean(errors) <= MOST_INDUCTOR_MEAN
    met &= first <= MOST_LOSS_OF_FIRST and three <= MOST_LOSS_OF_THREE
    print("Inductor's GEMM: errors, and how much slower than the best the picks were measured")
    print(
        f"Target: mean <= {MOST_INDUCTOR_MEAN:.0%}, first <= {MOST_LOSS_OF_FIRST:.0%}, "
        f"of three <= {MOST_LOSS_OF_THREE:.1%}: {'met' if met else 'MISSED'}\n"
    )
    print(*table(lines, right=range(1, 10)), sep="\n")
    return met


def liger_section(options: argparse.Namespace) -> bool:
    every = liger.rows_of(options.data, options.split)
    rows = [row for row in every if not row.host_bound]
    print(f"Liger: {len(every) - len(rows)} of {len(every)} rows are bound by the host")
    groups = defaultdict(list)
    for row in random.Random(0).sample(rows, min(options.sample, len(rows))):
        groups[row.card, row.packages].append(row)
    errors, kept = defaultdict(list), []
    for own in groups.values():
        for row, found in zip(own, liger.scored(own, options.split), strict=True):
            kept.append(found)
            for key in (row.job["operator"], "all"):
                errors[key].append(found.error if found.forecast_s else math.nan)
    scored_rows.keep(options.rows, f"liger.{options.split}", kept)
    errors["all"] = errors.pop("all")
    lines, middle = [("operator", "rows", "not forecast", "median", "mean")], math.inf
    for name, own in errors.items():
        known = [each for each in own if not math.isnan(each)]
        middle, mean = (median(known), fmean(known)) if known else (math.inf, math.inf)
        shares = (percent(each, 1) if known else "" for each in (middle, mean))
        lines.append((name, str(len(own)), str(len(own) - len(known)), *shares))
    met = middle <= MOST_LIGER_MEDIAN
    print(f"Target: median <= {MOST_LIGER_MEDIAN:.0%}: {'met' if met else 'MISSED'}\n")
    print(*table(lines, right=range(1, 5)), sep="\n")
    return met

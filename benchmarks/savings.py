"""The advisor's savings against measured pairs of configurations that differ in one change.

With no options, the change is the padding of the convolution, on its two cards. Another kernel
needs its T1 problem and its table. A pair that gets no such finding is promised nothing.
"""

import argparse
import functools
import os
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from accuracy import CONVOLUTION_CUDA, CONVOLUTION_MHZ
from downloads import convolution_problem
from triton_tables import inductor

from kernelcast.advice.judgement import LEAST_SAVING, judge
from kernelcast.forecaster.stages import prepare
from kernelcast.gpus import held_at, load_gpu
from kernelcast.sass import parse_kernel
from kernelcast.support.executor import run_tasks
from kernelcast.toolchain import build
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import read_problem

TARGET, LARGE = 0.10, 0.10


def promised(problem, gpu, options, pair) -> float | None:
    """As a share of the time. None if the two compile alike."""
    plain, changed = (
        build(problem.source, gpu.arch, problem.kernel, problem.build_options(each, options.cuda))
        for each in pair
    )
    if parse_kernel(plain).code == parse_kernel(changed).code:
        return None
    found = judge(prepare(plain, problem.launch(pair[0]), gpu))
    own = (f for f in found.findings if f.kind == options.kind and options.says in f.remedy)
    share = max((finding.saves_s for finding in own), default=0) / found.forecast.time_s
    return share if share >= LEAST_SAVING else 0.0


def pairs(problem, table: Path, options) -> list[tuple[dict, dict, float]]:
    """In a seeded order: the configurations before and after, and the share that was saved."""
    rows = read_measured(table, problem.parameter_names)
    times = {tuple(sorted(row.config.items())): row.time_s for row in rows}
    name, _, values = options.change.partition("=")
    before, after = map(int, values.split(":"))
    wanted = dict(each.split("=") for each in (*options.where, f"{name}={before}"))
    found = []
    for row in rows:
        twin = {**row.config, name: after}
        time_s = times.get(tuple(sorted(twin.items())))
        chosen = all(str(row.config[key]) == value for key, value in wanted.items())
        if time_s and chosen and row.columns["split"] == options.split:
            found.append((dict(row.config), twin, 1 - time_s / row.time_s))
    return random.Random(0).sample(found, len(found))


def scored(problem, table: Path, gpu, options) -> bool:
    work, every = functools.partial(promised, problem, gpu, options), pairs(problem, table, options)
    both = []
    while every and len(both) < options.sample:
        chosen, every = every[: options.sample - len(both)], every[options.sample - len(both) :]
        results = run_tasks(work, [each[:2] for each in chosen], options.jobs)
        both += [(chosen[index][2], share) for index, share in results if share is not None]
    return reported(f"{table.stem}, {options.change}", both, options.pool)


def forecast_pair(pair) -> list[float]:
    return [inductor.time_s(row, inductor.card_of(row.shape)) for row in pair]


def triton_option(data: Path, option: str, options) -> bool:
    """`--patch` promises the difference of two forecasts, from the slower to the faster."""
    alike = defaultdict(list)
    for row in (row for row in inductor.rows_of(data, options.split) if row.config):
        alike[row.shape, row.config._replace(**{option: 0})].append(row)
    every = [rows[:2] for rows in alike.values() if len(rows) > 1]
    chosen, both = random.Random(0).sample(every, options.sample), []
    for index, forecasts in run_tasks(forecast_pair, chosen, options.jobs):
        slow, fast = sorted(zip(forecasts, chosen[index], strict=True), key=lambda each: -each[0])
        both.append((1 - fast[1].time_s / slow[1].time_s, 1 - fast[0] / slow[0]))
    return reported(f"inductor-mm, {option}", both, options.pool)


def reported(name: str, both: list[tuple[float, float]], pool: Path | None) -> bool:
    """Each is a measured saving and a promised one."""
    gaps = []
    for title, own in (
        ("all", both),
        ("either over 10%", [x for x in both if max(x) > LARGE]),
    ):
        if own:
            gain, share = (statistics.median(column) for column in zip(*own, strict=True))
            gaps.append(statistics.median(abs(gain - share) for gain, share in own))
            print(
                f"{name}, {title}: {len(own)} pairs, measured {gain:.1%}, promised {share:.1%}, "
                f"difference {gaps[-1]:.1%}",
                flush=True,
            )
    if pool:
        with pool.open("a") as file:
            file.writelines(f"{abs(gain - share)}\n" for gain, share in both)
        every = list(map(float, pool.read_text().split()))
        print(f"{len(every)} pairs so far, difference {statistics.median(every):.1%}")
    return gaps[0] <= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problem", type=Path)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--gpu")
    parser.add_argument("--core-mhz", type=float)
    parser.add_argument("--cuda", type=int, default=CONVOLUTION_CUDA)
    parser.add_argument("--change", default="use_padding=0:1", metavar="NAME=BEFORE:AFTER")
    parser.add_argument("--where", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--kind", default="bank_conflict", help="of the finding that asks for it")
    parser.add_argument("--says", default="", help="words of that finding's remedy")
    parser.add_argument("--triton", choices=("num_warps", "num_stages"), help="of Inductor's GEMM")
    parser.add_argument("--sample", type=int, default=30, help="pairs for each table")
    parser.add_argument("--pool", type=Path, help="gathers the differences of several runs")
    parser.add_argument("--split", default="score")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    data = Path(
        os.environ.get("KERNELCAST_DATA") or Path(__file__).resolve().parents[2] / "shared/data"
    )
    if options.triton:
        return int(not triton_option(data, options.triton, options))
    tables = [(options.table, options.gpu, options.core_mhz)]
    if not options.problem:
        folder = data / "timings"
        tables = [(folder / f"convolution.{x}.csv", x, mhz) for x, mhz in CONVOLUTION_MHZ.items()]
    elif not all(tables[0]):
        parser.error("--problem needs --table, --gpu and --core-mhz")
    problem = read_problem(options.problem or convolution_problem())
    met = [scored(problem, x, held_at(load_gpu(name), mhz), options) for x, name, mhz in tables]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

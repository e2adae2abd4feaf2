"""How good the shortlist of `tune --budget` is, by looking it up in a measured table.

By default it takes the whole convolution space on the RTX 3090. tuner_baselines.py counts the
lookups that Kernel Tuner's strategies need for the same.
"""

import argparse
import os
import resource
import statistics
from pathlib import Path

from accuracy import CONVOLUTION_CUDA
from downloads import convolution_problem

import kernelcast
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import read_problem

WITHIN, TOP = 1.05, 10


def cpu_s() -> float:
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return sum(sum(resource.getrusage(each)[:2]) for each in whose)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", nargs=3, metavar=("PROBLEM", "MEASURED", "GPU"))
    parser.add_argument("--cuda", type=int, default=CONVOLUTION_CUDA)
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    cache = Path(
        os.environ.get("KERNELCAST_DATA") or default,
        "timings",
        "convolution.rtx-3090.cache.json.gz",
    )
    path, table, gpu = options.table or (convolution_problem(), cache, "rtx-3090")
    problem = read_problem(path)
    rows = read_measured(table, problem.parameter_names)
    times = {tuple(problem.complete(row.config).values()): row.time_s for row in rows}
    best_s, gaps = min(times.values()), []
    for seed in options.seeds:
        start_s = cpu_s()
        tuning = kernelcast.tune(
            problem,
            gpu,
            rows=table if options.table else None,
            budget=options.budget,
            seed=seed,
            cuda=options.cuda,
            jobs=options.jobs,
            timeout_s=None,
        )
        found = [times.get(tuple(each.config.values()), float("inf")) for each in tuning.ranked]
        # As with --confirm, identical binaries are looked up once.
        distinct = {}
        for each, time_s in zip(tuning.ranked, found, strict=True):
            distinct.setdefault(each.identity, time_s)
        good = (n for n, time_s in enumerate(distinct.values(), 1) if time_s <= WITHIN * best_s)
        lookups = next(good, None)
        gaps.append(min(found[:TOP]) / best_s - 1)
        print(
            f"seed {seed}: the top {TOP} come within {gaps[-1]:.1%} of the optimum; "
            f"{lookups} lookups to get within 5%; {cpu_s() - start_s:.0f} s of CPU, "
            f"{tuning.reused} results reused",
            flush=True,
        )
    print(f"median: {statistics.median(gaps):.1%}")


if __name__ == "__main__":
    main()

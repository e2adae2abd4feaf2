"""The advisor's bank-conflict savings against measured pairs that differ only in `use_padding`."""

import argparse
import functools
import os
import random
import statistics
from pathlib import Path

from accuracy import CONVOLUTION_CUDA, CONVOLUTION_MHZ
from downloads import convolution_problem

from kernelcast.advice.judgement import LEAST_SAVING, judge
from kernelcast.forecaster.stages import prepare
from kernelcast.gpus import held_at, load_gpu
from kernelcast.support.executor import run_tasks
from kernelcast.toolchain import build
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import read_problem

BORDER = 14
SMALL_GAIN, LARGE_PROMISE = 0.03, 0.10


def promised(problem, gpu, config) -> float:
    """As a share of the time."""
    options = problem.build_options(config, CONVOLUTION_CUDA)
    plain = build(problem.source, gpu.arch, problem.kernel, options)
    found = judge(prepare(plain, problem.launch(config), gpu))
    saving = sum(f.saves_s for f in found.findings if f.kind == "bank_conflict")
    share = saving / found.forecast.time_s
    return share if share >= LEAST_SAVING else 0.0


def pairs(problem, table: Path, split: str) -> dict[int, list[tuple[dict, float]]]:
    """By block width: each unpadded configuration, with the share that padding saved."""
    rows = read_measured(table, problem.parameter_names)
    times = {tuple(sorted(row.config.items())): row.time_s for row in rows}
    found = {}
    for row in rows:
        twin = times.get(tuple(sorted({**row.config, "use_padding": 1}.items())))
        width = row.config["block_size_x"]
        # The kernel pads only under this condition, so the other pairs compile alike.
        pads = width % 32 and (width * (row.config["tile_size_x"] - 1) + BORDER) % 32
        if twin and not row.config["use_padding"] and pads and row.columns["split"] == split:
            found.setdefault(width, []).append((dict(row.config), 1 - twin / row.time_s))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=10, help="pairs for each card and width")
    parser.add_argument("--split", default="score")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    data, problem = (
        Path(os.environ.get("KERNELCAST_DATA") or default),
        read_problem(convolution_problem()),
    )
    print("card         width  pairs  measured  promised  median difference")
    for name, mhz in CONVOLUTION_MHZ.items():
        work, small = functools.partial(promised, problem, held_at(load_gpu(name), mhz)), []
        by_width = pairs(problem, data / "timings" / f"convolution.{name}.csv", options.split)
        for width, every in sorted(by_width.items()):
            chosen = random.Random(0).sample(every, min(options.sample, len(every)))
            results = run_tasks(work, [config for config, _ in chosen], options.jobs)
            both = [(chosen[index][1], share) for index, share in results]
            small += (share for gain, share in both if gain < SMALL_GAIN)
            if both:
                gain, share = (statistics.median(column) for column in zip(*both, strict=True))
                gap = statistics.median(abs(gain - share) for gain, share in both)
                print(
                    f"{name:12} {width:5} {len(both):6} {gain:9.1%} {share:9.1%} {gap:12.1%}",
                    flush=True,
                )
        over = sum(share > LARGE_PROMISE for share in small)
        print(f"{name}: {over} of {len(small)} pairs that gain under 3% are promised over 10%")


if __name__ == "__main__":
    main()

"""Scores forecasts against real measurements. Exits 1 if the default model misses a target.

The convolution tables were measured by the authors of AutoTuningAssociation/benchmark_hub (MIT).
"""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

import streaming
from anchors import ANCHORS, score_anchors
from downloads import convolution_problem
from gpu_check import scoring
from operator_tables.scores import left_out_section, models_section, operators_section
from triton_tables.scores import inductor_section, liger_section

import kernelcast
from kernelcast.accuracy.view import rows_csv
from kernelcast.cli.progress import progress
from kernelcast.forecaster.stages import MODELS
from kernelcast.gpus import adjusted
from kernelcast.support.files import write_whole
from kernelcast.support.terminal import percent, table

CONVOLUTION_MHZ = {"rtx-2080-ti": 1350, "rtx-3090": 1695}
"""The tables record no clock: the first is inferred from counters, the second the rated boost."""
CONVOLUTION_CUDA = 11
MOST_MAPE, MOST_P90, LEAST_SPEARMAN = 0.06, 0.15, 0.97
MOST_STREAMING_MAPE = 0.10


def convolution(options: argparse.Namespace) -> bool:
    """Kernel Tuner's 15 x 15 convolution, in random configurations, on two cards."""
    problem = options.problem or convolution_problem()
    rows = [
        (
            "card", "MHz", "model", "n", "failed", "mape", "p90", "spearman", "top1", "top10",
            "in range", "target",
        )
    ]  # fmt: skip
    for gpu, core_mhz in CONVOLUTION_MHZ.items():
        for model in options.models:
            with progress(f"{gpu}, {model}") as report:
                result = kernelcast.validate(
                    problem,
                    options.data / "timings" / f"convolution.{gpu}.csv",
                    gpu,
                    core_mhz=core_mhz,
                    where=[f"split={options.split}"],
                    sample=options.sample,
                    seed=0,
                    model=model,
                    cuda=CONVOLUTION_CUDA,
                    progress=report,
                )
            rows.append((gpu, str(core_mhz), model, *score_cells(result), verdict(result)))
            for reason, count in result.failures:
                print(f"{gpu}, {model}: {count} failed: {reason}", file=sys.stderr)
            if options.save:
                save(result, options.save / f"convolution.{gpu}.{model}")
    print(f"Convolution: random '{options.split}' rows (seed 0), compiled by {result.compiler}")
    print(
        f"Target for sim: mape <= {MOST_MAPE:.0%}, p90 <= {MOST_P90:.0%}, "
        f"spearman >= {LEAST_SPEARMAN}, none failed\n"
    )
    print(*table(rows, right=(1, *range(3, 11))), sep="\n")
    return all(row[-1] != "MISSED" for row in rows)


def anchor(options: argparse.Namespace) -> bool:
    """The convolution at each card's rated boost, corrected by one measured row."""
    problem = options.problem or convolution_problem()
    rows = [("card", "MHz", "n", "raw", "plain ratio", "anchored", "worst anchor", "in range")]
    raw = corrected = 0.0
    for gpu in CONVOLUTION_MHZ:
        card = kernelcast.load_gpu(gpu)
        with progress(gpu) as report:
            result = kernelcast.validate(
                problem,
                options.data / "timings" / f"convolution.{gpu}.csv",
                adjusted(card, card.boost_mhz),
                where=[f"split={options.split}"],
                sample=max(options.sample, 2),
                seed=0,
                cuda=CONVOLUTION_CUDA,
                progress=report,
            )
        scores = score_anchors(result)
        shares = (percent(share, 1) for share in astuple(scores))
        rows.append((gpu, f"{result.gpu.core_mhz:.0f}", str(result.n), *shares))
        raw += scores.raw / len(CONVOLUTION_MHZ)
        corrected += scores.anchored / len(CONVOLUTION_MHZ)
    print(
        f"One anchor, at the rated boost: mean error on '{options.split}' rows, {ANCHORS} anchors"
    )
    print(
        f"Target: lower than raw, over both cards. {raw:.1%} raw, {corrected:.1%} anchored: "
        f"{'met' if corrected < raw else 'MISSED'}\n"
    )
    print(*table(rows, right=range(1, 8)), sep="\n")
    return corrected < raw


def streams(options: argparse.Namespace) -> bool:
    """One FP64 element a thread, from 3% to full occupancy, on three cards."""
    rows, met = [("card", "model", *streaming.KERNELS, "mean", "target")], True
    for model in options.models:
        errors = streaming.mean_errors(options.data, model)
        for gpu in streaming.CARDS.values():
            own = [errors[gpu, kernel] for kernel in streaming.KERNELS]
            mean = sum(own) / len(own)
            result = "" if model != "sim" else "met" if mean <= MOST_STREAMING_MAPE else "MISSED"
            rows.append((gpu, model, *(percent(error, 1) for error in (*own, mean)), result))
            met &= result != "MISSED"
    print(f"Streaming kernels: mean error. Target for sim: <= {MOST_STREAMING_MAPE:.0%}\n")
    print(*table(rows, right=(2, 3, 4, 5)), sep="\n")
    return met


def archives(options: argparse.Namespace) -> bool:
    """What `make gpu-check` measured, forecast with the shipped and the calibrated GPU file."""
    paths = sorted(options.archives.glob("*.zip"))
    if not paths:
        print(f"No archives in {options.archives}; `make gpu-check` writes one on a card.")
    met = True
    for path in paths:
        report = scoring.report(path, options.models)
        print(*report.lines, sep="\n")
        met &= report.met
    return met


def score_cells(result: kernelcast.Validation) -> list[str]:
    scores = result.scores
    errors = (percent(error, 1) for error in (scores.mape, scores.p90))
    spearman = "n/a" if scores.spearman is None else f"{scores.spearman:.3f}"
    shares = map(percent, (scores.top1, scores.top10, scores.range_coverage))
    return [str(result.n), str(result.failed), *errors, spearman, *shares]


def verdict(result: kernelcast.Validation) -> str:
    if result.model != "sim":
        return ""
    scores = result.scores
    close = scores.mape <= MOST_MAPE and scores.p90 <= MOST_P90
    ranked = (scores.spearman or 0) >= LEAST_SPEARMAN
    return "met" if close and ranked and not result.failed else "MISSED"


def save(result: kernelcast.Validation, stem: Path) -> None:
    from kernelcast.accuracy.plot import validation_plot

    write_whole(Path(f"{stem}.csv"), rows_csv(result).encode())
    write_whole(Path(f"{stem}.png"), validation_plot(result, "png"))


# A section prints its own table, and returns whether its targets are met.
SECTIONS: dict[str, Callable[[argparse.Namespace], bool]] = {
    "convolution": convolution,
    "anchor": anchor,
    "streaming": streams,
    "inductor": inductor_section,
    "liger": liger_section,
    "operators": operators_section,
    "left-out": left_out_section,
    "models": models_section,
    "archives": archives,
}


def parse_options() -> argparse.Namespace:
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=["sim"])
    parser.add_argument("--sample", type=int, default=200, help="rows of each table")
    parser.add_argument("--split", choices=("score", "fit"), default="score", help="debug on fit")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the rows and plots")
    parser.add_argument("--rows", type=Path, metavar="FOLDER", help="keep the rows for ranges.py")
    parser.add_argument(
        "--captures",
        type=Path,
        metavar="FOLDER",
        help="keep the models' launch files, to use again",
    )
    parser.add_argument("--problem", type=Path, help="a copy of the convolution's T1 file")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("KERNELCAST_DATA") or beside_checkout,
        help="the folder of measurements (default: KERNELCAST_DATA, or ../shared/data)",
    )
    parser.add_argument(
        "--archives",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "measurements",
        help="the folder of gpu-check archives (default: measurements)",
    )
    options = parser.parse_args()
    if options.sections != ["archives"] and not options.data.is_dir():
        parser.error(f"no measurements in {options.data}; set KERNELCAST_DATA to their folder")
    return options


def main() -> int:
    options, met = parse_options(), []
    try:
        for name in options.sections:
            met.append(SECTIONS[name](options))
            print(flush=True)
    except kernelcast.KernelcastError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Seeded samples of measured times, small enough for the tests to score at every commit.

Run this to print each mean error beside the recorded one, and with --record to keep it.
"""

import argparse
import csv
import functools
import os
import random
import sys
import tempfile
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import streaming
import tomli_w
from accuracy import CONVOLUTION_CUDA, CONVOLUTION_MHZ
from downloads import convolution_problem
from triton_tables import inductor, liger

import kernelcast
from kernelcast import Gpu, load_gpu
from kernelcast.gpus import adjusted
from kernelcast.support.terminal import table

RECORD = Path(__file__).with_name("guard.toml")
MOST_CHANGE = 0.5
"""In points of mean error."""
_SMALL = """
file = "{source}"
mode = "{mode}"
repeat = {repeat}

[[launch]]
kernel = "scale"
grid = {grid}
block = {block}
args = ["@a:f64[{n}]", "@b:f64[{n}]", "null", "null", {n}]
"""
_REPEAT, _LARGEST_SMALL = 1000, 1 << 20

Pairs = list[tuple[float, float]]
"""Forecast and measured times."""
_T = TypeVar("_T")


def convolutions(data: Path, gpu: Gpu) -> Pairs:
    """Of the `fit` rows with two output rows a thread, which compile in a second or two."""
    rows = kernelcast.validate(
        convolution_problem(),
        data / "timings" / f"convolution.{gpu.id}.csv",
        gpu,
        core_mhz=CONVOLUTION_MHZ[gpu.id],
        where=["split=fit", "tile_size_y=2"],
        sample=10,
        seed=0,
        cuda=CONVOLUTION_CUDA,
        jobs=1,
    ).rows
    return [(row.forecast.time_s if row.forecast else 0, row.measured.time_s) for row in rows]


def streams(data: Path, gpu: Gpu) -> Pairs:
    (card,) = (name for name, shipped in streaming.CARDS.items() if shipped == gpu.id)
    rows = _sample(streaming.rows_of(data, card), 8)
    return [pair for name in streaming.KERNELS for pair in streaming.times(rows, gpu, name)]


def small_kernels(data: Path, gpu: Gpu) -> Pairs:
    """One kernel launched back to back, in a stream or a graph (RRZE-HPC/gpu-benches)."""
    with (data / "microbench" / "small_kernels.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["gpu"] == gpu.id]
    launches = [
        (row, block, int(row["elements"]))
        for row in rows
        for block in (64, 256, 1024)
        if int(row["elements"]) <= _LARGEST_SMALL
    ]
    pairs = []
    with tempfile.TemporaryDirectory() as folder:
        for row, block, n in _sample(launches, 16):
            sizes = {"repeat": _REPEAT, "grid": -(-n // block), "block": block, "n": n}
            text = _SMALL.format(source=streaming.SOURCE, mode=row["launch"], **sizes)
            (path := Path(folder, "launch.toml")).write_text(text)
            measured_s = int(row["bytes_moved"]) / float(row[f"gbs_block{block}"]) / 1e9
            pairs.append((kernelcast.predict(path, gpu).time_s / _REPEAT, measured_s))
    return pairs


def products(data: Path, gpu: Gpu) -> Pairs:
    """Inductor's GEMM on tensor cores, which compiles in under a second."""
    rows = [row for row in inductor.rows_of(data, "fit") if row.config and row.shape.card == gpu.id]
    rows = _sample([row for row in rows if row.shape.dtype != "float32"], 8)
    card = adjusted(gpu, mem_mhz=inductor.card_of(rows[0].shape).mem_mhz)
    return [(inductor.time_s(row, card), row.time_s) for row in rows]


def layers(data: Path, gpu: Gpu) -> Pairs:
    """Liger's operators of the release that takes Inductor's Triton."""
    packages = "liger-kernel==0.2.1", inductor.TRITON
    rows = [
        row for row in liger.rows_of(data, "fit") if (row.card, row.packages) == (gpu.id, packages)
    ]
    rows = _sample([row for row in rows if not row.host_bound], 6)
    return list(zip(liger.times_s(rows, gpu), (row.time_s for row in rows), strict=True))


SAMPLES: dict[str, tuple[Callable[[Path, Gpu], Pairs], str]] = {
    **{f"convolutions {gpu}": (convolutions, gpu) for gpu in CONVOLUTION_MHZ},
    **{f"streams {gpu}": (streams, gpu) for gpu in streaming.CARDS.values()},
    **{f"small kernels {gpu}": (small_kernels, gpu) for gpu in ("a40", "l40", "h200")},
    **{f"inductor {gpu}": (products, gpu) for gpu in ("a100-sxm4-80gb", "h100-sxm")},
    "liger a100-sxm4-80gb": (layers, "a100-sxm4-80gb"),
}


def mean_error(name: str, data: Path, change: Callable[[Gpu], Gpu] = lambda gpu: gpu) -> float:
    """In percent. A row that cannot be forecast errs by 100."""
    pairs_of, gpu = SAMPLES[name]
    pairs = pairs_of(data, change(load_gpu(gpu)))
    return fmean(100 * abs(forecast / measured - 1) for forecast, measured in pairs)


def complaint(name: str, error: float) -> str | None:
    """A gain must be recorded too, or it could be lost again unseen."""
    if abs(error - (before := _recorded()[name])) <= MOST_CHANGE:
        return None
    change = "grew" if error > before else "fell"
    return (
        f"the mean error of '{name}' {change} from {before:.2f}% to {error:.2f}%; if that is "
        "meant, run `python benchmarks/guard.py --record` and give the reason in the commit"
    )


@functools.cache
def _recorded() -> dict[str, float]:
    return tomllib.loads(RECORD.read_text())


def _sample(rows: Sequence[_T], count: int) -> list[_T]:
    return random.Random(0).sample(rows, count)


def main() -> int:
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("KERNELCAST_DATA") or beside_checkout
    )
    options = parser.parse_args()
    errors = {name: round(mean_error(name, options.data), 2) for name in SAMPLES}
    if options.record:
        heading = "# Mean errors in percent, written by `python benchmarks/guard.py --record`.\n"
        RECORD.write_text(heading + tomli_w.dumps(errors))
    rows = [(name, f"{_recorded()[name]:.2f}%", f"{now:.2f}%") for name, now in errors.items()]
    print(*table([("sample", "recorded", "now"), *rows], right=(1, 2)), sep="\n")
    return int(any(complaint(name, error) for name, error in errors.items()))


if __name__ == "__main__":
    sys.exit(main())

"""Fits the gap between launches to small kernels that were launched back to back.

The measurements are those of RRZE-HPC/gpu-benches (gpu-small-kernels): an FP64 scale kernel, in a
stream and in a graph. Sizes take turns between the fit and the score.
"""

import argparse
import csv
import statistics
from pathlib import Path
from typing import get_args

import kernelcast
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.launch import Buffer, Launch
from kernelcast.launch_files import Mode
from kernelcast.support.terminal import duration, percent, table
from kernelcast.timing.memory.succession import gap_s
from kernelcast.toolchain import compile_source

SCALE = """
__global__ void scale(double* to, const double* from, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = 0.25 * from[i];
}
"""
CARDS, BLOCK, MOST_ELEMENTS, EVERY = ("a40", "l40", "h200"), 256, 100_000, 4


def times(rows: list[dict[str, str]], card: str, mode: str) -> list[tuple[float, float]]:
    """For each size, the measured time per launch and the forecast time of the kernel alone."""
    gpu, pairs = kernelcast.load_gpu(card), []
    binary = compile_source(SCALE, gpu.arch)
    for row in [row for row in rows if (row["gpu"], row["launch"]) == (card, mode)][::EVERY]:
        if (n := int(row["elements"])) <= MOST_ELEMENTS:
            data = Buffer("f64", (n,))
            launch = Launch((-(-n // BLOCK), 1, 1), (BLOCK, 1, 1), (data, data, n))
            measured_s = int(row["bytes_moved"]) / float(row[f"gbs_block{BLOCK}"]) / 1e9
            pairs.append((measured_s, forecast_launch(binary, launch, gpu).time_s - gpu.launch_s))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds microbench/")
    with (parser.parse_args().data / "microbench" / "small_kernels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    lines = [("mode", "card", "best gap", "gap in use", "mean error")]
    for mode in get_args(Mode):
        for card in CARDS:
            pairs, used_s = times(rows, card, mode), gap_s(kernelcast.load_gpu(card), mode)
            best_s = statistics.median(measured - own for measured, own in pairs[::2])
            error = statistics.mean(abs((own + used_s) / real - 1) for real, own in pairs[1::2])
            lines.append((mode, card, duration(best_s), duration(used_s), percent(error)))
    print(*table(lines, right=(2, 3, 4)), sep="\n")


if __name__ == "__main__":
    main()

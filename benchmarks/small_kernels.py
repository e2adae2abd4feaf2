"""An elementwise operator, back to back in a stream, against the small kernels of gpu-benches.

Usage: python benchmarks/small_kernels.py DATA
"""

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from operator_tables.rows import tensor

from kernelcast import Gpu, load_gpu
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.launch_files import LibraryEntry
from kernelcast.timing.memory.succession import gap_s
from kernelcast.workload.record import Workload


def time_s(elements: int, gpu: Gpu) -> float:
    """On the card, with the gap to the next."""
    source, result = ((tensor(name, "f64", elements),) for name in ("self", "result"))
    entry = LibraryEntry("a", "aten::mul", 1, source, result, kind="elementwise")
    whole = Forecaster(Workload(Path("row"), (entry,), stored=True)).forecast(gpu)
    return whole.launches[0].total_s + gap_s(gpu, "stream")


if __name__ == "__main__":
    errors = defaultdict(list)
    with Path(sys.argv[1], "microbench", "small_kernels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["gpu"] in ("a40", "l40", "h200") and row["launch"] == "stream":
                measured_s = int(row["bytes_moved"]) / float(row["gbs_block512"]) / 1e9
                ours = time_s(int(row["elements"]), load_gpu(row["gpu"]))
                errors[row["gpu"]].append(ours / measured_s - 1)
    for card, found in errors.items():
        mean, bias = statistics.mean(map(abs, found)), statistics.mean(found)
        print(f"{card}: {len(found)} rows, {mean:.1%}, bias {bias:+.1%}")

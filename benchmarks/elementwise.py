"""PyTorch's elementwise operators against NeuSight's `fit` rows and gpu-benches' small kernels.

Usage: python benchmarks/elementwise.py DATA
"""

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from kernelcast import Gpu, load_gpu
from kernelcast.forecaster.operators import paced_operator
from kernelcast.forecaster.power_limit import powered
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.streams import stream_of
from kernelcast.timing.memory.succession import Span, gap_s, resident_shares

BINARY = ("add", "mul", "div", "pow")
LEAST_S = 300e-6
"""NeuSight's times hold about 30 us of the host's, which the forecast leaves out."""


def time_s(name: str, inputs: int, dtype: str, elements: int, gpu: Gpu) -> float:
    """Of a call that follows another like it."""
    tensors = [Operand("self", f"b{n}", dtype, (elements,), (1,)) for n in range(inputs + 1)]
    entry = LibraryEntry("", name, 1, tuple(tensors[1:]), tuple(tensors[:1]), kind="elementwise")
    spans = tuple(Span(each.buffer, *each.span_bytes) for each in tensors)
    [shares] = resident_shares([spans], [0], gpu, warm=True)
    return powered(gpu, paced_operator(stream_of(entry), gpu, (shares[-1], shares[0]))).time_s


def eager_errors(data: Path) -> dict[str, list[float]]:
    errors = defaultdict(list)
    with (data / "operators" / "elementwise-fp32.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["split"] != "fit" or row["op"] in ("ln", "softmax"):
                continue
            if (measured_s := float(row["time_ms"]) / 1e3) >= LEAST_S:
                op, elements = row["op"], int(row["rows"]) * int(row["columns"])
                name = op[:-1] if op[:-1] in BINARY else op
                ours = time_s(name, 1 + (op in BINARY), "f32", elements, load_gpu(row["card"]))
                errors[row["card"]].append(ours / measured_s - 1)
    return errors


def small_kernel_errors(data: Path) -> dict[str, list[float]]:
    errors = defaultdict(list)
    with (data / "microbench" / "small_kernels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["gpu"] in ("a40", "l40", "h200") and row["launch"] == "stream":
                gpu = load_gpu(row["gpu"])
                ours = time_s("mul", 1, "f64", int(row["elements"]), gpu)
                ours += gap_s(gpu, "stream") - gpu.launch_s
                measured_s = int(row["bytes_moved"]) / float(row["gbs_block512"]) / 1e9
                errors[row["gpu"]].append(ours / measured_s - 1)
    return errors


if __name__ == "__main__":
    for table in (eager_errors, small_kernel_errors):
        for card, found in table(Path(sys.argv[1])).items():
            mean, bias = statistics.mean(map(abs, found)), statistics.mean(found)
            print(f"{table.__name__} {card}: {len(found)} rows, {mean:.1%}, bias {bias:+.1%}")

"""Time and memory of reading an input of the usual size, and one ten times as large.

Each job needs work in proportion to its input, so a ratio near 10 is right and one near 100 is
quadratic. Exits 1 if a ratio is over 20.
"""

import argparse
import gc
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from kernelcast import annotate, predict
from kernelcast.profiles import read_profile
from kernelcast.sass.saved_listing import read_listings
from kernelcast.scaling.table import read_scaling_table
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import read_problem
from kernelcast.tuning.space import TuningSpace

COPY = Path(__file__).parent.parent / "examples" / "copy.cu"
MOST_RATIO = 20
Job = Callable[[], object]


def listing_text(instructions: int) -> str:
    """As cuobjdump prints it, with a branch over every few instructions."""
    lines = ["code for sm_86", "Function : kernel"]
    for n in range(instructions):
        text = f"FFMA R{n % 32}, R{(n + 5) % 32}, R{(n + 9) % 32}, R{n % 32}"
        if n % 20 == 0 and n + 10 < instructions:
            text = f"@P0 BRA {16 * (n + 10):#x}"
        text = "EXIT" if n == instructions - 1 else text
        lines += [f"/*{16 * n:04x}*/ {text} ; /* {0:#018x} */", "/* 0x000fe40000000000 */"]
    return "\n".join(lines)


def listing(path: Path, instructions: int) -> Job:
    text = listing_text(instructions)
    return lambda: read_listings(text, path.name)[0].code("kernel")


def annotated_listing(path: Path, instructions: int) -> Job:
    path.write_text(listing_text(instructions))
    return lambda: annotate(path, "rtx-3090")


def launch_file(path: Path, launches: int) -> Job:
    top = f'file = "{COPY}"\nkernel = "copy"\ngrid = 4\nblock = 64\n'
    entry = '[[launch]]\nargs = ["f32[256]", "f32[256]", 256]\n'
    (path := path.with_suffix(".toml")).write_text(top + entry * launches)
    return lambda: predict(path, "rtx-3090")


def measured_table(path: Path, rows: int) -> Job:
    lines = (f"{n % 32},{n // 32},{1 + n / 977:.6f},score\n" for n in range(rows))
    path.write_text("A,B,time_ms,split\n" + "".join(lines))
    return lambda: read_measured(path, ("A", "B"))


def scaling_table(path: Path, kernels: int) -> Job:
    lines = (
        f"k{n},{mhz},{n + 900 / mhz:.5f},{mhz / 9:.2f},{n * 1000}\n"
        for n in range(kernels)
        for mhz in range(600, 1600, 50)
    )
    path.write_text("kernel,core_mhz,time_ms,power_w,dram_bytes\n" + "".join(lines))
    return lambda: read_scaling_table(path)


def export(path: Path, launches: int) -> Job:
    header = '"ID","Process ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'
    lines = (
        f'"{n}","1","k{n}","gpu__time_duration.sum","nsecond","{1000 + n}"\n'
        for n in range(launches)
    )
    path.write_text(header + "".join(lines))
    return lambda: read_profile([path])


def tuning_space(path: Path, values: int) -> Job:
    space = {"TuningParameters": [{"Name": "N", "Values": list(range(1, values + 1))}]}
    sizes = {"GlobalSize": {"X": "N"}, "LocalSize": {"X": 64}}
    kernel = {"KernelName": "copy", "KernelFile": str(COPY), **sizes}
    path.write_text(json.dumps({"ConfigurationSpace": space, "KernelSpecification": kernel}))

    def launches() -> object:
        problem = read_problem(path)
        space = TuningSpace(problem.parameters, ("N % 2 == 0",))
        return [problem.launch(space.config(point)) for point in space.listed(values) or ()]

    return launches


JOBS = {
    listing: (2000, "instructions"),
    annotated_listing: (1000, "instructions"),
    launch_file: (100, "launches"),
    measured_table: (5000, "rows"),
    scaling_table: (100, "kernels"),
    export: (1000, "launches"),
    tuning_space: (1000, "values"),
}


def cost(job: Job) -> tuple[float, int]:
    """The least processor time of three runs, and the peak of Python's and NumPy's memory."""
    times_s = []
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        job()
        times_s.append(time.process_time() - start)
    tracemalloc.start()
    job()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(times_s), peak_bytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[make.__name__ for make in JOBS])
    only, worst = parser.parse_args().only, 0.0
    with tempfile.TemporaryDirectory() as folder:
        for make, (size, unit) in JOBS.items():
            if only not in (None, make.__name__):
                continue
            path = Path(folder, make.__name__)
            usual, large = (cost(make(path, count)) for count in (size, 10 * size))
            slower, larger = large[0] / usual[0], large[1] / usual[1]
            worst = max(worst, slower, larger)
            print(
                f"{make.__name__:18}{10 * size:7,} {unit:13}{large[0]:6.2f} s ({slower:4.1f}x)"
                f"{large[1] / 2**20:7.1f} MiB ({larger:4.1f}x)",
                flush=True,
            )
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())

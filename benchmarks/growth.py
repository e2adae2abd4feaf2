"""Time and memory of a job of the usual size, and of one ten times as large.

Each job needs work in proportion to its input, so a ratio near 10 is right and one near 100 is
quadratic. Exits 1 if a ratio is over 20. A whole command's ratio of times leaves out what it takes
at a size of 1, which is mostly imports.
"""

import argparse
import gc
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
from speed import GPU, SOURCE, TILE

from kernelcast import annotate, load_gpu, predict
from kernelcast.emulator import execute
from kernelcast.errors import MissingExtraError
from kernelcast.launch import Launch
from kernelcast.profiles import read_profile
from kernelcast.sass import parse_kernel
from kernelcast.sass.saved_listing import read_listings
from kernelcast.scaling.table import read_scaling_table
from kernelcast.toolchain import build
from kernelcast.toolchain.locate import find_compiler
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import read_problem
from kernelcast.tuning.space import TuningSpace

COPY = Path(__file__).parent.parent / "examples" / "copy.cu"
MOST_RATIO = 20
Job = Callable[[], object]
Command = list[str | Path]

PROGRAM = """
#include <cstdlib>
__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}
int main(int, char** words) {
    float* x;
    cudaMalloc(&x, 4 << 20);
    for (int i = 0; i < atoi(words[1]); i++) scale<<<4096, 256>>>(x, (1 << 20) - 256 * (i % 8));
    return cudaDeviceSynchronize();
}
"""
MODEL = """
import sys, torch
with torch.device("cuda"):
    layers = (torch.nn.TransformerEncoderLayer(768, 12, 3072) for _ in range(int(sys.argv[1])))
    model, x = torch.nn.Sequential(*layers), torch.randn(1024, 8, 768)
optimiser = torch.optim.AdamW(model.parameters())
with torch.autocast("cuda", torch.bfloat16):
    loss = model(x).sum()
loss.backward()
optimiser.step()
"""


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


def emulator(path: Path, blocks: int) -> Job:
    """The first rows of tiles of a product, with every result computed."""
    kernel, n = parse_kernel(build(SOURCE, load_gpu(GPU).arch, "sgemm_tiled")), 20 * TILE
    matrices = [np.ones((n, n), np.float32) for _ in range(3)]
    launch = Launch((n // TILE, blocks * TILE // n, 1), (TILE, TILE, 1), (*matrices, n))
    return lambda: execute(kernel, launch)


def program(path: Path, launches: int) -> Command:
    if not path.exists():
        if not (nvcc := find_compiler("nvcc", 13)):
            raise MissingExtraError("A CUDA program", "nvcc")
        (source := path.with_suffix(".cu")).write_text(PROGRAM)
        built, runtime = path.with_suffix(".o"), nvcc.parents[1] / "lib"
        subprocess.run([nvcc, "-c", "-arch", load_gpu(GPU).arch, source, "-o", built], check=True)
        subprocess.run(["g++", built, f"-L{runtime}", "-l:libcudart.so.13", "-o", path], check=True)
    return [path, str(launches)]


def model(path: Path, layers: int) -> Command:
    """A training step of a transformer."""
    (script := path.with_suffix(".py")).write_text(MODEL)
    return [sys.executable, script, str(layers)]


COMMANDS = {program: (5000, "launches"), model: (24, "layers")}
"""Each is given to `kernelcast run`."""
JOBS = {
    listing: (2000, "instructions"),
    annotated_listing: (1000, "instructions"),
    launch_file: (100, "launches"),
    measured_table: (5000, "rows"),
    scaling_table: (100, "kernels"),
    export: (1000, "launches"),
    tuning_space: (1000, "values"),
    emulator: (40, "blocks"),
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


def run_cost(command: Command) -> tuple[float, int]:
    """The processor time of all its processes, and the peak memory of the largest."""
    run = [sys.executable, "-m", "kernelcast", "run", "--gpu", GPU, "--", *command]
    process = subprocess.Popen(run, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"the command failed with {process.returncode}")
    return used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[make.__name__ for make in JOBS | COMMANDS])
    only, worst = parser.parse_args().only, 0.0
    with tempfile.TemporaryDirectory() as folder:
        for make, (size, unit) in (JOBS | COMMANDS).items():
            if only not in (None, make.__name__):
                continue
            path, measure, start_s = Path(folder, make.__name__), cost, 0.0
            if make in COMMANDS:
                measure, start_s = run_cost, min(run_cost(make(path, 1))[0] for _ in range(2))
            usual, large = (measure(make(path, count)) for count in (size, 10 * size))
            slower, larger = (large[0] - start_s) / (usual[0] - start_s), large[1] / usual[1]
            worst = max(worst, slower if slower > 0 else math.inf, larger)
            print(
                f"{make.__name__:18}{10 * size:7,} {unit:13}{large[0]:6.2f} s ({slower:4.1f}x)"
                f"{large[1] / 2**20:7.1f} MiB ({larger:4.1f}x)",
                flush=True,
            )
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())

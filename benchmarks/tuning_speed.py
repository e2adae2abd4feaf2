"""What `tune` costs beside compiling and disassembling, on one core and two, and on a huge space.

Every run has an empty build cache. The machine should be idle.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from downloads import convolution_problem

import kernelcast
from kernelcast.gpus import load_gpu
from kernelcast.support.files import cache_dir
from kernelcast.toolchain import build
from kernelcast.tuning.problem import read_problem
from kernelcast.tuning.space import TuningSpace

GPU = "rtx-3090"
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "tunable.cu"
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def cold_s(job) -> float:
    """Only kernelcast's own machine code is kept."""
    usual = cache_dir()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(usual / "native", Path(folder, "native"))
        os.environ["KERNELCAST_CACHE"] = folder
        try:
            start = time.perf_counter()
            job()
            return time.perf_counter() - start
        finally:
            os.environ["KERNELCAST_CACHE"] = str(usual)


def huge_space() -> tuple[float, int]:
    """Seconds and peak bytes for a budget of 12 in 10⁹ combinations."""
    launch = "--set N=1024 --grid cdiv(N,BX),cdiv(N,BY*ROWS) --block BX,BY --budget 12 --json"
    params = "--param BX=1..1000:+1 --param BY=1..1000:+1 --param ROWS=1..1000:+1"
    rest = "--restrict BX*BY<=1024 --restrict ROWS<=16 --arg f32[N,N] --arg f32[N,N] --arg N"
    command = [sys.executable, "-m", "kernelcast", "tune", EXAMPLE, "--gpu", GPU]
    words = f"{launch} {params} {rest}".split()
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", PEAK, *command, *words], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["combinations"] == 10**9
    return time.perf_counter() - start, 1024 * int(done.stderr.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=24)
    parser.add_argument("--cuda", type=int, default=11)
    options = parser.parse_args()
    seconds, peak_bytes = huge_space()
    print(f"10^9 combinations, --budget 12: {seconds:.1f} s in all, {peak_bytes / 2**20:.0f} MiB")

    problem, arch = read_problem(convolution_problem()), load_gpu(GPU).arch
    space = TuningSpace(problem.parameters, problem.conditions)
    rows = list(
        map(space.config, random.Random(0).sample(space.listed(10**6), options.configurations))
    )

    def build_alone() -> None:
        for row in rows:
            try:
                build(
                    problem.source, arch, problem.kernel, problem.build_options(row, options.cuda)
                )
            except kernelcast.CompileError:
                continue

    alone_s = cold_s(build_alone)
    one_s, two_s = (
        cold_s(
            lambda jobs=jobs: kernelcast.tune(problem, GPU, rows=rows, cuda=options.cuda, jobs=jobs)
        )
        for jobs in (1, 2)
    )
    print(f"{len(rows)} random convolutions, compiled and disassembled alone: {alone_s:.1f} s")
    print(f"tune on one core: {one_s:.1f} s, {one_s / alone_s:.2f} times that (target 1.2 or less)")
    print(f"on two cores: {two_s:.1f} s, {one_s / two_s:.2f} times as fast (target 1.8 or more)")


if __name__ == "__main__":
    main()

"""Times kernelcast on its examples and on public programs, against its targets. Exits 1 on a miss.

A "build" is compiling and disassembling `sgemm_tiled` with no cache.
"""

import argparse
import functools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from downloads import cuxray_program
from public_speed import public_times
from tuning_speed import cold_s

import kernelcast
import kernelcast.triton
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.launch import Buffer, Launch, TensorMap
from kernelcast.launch_files import KernelEntry, LaunchFile, compact_order, write_launch_file
from kernelcast.support.terminal import duration, size, table
from kernelcast.support.workers import usable_cores
from kernelcast.toolchain import BuildOptions, KernelBinary, build
from kernelcast.toolchain.locate import find_compiler, find_utility

SOURCE = Path(__file__).resolve().parents[1] / "examples" / "sgemm.cu"
KERNEL, GPU, TILE = "sgemm_tiled", "rtx-3090", 32
SMALL, LARGE = 4096, 16384
PREDICT_OVER_CUXRAY, SGEMM_BUILDS, TENSOR_BUILDS = 0.40, 0.25, 0.8
MEDIAN_BUILDS, SLOWEST_BUILDS = 2, 30
DISTINCT_LAUNCHES, OVER_ONE_CORE = 40, 0.75
MOST_GROWTH, MOST_MEMORY_BYTES = 1.5, 1 << 30
TENSOR_GPU, TENSOR_SIDE, STAGES = "h100-sxm", 8192, 4
HEADS, TOKENS, FEATURES = 32, 4096, 64
KINDS, SEQUENCE_LAUNCHES = 20, 10_000

# A process's peak memory counts that of its parent at the fork, so a small parent starts it.
PEAK_KIB = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def sgemm_launch(n: int) -> Launch:
    return Launch((n // TILE, n // TILE, 1), (TILE, TILE, 1), (*[Buffer("f32", (n, n))] * 3, n))


def tensor_launches(gpu: kernelcast.Gpu) -> list[tuple[str, KernelBinary, Launch]]:
    n, options = TENSOR_SIDE, BuildOptions({"STAGES": str(STAGES)})
    gemm = build(SOURCE.with_name("wgmma_gemm.cu"), gpu.arch, None, options)
    tiles = TensorMap(Buffer("f16", (n, n)), (128, 64), 128)
    arguments = Buffer("f32", (n, n)), tiles, tiles, n, n
    launch = Launch((n // 128, n // 128, 1), (384, 1, 1), arguments, STAGES << 15)
    heads = [*[Buffer("f16", (HEADS, TOKENS, FEATURES))] * 4, TOKENS, FEATURES]
    launches = [(f"wgmma GEMM, n = {n}", gemm, launch)]
    for name, causal in (("Attention", False), ("Causal attention", True)):
        file = SOURCE.with_name("triton_attention.py")
        lowered = kernelcast.triton.lower(file, gpu, f"N/BM,{HEADS}", [*heads, causal])
        launches.append((f"{name}, {HEADS} x {TOKENS}", lowered.binary, lowered.launch))
    return launches


def tensor_times(repeats: int) -> list[tuple[str, float]]:
    """For each tensor-core kernel, the time of trace and timing."""
    launches = tensor_launches(gpu := kernelcast.load_gpu(TENSOR_GPU))
    jobs = [functools.partial(forecast_launch, *launch, gpu) for _, *launch in launches]
    return list(zip((name for name, _, _ in launches), least_times(jobs, repeats), strict=True))


def sequence_times(folder: Path, repeats: int) -> list[tuple[str, float, float]]:
    """For a loop and for a random order, the time of `predict` and that for each kind once."""
    entries = []
    for kind in range(KINDS):
        n, buffers = 128 + 64 * kind, [f"@m{(kind + step) % 7}" for step in range(3)]
        shape = (n // TILE, n // TILE), (TILE, TILE)
        entries.append(KernelEntry(f"k{kind}", str(SOURCE), *shape, (*buffers, n), KERNEL))
    names = [entry.name for entry in entries]
    orders = {
        "each once": names,
        "in a loop": names * (SEQUENCE_LAUNCHES // KINDS),
        "at random": random.Random(0).choices(names, k=SEQUENCE_LAUNCHES),
    }
    buffers, jobs = {f"m{number}": "f32[2048,2048]" for number in range(7)}, []
    for name, order in orders.items():
        content = LaunchFile(tuple(entries), compact_order(order), buffers, cache="cold")
        write_launch_file(path := folder / f"{name}.toml", content)
        command = [Path(sys.executable).with_name("kernelcast"), "predict", path, "--gpu", GPU]
        jobs.append(functools.partial(run, [*command, "--json"]))
    once_s, *times_s = least_times(jobs, repeats)
    titles = (f"{SEQUENCE_LAUNCHES:,} launches {name}" for name in list(orders)[1:])
    return [(title, time_s, once_s) for title, time_s in zip(titles, times_s, strict=True)]


def core_times(folder: Path, repeats: int) -> list[float]:
    """Those of `predict` on distinct launches: with all cores, and with one."""
    entries = []
    for n in range(SMALL, SMALL + TILE * DISTINCT_LAUNCHES, TILE):
        shape, args = ((n // TILE, n // TILE), (TILE, TILE)), (*[f"f32[{n},{n}]"] * 3, n)
        entries.append(KernelEntry(f"n{n}", str(SOURCE), *shape, args, KERNEL))
    write_launch_file(path := folder / "distinct.toml", LaunchFile(tuple(entries)))
    command = [Path(sys.executable).with_name("kernelcast"), "predict", path, "--gpu", GPU]
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    return least_times([lambda: run(command), lambda: run([*one_core, *command])], repeats)


def predict_command(cubin: Path, n: int, verb: str = "predict") -> list[str | Path]:
    program = Path(sys.executable).with_name("kernelcast")
    shape = f"--kernel {KERNEL} --gpu {GPU} --grid {n // TILE},{n // TILE} --block {TILE},{TILE}"
    return [program, verb, cubin, *shape.split(), *[f"--arg=f32[{n},{n}]"] * 3, f"--arg={n}"]


def run(command: Sequence[str | Path], extra: Mapping[str, str] | None = None) -> str:
    environment = {**os.environ, **(extra or {})}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # bytecode is among the caches to be warm
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise kernelcast.KernelcastError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def least_times(jobs: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Each job's least time, after a warm-up. The jobs take turns, so load hits them alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(1 + repeats):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]


def cuxray_environment(folder: Path) -> dict[str, str]:
    """Points cuxray at the same NVIDIA tools, so that it downloads none."""
    ptxas = find_compiler("ptxas", 13)
    if ptxas is None:
        raise kernelcast.MissingExtraError("cuxray's ptxas", "nvcc")
    for tool in (find_utility("nvdisasm"), find_utility("cuobjdump"), ptxas):
        (folder / tool.name).symlink_to(tool)
    return {"CUXRAY_NO_FETCH": "1", "CUXRAY_TOOLCHAIN": str(folder)}


def measure(binary: KernelBinary, folder: Path, options: argparse.Namespace) -> bool:
    cuxray, repeats = options.cuxray or cuxray_program(), options.repeats
    (cubin := folder / "sgemm.cubin").write_bytes(binary.cubin)
    forecast = functools.partial(forecast_launch, binary, gpu=kernelcast.load_gpu(GPU))
    environment = cuxray_environment(folder)
    small_s, large_s, predict_s, advise_s, cuxray_s, build_s = least_times(
        [
            lambda: forecast(sgemm_launch(SMALL)),
            lambda: forecast(sgemm_launch(LARGE)),
            lambda: run(predict_command(cubin, SMALL)),
            lambda: run(predict_command(cubin, SMALL, "advise")),
            lambda: run([cuxray, "sched", cubin, "--kernel", KERNEL], environment),
            lambda: cold_s(lambda: build(SOURCE, binary.arch, KERNEL)),
        ],
        repeats,
    )
    commands = (predict_command(cubin, n) for n in (SMALL, LARGE))
    peak_bytes = 1024 * max(int(run([sys.executable, "-c", PEAK_KIB, *each])) for each in commands)

    def in_builds(what: str, time_s: float, builds: float) -> tuple[Any, ...]:
        return what, time_s, builds * build_s, duration, f"{builds} x build"

    of_cuxray = PREDICT_OVER_CUXRAY * cuxray_s, duration, f"{PREDICT_OVER_CUXRAY} x cuxray"
    growth = f"{MOST_GROWTH} x that at {SMALL}"
    checks = [
        in_builds(f"Trace and timing, n = {SMALL}", small_s, SGEMM_BUILDS),
        (f"Trace and timing, n = {LARGE}", large_s, MOST_GROWTH * small_s, duration, growth),
        ("Peak memory of predict", peak_bytes, MOST_MEMORY_BYTES, size, "fixed"),
        ("The whole predict command", predict_s, *of_cuxray),
        ("The whole advise command", advise_s, 5 * predict_s, duration, "5 x predict"),
    ]
    checks += (in_builds(name, own_s, TENSOR_BUILDS) for name, own_s in tensor_times(repeats))
    for name, own_s, once_s in sequence_times(folder, repeats):
        checks.append((name, own_s, 2 * once_s, duration, f"2 x their {KINDS} kinds"))
    if (cores := usable_cores()) > 1:
        all_s, one_s = core_times(folder, min(repeats, 3))
        limit = OVER_ONE_CORE * one_s, duration, f"{OVER_ONE_CORE} x one core"
        checks.append((f"{DISTINCT_LAUNCHES} distinct launches on {cores} cores", all_s, *limit))
    if options.public:
        times_s = public_times(*options.public, options.where)
        slowest, median_s = max(times_s, key=times_s.get), statistics.median(times_s.values())
        checks += [
            in_builds(f"The median of {len(times_s)} public kernels", median_s, MEDIAN_BUILDS),
            in_builds(f"The slowest, in {slowest[0]}", times_s[slowest], SLOWEST_BUILDS),
        ]
    rows = [("what", "measured", "limit", "limit from", "target", "x build", "x cuxray")]
    for what, value, limit, text, source in checks:
        verdict = "met" if value <= limit else "MISSED"
        ratios = (f"{value / each:.2f}" * (text is duration) for each in (build_s, cuxray_s))
        rows.append((what, text(value), text(limit), source, verdict, *ratios))
    print(f"{KERNEL} for {GPU}, then trace and timing of tensor-core kernels for {TENSOR_GPU}.")
    print(f"Caches warm, least of {repeats} runs. The ratios are to compiling and disassembling")
    print(f"{KERNEL} with no cache ({duration(build_s)}), and to cuxray ({duration(cuxray_s)}).\n")
    print(*table(rows, right=(1, 2)), sep="\n")
    if not options.public:
        print("\nPublic programs were not timed; give --public CAPTURES TABLE.")
    return all(value <= limit for _, value, limit, _, _ in checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cuxray", type=Path, help="an installed cuxray; by default pip gets one")
    parser.add_argument(
        "--public",
        nargs=2,
        type=Path,
        metavar=("CAPTURES", "TABLE"),
        help="a folder of launch files and a table of their kernels, as for 'kernelcast validate'",
    )
    parser.add_argument("--where", action="append", default=[], help="choose among its rows")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    try:
        binary = build(SOURCE, kernelcast.load_gpu(GPU).arch, KERNEL)
        with tempfile.TemporaryDirectory() as folder:
            met = measure(binary, Path(folder), options)
    except kernelcast.KernelcastError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

"""Seeded mutations of valid files: each reader gives a result or a KernelcastError, promptly.

KERNELCAST_FUZZ=START:STOP runs other seeds, and more of them.
"""

import contextlib
import gzip
import io
import json
import os
import random
import re
import signal
import struct
import traceback
import zipfile
from importlib import resources

import numpy as np
import pytest
from kernels import EXAMPLES

from kernelcast import KernelcastError, annotate, diff, load_gpu, occupancy, predict
from kernelcast.cli import main
from kernelcast.comparison.view import difference_text
from kernelcast.profiles import read_profile
from kernelcast.sass.listing import parse_functions
from kernelcast.scaling.model import load_model
from kernelcast.scaling.table import read_scaling_table
from kernelcast.support.expressions import evaluate_int
from kernelcast.toolchain import build, list_kernels
from kernelcast.toolchain.cubin import Cubin
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import read_problem
from kernelcast.tuning.space import TuningSpace
from kernelcast.workload.argument_notation import arguments
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.launches import Launches

HANG_S = 5
NUMBERS = [b"0", b"-1", b"0.5", b"1e308", b"1e999", b"1e-320", b"1e17", b"nan", b"inf", b"9" * 400]
NUMBERS += [
    b"4294967296",
    b"9" * 19,
    b"9" * 5000,
    b"0x" + b"f" * 5000,
    b"255",
    b"3",
    b"",
    b"1e-9",
    b"0e999999999",
]
PIECES = [*(bytes([mark]) for mark in b"\n\"'()[]{},;:.*/-=%\\ \t\0\xff"), "²٣".encode()]
PIECES += [b"\\u0000", b"\\ud800", b"x" * 5000, b"(" * 3000, b"[" * 3000, b"/" * 3000, b" " * 30000]
VALUES = [None, True, 0, -1, 0.5, 1e308, 1e-320, 10**30, float("nan"), float("inf"), "", "x", "1/0"]
VALUES += [[], {}, [[]], [None], {"x": 1}, "\0", "\ud800", "x" * 5000, "[1]", "'a'", "2**500"]
WORDS = [0, 1, 2, 4, 0x7F, 0xFF, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF]


def mutated_text(content, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        lines, at = content.split(b"\n"), rng.randrange(len(content) + 1)
        line = rng.randrange(len(lines))
        kind = rng.randrange(9)
        if kind < 4 and (found := list(re.finditer(rb"\d+(\.\d+)?" if kind else rb"\w+", content))):
            start, end = rng.choice(found).span()
            new = rng.choice([*NUMBERS, rng.choice(found)[0]] if kind else [rng.choice(found)[0]])
            content = content[:start] + new + content[end:]
        elif kind < 6:
            content = content[:at] + rng.choice(PIECES) + content[at + rng.randrange(2) :]
        elif kind == 6:
            content = content[:at] + content[at + rng.choice((1, 5, 50, len(content))) :]
        else:
            lines[line : line + 1] = rng.choice(([], [lines[line]] * 2, [rng.choice(lines)]))
            content = b"\n".join(lines)
    return content


def mutated_json(content, rng):
    if rng.random() < 0.2:
        return mutated_text(content, rng)
    document = json.loads(content)
    parents, places = [document], []
    for parent in parents:
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            if isinstance(parent[key], dict | list):
                parents.append(parent[key])
    parent, key = rng.choice(places)
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice(VALUES)
    return json.dumps(document).encode()


def mutated_binary(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice((1, 2, 8))):
        # Headers lie at both ends.
        at = rng.choice((rng.randrange(128), rng.randrange(len(content)), -rng.randrange(9, 1500)))
        at, size = at % len(content) // 2 * 2, rng.choice((1, 2, 4))
        word = rng.choice([*WORDS, rng.randrange(32), rng.getrandbits(32)])
        content[at : at + size] = word.to_bytes(4, "little")[:size]
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.1 else content)


def mutated_archive(content, rng):
    if rng.random() < 0.4:
        return mutated_binary(content, rng)
    arrays = dict(np.load(io.BytesIO(content)))
    if rng.random() < 0.5:
        arrays["header"] = mutated_json(str(arrays["header"]).encode(), rng).decode("latin-1")
    else:
        old = arrays[name := rng.choice(sorted(arrays.keys() - {"header"}))]
        same = [np.zeros_like(old), old * np.nan, old.astype(str), old - 1, old * 10**9]
        arrays[name] = rng.choice([*same, old.ravel()[:1], old.ravel()[:0], old[None], np.array(1)])
    np.savez(saved := io.BytesIO(), **arrays)
    return saved.getvalue()


@pytest.fixture
def fuzz(tmp_path):
    def overran(*_):
        raise RuntimeError(f"no answer within {HANG_S} s")

    def run(name, content, read, mutate=mutated_text, count=150):
        path, faults, refused = tmp_path / name, {}, 0
        path.write_bytes(content := content.encode() if isinstance(content, str) else content)
        read(path)
        chosen = os.environ.get("KERNELCAST_FUZZ")
        for seed in range(*(int(end) * count for end in (chosen or "0:1").split(":"))):
            path.write_bytes(mutate(content, random.Random(seed)))
            signal.setitimer(signal.ITIMER_VIRTUAL, HANG_S)
            try:
                read(path)
            except KernelcastError:
                refused += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                own = [frame for frame in frames if "src/kernelcast" in frame.filename] or frames
                place = f"{own[-1].filename}:{own[-1].lineno} {type(error).__name__}"
                faults.setdefault(place, f"{place}: {error!s:.100} ({name}, seed {seed})")
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if faults:
            pytest.fail("\n".join(faults.values()), pytrace=False)
        return refused

    before = signal.signal(signal.SIGVTALRM, overran)
    yield run
    signal.signal(signal.SIGVTALRM, before)


@pytest.fixture(scope="module")
def binary():
    return build(EXAMPLES / "copy.cu", "sm_86", "copy")


def test_listings(fuzz, binary):
    def read(path):
        parse_functions(path.read_text(errors="replace"))
        if b".section" in path.read_bytes():  # or else it goes to the compiler
            annotate(path, "rtx-3090")

    assert fuzz("copy.sass", binary.listing, read, count=60)


def test_cubins(fuzz, binary):
    def read(path):
        cubin = Cubin(path.read_bytes(), path.name)
        for symbol in cubin.kernels:
            cubin.describe(symbol), cubin.functions(symbol), cubin.spill_bytes(symbol)

    assert fuzz("copy.cubin", binary.cubin, read, mutated_binary)


def test_fatbins(fuzz, binary, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELCAST_CACHE", str(tmp_path / "cache"))
    cubin = binary.cubin + bytes(-len(binary.cubin) % 8)
    member = struct.pack("<HHIQIIHHIIIQ16x", 2, 0x101, 64, len(cubin), 0, 0, 7, 1, 86, 0, 0, 0x11)
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(member + cubin)) + member + cubin

    def mutate(content, rng):
        if rng.random() < 0.8:
            return mutated_binary(content, rng)
        return content.replace(b"constant0._Z", b"constant0." + rng.randbytes(2))

    assert fuzz("copy.fatbin", fatbin, lambda path: list_kernels(path, "sm_86"), mutate, 20)


def test_profiler_exports(fuzz, data_dir):
    refused, faults = 0, []
    for file in sorted((data_dir / "exports").glob("*_*.*")):
        start = b"".join(file.read_bytes().splitlines(keepends=True)[:70])[:20_000]
        try:
            refused += fuzz(file.name, start, lambda path: read_profile([path]), count=15)
        except KernelcastError:
            continue  # its start is not an export
        except pytest.fail.Exception as fault:
            faults.append(str(fault))
    assert not faults, "\n".join(faults)
    assert refused


PROBLEM = {
    "ConfigurationSpace": {
        "TuningParameters": [
            {"Name": "BX", "Type": "uint", "Values": "[32 * i for i in range(1, 3)]"},
            {"Name": "T", "Type": "int", "Values": [1, 2], "Default": 2},
        ],
        "Conditions": [{"Expression": "BX * T <= 64"}],
    },
    "KernelSpecification": {
        "Language": "CUDA",
        "KernelName": "copy<T>",
        "KernelFile": str(EXAMPLES / "copy.cu"),
        "CompilerOptions": ["-I.", "-DA=1"],
        "ProblemSize": [1024, "T"],
        "GridDivX": ["BX", "T"],
        "LocalSize": {"X": "BX", "Y": 4},
        "SharedMemory": 0,
        "Arguments": [
            {"MemoryType": "Vector", "Type": "float4", "Size": "ProblemSize[0]"},
            {"MemoryType": "Local", "Type": "custom", "TypeSize": 12, "Size": "T"},
            {"MemoryType": "Scalar", "Type": "int32", "FillValue": 7},
            {"MemoryType": "Scalar", "Type": "float", "FillValue": 0.5},
        ],
    },
}


def test_t1_problems(fuzz):
    def read(path):
        problem = read_problem(path)
        space = TuningSpace(problem.parameters, problem.conditions)
        for config in map(space.config, space.listed(1000) or ()):
            problem.launch(config), problem.build_options(config), problem.kernel_name(config)

    assert fuzz("problem.json", json.dumps(PROBLEM), read, mutated_json, 300)


TABLE = 'BX,T,time_ms,power_w,split\n32,1,0.5,200.25,fit\n64,2,"1,250.5",,score\n96,2,failed,1,x\n'
CACHE = {"cache": {"32,1": {"BX": 32, "T": "1", "time": 0.5, "nvml_power": 200, "times": [0.5]}}}
RESULT = {"configuration": {"BX": 32, "T": 1}, "invalidity": "correct", "correctness": 1}
T4 = {
    "metadata": {"timeunit": "ms"},
    "results": [
        RESULT | {"measurements": [{"name": "time", "value": 0.5, "unit": "ms"}]},
        RESULT | {"times": {"runtimes": [0.5, 0.6]}},
    ],
}


@pytest.mark.parametrize(
    ("name", "content", "mutate"),
    [
        ("times.csv", TABLE, mutated_text),
        ("times.csv.gz", gzip.compress(TABLE.encode(), mtime=0), mutated_binary),
        ("cache.json", json.dumps(CACHE), mutated_json),
        ("t4.json", json.dumps(T4), mutated_json),
    ],
    ids=["csv", "gzip", "cache", "t4"],
)
def test_measured_times(fuzz, name, content, mutate):
    assert fuzz(name, content, lambda path: read_measured(path, ("BX", "T")), mutate)


LAUNCHES = """\
format_version = 1
order = "2*(a {N // 512}*b) blas"
repeat = 3
variables = { N = 1024, S = "N * 2" }
buffers = { x = "f32[N,2]", y = "i32[64]:rand(0,100)" }
[[launch]]
name = "a"
file = "copy.cu"
grid = ["cdiv(N, 256)", 1]
block = 256
args = ["x", "y", 1024]
defines = { T = 4 }
[[launch]]
name = "b"
file = "copy.cu"
grid = "4,1"
repeat = 2
[[launch]]
library = "blas"
"""


def test_launch_files(fuzz):
    assert fuzz("launch.toml", LAUNCHES, lambda path: Launches(read_workload(path), 82))


def test_saved_forecasts(fuzz, capsys):
    launch = "--kernel copy --gpu rtx-3090 --grid 4 --block 64 --model roofline --json"
    given = ["--arg", "f32[256]", "--arg", "f32[256]", "--arg", "256"]
    assert main(["predict", str(EXAMPLES / "copy.cu"), *launch.split(), *given]) == 0
    saved = capsys.readouterr().out

    def read(path):
        (good := path.with_name("good.json")).write_text(saved)
        difference_text(diff(path, good, max_slowdown=0.1))
        difference_text(diff(good, path, require=["registers <= old.registers"]))

    assert fuzz("saved.json", saved, read, mutated_json)


def test_expressions(fuzz):
    text = "max([i ** 2 // 3 for i in range(1, N)]) << 2 if N % 4 in (0, 1) else round(log2(N), 1)"
    read = lambda path: evaluate_int(path.read_text(errors="replace"), {"N": 16})  # noqa: E731
    assert fuzz("expression", text, read, count=400)


def test_formulas_and_fitted_models(fuzz, tmp_path):
    pytest.importorskip("pymbolic")
    from kernelcast.symbolic import Model, load_fitted

    text = "m = p_a * f_a ** 2 / 4  # memory\np_0 + smooth_max(m, p_b * sqrt(f_b), 8) - 1e-9"
    rows, own = np.random.default_rng(0).uniform(1, 9, (12, 2)), ("f_a", "f_b")
    assert fuzz("formula", text, lambda path: Model(path.read_text("latin-1"), own_features=own))
    fitted = Model("p_a * f_a + p_b * f_b", own_features=own).fit_values(rows, rows @ [1, 2])
    fitted.save(saved := tmp_path / "fitted.json")
    assert fuzz("model.json", saved.read_bytes(), load_fitted, mutated_json)


def test_gpu_files(fuzz):
    card = (resources.files("kernelcast.gpus") / "cards" / "l40.toml").read_text()
    card = re.sub(r', (fitted|assumed|published|measured) = "[^"]*"', "", card)
    card = card.partition("[sources]")[0]
    assert "[power]" in card

    def read(path):
        occupancy(gpu := load_gpu(path), 256, 32, 1024)
        given = ["f32[256]", "f32[256]", 256]
        predict(EXAMPLES / "copy.cu", gpu, 4, 64, given, kernel="copy", model="roofline")

    assert fuzz("card.toml", card, read, count=80)


def test_scaling_tables(fuzz):
    rows = [f"k{k},{mhz},877,{k + 900 / mhz},{mhz / 9},{k}" for k in (1, 2) for mhz in (600, 900)]
    text = "\n".join(["kernel,core_mhz,mem_mhz,time_ms,power_w,dram_bytes", *rows])
    assert fuzz("runs.csv", text, read_scaling_table)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scaling_models(fuzz):
    shipped = (resources.files("kernelcast.scaling") / "models" / "a100.npz").read_bytes()
    assert zipfile.is_zipfile(io.BytesIO(shipped))
    assert fuzz("model.npz", shipped, load_model, mutated_archive, 40)


def test_arrays(fuzz):
    np.save(saved := io.BytesIO(), np.arange(12, dtype="i4").reshape(3, 4))

    def read(path):
        with contextlib.chdir(path.parent):
            arguments([path.name], {})

    assert fuzz("text.npy", saved.getvalue(), read)
    assert fuzz("binary.npy", saved.getvalue(), read, mutated_binary)

"""Inductor's GEMM, as AlnisM/autoheuristic-datasets measured it: PyTorch 2.4's template under
Triton 3.0, with the sizes and strides compiled in."""

import ast
import csv
import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import jinja2
from downloads import inductor_source, package
from scored_rows import Place, ScoredRow, exposures_of

from kernelcast import Buffer, Gpu, KernelcastError, load_gpu, predict
from kernelcast.gpus import adjusted
from kernelcast.support.files import cache_dir, write_whole
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.record import Workload

TRITON = "triton==3.0.0"
_TYPES = {"float16": ("fp16", "f16"), "bfloat16": ("bf16", "bf16"), "float32": ("fp32", "f32")}
"""Triton's name and ours."""
_MEMORY_MHZ = {"h100-sxm": 1912}
"""The table's H100 never passes 2,397 GB/s, so it is taken to have the 2,447 GB/s of HBM2e."""


class Shape(NamedTuple):
    card: str
    dtype: str
    tf32: int
    m: int
    n: int
    k: int
    a_stride_m: int
    a_stride_k: int
    b_stride_k: int
    b_stride_n: int


class Config(NamedTuple):
    BLOCK_M: int
    BLOCK_N: int
    BLOCK_K: int
    num_stages: int
    num_warps: int


class Row(NamedTuple):
    shape: Shape
    config: Config | None
    """None for cuBLAS."""
    time_s: float


def rows_of(data: Path, split: str) -> list[Row]:
    with (data / "kernels" / "inductor-mm.csv").open(newline="") as file:
        return [
            Row(
                Shape(row["card"], row["dtype"], *(int(row[key]) for key in Shape._fields[2:])),
                Config(*(int(row[key]) for key in Config._fields)) if row["BLOCK_M"] else None,
                float(row["time_ms"]) / 1e3,
            )
            for row in csv.DictReader(file)
            if row["split"] == split
        ]


def card_of(shape: Shape) -> Gpu:
    return adjusted(load_gpu(shape.card), mem_mhz=_MEMORY_MHZ.get(shape.card))


def time_s(row: Row, gpu: Gpu) -> float:
    return predict(workload_of(row), gpu).time_s


def scored_row(row: Row, split: str) -> ScoredRow:
    forecast = predict(workload_of(row), card_of(row.shape))
    place = Place("inductor-mm", "mm", row.shape.card, split)
    return ScoredRow(place, row.time_s, forecast.time_s, exposures_of(forecast.doubts))


def workload_of(row: Row) -> Workload:
    """Compiles the kernel, unless the cache has it."""
    shape, config, (theirs, ours) = row.shape, row.config, _TYPES[row.shape.dtype]
    name = hashlib.sha256(repr((shape, config)).encode()).hexdigest()[:16]
    if not (
        (folder := cache_dir().absolute() / "benchmarks" / "inductor" / name) / "mm.json"
    ).exists():
        write_whole(folder / "kernel.py", _source(shape, config).encode())
        options = {"num_stages": config.num_stages, "num_warps": config.num_warps}
        sm = int(load_gpu(shape.card).arch.removeprefix("sm_"))
        job = {"folder": str(folder), "type": theirs, "sm": sm, "options": options}
        compiler = _compiler(os.getpid())[0]
        print(json.dumps(job), file=compiler.stdin, flush=True)
        if not compiler.stdout.readline():
            _compiler.cache_clear()
            raise KernelcastError(f"{TRITON} cannot compile {folder}; its own message is above")
    m, n, k = shape.m, shape.n, shape.k
    a = 1 + (m - 1) * shape.a_stride_m + (k - 1) * shape.a_stride_k
    b = 1 + (k - 1) * shape.b_stride_k + (n - 1) * shape.b_stride_n
    grid = -(-m // config.BLOCK_M) * -(-n // config.BLOCK_N)
    return read_workload(
        folder, grid, args=[Buffer(ours, (x,)) for x in (a, b, m * n)], cache="cold"
    )


@functools.cache
def _compiler(process: int) -> tuple[subprocess.Popen, tempfile.TemporaryDirectory]:
    """One for each process, as starting Triton takes as long as compiling does."""
    scratch = tempfile.TemporaryDirectory()
    variables = {"PYTHONPATH": str(package(TRITON)), "TRITON_CACHE_DIR": scratch.name}
    command = [sys.executable, "-P", Path(__file__).with_name("inductor_compiler.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | variables, **pipes), scratch


@functools.cache
def _template() -> jinja2.Template:
    nodes = ast.walk(ast.parse(inductor_source().read_text()))
    keywords = (node for node in nodes if isinstance(node, ast.keyword) and node.arg == "source")
    return jinja2.Template(next(keywords).value.value)


def _source(shape: Shape, config: Config) -> str:
    """The hooks write what Inductor's do for a product with no epilogue."""
    constants = {
        "GROUP_M": 8,
        "EVEN_K": shape.k % config.BLOCK_K == 0,
        "ALLOW_TF32": bool(shape.tf32),
        "ACC_TYPE": "tl.float32",
        "B_PROLOGUE_CAST_TYPE": None,
        **{name: getattr(config, name) for name in Config._fields[:3]},
    }
    head = ["import triton", "import triton.language as tl", "@triton.jit", "def mm(A, B, C):"]
    head += (f"    {name}: tl.constexpr = {value}" for name, value in constants.items())
    sizes = {"A": (shape.m, shape.k), "B": (shape.k, shape.n)}
    strides = {"A": shape[6:8], "B": shape[8:]}
    place = f"tl.broadcast_to(idx_n + {shape.n} * idx_m, mask.shape)"
    return _template().render(
        def_kernel=lambda *names: "\n".join(head),
        size=lambda name, axis: sizes[name][axis],
        stride=lambda name, axis: strides[name][axis],
        store_output=lambda indices, value, mask: f"tl.store(C + {place}, {value}, {mask})",
    )

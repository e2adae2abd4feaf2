"""Each table's rows as workloads, run as the table's authors ran them."""

import csv
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.workload.record import Workload
from operator_tables.captures import Job, job_of

TIMM_MODELS = 100
_MOST_COPIES, _REPLAYS = 6, 9
_Row = dict[str, str]


class Case(NamedTuple):
    table: str
    row: _Row
    work: Workload | Job
    calls: int = 1
    """That the workload holds of what the row timed."""
    is_burst: bool = False
    """Whether the card had a rest before it."""
    is_steady: bool = False
    """Whether it is one of so many in a row that the start of their run does not count."""

    @property
    def time_s(self) -> float:
        return float(self.row["time_ms"]) / 1e3


def tensor(name: str, dtype: str, *shape: int, buffer: str = "", turned: bool = False) -> Operand:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Operand(name, buffer or name, dtype, shape, (1, shape[0]) if turned else strides)


def _entry(
    name: str, kind: str, reads: list, writes: list, calls: int = 0, **given
) -> LibraryEntry:
    settings = tuple(given.items())
    return LibraryEntry("", name, 1, tuple(reads), tuple(writes), settings, kind, host_calls=calls)


def _workload(entries: list[LibraryEntry], **more) -> Workload:
    named = (LibraryEntry(**vars(each) | {"name": f"e{n}"}) for n, each in enumerate(entries))
    return Workload(Path("row"), tuple(named), stored=True, **more)


def _numbers(row: _Row, keys: str) -> Iterator[int]:
    return (int(row[key]) for key in keys.split())


def _linear(row: _Row, copy: int) -> list[LibraryEntry]:
    """FP8 first passes over the input to find each token's scale, and again to round it."""
    m, n, k = _numbers(row, "m n k")
    x = tensor("self", "bf16", m, k, buffer=f"x{copy}")
    y = tensor("result", "bf16", m, n, buffer=f"y{copy}")
    dtype = {"bf16": "bf16", "fp8": "e4m3"}[row["dtype"]]
    weight = tensor("mat2", dtype, k, n, buffer=f"w{copy}", turned=True)
    if dtype == "bf16":
        return [_entry("aten::mm", "product", [x, weight], [y])]
    rounded, scales = tensor("self", dtype, m, k, buffer="q"), tensor("scale_a", "f32", m, 1)
    factors = [rounded, weight, scales, tensor("scale_b", "f32", 1, n)]
    return [
        _entry("aten::amax", "reduction", [x], [scales]),
        _entry("aten::mul", "elementwise", [x], [rounded]),
        _entry("aten::_scaled_mm", "product", factors, [y]),
    ]


def _gemm(row: _Row) -> Case:
    entries = [each for copy in range(_MOST_COPIES) for each in _linear(row, copy)]
    work = _workload(entries, mode="graph", repeat=_REPLAYS)
    return Case("gemm", row, work, _MOST_COPIES * _REPLAYS, is_burst=True, is_steady=True)


def _gemm_power(row: _Row) -> Case:
    entries = [each for copy in range(_MOST_COPIES) for each in _linear(row, copy)]
    work = _workload(entries, mode="graph", repeat=_REPLAYS)
    return Case("gemm-power", row, work, _MOST_COPIES * _REPLAYS, is_steady=True)


def _attention(row: _Row) -> Case:
    """The new keys and values are first written to the cache."""
    batch, queries, keys, heads, shared, width = _numbers(
        row, "batch q_len kv_len heads kv_heads head_dim"
    )
    query, result = (tensor(x, "bf16", batch, heads, queries, width) for x in ("query", "result"))
    cached = [tensor(name, "bf16", batch, shared, keys, width) for name in ("key", "value")]
    new = [
        [tensor("self", "bf16", batch * shared * queries * width, buffer=x + y) for x in "kv"]
        for y in ("_new", "_slot")
    ]
    attend = _entry("sgl::attention", "attention", [query, *cached], [result], is_causal=True)
    work = _workload([_entry("sgl::store_cache", "copy", *new), attend], mode="graph")
    return Case("attention", row, work, is_burst=True)


def _eager(table: str, row: _Row, entry: LibraryEntry) -> Case:
    return Case(table, row, _workload([entry]), is_burst=True)


def _matmul(row: _Row) -> Case:
    batch, m, n, k = _numbers(row, "batch m n k")
    if row["op"] == "bmm":
        reads = [tensor("self", "f32", batch, m, k), tensor("mat2", "f32", batch, k, n)]
        entry = _entry("aten::bmm", "product", reads, [tensor("result", "f32", batch, m, n)])
        return _eager("matmul-fp32", row, entry)
    reads = [tensor("self", "f32", n), tensor("mat1", "f32", batch * m, k)]
    reads.append(tensor("mat2", "f32", k, n, turned=True))
    entry = _entry("aten::addmm", "product", reads, [tensor("result", "f32", batch * m, n)], 4)
    return _eager("matmul-fp32", row, entry)


def _convolution(row: _Row) -> Case:
    batch, c, k, window, side, stride, padding = _numbers(
        row, "batch in_channels out_channels filter image stride padding"
    )
    out = (side + 2 * padding - window) // stride + 1
    reads = [tensor("input", "f32", batch, c, side, side)]
    reads.append(tensor("weight", "f32", k, c, window, window))
    result = tensor("result", "f32", batch, k, out, out)
    entry = _entry("aten::convolution", "convolution", reads, [result], 1, stride=stride)
    return _eager("convolution-fp32", row, entry)


def _elementwise(row: _Row) -> Case:
    op, shape = row["op"], tuple(_numbers(row, "rows columns"))
    reads, writes = [tensor("self", "f32", *shape)], [tensor("result", "f32", *shape)]
    if op == "ln":
        reads = [tensor("input", "f32", *shape), *(tensor(x, "f32", shape[1]) for x in "wb")]
        writes += (tensor(name, "f32", shape[0], 1) for name in ("mean", "deviation"))
        entry = _entry("aten::native_layer_norm", "norm", reads, writes, 1)
    elif op == "softmax":
        entry = _entry("aten::_softmax", "reduction", reads, writes, 1, dim=-1)
    else:
        is_binary = op in ("add", "mul", "div", "pow")
        reads += [tensor("other", "f32", *shape)] * is_binary
        name = op if op in ("gelu", "relu") else op.removesuffix("u")
        entry = _entry(f"aten::{name}", "elementwise", reads, writes, int(op.endswith("u")))
    return _eager("elementwise-fp32", row, entry)


def _model(table: str, keys: str, is_burst: bool = False) -> Callable[[_Row], Case]:
    return lambda row: Case(table, row, job_of(table, row, keys), is_burst=is_burst)


TABLES: dict[str, Callable[[_Row], Case]] = {
    "gemm": _gemm,
    "matmul-fp32": _matmul,
    "attention": _attention,
    "elementwise-fp32": _elementwise,
    "convolution-fp32": _convolution,
    "gemm-power": _gemm_power,
    "transformers": _model("transformers", "model mode option batch seq_len"),
    "timm": _model("timm", "model mode layout batch image_px"),
    "energy": _model("energy", "model dtype batch seq_len"),
}
_SENSED_MS = 0.1


def cases_of(data: Path, table: str, split: str, most: int | None = None) -> list[Case]:
    """At most so many for each card, drawn with seed 0. Those of `timm` are its seeded models."""
    [path] = data.glob(f"*/{table}.csv")
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    random.Random(0).shuffle(rows)
    if table == "timm":
        rows = [each for mode in ("infer", "train") for each in _seeded_models(rows, mode)[:most]]
    elif table == "gemm-power":
        rows = [row for row in rows if float(row["time_ms"]) > _SENSED_MS]
    if path.parent.name == "operators":
        cards = sorted({row["card"] for row in rows})
        rows = [x for card in cards for x in [row for row in rows if row["card"] == card][:most]]
    return list(map(TABLES[table], rows))


def _seeded_models(rows: list[_Row], mode: str) -> list[_Row]:
    """One eager row of each, so that every card and layout has its chance."""
    eager = {x["model"]: x for x in rows if (x["mode"], x["compiled"]) == (mode, "0")}
    return [eager[name] for name in random.Random(0).sample(sorted(eager), TIMM_MODELS)]

"""Past each limit the refusal is quick, and fits under a cap on memory."""

import csv
import gzip
import io
import itertools
import json
import os
import resource
import struct
from dataclasses import replace
from pathlib import Path

import pytest
from kernels import EXAMPLES

from kernelcast import KernelcastError, annotate, diff, load_gpu, predict, tune
from kernelcast.launch_files.order import expand_order
from kernelcast.profiles import read_profile
from kernelcast.sass.listing import parse_functions
from kernelcast.scaling.model import load_model
from kernelcast.scaling.table import read_scaling_table
from kernelcast.support.files import write_whole
from kernelcast.support.spreadsheet import csv_text
from kernelcast.support.tables import plain_number, read_text
from kernelcast.timing.memory.succession import Span, resident_shares
from kernelcast.toolchain.source import without_comments
from kernelcast.tuning.measured import read_measured
from kernelcast.tuning.problem import TuningParameter, read_problem
from kernelcast.tuning.space import TuningSpace

COPY = EXAMPLES / "copy.cu"
HEADROOM_BYTES = 400 << 20
READERS = {
    "source.cu": lambda path: predict(path, "rtx-3090", 1, 32),
    "listing.sass": annotate,
    "launch.toml": lambda path: predict(path, "rtx-3090"),
    "card.toml": load_gpu,
    "problem.json": read_problem,
    "cache.json": lambda path: read_measured(path, ["N"]),
    "saved.json": lambda path: diff(path, path),
    "runs.csv": read_scaling_table,
    "export.csv": lambda path: read_profile([path]),
    "model.npz": load_model,
}


@pytest.fixture(autouse=True)
def memory_cap():
    if not (status := Path("/proc/self/statm")).exists():
        pytest.skip("the cap on memory needs Linux")
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    used = int(status.read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + HEADROOM_BYTES, hard))
    yield
    resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


@pytest.mark.parametrize("name", READERS)
def test_huge_and_endless_files(tmp_path, name):
    (path := tmp_path / name).write_text("kernel,time_ms")
    os.truncate(path, 1 << 36)
    with pytest.raises(KernelcastError, match=r"MiB|not a (text|scaling)"):
        READERS[name](path)
    path.unlink()
    path.symlink_to("/dev/zero")
    with pytest.raises(KernelcastError, match=name):
        READERS[name](path)


def test_an_endless_header(tmp_path):
    (tmp_path / "k.h").symlink_to("/dev/zero")
    (source := tmp_path / "k.cu").write_text('#include "k.h"\n__global__ void k() {}')
    with pytest.raises(KernelcastError, match="starts with zeros"):
        predict(source, "rtx-3090", 1, 32)


def test_gzip_bombs(tmp_path):
    (path := tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"a" * (1 << 22)) * 2000)
    with pytest.raises(KernelcastError, match="over 512 MiB"):
        read_text(path)
    with pytest.raises(KernelcastError, match="a line of"):
        read_profile([path])
    path.write_bytes(gzip.compress(b"\n" * (1 << 22)) * 2000)
    with pytest.raises(KernelcastError, match="first 1,000,000 lines"):
        read_profile([path])
    path.write_bytes(gzip.compress(b" " * (1 << 22) + b"\n") * 20)
    with pytest.raises(KernelcastError, match="500 times"):
        read_profile([path])


@pytest.mark.parametrize("depth", [101, 900, 100_000])
@pytest.mark.parametrize("name", [name for name in READERS if name.endswith(("json", "toml"))])
def test_deep_nesting(tmp_path, name, depth):
    nested, dotted = "[" * depth + "]" * depth, "a." * depth + "a"
    tomls = [f"a = {nested}", f"{dotted} = 1", f"[{dotted}]", f"a = {{ {dotted} = 1 }}"]
    for text in tomls if name.endswith("toml") else [f'{{"cache": {nested}}}']:
        (path := tmp_path / name).write_text(text)
        with pytest.raises(KernelcastError, match=r"100 deep|not a saved forecast"):
            READERS[name](path)


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [(30_000, 1, "20,000 columns"), (10_000, 10_000, "cells"), (1, 5_000_001, "lines")],
)
def test_large_tables(tmp_path, columns, rows, message):
    (path := tmp_path / "runs.csv").write_text("kernel" + ",x" * columns + "\nk" * rows)
    with pytest.raises(KernelcastError, match=message):
        read_scaling_table(path)


def test_patterns_do_not_backtrack_over_long_text():
    assert plain_number("1" * 1_000_000 + "x") is None
    assert without_comments("a" + "/* " * 300_000) == "a "
    assert parse_functions("/*0000*/" + " " * 1_000_000) == {}


@pytest.mark.parametrize(
    "order", ["99999999999*a", "9999999*a (" * 50 + ")" * 50, "0*(9999999*a) " * 1000], ids=len
)
def test_huge_repeat_counts(order):
    with pytest.raises(KernelcastError, match="launches"):
        expand_order(order, {"a": [0]}, int)


def test_many_entries_with_huge_repeat_counts(tmp_path):
    text = f'file = "{COPY}"\ngrid = 1\n' + "[[launch]]\nrepeat = 9999999\n" * 100
    (path := tmp_path / "launch.toml").write_text(text)
    with pytest.raises(KernelcastError, match="10,000,000 launches"):
        predict(path, "rtx-3090")


def test_l2_is_followed_through_many_small_launches():
    def card(l2_bytes):
        return replace(load_gpu("rtx-3090"), l2_bytes=l2_bytes)

    count = 5000
    footprints = [(Span(n, 0, 100), Span("shared", 0, 100)) for n in range(count)]
    assert resident_shares(footprints, range(count), card(10**9), True) == [(1, 1)] * count
    assert resident_shares(footprints, range(count), card(10**4), True) == [(0, 1)] * count
    # After steps that were looked up, the last to run is still the one that stays.
    footprints = [(Span(n, 0, size),) for n, size in enumerate((1000, 10, 10))]
    assert resident_shares(footprints, [0, 1] * 5 + [2, 1], card(100), False)[-1] == (1,)
    assert resident_shares(footprints, [1, 0] * 5 + [2, 1], card(100), False)[-1] == (0,)


@pytest.mark.parametrize("length", [None, 2**32 - 1])
@pytest.mark.parametrize("shape", [(2**40,), (2**70,), (2**31, 2**31, 2**31), (-1, 5)])
def test_huge_array_headers(tmp_path, shape, length):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode() + b"\n"
    size = struct.pack("<I", length or len(header))
    (path := tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x02\x00" + size + header + bytes(64))
    with pytest.raises(KernelcastError, match="not a NumPy array"):
        predict(COPY, "rtx-3090", 1, 32, [str(path), "f32[32]", 32], kernel="copy")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "at least one value"),
        (range(10**7), "over 100,000 values"),
        (itertools.count(), "over 100,000 values"),
        *(([odd], "finite numbers") for odd in (None, [1], float("nan"), 10**5000, 1j)),
    ],
    ids=itertools.count(),
)
def test_odd_values_to_tune(values, message):
    with pytest.raises(KernelcastError, match=message):
        tune(COPY, "rtx-3090", 1, "B", kernel="copy", params={"B": values})


def test_spaces_of_one_point(tmp_path):
    assert TuningSpace(()).listed(1) == [()]
    assert TuningSpace((), ("1 > 2",)).listed(1) == []
    given, options = ["f32[64]", "f32[64]", 64], {"kernel": "copy", "jobs": 1, "model": "roofline"}
    (only,) = tune(COPY, "rtx-3090", 1, "B", given, params={"B": 64}, budget=5, **options).ranked
    assert only.config == {"B": 64}
    kernel = {"KernelName": "k", "KernelFile": "k.cu", "GlobalSize": {"X": 1}}
    sections = {"TuningParameters": []}, kernel | {"LocalSize": {"X": 32}}
    document = dict(zip(("ConfigurationSpace", "KernelSpecification"), sections, strict=True))
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    (path := tmp_path / "problem.json").write_text(json.dumps(document))
    assert [each.config for each in tune(path, "rtx-3090", jobs=1, model="roofline").ranked] == [{}]


def test_spaces_that_take_too_much_work(monkeypatch):
    parameter = TuningParameter("N", tuple(range(1000)))
    with pytest.raises(KernelcastError, match="at most 500 parameters"):
        TuningSpace((parameter,) * 501)
    monkeypatch.setattr("kernelcast.tuning.space._MOST_EXTRA_STEPS", 500_000)
    with pytest.raises(KernelcastError, match="takes too long"):
        TuningSpace((parameter,), ("N in range(100000)",)).listed(1000)


def test_a_file_with_the_longest_name_is_written(tmp_path):
    write_whole(path := tmp_path / ("x" * 255), b"whole")
    assert path.read_bytes() == b"whole"


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1", "a\n=1"])
def test_names_stay_text_in_a_spreadsheet(name):
    header, row = csv.reader(io.StringIO(csv_text([[name, "x"], [name, -1.5]])))
    assert header[0] == row[0] and row[0][0] in "'a" and row[1] == "-1.5"


def test_numbers_of_thousands_of_digits(tmp_path):
    assert plain_number("0e999999999") is None
    rows = [f"0,k,1,{end}" for end in ("1001", "9" * 400, "9" * 5000, "0e999999999")]
    (path := tmp_path / "trace.csv").write_text(
        "\n".join(["Index,KernelName,BeginNs,EndNs", *rows])
    )
    assert [each.time_s for each in read_profile([path]).kernels] == [1e-6, None, None, None]

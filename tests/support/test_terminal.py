"""Quantities, tables, JSON and CSV."""

import csv
import json
import math

import numpy as np
import pytest

from kernelcast import Scores, ValidatedRow, Validation, load_gpu
from kernelcast.accuracy.view import rows_csv
from kernelcast.support.documents import to_json
from kernelcast.support.terminal import duration, size, table
from kernelcast.tuning.measured import MeasuredRow


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(4.2e-6, "4.20 us"), (99.96e-6, "100 us"), (999.7e-6, "1.00 ms"), (1234.5, "1,234 s")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_sizes():
    assert list(map(size, (512, 8192, 8448, 1 << 30))) == [
        "512 bytes",
        "8 KiB",
        "8.25 KiB",
        "1 GiB",
    ]


def test_tables_keep_to_100_columns_and_lose_nothing():
    lines = table([("x" * 150, "short"), ("name", "word " * 60)])
    assert max(map(len, lines)) <= 100
    assert ("".join(lines).count("x"), " ".join(lines).count("word")) == (150, 60)


def test_json_takes_numpy_numbers_and_holds_no_nan():
    text = to_json({"a": np.int64(3), "b": (math.nan, np.float32(0.5))})
    assert json.loads(text) == {"schema_version": 1, "a": 3, "b": [None, 0.5]}


def test_csv_text_is_not_a_formula_and_numbers_stay_numbers():
    measured = MeasuredRow({"mode": "=1+1", "shift": -2}, 1e-3, None, None, None, {})
    rows = (ValidatedRow(measured, failure="--grid: bad\nvalue"),)
    validation = Validation("k", load_gpu("t4"), "sim", rows, Scores(), None, None)
    (row,) = csv.DictReader(rows_csv(validation).splitlines())
    assert (row["mode"], row["shift"], row["failure"]) == ("'=1+1", "-2", "'--grid: bad value")

"""Liger-Kernel's own benchmarks, forecast by capturing calls of the package that they measured."""

import csv
import json
import math
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from downloads import package
from scored_rows import Place, ScoredRow, exposures_of

from kernelcast import Gpu, SequenceForecast, predict
from kernelcast.capture import capture
from kernelcast.capture.scripts import trials

OPERATORS = """
    cross_entropy dyt embedding fused_add_rms_norm group_norm jsd kl_div layer_norm llama4_rope
    megatron_cross_entropy megatron_rms_norm megatron_swiglu poly_norm qwen2vl_mrope relu_squared
    rms_norm rope softmax sparsemax tvd
"""
"""Those that call neither cuBLAS nor cuDNN."""
_TRITON_OF_YEAR = {"2024": "3.0.0", "2025": "3.3.1", "2026": "3.6.0"}
"""Assumed: the table does not say."""
_NEXT_RELEASE = {
    ("cross_entropy", "2026-07-05"): "0.8.1",
    ("embedding", "2024-09-03"): "0.3.0",
    ("fused_add_rms_norm", "2026-04-07"): "0.8.0",
    ("group_norm", "2026-02-28"): "0.8.0",
    ("jsd", "2024-10-02"): "0.4.0",
    ("kl_div", "2024-09-04"): "0.3.0",
    ("layer_norm", "2024-09-03"): "0.3.0",
    ("layer_norm", "2025-07-17"): "0.6.1",
    ("llama4_rope", "2025-08-07"): "0.6.2",
    ("megatron_cross_entropy", "2026-06-15"): "0.8.1",
    ("megatron_rms_norm", "2026-06-10"): "0.8.1",
    ("megatron_swiglu", "2026-07-26"): "0.8.2",
    ("relu_squared", "2026-03-27"): "0.8.0",
    ("softmax", "2025-04-30"): "0.6.0",
    ("sparsemax", "2025-04-28"): "0.5.10",
    ("tvd", "2026-03-03"): "0.8.0",
}
"""A row names the release before it. These measured a kernel that was new or changed since."""
_FLAT, _DEVICE_FLOOR_S = 1.3, 20e-6


class Row(NamedTuple):
    card: str
    packages: tuple[str, str]
    job: dict[str, Any]
    time_s: float
    host_bound: bool


def rows_of(data: Path, split: str) -> list[Row]:
    series = defaultdict(list)
    with (data / "kernels" / "liger.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if (row["split"], row["is_triton"]) == (split, "1"):
                keys = ("card", "operator", "provider", "mode", "x_name", "config", "date")
                series[tuple(row[key] for key in keys)].append(row)
    return [
        _row(row, number < _bound_by_host(rows))
        for rows in series.values()
        for number, row in enumerate(rows)
        if row["operator"] in OPERATORS.split()
    ]


def _bound_by_host(rows: Sequence[dict[str, str]]) -> int:
    """How many of a series' sizes lie on its plateau: up to the last that has twice the work of the
    one before, or more, and takes about as long, which is longer than any empty kernel does."""
    if rows[0]["x_name"] == "model_config" or rows[0]["operator"] == "embedding":
        return 0  # the work does not double
    times = [float(row["time_ms"]) / 1e3 for row in rows]
    flat = (n for n in range(1, len(rows)) if _DEVICE_FLOOR_S < times[n] < _FLAT * times[n - 1])
    return max(flat, default=-1) + 1


def _row(row: dict[str, str], host_bound: bool) -> Row:
    version = _NEXT_RELEASE.get((row["operator"], row["date"]), row["liger_version"])
    packages = f"liger-kernel=={version}", f"triton=={_TRITON_OF_YEAR[row['date'][:4]]}"
    job = {key: row[key] for key in ("operator", "provider", "mode", "x_name", "date")}
    x = int(row["x_value"]) if row["x_value"].isdigit() else row["x_value"]
    job |= {"x": x, **json.loads(row["config"])}
    return Row(row["card"], packages, job, float(row["time_ms"]) / 1e3, host_bound)


def times_s(rows: Sequence[Row], gpu: str | Gpu) -> list[float]:
    """Of rows with the same packages. NaN where some of the work has no forecast."""
    folders = os.pathsep.join(str(package(each)) for each in rows[0].packages)
    with tempfile.TemporaryDirectory() as scratch:
        jobs, results = Path(scratch, "jobs.json"), Path(scratch, "results.json")
        jobs.write_text(json.dumps([row.job for row in rows]))
        script = sys.executable, "-P", Path(__file__).with_name("liger_calls.py"), jobs, results
        capture(["env", f"PYTHONPATH={folders}", *script], gpu, Path(scratch, "all.toml"))
        found = [json.loads(line) for line in results.read_text().splitlines()]
    if errors := [each for each in found if isinstance(each, str)]:
        sys.exit(errors[0])
    return [each / 1e3 for each in found]


def scored(rows: Sequence[Row], split: str) -> list[ScoredRow]:
    """Of rows with the same card and packages. The timer gives the script only a time, so the
    doubts are read from its forecasts as they are made."""
    made: list[SequenceForecast] = []

    def watched(*args: Any, **keywords: Any) -> SequenceForecast:
        made.append(predict(*args, **keywords))
        return made[-1]

    def row_of(row: Row, time_s: float) -> ScoredRow:
        place = Place("liger", row.job["operator"], row.card, split)
        if math.isnan(time_s):
            return ScoredRow(place, row.time_s)
        own = min(made, key=lambda each: abs(each.time_s - each.host_wait_s - time_s))
        doubts = {k: v * own.time_s / time_s for k, v in own.doubts.items() if k != "host"}
        return ScoredRow(place, row.time_s, time_s, exposures_of(doubts))

    with mock.patch.object(trials, "predict", watched):
        return list(map(row_of, rows, times_s(rows, rows[0].card)))

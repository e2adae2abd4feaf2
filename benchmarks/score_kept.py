"""Forecasts measured rows whose programs are outside the repository, for `ranges.py`.

score_kept.py ROWS traces FOLDER DATA --split score
score_kept.py ROWS launches MANIFEST.csv --table tritonbench

FOLDER is from `kept_traces.py`. A manifest has the columns file, program, card, split, time_ms and
cache. Its `file` is a launch file, or empty for a row that could not be captured.
"""

import argparse
import csv
import functools
import multiprocessing
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import fitted_figures
import kept_traces
import scored_rows
from scored_rows import Place, ScoredRow, exposures_of, power_of

from kernelcast import Gpu, KernelcastError, SequenceForecast, gpus, load_gpu, predict
from kernelcast.forecaster.stages import forecast_setting
from kernelcast.gpus import held_at
from kernelcast.ranges.doubts import profiled_doubts


def trace_row(
    path: Path, data: Path, split: str, figures: Mapping[str, float] | None = None
) -> ScoredRow:
    """With `figures`, the card is left out: it has those, and its architecture's for power."""
    row, left_out = kept_traces.row_of(path), figures is not None
    gpu = fitted_figures.card_with(row.card, figures or {})
    if left_out:
        other = _without_its_power(row.card)
        gpu = replace(gpu, power=other.power, origins=other.origins)
    setting = replace(kept_traces.setting_of(path), gpu=held_at(gpu, row.core_mhz))
    own, roofline = (forecast_setting(setting, model) for model in ("sim", "roofline"))
    place = Place(row.table, row.program, row.card, split, left_out)
    if row.profiled:
        exposures = exposures_of(profiled_doubts(own))
        return ScoredRow(place, row.time_s, own.kernel_time_s, exposures, roofline.kernel_time_s)
    power = power_of(own, setting.gpu, _by_time(data, row.table).get(f"{row.time_s:.6e}", {}))
    exposures = exposures_of(own.doubts)
    return ScoredRow(place, row.time_s, own.time_s, exposures, roofline.time_s, **power)


@functools.cache
def _by_time(data: Path, table: str) -> dict[str, dict[str, str]]:
    lines = [x for path in data.glob(f"timings/{table}.csv") for x in path.read_text().splitlines()]
    return {f"{float(row['time_ms']) / 1e3:.6e}": row for row in csv.DictReader(lines)}


@functools.cache
def _without_its_power(card: str) -> Gpu:
    text = (Path(gpus.__file__).with_name("cards") / f"{card}.toml").read_text()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "card.toml")).write_text(re.sub(r"\[power\]\n(.+\n)*", "", text))
        return load_gpu(path)


def launch_row(row: dict[str, str], folder: Path, table: str) -> ScoredRow:
    """As `triton.testing` times it, which hides the host behind its flush."""
    lost = ScoredRow(
        Place(table, row["program"], row["card"], row["split"]), float(row["time_ms"]) / 1e3
    )
    if not row["file"]:
        return lost
    try:
        own, roofline = (
            predict(folder / row["file"], row["card"], cache=row["cache"], model=model)
            for model in ("sim", "roofline")
        )
    except KernelcastError:
        return lost
    assert isinstance(own, SequenceForecast)
    if own.not_forecast:
        return lost
    exposures = exposures_of(own.doubts)
    return lost._replace(forecast_s=own.time_s, exposures=exposures, roofline_s=roofline.time_s)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", type=Path)
    parser.add_argument("kind", choices=("traces", "launches"))
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--split", choices=("score", "fit"), default="score")
    parser.add_argument("--table", default="launches")
    options = parser.parse_args()
    source = options.inputs[0]
    if options.kind == "traces":
        name, tasks = f"{source.name}.{options.split}", sorted(source.glob("*.npz"))
        work = functools.partial(trace_row, data=options.inputs[1], split=options.split)
    else:
        name, tasks = options.table, list(csv.DictReader(source.read_text().splitlines()))
        work = functools.partial(launch_row, folder=source.parent, table=options.table)
    with multiprocessing.Pool() as pool:
        scored_rows.keep(options.rows, name, pool.map(work, tasks, 4))


if __name__ == "__main__":
    main()

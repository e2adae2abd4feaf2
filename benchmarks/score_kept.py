"""Forecasts the traces that `kept_traces.py` kept, for `ranges.py`.

Each is forecast for its card as shipped, and again with that card left out: with none of the
figures of time or power that were fitted for it or for its architecture.
"""

import argparse
import csv
import functools
import itertools
import multiprocessing
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import fitted_figures
import kept_traces
import scored_rows
from scored_rows import Place, ScoredRow, exposures_of, power_of

from kernelcast import Gpu, load_gpu
from kernelcast.forecaster.stages import forecast_setting
from kernelcast.gpus import held_at
from kernelcast.ranges.doubts import profiled_doubts


def trace_rows(path: Path, data: Path, split: str) -> list[ScoredRow]:
    row, setting = kept_traces.row_of(path), kept_traces.setting_of(path)

    def scored(gpu: Gpu, left_out: bool) -> ScoredRow:
        held = replace(setting, gpu=held_at(gpu, row.core_mhz))
        own, roofline = (forecast_setting(held, model) for model in ("sim", "roofline"))
        place = Place(row.table, row.program, row.card, split, left_out)
        if row.profiled:
            exposures = exposures_of(profiled_doubts(own))
            known = own.kernel_time_s, exposures, roofline.kernel_time_s
            return ScoredRow(place, row.time_s, *known)
        power = power_of(own, held.gpu, _by_time(data, row.table).get(f"{row.time_s:.6e}", {}))
        exposures = exposures_of(own.doubts)
        return ScoredRow(place, row.time_s, own.time_s, exposures, roofline.time_s, **power)

    return [scored(setting.gpu, left_out=False), scored(_left_out(row.card), left_out=True)]


@functools.cache
def _by_time(data: Path, table: str) -> dict[str, dict[str, str]]:
    lines = [x for path in data.glob(f"timings/{table}.csv") for x in path.read_text().splitlines()]
    return {f"{float(row['time_ms']) / 1e3:.6e}": row for row in csv.DictReader(lines)}


@functools.cache
def _left_out(card: str) -> Gpu:
    text = fitted_figures.FILES[card].read_text()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "card.toml")).write_text(re.sub(r"\[power\]\n(.+\n)*", "", text))
        scaled = load_gpu(path)
    gpu = fitted_figures.card_with(card, fitted_figures.without_its_own(card))
    return replace(gpu, power=scaled.power, origins=scaled.origins)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="the folder to write to")
    parser.add_argument("traces", type=Path)
    parser.add_argument("data", type=Path, help="the measurements, for their power")
    parser.add_argument("--split", choices=("score", "fit"), required=True, help="of these traces")
    options = parser.parse_args()
    work = functools.partial(trace_rows, data=options.data, split=options.split)
    with multiprocessing.Pool() as pool:
        found = pool.map(work, sorted(options.traces.glob("*.npz")), 4)
    name = f"{options.traces.name}.{options.split}"
    scored_rows.keep(options.rows, name, itertools.chain(*found))


if __name__ == "__main__":
    main()

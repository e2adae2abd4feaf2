"""Measured rows with their forecasts, kept in a folder for `ranges.py`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kernelcast import Forecast, Gpu
from kernelcast.ranges.doubts import WIDTHS, Doubts
from kernelcast.ranges.draw import Drawing
from kernelcast.support.files import write_whole


class Place(NamedTuple):
    table: str
    """Its file's name, without the ending."""
    program: str
    card: str
    split: str
    left_out: bool = False
    """Whether the card's figures were fitted without its own rows."""


class ScoredRow(NamedTuple):
    place: Place
    measured_s: float
    forecast_s: float = 0
    """0 if there is no forecast."""
    exposures: Mapping[str, float] = {}
    """The doubts over their widths, so that the row outlives a calibration."""
    roofline_s: float | None = None
    measured_w: float | None = None
    drawing: Drawing | None = None

    @property
    def error(self) -> float:
        return abs(self.forecast_s / self.measured_s - 1)


def exposures_of(doubts: Doubts) -> dict[str, float]:
    return {cause: doubt / WIDTHS[cause] for cause, doubt in doubts.items()}


def power_of(forecast: Forecast, gpu: Gpu, row: Mapping[str, str]) -> dict[str, Any]:
    """The fields for a table's row, if that has a power."""
    if not row.get("power_w"):
        return {}
    return {"measured_w": float(row["power_w"]), "drawing": Drawing.of(forecast, gpu)}


def keep(folder: Path | None, name: str, rows: Iterable[ScoredRow]) -> None:
    if folder:
        write_whole(folder / f"{name}.rows.json", json.dumps(list(rows)).encode())


def read(folder: Path) -> list[ScoredRow]:
    return [
        ScoredRow(Place(*place), *others, drawing and Drawing(*drawing))
        for path in sorted(folder.glob("*.rows.json"))
        for place, *others, drawing in json.loads(path.read_text())
    ]

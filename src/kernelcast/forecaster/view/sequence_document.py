"""The JSON of a workload's forecast."""

from dataclasses import asdict, replace

from kernelcast.forecast import Forecast, RepeatedStep, SequenceForecast, SequenceLaunch
from kernelcast.forecaster.time_split import time_split
from kernelcast.support.documents import Document

_OF_ONE_LAUNCH = ("grid", "block", "registers", "spill_bytes", "shared_bytes", "occupancy")
_OF_A_STEP = (
    "time_s", "time_range_s", "kernel_time_s", "energy_j", "power_w", "limiter", "host_wait_s",
    "gaps_s", "copies", "not_forecast", "power_range_w", "energy_range_j", "doubts", "utilisation",
)  # fmt: skip


def sequence_document(total: SequenceForecast) -> Document:
    document = _totals(total)
    if len(total.order) > 1:
        document |= dict.fromkeys(_OF_ONE_LAUNCH)
    return {
        **document,
        "step": total.step and _step(total.step),
        **_split(total),
        "launches": list(map(_entry, total.launches)),
        "order": total.order,
    }


def _totals(total: SequenceForecast) -> dict[str, object]:
    document = asdict(replace(total, launches=(), order=(), step=None, timeline=None))
    return {k: v for k, v in document.items() if k not in ("launches", "order", "timeline")}


def _step(step: RepeatedStep) -> Document:
    totals = _totals(step.forecast)
    return {
        **{name: value for name, value in vars(step).items() if name != "forecast"},
        **{name: totals[name] for name in _OF_A_STEP},
        **_split(step.forecast),
    }


def _split(total: SequenceForecast) -> Document:
    return {name: list(map(vars, rows)) for name, rows in vars(time_split(total)).items()}


def _entry(launch: SequenceLaunch) -> Document:
    entry = {**_shallow(launch.forecast), **vars(launch)}
    del entry["forecast"]
    return entry


def _shallow(forecast: Forecast) -> Document:
    """As `asdict`, whose copies would take seconds for a large model."""
    return {
        **vars(forecast),
        "occupancy": vars(forecast.occupancy),
        "counts": vars(forecast.counts),
        "hotspots": list(map(vars, forecast.hotspots)),
    }

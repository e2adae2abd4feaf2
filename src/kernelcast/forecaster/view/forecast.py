"""A forecast: the answer first, then the reason, then the detail."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import PurePath
from typing import TypeVar

from kernelcast import __version__
from kernelcast.emulator.notes import STRAY
from kernelcast.forecast import Forecast, Hotspot, SequenceForecast, partial_note
from kernelcast.forecaster.rates import throughput
from kernelcast.forecaster.view import verdict
from kernelcast.gpus import Gpu
from kernelcast.gpus.view import occupancy_phrase, power_note
from kernelcast.launch import Dim3
from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    bulleted,
    duration,
    energy,
    figures,
    paragraph,
    percent,
    size,
    table,
)
from kernelcast.toolchain.names import short

_Name = TypeVar("_Name", bound=str)

_MAIN_FIGURES = (
    "time_s", "kernel_time_s", "time_range_s", "limiter", "power_w", "power_range_w", "energy_j",
    "energy_range_j",
)  # fmt: skip
_MOST_SHARES = 5
_LEAST_SHARE = 0.005
_SAME_TIME = 0.98


def forecast_document(forecast: Forecast | None, gpu: Gpu) -> Document:
    """None is a launch that cannot run, whose main figures are null."""
    from kernelcast.forecaster.view.sequence_document import sequence_document

    if forecast is None:
        return dict.fromkeys(_MAIN_FIGURES)
    own = (
        sequence_document(forecast) if isinstance(forecast, SequenceForecast) else asdict(forecast)
    )
    return {
        **own,
        "throughput": asdict(throughput(forecast, gpu)),
        "gpu_validated": gpu.validated,
        "kernelcast_version": __version__,
    }


def forecast_text(forecast: Forecast, gpu: Gpu) -> list[str]:
    lines = [line for text in verdict.answers(forecast, gpu) for line in paragraph(text)]
    lines += (line for text in warnings(forecast, gpu) for line in paragraph(text, "Warning: "))
    if isinstance(forecast, SequenceForecast) and not _is_one_kernel(forecast):
        lines += _workload_lines(forecast, gpu)
    else:
        lines += paragraph(f"{short(forecast.kernel)} on {gpu.name} at {forecast.core_mhz:.0f} MHz")
        facts = *_power_facts(forecast, gpu), *_facts(forecast, gpu)
        lines += ["", *table([*facts, *verdict.workload_facts(forecast, gpu)])]
    if hotspots := [h for h in forecast.hotspots if h.share >= _LEAST_SHARE][:_MOST_SHARES]:
        rows = [(percent(spot.share), _place(spot), _words(spot.reason)) for spot in hotspots]
        lines += ["", "Where warps wait", *table(rows, right=(0,), indent="  ")]
    lines += bulleted("Assumptions", forecast.assumptions)
    notes = *verdict.basis(forecast), verdict.evidence(forecast, gpu), power_note(gpu)
    return [*lines, "", *(line for text in notes for line in paragraph(text))]


def warnings(forecast: Forecast, gpu: Gpu) -> tuple[str, ...]:
    return *partial_note(forecast), *_strays(forecast), *verdict.memory_warning(forecast, gpu)


def _is_one_kernel(total: SequenceForecast) -> bool:
    others = total.copies or total.not_forecast or total.host_wait_s
    return len(total.order) == 1 and not others and not total.launches[0].operator


def _workload_lines(total: SequenceForecast, gpu: Gpu) -> list[str]:
    from kernelcast.forecaster.view.sequence import has_split, sequence_lines

    shown = total.script_step or total
    facts = table([*verdict.workload_facts(total, gpu), *_power_facts(shown, gpu)])
    parts = [facts, sequence_lines(shown)] if has_split(shown) else [sequence_lines(shown), facts]
    lines = paragraph(verdict.subject(total, gpu))
    lines += (line for text in verdict.host_hint(shown) for line in paragraph(text))
    return lines + [line for part in parts if part for line in ("", *part)]


def stray_warnings(forecasts: Iterable[Forecast | None]) -> list[str]:
    """For stderr: each access outside a buffer, once."""
    texts = dict.fromkeys(text for each in forecasts if each for text in _strays(each))
    return [line for text in texts for line in paragraph(text, "warning: ")]


def _strays(forecast: Forecast) -> list[str]:
    return [text for text in forecast.assumptions if STRAY in text]


def cost_phrase(forecast: Forecast) -> str:
    joules = forecast.energy_j
    return duration(forecast.time_s) + (f" and {energy(joules)}" if joules else "")


def assumption_lines(rows: Sequence[tuple[str, Forecast]], lead: str) -> list[str]:
    return bulleted("Assumptions", assumption_texts(rows, lead))


def assumption_texts(rows: Sequence[tuple[str, Forecast]], lead: str) -> list[str]:
    """Each once. One that does not hold for all rows follows `lead` and their labels."""
    labels_of: dict[str, list[str]] = {}
    for label, forecast in rows:
        for text in forecast.assumptions:
            labels_of.setdefault(text, []).append(label)
    return [
        text if len(labels) == len(rows) else f"{lead} {', '.join(dict.fromkeys(labels))}: {text}"
        for text, labels in labels_of.items()
    ]


def _power_facts(forecast: Forecast, gpu: Gpu) -> Iterator[tuple[str, str]]:
    if forecast.power_w is None or not (joules := forecast.energy_j):
        return
    assert forecast.power_range_w and forecast.energy_range_j
    text = f"{figures(forecast.power_w)} W ({' to '.join(map(figures, forecast.power_range_w))} W)"
    if forecast.power_capped:
        text += (
            f"; the {forecast.power_limit_w:g} W limit lowers the clock from {gpu.core_mhz:g} MHz"
        )
    elif forecast.power_limit_w:
        text += f" of the {forecast.power_limit_w:g} W limit"
    if forecast.cache == "cold" and forecast.power_w > 1.005 * (forecast.power_limit_w or math.inf):
        text += "; it keeps the limit on average, with the flushes"
    yield "Power", text
    if forecast.burst_time_s and forecast.burst_time_s < _SAME_TIME * forecast.time_s:
        yield "In a burst", f"{duration(forecast.burst_time_s)}, until the clock has settled"
    shares = {name: each / joules for name, each in forecast.energy_by_component_j.items()}
    ends = " to ".join(map(energy, forecast.energy_range_j))
    yield "Energy", f"{energy(joules)} ({ends}): {_largest(shares)}"


def _facts(forecast: Forecast, gpu: Gpu) -> Iterator[tuple[str, str]]:
    rates = throughput(forecast, gpu)
    if rates.dram_bytes_per_s is not None:
        text = f"{_rate(rates.dram_bytes_per_s / 1e9)} GB/s"
        if peak := gpu.dram_peak_bytes_per_s:
            text += f", {percent(rates.dram_share_of_peak)} of the {peak / 1e9:,.0f} GB/s peak"
        if not rates.dram_bytes_per_s and forecast.cache == "warm":
            text += " (the data stays in L2; see --cache cold)"
        yield "DRAM", text
    arithmetic = [] if rates.flops_per_s is None else [f"{_rate(rates.flops_per_s / 1e12)} TFLOP/s"]
    if rates.busiest_unit:
        share = percent(rates.unit_share_of_peak)
        arithmetic.append(f"the busiest unit, {rates.busiest_unit}, is at {share} of its peak")
    if arithmetic:
        yield "Arithmetic", "; ".join(arithmetic)
    if busy := _largest(forecast.utilisation):
        yield "Busy", busy
    if stalls := _largest(forecast.stalls):
        yield "Warp time", stalls
    yield "Occupancy", occupancy_phrase(forecast.occupancy, gpu)
    shared = size(forecast.shared_bytes) if forecast.shared_bytes else "none"
    registers = f"{forecast.registers} registers per thread"
    yield "Resources", f"{registers}; shared memory per block: {shared}"
    shape = f"grid {shape_text(forecast.grid)}, block {shape_text(forecast.block)}"
    yield "Launch", f"{shape}, {forecast.cache} L2"
    if forecast.kernel_time_s and forecast.kernel_time_s < _SAME_TIME * forecast.time_s:
        yield "Profiled", f"{duration(forecast.kernel_time_s)}, which leaves out part of the launch"


def _rate(value: float) -> str:
    return "under 0.001" if 0 < value < 0.001 else figures(value)


def _largest(shares: Mapping[_Name, float]) -> str:
    ranked = sorted(shares.items(), key=lambda item: -item[1])[:_MOST_SHARES]
    return ", ".join(
        f"{_words(name)} {percent(share)}" for name, share in ranked if share >= _LEAST_SHARE
    )


def _words(name: str) -> str:
    return name.replace("_", " ")


def shape_text(extents: Dim3) -> str:
    used = max((axis for axis, extent in enumerate(extents) if extent != 1), default=0)
    return " x ".join(map(str, extents[: used + 1]))


def _place(spot: Hotspot) -> str:
    if spot.file is None or spot.line is None:
        return f"SASS {spot.address:#06x}"
    return f"{PurePath(spot.file).name}:{spot.line}"

"""From a run's raw results to a `Gpu`, each figure with its origin."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelcast.bench.inference import bases, chases, rates
from kernelcast.bench.inference.curves import LatencyCurve
from kernelcast.bench.inference.energies import with_power
from kernelcast.bench.inference.geometry import CacheGeometry
from kernelcast.bench.inference.levels import Hierarchy, find_levels
from kernelcast.bench.inference.memories import memory_figures
from kernelcast.bench.inference.overheads import overhead_figures
from kernelcast.bench.inference.readings import Figure, Readings
from kernelcast.bench.results import Point, Results, ResultsHeader, read_results
from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, Origin, adjusted
from kernelcast.gpus.dependents import FOLLOWS
from kernelcast.gpus.evidence import CALIBRATED
from kernelcast.gpus.schema import KEYS, Value

_REQUIRED = {"rates.fp32": "fp32", "dram_bytes_per_s": "dram", "launch_s": "launch"}
_WITH_GROUP_MMA = ("sm_90", "sm_100", "sm_103")
"""Their tensor peak needs instructions that a group of warps issues together."""
_REPORTED = ("sms", "mem_mhz", "memory_bytes", "l2_bytes", "power_limit_w")


@dataclass(frozen=True)
class Calibration:
    """A device as its microbenchmarks describe it."""

    gpu: Gpu
    base: str | None
    """The shipped card or architecture behind the other figures. None for a count-only `gpu`."""
    figures: tuple[Figure, ...]
    """Those of `gpu` that this run measured."""
    hierarchy: Hierarchy | None
    geometry: CacheGeometry | None
    tlb_reach_bytes: int | None
    idle_power_w: float | None
    peaks: tuple[Point, ...]
    """Each throughput benchmark's fastest point; of those with power, if any has it."""
    notes: tuple[str, ...]
    results: Results

    @property
    def finished(self) -> bool:
        """False if the figures are from the part of a run before it was interrupted."""
        return self.results.finished

    @property
    def disturbed(self) -> tuple[Point, ...]:
        """The throttled and busy points, which no figure rests on."""
        return tuple(point for point in self.results.points if point.disturbed)


def calibrate(results: Results | str | Path) -> Calibration:
    """Infer a GPU file's figures from raw results, or from the file that holds them."""
    if not isinstance(results, Results):
        results = read_results(Path(results))
    header, readings, notes = results.header, Readings(results), list[str]()
    if header.sms < 1:
        raise KernelcastError(f"the results give {header.name} {header.sms} SMs; measure again")
    if header.simulated:
        notes.append("The device is simulated, so its figures are marked as assumed.")
    if not results.finished:
        notes.append("These results are partial: repeat `kernelcast bench run` to finish them.")
    card = bases.shipped_card(header)
    architecture = card.arch if card else bases.shipped_architecture(header)

    # Where mma.sync is not the fastest form, the suite shows its share of the documented peak.
    grouped = architecture in _WITH_GROUP_MMA
    units = rates.UNITS if grouped else rates.UNITS + rates.TENSOR_UNITS
    figures = list(rates.device_figures(readings, units, whole_units=bool(architecture)))
    if readings.observed_mhz:
        figures.insert(0, Figure("core_mhz", readings.observed_mhz, "the median under load"))
    else:
        notes.append(
            f"No clock was observed, so cycles are times multiplied by the nominal "
            f"{readings.core_mhz:g} MHz."
        )
    gpu = _as_reported(_base(readings, card, architecture, figures), readings)
    gpu = _with_figures(_with_copying_in_step(gpu, figures), figures, readings)

    hierarchy = None
    try:
        curve = LatencyCurve.of(header.name, readings.latencies("latency", "footprint_bytes"))
        hierarchy = find_levels(curve)
    except KernelcastError:
        notes.append("The latency curve has no plateau, so no memory level was found.")
    if architecture:
        timing = [*memory_figures(readings, hierarchy, gpu), *overhead_figures(readings, gpu)]
        if grouped:
            timing += rates.warp_mma_figures(readings, gpu)
        gpu, figures = _with_figures(gpu, timing, readings), figures + timing
    gpu, energies = with_power(gpu, readings, _device(header))
    figures += energies
    if not any(figure.key != "core_mhz" for figure in figures):
        raise KernelcastError(f"nothing was measured: {_missing(results, 'dram_bytes_per_s')}")
    idle = next((point.power_w for point in readings.points("idle")), None)
    return Calibration(
        gpu=gpu,
        base=card.id if card else architecture,
        figures=tuple(replace(figure, value=_rounded(figure)) for figure in figures),
        hierarchy=hierarchy,
        geometry=chases.recorded_geometry(readings),
        tlb_reach_bytes=chases.tlb_reach_bytes(readings),
        idle_power_w=idle,
        peaks=_peaks(readings),
        notes=tuple(notes),
        results=results,
    )


def _base(
    readings: Readings, card: Gpu | None, architecture: str | None, figures: list[Figure]
) -> Gpu:
    header = readings.results.header
    if card:
        mem_mhz = header.mem_mhz if card.mem_mhz else None
        card = adjusted(card, readings.core_mhz, mem_mhz or None)
        validated = card.validated and not header.simulated
        return replace(
            card, id=card.id + CALIBRATED, name=header.name, aliases=(), validated=validated
        )
    measured = {figure.key: figure.value for figure in figures}
    for key in ("dram_bytes_per_s",) if architecture else _REQUIRED:
        if key not in measured:
            raise KernelcastError(_missing(readings.results, key))
    values: dict[str, Value] = {
        "id": "-".join([*re.findall(r"[a-z0-9]+", header.name.lower()), "measured"]),
        "name": header.name.strip() or "unnamed device",
        "arch": header.arch.strip() or "unknown",
        "vendor": "nvidia" if bases.is_nvidia(header) else header.vendor.strip() or "unknown",
        "sms": header.sms,
        "core_mhz": readings.core_mhz,
    }
    return bases.card_of_architecture(architecture, values | measured)


def _missing(results: Results, key: str) -> str:
    benchmark = _REQUIRED[key]
    reasons = [failure.reason for failure in results.failures if failure.benchmark == benchmark]
    if any(point.disturbed for point in results.select(benchmark)):
        cause, fix = "ran on a busy or throttled device", "when the device is idle and cool"
    else:
        cause, fix = f"failed ({reasons[0]})" if reasons else "has not run", "to resume"
    return (
        f"a GPU file needs {key}, but the {benchmark} benchmark {cause}; "
        f"repeat `kernelcast bench run` {fix}"
    )


def _as_reported(gpu: Gpu, readings: Readings) -> Gpu:
    header = readings.results.header
    reported: dict[str, Any] = {
        key: value for key in _REPORTED if (value := getattr(header, key) or 0) > 0
    }
    origin = Origin("documented", f"reported by {_device(header)}")
    origins = dict.fromkeys([*reported, "core_mhz"], origin)
    return replace(gpu, **reported, origins={**gpu.origins, **origins})


def _with_copying_in_step(gpu: Gpu, figures: Iterable[Figure]) -> Gpu:
    """Where a run measured reads and no copy, the base's copy bandwidth moves with them."""
    read = next((each.value for each in figures if each.key == "dram_bytes_per_s"), None)
    if not (read and gpu.dram_mixed_bytes_per_s):
        return gpu
    origin = Origin("assumed", f"{FOLLOWS} dram_bytes_per_s")
    return replace(
        gpu,
        dram_mixed_bytes_per_s=gpu.dram_mixed_bytes_per_s * read / gpu.dram_bytes_per_s,
        origins={**gpu.origins, "dram_mixed_bytes_per_s": origin},
    )


def _with_figures(gpu: Gpu, figures: Iterable[Figure], readings: Readings) -> Gpu:
    clock = f"{'' if readings.observed_mhz else 'a nominal '}{readings.core_mhz:g} MHz"
    header = readings.results.header
    where = f"{_device(header)} at {clock}"
    for figure in figures:
        key = KEYS[figure.key]
        change: dict[str, Any] = {key.field: _rounded(figure)}
        if key.section:
            change = {key.section: replace(getattr(gpu, key.section), **change)}
        origin = Origin("assumed" if header.simulated else "measured", f"{figure.method}; {where}")
        gpu = replace(gpu, **change, origins={**gpu.origins, figure.key: origin})
    return gpu


def _rounded(figure: Figure) -> float:
    if KEYS[figure.key].type is int:
        return round(figure.value)
    return float(f"{figure.value:.4g}")


def _device(header: ResultsHeader) -> str:
    name = f"a simulated {header.name}" if header.simulated else header.name
    return f"{name} ({header.backend}, driver {header.driver})"


def _peaks(readings: Readings) -> tuple[Point, ...]:
    best: dict[str, Point] = {}
    rated = [point for point in readings.results.points if point.rate_per_s and not point.disturbed]
    for point in rated:
        best[point.benchmark] = max(
            best.get(point.benchmark, point),
            point,
            key=lambda each: (each.power_w is not None, each.rate_per_s),
        )
    return tuple(best.values())

"""Plots of microbenchmark results, as the bytes of image files. Importing loads Matplotlib."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from kernelcast.bench.inference.calibration import Calibration
from kernelcast.bench.inference.levels import Hierarchy
from kernelcast.bench.inference.rates import TENSOR_UNITS, UNITS
from kernelcast.bench.inference.readings import Readings, series
from kernelcast.bench.results import Point
from kernelcast.support.images import rendered
from kernelcast.support.terminal import figures, size

_ACCESSES = ("read", "copy", "write")
_COLUMNS = 3


def latency_plot(hierarchy: Hierarchy, file_format: str) -> bytes:
    """The curve, with each level's plateau and capacity."""
    figure, axes = _single(hierarchy.curve.name)
    curve = hierarchy.curve
    axes.plot(curve.footprints_bytes, curve.latencies_cycles, ".", color="0.45", markersize=4)
    for number, level in enumerate(hierarchy.levels):
        color = f"C{number % 10}"
        name = size(level.capacity_bytes) if level.capacity_bytes else "memory"
        label = f"{name}: {figures(level.latency_cycles)} cycles"
        span = level.first_bytes, level.last_bytes
        axes.plot(span, [level.latency_cycles] * 2, color=color, linewidth=2, label=label)
        if level.capacity_bytes:
            axes.axvline(level.capacity_bytes, color=color, linestyle=":", linewidth=1)
    _doublings_axis(axes, "Footprint")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: size(round(value))))
    _logarithmic_y(axes, "Latency (cycles)")
    axes.legend(loc="upper left")
    return rendered(figure, file_format)


def calibration_plots(calibration: Calibration) -> dict[str, bytes]:
    """By name, the PNG images that the results have points for."""
    readings, hierarchy = Readings(calibration.results), calibration.hierarchy
    drawn = {
        "bandwidth": _bandwidth(readings),
        "roofline": _roofline(readings, calibration),
        "occupancy": _occupancy(readings),
    }
    images = {"latency": latency_plot(hierarchy, "png")} if hierarchy else {}
    return images | {name: rendered(figure, "png") for name, figure in drawn.items() if figure}


def _bandwidth(readings: Readings) -> Figure | None:
    """From the smallest footprint to the largest: each memory's peak, then DRAM by stride."""
    memories = {name: readings.points(name) for name in ("constant", "shared", "l1", "l2")}
    streams = {access: readings.points("dram", access=access) for access in _ACCESSES}
    memories |= {f"dram {access}": points for access, points in streams.items()}
    peaks = {name: max(map(_giga_rate, points), default=0) for name, points in memories.items()}
    if not (peaks := {name: peak for name, peak in peaks.items() if peak > 0}):
        return None
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    figure.suptitle(readings.results.header.name, fontsize=10, parse_math=False)
    levels, strides = figure.subplots(1, 2, width_ratios=(3, 2))
    bars = levels.bar([name.replace(" ", "\n") for name in peaks], list(peaks.values()))
    levels.bar_label(bars, [figures(peak) for peak in peaks.values()], fontsize=8)
    levels.set_ylabel("Peak bandwidth (GB/s)")
    for access, points in streams.items():
        if pairs := series(points, "stride", _giga_rate):
            strides.plot(*zip(*pairs, strict=True), "o", markersize=5, alpha=0.8, label=access)
    if strides.lines:
        _doublings_axis(strides, "DRAM stride (elements)")
        _logarithmic_y(strides, "Bytes asked for (GB/s)")
        strides.grid(color="0.88", linewidth=0.5)
        strides.legend()
    else:
        strides.remove()
    return figure


def _roofline(readings: Readings, calibration: Calibration) -> Figure | None:
    if not (pairs := series(readings.points("roofline"), "flops_per_byte", _giga_rate)):
        return None
    gpu, (intensities, rates) = calibration.gpu, zip(*pairs, strict=True)
    figure, axes = _single(gpu.name)
    peak, slope = 2 * gpu.rates.fp32 * gpu.sms * gpu.core_mhz / 1e3, gpu.dram_bytes_per_s / 1e9
    corners = sorted([intensities[0], peak / slope, intensities[-1]])
    label = f"the GPU file: {figures(slope)} GB/s, {figures(peak)} GFLOP/s"
    axes.plot(corners, [min(peak, slope * x) for x in corners], color="0.4", label=label)
    axes.plot(intensities, rates, "o", markersize=5, label="measured")
    _doublings_axis(axes, "FP32 operations per byte")
    _logarithmic_y(axes, "GFLOP/s")
    axes.legend(loc="lower right")
    return figure


def _occupancy(readings: Readings) -> Figure | None:
    units = [unit for unit in (*UNITS, *TENSOR_UNITS) if readings.peak_per_cycle(unit)]
    if not units:
        return None
    columns = min(_COLUMNS, len(units))
    rows = -(-len(units) // columns)
    figure = Figure(figsize=(max(3.4 * columns, 6), 2.7 * rows + 0.7), layout="constrained")
    for place, unit in enumerate(units, 1):
        axes = figure.add_subplot(rows, columns, place)
        for ilp in dict.fromkeys(p.parameters.get("ilp", 1) for p in readings.points(unit)):
            points = readings.points(unit, ilp=ilp)
            if pairs := series(points, "warps_per_sm", readings.per_cycle):
                axes.plot(*zip(*pairs, strict=True), "o-", markersize=3.5, label=f"ILP {ilp}")
        axes.set(title=unit, ylim=(0, None), xlim=(0, None))
        axes.grid(color="0.88", linewidth=0.5)
        if axes.lines:
            axes.legend(fontsize=7, loc="lower right")
    figure.suptitle(readings.results.header.name, fontsize=10, parse_math=False)
    figure.supxlabel("Warps per SM", fontsize=10)
    figure.supylabel("Operations per cycle and SM", fontsize=10)
    return figure


def _giga_rate(point: Point) -> float:
    return (point.rate_per_s or 0) / 1e9


def _single(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.grid(color="0.88", linewidth=0.5)
    return figure, axes


def _doublings_axis(axes: Axes, label: str) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.set_xlabel(label)


def _logarithmic_y(axes: Axes, label: str) -> None:
    axes.set(yscale="log", ylabel=label)
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.2, high * 1.2)
    steps = (1, 1.5, 2, 3, 4, 5, 7) if high / low < 8 else (1, 2, 5)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())

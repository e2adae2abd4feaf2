"""Rooflines as the bytes of an image file. Importing this module loads Matplotlib."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from kernelcast.support.images import rendered
from kernelcast.support.terminal import counted, figures, printable, shortened
from kernelcast.timing.baselines.roofline_chart import RooflineChart

_MARKERS = "os^Dv<>Ph*"


def roofline_plot(charts: RooflineChart | Sequence[RooflineChart], file_format: str) -> bytes:
    """A panel for each card, on the same axes. The first ten kernels are named."""
    panels = [charts] if isinstance(charts, RooflineChart) else charts
    points = [point for chart in panels for point in chart.points]
    ridges = [peak / c.dram_bytes_per_s for c in panels for peak in c.flops_per_s.values()]
    intensities = [*ridges, *(point.flops_per_byte for point in points)]
    left, right = min(0.1, min(intensities) / 3), max(intensities) * 30
    rates = [point.flops_per_s for point in points]
    low = min([rate / 3 for rate in rates] + [left * chart.dram_bytes_per_s for chart in panels])
    high = 3 * max(rates + [peak for chart in panels for peak in chart.flops_per_s.values()])

    names = list(dict.fromkeys(point.name for point in points))[: len(_MARKERS)]
    figure = Figure(figsize=(2 + 4.8 * len(panels), 4.8 + 0.18 * len(names)), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, chart in zip(row, panels, strict=True):
        axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(low / 1e12, high / 1e12))
        _draw_roofs(axes, chart, left, right)
        _draw_points(axes, chart, names)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        axes.grid(color="0.9", linewidth=0.5)
        axes.set_xlabel("FLOP per byte of DRAM traffic")
        axes.set_title(_title(chart), fontsize=10, parse_math=False)
    row[0].set_ylabel("TFLOP/s")
    if names:
        keys = [row[0].plot([], [], _MARKERS[i], color=f"C{i}")[0] for i in range(len(names))]
        labels = [f" {shortened(printable(name), 80)}" for name in names]
        legend = figure.legend(keys, labels, loc="outside lower left", fontsize=8, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)

    return rendered(figure, file_format)


def _draw_roofs(axes: Axes, chart: RooflineChart, left: float, right: float) -> None:
    slope = chart.dram_bytes_per_s / 1e12
    units: dict[float, list[str]] = {}
    for unit, peak in chart.flops_per_s.items():
        units.setdefault(peak / 1e12, []).append(unit)
    for height, names in units.items():
        axes.plot([left, height / slope, right], [left * slope, height, height], color="0.25")
        label = f"{', '.join(names)}: {figures(height)} TFLOP/s"
        axes.annotate(label, (right, height), (-4, 3), textcoords="offset points", ha="right")
    middle = math.sqrt(left * max(units) / slope)
    axes.text(
        middle,
        1.25 * middle * slope,
        f"DRAM: {figures(1e3 * slope)} GB/s",
        ha="center",
        rotation=math.degrees(math.atan(1.25 * slope)),
        rotation_mode="anchor",
        transform_rotates_text=True,
    )


def _draw_points(axes: Axes, chart: RooflineChart, names: Sequence[str]) -> None:
    others = [point for point in chart.points if point.name not in names]
    across, up = [p.flops_per_byte for p in others], [p.flops_per_s / 1e12 for p in others]
    axes.plot(across, up, ".", color="0.6")
    for point in chart.points:
        if point.name in names:
            rank = names.index(point.name)
            axes.plot(
                point.flops_per_byte,
                point.flops_per_s / 1e12,
                _MARKERS[rank],
                color=f"C{rank}",
                markersize=8,
                fillstyle="full" if point.measured else "none",
            )


def _title(chart: RooflineChart) -> str:
    kinds = sorted({"measured" if point.measured else "forecast" for point in chart.points})
    notes = [f"{' and '.join(kinds)} times"] if kinds else []
    if chart.left_out:
        notes.append(f"{counted(len(chart.left_out), 'kernel')} without FLOPs, traffic or time")
    return f"{printable(chart.gpu)} at {chart.core_mhz:.0f} MHz\n{'; '.join(notes)}"

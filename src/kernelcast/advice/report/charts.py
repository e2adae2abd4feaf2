"""The report's plots, as SVG in data addresses. Importing this module loads Matplotlib."""

import base64
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kernelcast.alternatives.answers import OccupancyPoint
from kernelcast.support.images import rendered
from kernelcast.timing.baselines.roofline_chart import RooflineChart
from kernelcast.timing.baselines.roofline_plot import roofline_plot


def roofline_image(chart: RooflineChart) -> str:
    return _address(roofline_plot(chart, "svg"))


def occupancy_image(points: Sequence[OccupancyPoint]) -> str:
    slowest_s = max(point.time_s for point in points)
    unit, scale = ("ms", 1e3) if slowest_s >= 1e-3 else ("µs", 1e6)
    figure = Figure(figsize=(6.8, 5.0), layout="constrained")
    axes = figure.subplots()
    warps = [point.warps_per_sm for point in points]
    axes.plot(warps, [scale * point.time_s for point in points], ".-", color="0.25")
    for point in points:
        if point.current:
            here = point.warps_per_sm, scale * point.time_s
            axes.plot(*here, "o", markersize=9)
            axes.annotate("this launch", here, (0, 9), textcoords="offset points", ha="center")
    axes.set(xlabel="Resident warps per SM", ylabel=f"Forecast time ({unit})")
    axes.set(xlim=(0, 1.12 * max(warps)), ylim=(0, 1.12 * scale * slowest_s))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=(1, 2, 4, 8, 10)))
    axes.grid(color="0.9", linewidth=0.5)
    return _address(rendered(figure, "svg"))


def _address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

"""A sweep over a card's settings as an image. Importing this module loads Matplotlib."""

import math
import textwrap

from matplotlib.figure import Figure

from kernelcast.forecaster.operating_points import OperatingPoint, SettingSweep
from kernelcast.forecaster.view.operating_points import LABELS
from kernelcast.support.images import rendered
from kernelcast.toolchain.names import short

_PANELS = (
    ("time_s", "Time (ms)", 1e3),
    ("power_w", "Power (W)", 1),
    ("energy_j", "Energy (mJ)", 1e3),
)
_MOST_LABELS = 12


def settings_plot(sweep: SettingSweep, file_format: str) -> bytes:
    """Against the first axis, with a curve for each combination of the others."""
    first, *others = sweep.axes
    curves: dict[str, list[OperatingPoint]] = {}
    for point in sorted(sweep.points, key=lambda point: getattr(point.gpu, first)):
        label = ", ".join(f"{LABELS[axis]} {getattr(point.gpu, axis):g}" for axis in others)
        curves.setdefault(label, []).append(point)
    figure = Figure(figsize=(7.6, 7.6), layout="constrained")
    panels = figure.subplots(len(_PANELS), sharex=True)
    for axes, (key, title, scale) in zip(panels, _PANELS, strict=True):
        shown: list[tuple[list[OperatingPoint], str, str, str | None]] = [
            (points, ".-", label if len(curves) <= _MOST_LABELS else "", None)
            for label, points in curves.items()
        ]
        shown += [
            ([sweep.default], "s", "default", "0.3"),
            ([sweep.chosen], "*", "best", "crimson"),
        ]
        for points, style, label, colour in shown:
            heights = [scale * (getattr(point.answer, key) or math.nan) for point in points]
            across = [getattr(point.gpu, first) for point in points]
            size = 13 if style == "*" else 7
            axes.plot(across, heights, style, label=label, color=colour, markersize=size)
        axes.set_ylabel(title)
        axes.grid(color="0.88", linewidth=0.5)
    panels[-1].set_xlabel(LABELS[first])
    panels[0].legend(fontsize=8, ncols=2)
    subject = f"{short(sweep.default.forecast.kernel):.160} on {sweep.default.gpu.name}: forecasts"
    subject += " of one step" * sweep.by_step
    panels[0].set_title(textwrap.fill(subject, 90), fontsize=10, parse_math=False)
    return rendered(figure, file_format)

"""Forecast against measured time for the unseen kernels, beside the roofline."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scored_rows import ScoredRow

from calibration.intervals import Widths, of_time


def unseen_plot(rows: Sequence[ScoredRow], widths: Widths) -> bytes:
    measured, own, floor = np.array([(x.measured_s, x.forecast_s, x.roofline_s) for x in rows]).T
    holds, figure = of_time(rows)(widths).holds, Figure((9, 4.4), 100, layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    for chosen, label, colour in ((holds, "in", "#1f6fb2"), (~holds, "outside", "#d95f02")):
        left.scatter(measured[chosen], own[chosen], 7, colour, label=f"{label} the 80% range")
    right.scatter(measured, floor, 7, "#777777")
    ends = measured.min() / 2, measured.max() * 2
    for axes, name, times in ((left, "kernelcast", own), (right, "The roofline", floor)):
        axes.plot(ends, ends, "k", linewidth=0.6)
        title = f"{name}: median error {np.median(np.abs(times / measured - 1)):.0%}"
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, title=title)
        axes.set_xlabel("Measured (s)")
    left.set_ylabel("Forecast (s)")
    left.legend(frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()

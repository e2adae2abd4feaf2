"""A sweep as the bytes of an image file. Importing this module loads Matplotlib."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from kernelcast.forecast import Forecast
from kernelcast.forecaster.rates import throughput
from kernelcast.forecaster.sweeps import Sweep, SweepPoint
from kernelcast.support.images import rendered
from kernelcast.toolchain.names import short

_MARKERS = "os^Dv<>Ph*"
_MOST_TICKS = 8
_LEAST_LOGARITHMIC_SPAN = 8


def sweep_plot(sweep: Sweep, file_format: str) -> bytes:
    """Time above and the achieved rate below. Colours tell cards apart, and markers limiters."""
    whole = next(point.forecast for point in sweep.points if point.forecast)
    subject = f"{short(whole.kernel)}, {'one step' if sweep.by_step else f'{whole.cache} L2'}"
    sweep = sweep.answers
    forecasts = [point.forecast for point in sweep.points if point.forecast]
    limiters = dict.fromkeys(forecast.limiter for forecast in forecasts)
    markers = {name: _MARKERS[rank % len(_MARKERS)] for rank, name in enumerate(limiters)}
    computes = _computes(sweep)
    figure = Figure(figsize=(7.6, 6.6), layout="constrained")
    times, rates = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    for rank, curve in enumerate(sweep.curves):
        points, colour = sorted(curve, key=lambda point: point.value), f"C{rank % 10}"
        _draw_times(times, points, colour)
        achieved = [_rate(point, computes) for point in points]
        rates.plot([point.value for point in points], achieved, color=colour)
        for point, rate in zip(points, achieved, strict=True):
            if forecast := point.forecast:
                for axes, height in ((times, 1e3 * forecast.time_s), (rates, rate)):
                    axes.plot(point.value, height, markers[forecast.limiter], color=colour)
            else:
                times.plot(
                    point.value, 0.03, "x", color=colour, transform=times.get_xaxis_transform()
                )
    for name, marker in markers.items():
        times.plot([], [], marker, color="0.35", label=f"limited by {name}")
    if len(forecasts) < len(sweep.points):
        times.plot([], [], "x", color="0.35", label="cannot run")

    _scale_times(times, forecasts)
    _scale_values(rates, sorted({point.value for point in sweep.points}))
    rates.set(xlabel=sweep.name, ylabel="TFLOP/s" if computes else "DRAM GB/s")
    rates.set_ylim(0, 1.05 * rates.get_ylim()[1])
    for axes in (times, rates):
        axes.grid(color="0.88", linewidth=0.5)
    for text in times.legend(fontsize=8).get_texts():
        text.set_parse_math(False)
    title = f"{subject}: forecasts with their 80% range"
    times.set_title(textwrap.fill(title, 90), fontsize=10, parse_math=False)

    return rendered(figure, file_format)


def _draw_times(axes: Axes, points: Sequence[SweepPoint], colour: str) -> None:
    values, card = [point.value for point in points], points[0].gpu.id
    raw = [point.forecast for point in points]
    low, high = ([1e3 * f.time_range_s[end] if f else math.nan for f in raw] for end in (0, 1))
    axes.fill_between(values, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.plot(values, [1e3 * f.time_s if f else math.nan for f in raw], color=colour, label=card)
    if any(point.anchored for point in points):
        corrected = [1e3 * p.anchored.time_s if p.anchored else math.nan for p in points]
        axes.plot(values, corrected, "--", color=colour, label=f"{card}, anchored")


def _computes(sweep: Sweep) -> bool:
    """Whether arithmetic says more than DRAM does, at the longest launch."""
    longest = max((p.forecast for p in sweep.points if p.forecast), key=lambda f: f.time_s)
    return bool(longest.counts.flops) and longest.limiter != "dram"


def _rate(point: SweepPoint, computes: bool) -> float:
    if not point.forecast:
        return math.nan
    rates = throughput(point.forecast, point.gpu)
    rate, unit = (rates.flops_per_s, 1e12) if computes else (rates.dram_bytes_per_s, 1e9)
    return math.nan if rate is None else rate / unit


def _scale_times(axes: Axes, forecasts: Sequence[Forecast]) -> None:
    span = max(f.time_s for f in forecasts) / min(f.time_s for f in forecasts)
    axes.set(yscale="log", ylabel="Time (ms)")
    steps = (1.0, 2.0, 5.0) if span < 300 else (1.0,)
    axes.yaxis.set_major_locator(LogLocator(subs=steps) if span > 6 else MaxNLocator(7))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _scale_values(axes: Axes, values: Sequence[float]) -> None:
    """Logarithmic, unless the values are close together or nearer to evenly spaced."""
    first, middle, last = values[0], values[len(values) // 2], values[-1]
    if first > 0 and last >= _LEAST_LOGARITHMIC_SPAN * first and middle < 0.4 * (first + last):
        axes.set_xscale("log")
    ticks = values[:: math.ceil(len(values) / _MOST_TICKS)]
    axes.set_xticks(ticks, list(map(_label, ticks)))
    axes.xaxis.set_minor_locator(NullLocator())


def _label(value: float) -> str:
    power = math.log2(value) if value >= 1 << 16 else math.nan
    return f"$2^{{{power:.0f}}}$" if power.is_integer() else f"{value:g}"

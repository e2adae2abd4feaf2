"""A fitted model's time over a size, as the bytes of an image file. This loads Matplotlib."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from kernelcast.support.images import rendered
from kernelcast.support.terminal import shortened
from kernelcast.symbolic.fitted import Prediction

_MOST_TERMS = 6


def size_plot(
    title: str, size: str, values: Sequence[int], found: Sequence[Prediction], file_format: str
) -> bytes:
    """The time with its uncertainty, and the largest terms."""
    values, found = zip(*sorted(zip(values, found, strict=True), key=lambda x: x[0]), strict=True)
    figure = Figure(figsize=(7.2, 5.4), layout="constrained")
    axes = figure.subplots()
    times_ms = [1e3 * each.time_s for each in found]
    errors_ms = [1e3 * (each.uncertainty_s or float("nan")) for each in found]
    axes.errorbar(values, times_ms, errors_ms, color="black", marker="o", label="predicted time")
    last = found[-1].terms_s
    for term in sorted(last, key=lambda term: -abs(last[term]))[:_MOST_TERMS]:
        if any(costs_ms := [1e3 * each.terms_s[term] for each in found]):
            axes.plot(values, costs_ms, linestyle="--", label=shortened(term, 80))
    axes.set(xlabel=size, ylabel="Time (ms)")
    axes.grid(color="0.85", linewidth=0.5)
    axes.legend(fontsize=7)
    axes.set_title(title, fontsize=10, parse_math=False)
    return rendered(figure, file_format)

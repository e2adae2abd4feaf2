"""What `predict` adds for related launches: a sweep, and an anchor."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import kernelcast
from kernelcast.cli.output import check_output, show, write
from kernelcast.errors import KernelcastError
from kernelcast.support.terminal import printable

if TYPE_CHECKING:
    from kernelcast import Anchor, Anchored, Comparison, Forecast, Gpu, SettingSweep, Sweep

SweepTexts = Annotated[
    list[str] | None,
    Option(
        "--sweep",
        metavar="NAME[=VALUES]",
        help="Forecast at each value: N=256..8192 doubles; also N=256..1024:+256 and N=100,300. "
        "The card's core_mhz, mem_mhz, sms and power_limit need no values, and combine.",
    ),
]
Objective = Annotated[
    Literal["time", "energy", "power", "edp"] | None,
    Option("--objective", help="What the best setting of a sweep minimises; energy by default."),
]
MaxSlowdown = Annotated[
    float | None,
    Option("--max-slowdown", metavar="PERCENT", help="The most that the best setting may cost."),
]
Plot = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Plot the sweep: .png, .svg or .pdf.")
]
AnchorText = Annotated[
    str | None,
    Option(
        "--anchor",
        metavar="FILE=TIME",
        help="Correct by the measured time of a forecast saved with --json: saved.json=1.83ms.",
    ),
]


def chosen_anchor(text: str | None) -> "Anchor | None":
    if text is None:
        return None
    from kernelcast.forecaster.anchor import parse_anchor

    return kernelcast.read_anchor(*parse_anchor(text))


def check_plot(plot: Path | None, sweeps: bool, inputs: Iterable[Path]) -> None:
    if plot is None:
        return
    if not sweeps:
        raise KernelcastError("--plot draws a sweep; add one, as in --sweep N=256..8192")
    from kernelcast.support.images import image_format

    image_format(plot)
    check_output(plot, inputs)


def show_sweep(as_json: bool, sweep: "Sweep", plot: Path | None) -> None:
    from kernelcast.forecaster.view.sweeps import sweep_document, sweep_text

    if plot:
        from kernelcast.forecaster.view.sweeps_plot import sweep_plot
        from kernelcast.support.files import write_whole
        from kernelcast.support.images import image_format

        write_whole(plot, sweep_plot(sweep, image_format(plot)))
    show(as_json, sweep_document(sweep), sweep_text(sweep))
    _warn_of_strays(point.forecast for point in sweep.points)
    _warn(point.anchored for point in sweep.points)


def show_settings(as_json: bool, sweep: "SettingSweep", plot: Path | None) -> None:
    from kernelcast.forecaster.view.operating_points import settings_document, settings_text

    if plot:
        from kernelcast.forecaster.view.operating_points_plot import settings_plot
        from kernelcast.support.files import write_whole
        from kernelcast.support.images import image_format

        write_whole(plot, settings_plot(sweep, image_format(plot)))
    show(as_json, settings_document(sweep), settings_text(sweep))
    _warn_of_strays([sweep.default.forecast])


def show_forecast(as_json: bool, forecast: "Forecast", gpu: "Gpu", anchor: "Anchor | None") -> None:
    from kernelcast.forecaster.view.anchor import anchored_document, anchored_text
    from kernelcast.forecaster.view.forecast import forecast_document, forecast_text

    rates = kernelcast.throughput(forecast, gpu)
    document, lines = forecast_document(forecast, rates, gpu), forecast_text(forecast, rates, gpu)
    result = kernelcast.anchored(forecast, gpu, anchor) if anchor else None
    if result:
        document = {**document, "anchored": anchored_document(result)}
        lines = [*anchored_text(forecast, result), *lines]
    show(as_json, document, lines)
    _warn_of_strays([forecast])
    _warn([result])


def show_comparison(as_json: bool, comparison: "Comparison", anchor: "Anchor | None") -> None:
    from kernelcast.forecaster.view.anchor import anchored_cards_document, anchored_cards_text
    from kernelcast.forecaster.view.cards import comparison_document, comparison_text

    document, lines = comparison_document(comparison), comparison_text(comparison)
    results = [
        kernelcast.anchored(card.forecast, card.gpu, anchor) if anchor and card.forecast else None
        for card in comparison.cards
    ]
    if anchor:
        document = anchored_cards_document(document, results)
        lines = [*anchored_cards_text(comparison, results), *lines]
    show(as_json, document, lines)
    _warn_of_strays(card.forecast for card in comparison.cards)
    _warn(results)


def _warn_of_strays(forecasts: Iterable["Forecast | None"]) -> None:
    from kernelcast.forecaster.view.forecast import stray_warnings

    for line in stray_warnings(forecasts):
        write(printable(line), sys.stderr)


def _warn(results: Iterable["Anchored | None"]) -> None:
    from kernelcast.forecaster.view.anchor import warning_lines

    for line in warning_lines(filter(None, results)):
        write(printable(line), sys.stderr)

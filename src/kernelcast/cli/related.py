"""What `predict` adds for related launches: a sweep, and an anchor."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import kernelcast
from kernelcast.cli.output import check_output, show, write
from kernelcast.errors import KernelcastError
from kernelcast.support.files import write_whole
from kernelcast.support.images import image_format
from kernelcast.support.terminal import paragraph, printable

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
    image_format(plot)
    check_output(plot, inputs)


def show_sweep(as_json: bool, sweep: "Sweep", plot: Path | None) -> None:
    from kernelcast.forecaster.view.sweeps import sweep_document, sweep_text

    if plot:
        from kernelcast.forecaster.view.sweeps_plot import sweep_plot

        write_whole(plot, sweep_plot(sweep, image_format(plot)))
    show(as_json, sweep_document(sweep), sweep_text(sweep))
    _warn([each.forecast for each in sweep.points], [each.anchored for each in sweep.points])


def show_settings(as_json: bool, sweep: "SettingSweep", plot: Path | None) -> None:
    from kernelcast.forecaster.view.operating_points import settings_document, settings_text

    if plot:
        from kernelcast.forecaster.view.operating_points_plot import settings_plot

        write_whole(plot, settings_plot(sweep, image_format(plot)))
    show(as_json, settings_document(sweep), settings_text(sweep))
    _warn([sweep.default.forecast], [])


def show_forecast(as_json: bool, forecast: "Forecast", gpu: "Gpu", anchor: "Anchor | None") -> None:
    from kernelcast.forecaster.view.forecast import forecast_document, forecast_text

    result = kernelcast.anchored(forecast, gpu, anchor) if anchor else None
    if result:
        from kernelcast.forecaster.view.anchor import anchored_document, anchored_text
    if as_json:
        more = {"anchored": anchored_document(result)} if result else {}
        show(True, {**forecast_document(forecast, gpu), **more}, ())
    else:
        above = anchored_text(forecast, result) if result else []
        show(False, {}, [*above, *forecast_text(forecast, gpu)])
    _warn([forecast], [result])


def show_comparison(as_json: bool, comparison: "Comparison", anchor: "Anchor | None") -> None:
    from kernelcast.forecaster.answer import without_step
    from kernelcast.forecaster.view.anchor import anchored_cards_document, anchored_cards_text
    from kernelcast.forecaster.view.cards import comparison_document, comparison_text

    results: list[Anchored | None] = [None] * len(comparison.cards)
    for number, card in enumerate(comparison.cards):
        if anchor and card.forecast:
            raw = card.forecast if comparison.by_step else without_step(card.forecast)
            results[number] = kernelcast.anchored(raw, card.gpu, anchor)
    if as_json:
        document = comparison_document(comparison)
        show(True, anchored_cards_document(document, results) if anchor else document, ())
    else:
        show(False, {}, [*anchored_cards_text(comparison, results), *comparison_text(comparison)])
    _warn([card.forecast for card in comparison.cards], results)


def _warn(forecasts: Iterable["Forecast | None"], results: Iterable["Anchored | None"]) -> None:
    """Of each access outside a buffer, and each doubt about the anchor, once."""
    from kernelcast.forecaster.view.forecast import stray_warnings

    doubts = dict.fromkeys(text for each in results if each for text in each.warnings)
    lines = stray_warnings(forecasts)
    lines += (line for text in doubts for line in paragraph(f"warning: {text}", later="  "))
    for line in lines:
        write(printable(line), sys.stderr)

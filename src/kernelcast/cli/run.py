"""`kernelcast run`."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Option

import kernelcast
from kernelcast.cli import options, related
from kernelcast.cli.capture_words import CaptureWords, Command, telling_of_partial_files
from kernelcast.cli.launch_words import CardWords, grouped
from kernelcast.cli.output import check_output
from kernelcast.cli.report_words import ReportWords


@grouped
def run(
    command: Command,
    gpus: options.GpuNames,
    chosen: CaptureWords,
    setting: CardWords,
    reports: ReportWords,
    prices: options.Prices = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="LAUNCHES.toml", help="Keep the launch file."),
    ] = None,
    cache: options.Cache = None,
    exact: options.Exact = False,
    as_json: options.Json = False,
) -> None:
    """Run an unedited CUDA program or Python script with no GPU, and forecast its work."""
    from kernelcast.capture.forecasts import output_for
    from kernelcast.forecaster.prediction import CardChoice

    if output:
        check_output(output, map(Path, (*gpus, *command)))
    cards = [CardChoice(**vars(setting)).of(each) for each in gpus]
    kept = [output, *(output_for(output, card) for card in cards)] if output else []
    reports.check([*map(Path, (*gpus, *command))], kept)
    hourly = options.assignments("--price", prices, example="l4=0.80")
    with telling_of_partial_files(as_json) if output else contextlib.nullcontext():
        if len(cards) > 1 or hourly:
            comparison = kernelcast.compare_runs(
                command, cards, output, prices=hourly, cache=cache, exact=exact, **chosen.keywords
            )
            reports.write_comparison(comparison)
            related.show_comparison(as_json, comparison, None)
        else:
            [card] = cards
            forecast = kernelcast.run(
                command, card, output, cache=cache, exact=exact, **chosen.keywords
            )
            reports.write_forecast(forecast, card)
            related.show_forecast(as_json, forecast, card, None)

"""`kernelcast predict`."""

from dataclasses import asdict
from pathlib import Path

import kernelcast
from kernelcast.cli import options, related
from kernelcast.cli.incomplete import complete_workload
from kernelcast.cli.launch_words import CardWords, LaunchWords, grouped
from kernelcast.cli.progress import progress
from kernelcast.cli.report_words import ReportWords
from kernelcast.errors import KernelcastError


@grouped
def predict(
    file: options.File,
    gpus: options.GpuNames,
    launch: LaunchWords,
    setting: CardWords,
    reports: ReportWords,
    model: options.Model = "sim",
    prices: options.Prices = None,
    sweeps: related.SweepTexts = None,
    objective: related.Objective = None,
    max_slowdown: related.MaxSlowdown = None,
    plot: related.Plot = None,
    anchor_text: related.AnchorText = None,
    as_json: options.Json = False,
) -> None:
    """Forecast a launch's time, power and energy, and what limits it, on one card or several.

    Any number may be an expression of --set names, -D names and sms, as in --grid 'cdiv(N,256)'.
    """
    related.check_plot(plot, bool(sweeps), (file, *map(Path, gpus)))
    workload = complete_workload(launch, file, gpus[0])
    anchor = related.chosen_anchor(anchor_text)
    if reports.wanted and sweeps:
        raise KernelcastError(f"{reports.wanted} shows one size and setting; leave out --sweep")
    if reports.wanted and not workload.stored:
        raise KernelcastError(
            f"{reports.wanted} is for a launch file, as 'run -o' writes; for one kernel's report, "
            "use 'advise --html'"
        )
    reports.check([file, *map(Path, (*gpus, (anchor_text or "").rpartition("=")[0]))])
    words = [*vars(setting).values(), launch.grid, launch.block, *(launch.args or ())]
    axes = {}
    if sweeps:
        from kernelcast.forecaster.sweeps import parse_setting_sweeps, parse_sweep

        axes = parse_setting_sweeps(sweeps, filter(None, words))
    if sweeps and prices:
        raise KernelcastError("--price compares cards at one size; leave out --sweep")
    if not axes and (objective or max_slowdown is not None):
        raise KernelcastError(
            "--objective and --max-slowdown choose among settings; add --sweep core_mhz"
        )
    if axes:
        if len(gpus) > 1 or anchor:
            raise KernelcastError("a sweep over settings takes one --gpu and no --anchor")
        card = setting.card(gpus[0], workload)
        with progress("Forecasting") as report:
            points = kernelcast.sweep_settings(
                workload,
                card,
                axes=axes,
                objective=objective or ("energy" if card.power else "time"),
                max_slowdown=None if max_slowdown is None else max_slowdown / 100,
                progress=report,
                model=model,
            )
        related.show_settings(as_json, points, plot)
    elif sweeps:
        name, values = parse_sweep(sweeps[-1])
        with progress("Forecasting") as report:
            swept = kernelcast.sweep(
                workload,
                gpus,
                name=name,
                values=values,
                anchor=anchor,
                progress=report,
                **asdict(setting),
                model=model,
            )
        related.show_sweep(as_json, swept, plot)
    elif len(gpus) > 1 or prices:
        hourly = options.assignments("--price", prices, example="l4=0.80")
        comparison = kernelcast.compare(
            workload, gpus, prices=hourly, **asdict(setting), model=model
        )
        reports.write_comparison(comparison)
        related.show_comparison(as_json, comparison, anchor)
    else:
        card = setting.card(gpus[0], workload)
        forecast = kernelcast.predict(workload, card, model=model)
        reports.write_forecast(forecast, card)
        related.show_forecast(as_json, forecast, card, anchor)

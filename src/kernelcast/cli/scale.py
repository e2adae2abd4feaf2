"""`kernelcast scale train`, `predict`, `evaluate` and `explain`."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from kernelcast.cli import options
from kernelcast.cli.output import check_output, show
from kernelcast.cli.progress import progress
from kernelcast.cli.scale_collect import collect, simulate
from kernelcast.errors import KernelcastError
from kernelcast.support.files import write_whole
from kernelcast.support.images import image_format

scale = Typer(help="Learn how kernels scale with clocks and compute units.")

_Table = Annotated[
    Path,
    Argument(metavar="TABLE", help="A CSV of kernels measured at several settings, with counters."),
]
_Method = Annotated[
    Literal["best", "clusters"], Option(help="clusters is Wu et al.'s method; best errs less.")
]
_Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw it: .png, .svg or .pdf.")]
_TIME = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(s|ms|us|ns)\s*")
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@scale.command()
def train(
    table: _Table,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file.")],
    method: _Method = "best",
    as_json: options.Json = False,
) -> None:
    """Learn from a table how a card's kernels scale."""
    from kernelcast.scaling import ScalingModel, read_scaling_table
    from kernelcast.scaling.view.evaluation import training_document, training_text

    check_output(output, (table,))
    runs = read_scaling_table(table)
    model = ScalingModel(method).fit(runs)
    model.save(output)
    show(as_json, training_document(runs, model, output), training_text(runs, model, output))


@scale.command()
def predict(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A file that `scale train` saved, or a100.")
    ],
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="Table rows, a profiler's exports, or a dcgmi dmon log."),
    ],
    kernel: Annotated[
        str | None, Option(metavar="NAME", help="Only the kernels whose names hold this.")
    ] = None,
    to: Annotated[
        list[str] | None,
        Option(metavar="AXIS=VALUE,...", help="A setting to show, as in core_mhz=900. Repeatable."),
    ] = None,
    max_slowdown: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Recommend nothing slower than the base run by more."),
    ] = None,
    max_power: Annotated[
        float | None, Option(metavar="WATTS", help="Recommend nothing that draws more.")
    ] = None,
    core_mhz: Annotated[
        float | None, Option(metavar="MHZ", help="The base run's core clock.")
    ] = None,
    mem_mhz: Annotated[
        float | None, Option(metavar="MHZ", help="The base run's memory clock.")
    ] = None,
    sms: Annotated[int | None, Option(metavar="N", help="The base run's compute units.")] = None,
    time: Annotated[
        str | None, Option("--time", metavar="TIME", help="The base run's time, as in 4.1s or 2ms.")
    ] = None,
    power: Annotated[float | None, Option(metavar="WATTS", help="The base run's power.")] = None,
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Let typical values stand in for missing counters.")
    ] = False,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="An export's decimal mark, where its numbers leave that open."),
    ] = None,
    plot: _Plot = None,
    as_json: options.Json = False,
) -> None:
    """Forecast other settings from one run, and recommend one."""
    from kernelcast.scaling import load_model, read_runs, scale_runs
    from kernelcast.scaling.scaled_runs import parse_setting
    from kernelcast.scaling.view.forecast import scaled_document, scaled_text

    _check_plot(plot, [*runs, Path(model)])
    if max_slowdown is not None and not 0 <= max_slowdown < math.inf:
        raise KernelcastError("--max-slowdown is a percentage of 0 or more, as in 10")
    if max_power is not None and not 0 < max_power < math.inf:
        raise KernelcastError("--max-power is in watts and above 0, as in 250")
    targets = [parse_setting(text) for text in to] if to else None
    given = {"core_mhz": core_mhz, "mem_mhz": mem_mhz, "sms": sms}
    bases = read_runs(
        runs,
        kernel=kernel,
        setting={axis: value for axis, value in given.items() if value is not None},
        time_s=None if time is None else _seconds(time),
        power_w=power,
        decimal=decimal,
    )
    slowdown = None if max_slowdown is None else max_slowdown / 100
    scaled = scale_runs(load_model(model), bases, targets, slowdown, max_power, allow_missing)
    if plot:
        from kernelcast.scaling.view.plots import surfaces_plot

        write_whole(plot, surfaces_plot(scaled, image_format(plot)))
    show(as_json, scaled_document(scaled), scaled_text(scaled))


@scale.command()
def evaluate(table: _Table, method: _Method = "best", as_json: options.Json = False) -> None:
    """Score a method, leaving out one application at a time."""
    from kernelcast.scaling import evaluate, read_scaling_table
    from kernelcast.scaling.view.evaluation import scores_document, scores_text

    runs = read_scaling_table(table)
    with progress("Holding out applications") as report:
        scores = evaluate(runs, method, progress=report)
    show(as_json, scores_document(runs, scores), scores_text(runs, scores))


@scale.command()
def explain(
    table: _Table,
    other: Annotated[
        Path | None, Argument(metavar="[OTHER_TABLE]", help="Another card's table, to compare.")
    ] = None,
    plot: _Plot = None,
    as_json: options.Json = False,
) -> None:
    """Show what drives throughput and power, and compare cards."""
    from kernelcast.scaling import explain, read_scaling_table
    from kernelcast.scaling.view.explanation import explanation_document, explanation_text

    _check_plot(plot, filter(None, (table, other)))
    explanation = explain(read_scaling_table(table), read_scaling_table(other) if other else None)
    if plot:
        from kernelcast.scaling.view.plots import explanation_plot

        write_whole(plot, explanation_plot(explanation, image_format(plot)))
    show(as_json, explanation_document(explanation), explanation_text(explanation))


scale.command()(collect)
scale.command()(simulate)


def _check_plot(plot: Path | None, inputs: Iterable[Path]) -> None:
    if plot:
        image_format(plot)
        check_output(plot, inputs)


def _seconds(text: str) -> float:
    if not (found := _TIME.fullmatch(text)):
        raise KernelcastError(f"--time '{text}' needs a unit of s, ms, us or ns, as in 4.1s")
    return float(found[1]) * _SECONDS[found[2]]

"""The files that `run` and `predict` can write about a workload."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import kernelcast
from kernelcast.cli.output import check_output, write
from kernelcast.errors import KernelcastError
from kernelcast.support.files import write_whole
from kernelcast.support.terminal import paragraph, printable

if TYPE_CHECKING:
    from kernelcast import Comparison, Forecast, Gpu


@dataclass(frozen=True)
class ReportWords:
    timeline: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write a workload's timeline, for Perfetto."),
    ] = None
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a workload's report as one web page.")
    ] = None

    @property
    def wanted(self) -> str | None:
        """The first of the options that is given."""
        return "--timeline" if self.timeline else "--html" if self.html else None

    def check(self, inputs: Sequence[Path], other_outputs: Sequence[Path] = ()) -> None:
        taken = set(map(os.path.realpath, other_outputs))
        for path in filter(None, (self.timeline, self.html)):
            check_output(path, inputs)
            if os.path.realpath(path) in taken:
                raise KernelcastError(f"{path} is named for two outputs; give each its own file")
            taken.add(os.path.realpath(path))

    def write_forecast(self, forecast: "Forecast", gpu: "Gpu") -> None:
        if self.wanted:
            self.write_comparison(kernelcast.Comparison((kernelcast.ComparedCard(gpu, forecast),)))

    def write_comparison(self, comparison: "Comparison") -> None:
        if self.timeline:
            from kernelcast.forecaster.view.trace_events import trace_events

            trace = trace_events(comparison)
            write_whole(self.timeline, trace.text.encode())
            for note in trace.cuts:
                write(printable("\n".join(paragraph(note, "note: "))), sys.stderr)
        if self.html:
            from kernelcast.forecaster.view.report import workload_html

            write_whole(self.html, workload_html(comparison).encode())

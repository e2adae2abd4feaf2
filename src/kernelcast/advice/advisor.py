"""From a file and a launch as the user gives them, to ranked findings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from kernelcast.advice.judgement import LEAST_SAVING, Judgement, judge
from kernelcast.advice.records import Assessment, Finding
from kernelcast.advice.scores import bottleneck_scores
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.forecaster import Forecaster, Part
from kernelcast.forecaster.prediction import CardChoice
from kernelcast.gpus import Gpu
from kernelcast.sass.costs import timing_of
from kernelcast.workload.inputs import Input, LaunchKeywords, read_workload
from kernelcast.workload.notation import GivenArgument, Shape

_KEYS = {
    "time": ("saves_s", "time_s"),
    "energy": ("saves_j", "energy_j"),
    "power": ("saves_w", "power_w"),
}


class Advice(Assessment):
    def _repr_html_(self) -> str:
        """The whole report, in a frame that keeps its styles and script from the notebook's."""
        from kernelcast.advice.report import report_html
        from kernelcast.support.templates import render

        return render("advice/report/templates/frame.html", page=report_html(self))


def advise(
    file: Input,
    gpu: str | Path | Gpu,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    objective: Literal["time", "energy", "power"] = "time",
    core_mhz: float | str | None = None,
    mem_mhz: float | str | None = None,
    sms: int | str | None = None,
    power_limit_w: float | str | None = None,
    **options: Unpack[LaunchKeywords],
) -> Advice:
    """What to change in a launch, given as to `predict`, and what each change would save.

    A saving is the difference to a second simulation without the cause. Findings that save under
    2% of the objective are left out.
    """
    if objective not in _KEYS:
        raise KernelcastError(f"the objective is time, energy or power, not '{objective}'")
    workload = read_workload(file, grid, block, args, **options)
    card = CardChoice(core_mhz, mem_mhz, sms, power_limit_w).of(gpu, workload)
    timing_of(card)
    if objective != "time" and card.power is None:
        raise KernelcastError(f"{card.name} has no power figures, so the objective must be time")
    breakdown = Forecaster(workload).breakdown(card)
    first, *others = breakdown.parts
    main = judge(first.setting)
    forecast = breakdown.total or main.forecast
    findings = [_for_all_runs(each, first, forecast) for each in main.findings]
    for part in (each for each in others if each.share >= LEAST_SAVING):
        findings += (_for_all_runs(each, part, forecast) for each in judge(part.setting).findings)
    saving, total = _KEYS[objective]
    findings = [
        f for f in findings if getattr(f, saving) >= LEAST_SAVING * getattr(forecast, total)
    ]
    findings.sort(key=lambda finding: -getattr(finding, saving))
    subject = main.subject
    assert subject.estimate.stalls is not None
    return Advice(
        forecast,
        card,
        objective,
        bottleneck_scores(subject),
        tuple(findings),
        tuple(_notes(main, findings, objective)),
        subject.setting,
        subject.estimate.stalls,
    )


def _for_all_runs(finding: Finding, part: Part, total: Forecast) -> Finding:
    """An entry of a launch file is judged once, and its savings count for each of its runs."""
    if part.name is None:
        return finding
    saves_s, saves_j = part.runs * finding.saves_s, finding.saves_j and part.runs * finding.saves_j
    saves_w = None
    if saves_j is not None and total.energy_j and total.power_w:
        saves_w = total.power_w - (total.energy_j - saves_j) / (total.time_s - saves_s)
    return replace(finding, saves_s=saves_s, saves_j=saves_j, saves_w=saves_w, launch=part.name)


def _notes(main: Judgement, findings: Sequence[Finding], objective: str) -> Iterator[str]:
    setting = main.subject.setting
    launch, gpu = setting.trace.launch, setting.gpu
    if any(finding.line is None for finding in findings):
        yield (
            "The kernel has no line information, so findings give SASS addresses. Build it with "
            "-lineinfo, or give kernelcast the source."
        )
    if launch.blocks * launch.warps_per_block < 4 * gpu.sms:
        yield (
            f"The launch has fewer warps than the card's {4 * gpu.sms} schedulers. Only more "
            "parallel work can fill it: split a loop across threads, or batch launches."
        )
    if main.forecast.limiter == "launch" and gpu.launch_s > 0.5 * main.forecast.time_s:
        yield "Most of the time is the launch itself: fuse it with its neighbours, or use a graph."
    if main.untried:
        yield f"Not tried, as they promised less than the others: {', '.join(main.untried)}."
    if objective == "power":
        yield "A faster kernel usually draws more. To lower power, try predict --sweep core_mhz."

"""From a file and a launch as the user gives them, to ranked findings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from kernelcast.advice.judgement import LEAST_SAVING, Judgement, judge
from kernelcast.advice.records import SAVED, Assessment, Finding
from kernelcast.advice.scores import bottleneck_scores
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast, SequenceForecast
from kernelcast.forecaster.forecaster import Forecaster, Part
from kernelcast.forecaster.prediction import CardChoice
from kernelcast.gpus import Gpu
from kernelcast.sass.costs import timing_of
from kernelcast.workload.inputs import Input, LaunchKeywords, read_workload
from kernelcast.workload.notation import GivenArgument, Shape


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
    patch: bool = False,
    core_mhz: float | str | None = None,
    mem_mhz: float | str | None = None,
    sms: int | str | None = None,
    power_limit_w: float | str | None = None,
    **options: Unpack[LaunchKeywords],
) -> Advice:
    """What to change in a launch, given as to `predict`, and what each change would save.

    A saving is the difference to a second simulation without the cause. Findings that save under
    2% of the objective are left out. With `patch`, mechanical changes to the costliest kernel are
    compiled, checked and forecast; no file is edited.
    """
    if objective not in SAVED:
        raise KernelcastError(f"the objective is time, energy or power, not '{objective}'")
    workload = read_workload(file, grid, block, args, **options)
    card = CardChoice(core_mhz, mem_mhz, sms, power_limit_w).of(gpu, workload)
    timing_of(card)
    if objective != "time" and card.power is None:
        raise KernelcastError(f"{card.name} has no power figures, so the objective must be time")
    forecaster = Forecaster(workload)
    breakdown = forecaster.breakdown(card, needs_kernels=patch)
    forecast, parts, findings, notes = breakdown.total, breakdown.parts, [], []
    if isinstance(whole := forecast, SequenceForecast):
        from kernelcast.advice.workloads import workload_findings

        findings += workload_findings(forecaster, card, whole)
        if whole.step and whole.script_step:
            forecast, parts = whole.script_step, _within(whole.script_step, whole, parts)
            notes.append(
                f"All of this is for one step, of which the script runs {whole.step.count:,}."
            )
    judged = [
        (part, judge(part.setting))
        for part in parts
        if part is parts[0] or part.share >= LEAST_SAVING
    ]
    forecast = forecast or judged[0][1].forecast
    for part, judgement in judged:
        findings += (_for_all_runs(each, part, forecast) for each in judgement.all_findings)
    saving, total = SAVED[objective]
    findings = [
        f for f in findings if (getattr(f, saving) or 0) >= LEAST_SAVING * getattr(forecast, total)
    ]
    findings.sort(key=lambda finding: -getattr(finding, saving))
    advice = Advice(forecast, card, objective, None, tuple(findings), tuple(notes), None, None)
    if not judged:
        return advice
    first, main = judged[0]
    if any(workload.kernels[part.index].compiled for part, _ in judged):
        notes.append(
            "The triton_ kernels are torch.compile's, and their lines are in files that it "
            'generates. Its mode="max-autotune" tries other sizes and options for them.'
        )
    scores, readings = bottleneck_scores(main.subject)
    advice = replace(
        advice,
        scores=scores,
        notes=(*notes, *_notes(main, first, findings, objective)),
        setting=main.subject.setting,
        stalls=main.subject.estimate.stalls,
        floor=main.floor,
        costliest_line=_for_all_runs(main.costliest_line, first, forecast),
        readings=readings,
    )
    if patch:
        from kernelcast.advice.patches import find_patch

        advice = replace(advice, patch=find_patch(workload, first, main))
    return advice


def _within(
    step: SequenceForecast, whole: SequenceForecast, parts: Iterable[Part]
) -> tuple[Part, ...]:
    """The parts that run in a step, with their shares of it."""
    found = []
    for part in parts:
        in_step, in_all = (
            sum(each.total_s for each in forecast.launches if each.name == part.name)
            for forecast in (step, whole)
        )
        if in_step:
            found.append(
                replace(part, share=in_step / step.time_s, runs=part.runs * in_step / in_all)
            )
    return tuple(sorted(found, key=lambda part: -part.share))


def _for_all_runs(finding: Finding, part: Part, total: Forecast) -> Finding:
    """An entry of a launch file is judged once, and its savings count for each of its runs."""
    if part.name is None:
        return finding
    saves_s, saves_j = part.runs * finding.saves_s, finding.saves_j and part.runs * finding.saves_j
    saves_w = None
    if saves_j is not None and total.energy_j and total.power_w:
        saves_w = total.power_w - (total.energy_j - saves_j) / (total.time_s - saves_s)
    return replace(finding, saves_s=saves_s, saves_j=saves_j, saves_w=saves_w, launch=part.name)


def _notes(
    main: Judgement, part: Part, findings: Sequence[Finding], objective: str
) -> Iterator[str]:
    setting = main.subject.setting
    launch, gpu = setting.trace.launch, setting.gpu
    if main.costliest_line.line is None:
        option = main.subject.say("-lineinfo", triton="line information", numba="lineinfo=True")
        yield (
            "The kernel has no line information, so findings give SASS addresses. Build it with "
            f"{option}, or give kernelcast the source."
        )
    if main.subject.source.is_a_librarys:
        yield (
            "The kernel is a library's, so most of its code is not yours to change. Its tuning "
            "policy, its types and its operators are."
        )
    if launch.blocks * launch.warps_per_block < 4 * gpu.sms:
        yield (
            f"The launch has fewer warps than the card's {4 * gpu.sms} schedulers. Only more "
            "parallel work can fill it: split a loop across threads, or batch launches."
        )
    if main.forecast.limiter == "launch" and gpu.launch_s > 0.5 * main.forecast.time_s:
        yield "Most of the time is the launch itself: fuse it with its neighbours, or use a graph."
    if (
        part.name
        and part.share < 0.5
        and not main.floor.is_near
        and all(x.launch != part.name for x in findings)
    ):
        yield (
            f"Nothing in {part.name} saves 2% of the whole. Name it with --kernel to judge "
            "it alone."
        )
    if main.untried:
        yield f"Not tried, as they promised less than the others: {', '.join(main.untried)}."
    if objective == "power":
        yield "A faster kernel usually draws more. To lower power, try predict --sweep core_mhz."

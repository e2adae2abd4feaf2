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
from kernelcast.forecaster.configs import rank_variants
from kernelcast.forecaster.prediction import BuildAndLaunch, chosen_card, resolve
from kernelcast.forecaster.sequence import traced_launch_file
from kernelcast.forecaster.stages import prepare
from kernelcast.gpus import Gpu
from kernelcast.sass.costs import timing_of
from kernelcast.workload.launches import Overrides
from kernelcast.workload.notation import GivenArgument, Shape
from kernelcast.workload.triton_launch import TritonRequest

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
    file: str | Path,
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
    **options: Unpack[BuildAndLaunch],
) -> Advice:
    """What to change in a launch, given as to `predict`, and what each change would save.

    A saving is the difference to a second simulation without the cause. Findings that save under
    2% of the objective are left out.
    """
    if objective not in _KEYS:
        raise KernelcastError(f"the objective is time, energy or power, not '{objective}'")
    if unknown := options.keys() - BuildAndLaunch.__annotations__.keys():
        raise TypeError(f"advise() got an unexpected keyword argument '{min(unknown)}'")
    names = options.get("defines") or {}, options.get("variables") or {}
    card = chosen_card(gpu, core_mhz, mem_mhz, sms, *names, power_limit_w)
    timing_of(card)
    if objective != "time" and card.power is None:
        raise KernelcastError(f"{card.name} has no power figures, so the objective must be time")
    given = resolve(file, card, grid, block, args, options)
    if isinstance(given, Overrides):
        forecast, main, findings = _of_launch_file(Path(file), card, given)
    elif isinstance(given, TritonRequest):
        ranking = rank_variants(given, card, "sim")
        chosen = ranking.ranked[0].variant
        assert chosen is not None
        main = judge(prepare(chosen.binary, chosen.launch, card))
        forecast, findings = ranking.best, list(main.findings)
    else:
        main = judge(prepare(given.binary, given.launch, card))
        forecast, findings = main.forecast, list(main.findings)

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


def _of_launch_file(
    path: Path, card: Gpu, overrides: Overrides
) -> tuple[Forecast, Judgement, list[Finding]]:
    """Each entry is judged in its costliest state of L2, and its savings count for all its runs."""
    total, settings = traced_launch_file(path, card, overrides)
    entries: dict[str, list[int]] = {}
    for number, launch in sorted(enumerate(total.launches), key=lambda pair: -pair[1].total_s):
        entries.setdefault(launch.name, []).append(number)
    judgements, findings = list[Judgement](), list[Finding]()
    for name, numbers in entries.items():
        spent_s = sum(total.launches[number].total_s for number in numbers)
        if judgements and spent_s < LEAST_SAVING * total.time_s:
            continue
        judgements.append(judge(settings[numbers[0]]))
        runs = spent_s / total.launches[numbers[0]].total_s * total.launches[numbers[0]].count
        for each in judgements[-1].findings:
            saves_s, saves_j = runs * each.saves_s, each.saves_j and runs * each.saves_j
            saves_w = None
            if saves_j is not None and total.energy_j and total.power_w:
                saves_w = total.power_w - (total.energy_j - saves_j) / (total.time_s - saves_s)
            findings.append(
                replace(each, saves_s=saves_s, saves_j=saves_j, saves_w=saves_w, launch=name)
            )
    return total, judgements[0], findings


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

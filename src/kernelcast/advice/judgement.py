"""Tries the suspects of one traced launch, and turns those that save enough into findings."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kernelcast.advice import costliest_line
from kernelcast.advice.findings import all_suspects
from kernelcast.advice.floor import floor_of, memory_cycles
from kernelcast.advice.records import Finding, Floor, savings
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.forecast import Forecast
from kernelcast.forecaster.power_limit import Paced, Timed, paced
from kernelcast.forecaster.stages import after_its_flush, powered_alone, timed
from kernelcast.gpus import Gpu
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.simulation import simulate

LEAST_SAVING = 0.02
_MOST_TRIALS = 6
"""Each costs a simulation. The most promising go first."""
_EXPLAINED = 0.6
"""A symptom does not rank above a cause that saves this share of what it does."""
_OTHER_LINE = 0.15
_SLIGHT, _FAR = 0.1, 2
"""A saving under this share does not explain a forecast of so many times the floor."""
_LINES_TRIED = _SECONDS_TRIED = 2


@dataclass(frozen=True)
class Judgement:
    subject: Subject
    """At the clock of the last simulation, which is near that of the forecast."""
    forecast: Forecast
    findings: tuple[Finding, ...]
    """Of the known patterns."""
    untried: tuple[str, ...]
    tried: Callable[[str, Suspect], Finding]

    @functools.cached_property
    def floor(self) -> Floor:
        return floor_of(self.subject, self.forecast.time_s)

    @functools.cached_property
    def costliest_line(self) -> Finding:
        """After a slight saving the next is tried, as a line may wait for what another uses up."""
        found = []
        for suspect in itertools.islice(costliest_line.suspects(self.subject), _LINES_TRIED):
            found.append(self.tried(costliest_line.KIND, suspect))
            if self.floor.is_near or found[-1].saves_s >= _SLIGHT * self.forecast.time_s:
                break
        return max(found, key=lambda finding: finding.saves_s)

    @property
    def all_findings(self) -> tuple[Finding, ...]:
        """With the costliest line, if the patterns leave the way to the floor unexplained."""
        best = max((each.saves_s for each in self.findings), default=0) / self.forecast.time_s
        unexplained = best < (_SLIGHT if self.floor.ratio > _FAR else LEAST_SAVING)
        if unexplained and not self.floor.is_near:
            return (*self.findings, self.costliest_line)
        return self.findings


def judge(setting: Setting) -> Judgement:
    placement = place(setting.trace)
    traffic = l2_traffic(setting, placement)
    runs: list[tuple[Subject, Timed]] = []

    def timed_at(gpu: Gpu) -> Timed:
        trial = Trial(replace(setting, gpu=gpu), placement, traffic)
        estimate = simulate(trial.setting, placement, traffic)
        result = timed(trial.setting, "sim", estimate)
        runs.append((Subject(trial, estimate, result.forecast), result))
        return result

    def interpolated(known: Timed) -> Forecast:
        return powered_alone(setting, after_its_flush(setting, traffic, Paced((known,))))

    forecast = powered_alone(
        setting, after_its_flush(setting, traffic, paced(setting.gpu, timed_at))
    )
    subject, base = runs[-1]
    before = interpolated(base)
    worthwhile = _worthwhile(subject)

    def finding_of(kind: str, suspect: Suspect) -> Finding:
        after = interpolated(_timed(subject, base, suspect.trial()))
        return _finding(subject, kind, suspect, forecast, before, after)

    tried = [(finding_of(*pair), pair[1].symptom) for pair in worthwhile[:_MOST_TRIALS]]
    best_s = max((finding.saves_s for finding, _ in tried), default=0.0)
    if (
        best_s < _SLIGHT * forecast.time_s
        and worthwhile
        and floor_of(subject, forecast.time_s).ratio > _FAR
    ):
        pairs = (finding_of(worthwhile[0][0], each) for each in _with_the_next(worthwhile[0][1]))
        both = max(pairs, key=lambda finding: finding.saves_s, default=None)
        if both and both.saves_s >= max(_SLIGHT * forecast.time_s, 2 * best_s):
            tried[0] = both, False
    cause_s = max((finding.saves_s for finding, symptom in tried if not symptom), default=0.0)
    findings = tuple(
        finding
        for finding, symptom in tried
        if not (symptom and _EXPLAINED * finding.saves_s <= cause_s < finding.saves_s)
    )
    untried = tuple(dict.fromkeys(kind for kind, _ in worthwhile[_MOST_TRIALS:]))
    return Judgement(subject, forecast, findings, untried, finding_of)


def _worthwhile(subject: Subject) -> list[tuple[str, Suspect]]:
    found = [pair for pair in all_suspects(subject) if pair[1].promise >= LEAST_SAVING]
    return sorted(found, key=lambda pair: -pair[1].promise / (1 + pair[1].symptom))


def _with_the_next(first: Suspect) -> Iterator[Suspect]:
    """Two limits that are equally tight hide each other. So the launch without the first is
    judged in its turn, and its likeliest suspects are each joined to that."""
    if (trial := first.trial()).time_scale is not None:
        return
    estimate = simulate(trial.setting, trial.placement, trial.traffic)
    then = Subject(trial, estimate, timed(trial.setting, "sim", estimate).forecast)
    for _, second in _worthwhile(then)[:_SECONDS_TRIED]:
        if second.trial().time_scale is None:
            where = then.code[then.worst(then.at_callers(second.blame))].where
            yield replace(
                first,
                evidence=f"{first.evidence}. Another limit, at {where}, is as tight, so the "
                f"saving is for both: {second.evidence[0].lower()}{second.evidence[1:]}",
                remedy=f"{first.remedy}. And at {where}: "
                f"{second.remedy[0].lower()}{second.remedy[1:]}",
                confidence="low" if "low" in (first.confidence, second.confidence) else "medium",
                trial=second.trial,
            )


def _timed(subject: Subject, base: Timed, trial: Trial) -> Timed:
    """Whatever the trial leaves out, the kernel's data must still be moved once."""
    estimate, own = simulate(trial.setting, trial.placement, trial.traffic), subject.setting
    read = estimate.movement.l2_read_bytes + trial.more_l2_bytes
    least = max(
        trial.least_cycles,
        memory_cycles(subject),
        read / (own.timing.l2_bytes_per_cycle * trial.setting.gpu.sms) * (trial.time_scale or 1),
    )
    cycles = max(estimate.cycles * (trial.time_scale or 1), least)
    if trial.time_scale is None:
        movement = replace(estimate.movement, l2_read_bytes=read)
        result = timed(
            trial.setting, "sim", replace(estimate, cycles=cycles, movement=movement, stalls=None)
        )
        return replace(result, gpu=base.gpu)
    result = timed(own, "sim", replace(subject.estimate, cycles=cycles, stalls=None))
    working = 1 - own.gpu.launch_s / result.forecast.time_s
    return replace(result, activity=replace(result.activity, busy_share=working))


def _finding(
    subject: Subject,
    kind: str,
    suspect: Suspect,
    whole: Forecast,
    before: Forecast,
    after: Forecast,
) -> Finding:
    blame = subject.at_callers(suspect.blame)
    worst = subject.code[subject.worst(blame)]
    file, line = worst.location or (None, None)
    places = (
        subject.code[own[0]].location
        for own in subject.by_line(blame)[1:]
        if blame[own].sum() >= _OTHER_LINE * blame.sum()
    )
    return Finding(
        kind=kind,
        file=file,
        line=line,
        address=worst.address,
        evidence=suspect.evidence,
        remedy=f"{suspect.remedy}.",
        confidence=suspect.confidence,
        **savings(whole, before, after),
        other_lines=tuple(sorted(each.line for each in places if each and each.file == file)),
    )

"""The time between a script's events, which is the forecast of the work that it gave in between."""

from collections.abc import Hashable
from dataclasses import replace

from kernelcast.capture.device.recording import RecordedOperator, Recording, Step
from kernelcast.capture.device.values import Recorded
from kernelcast.capture.scripts.requests import Mark, Script, request
from kernelcast.capture.scripts.trials import forecast_of
from kernelcast.forecaster.copies import copy_time_s
from kernelcast.launch_files import CopyEntry
from kernelcast.launch_files.order import GRAPH_END, GRAPH_START

_MOST_FORECASTS = 64


@request
def record_event(script: Script, number: int) -> None:
    own = script.device.recording
    script.events[number] = Mark(own, len(own.steps), own.left_out)


@request
def between_events(script: Script, first: int, second: int) -> float | None:
    """In seconds. None unless all the work was recorded, and has a forecast."""
    start, end = script.events.get(first), script.events.get(second)
    if not (start and end):  # they are in a graph that has not run
        return None
    if start.recording is not end.recording or start.left_out != end.left_out:
        return None
    steps = start.recording.steps[slice(*sorted((start.place, end.place)))]
    if (key := tuple(map(_whatever_the_buffers, steps))) not in script.intervals_s:
        if len(script.intervals_s) == _MOST_FORECASTS:
            return None
        script.intervals_s[key] = _time_s(script, start.recording, steps)
    time_s = script.intervals_s[key]
    return time_s and (time_s if start.place <= end.place else -time_s)


def _time_s(script: Script, whole: Recording, steps: list[Step]) -> float | None:
    gpu, copies = script.device.gpu, [each for each in steps if isinstance(each, CopyEntry)]
    if all(isinstance(each, str | CopyEntry) for each in steps):
        return gpu.launch_s + sum(copy_time_s(x, int(x.bytes), gpu, "stream") for x in copies)
    # A graph's end is marked only when other work follows it.
    marks = [each for each in steps if isinstance(each, str) and each in (GRAPH_START, GRAPH_END)]
    if marks[:1] == [GRAPH_END]:
        steps.remove(GRAPH_END)
    steps += [GRAPH_END] * (marks[-1:] == [GRAPH_START])
    part = Recording(whole.choices, whole.store, steps, kept=len(steps))
    forecast = forecast_of(part, gpu, "warm")
    return forecast.time_s if forecast else None


def _whatever_the_buffers(step: Step) -> Hashable:
    """Equal for the turns of a timing loop, which may each allocate anew."""
    if isinstance(step, RecordedOperator):
        entry = step.entry
        tensors = (replace(each, buffer="") for each in (*entry.reads, *entry.writes))
        return entry.library, entry.settings, *tensors
    if isinstance(step, Recorded):
        call, steering = step.call, (text for _, text in step.contents)
        return call.kernel, call.shape, *(each.raw for each in call.arguments), *steering
    return step

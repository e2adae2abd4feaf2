"""Three-objective guidance, after Bombieri, Busato and Fummi (DAC 2017).

A profile says how busy each component was, and the card's file what that costs in power. A fix
removes work from some components; the time, energy and power after it follow from what is left.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from kernelcast.gpus import Gpu
from kernelcast.power import Activity, Draw, draw_of
from kernelcast.profiles import ProfiledKernel
from kernelcast.profiles.analysis.causes import Cause, causes
from kernelcast.profiles.analysis.load import SATURATED, Busy, activity

Objective: TypeAlias = Literal["time", "energy", "power"]

_REACHABLE = 0.8
"""How busy more parallelism is taken to make the busiest component, at most."""


@dataclass(frozen=True, slots=True)
class Saving:
    """What a change to one component would save in one launch: an estimate, or None."""

    component: str
    saves_share: float | None
    """Of the time; known even where the time is not."""
    saves_s: float | None
    saves_j: float | None
    saves_w: float | None
    """Negative where the same work in less time draws more power."""


@dataclass(frozen=True, slots=True)
class ProfileFinding(Saving):
    kind: str
    text: str


_Ranked = TypeVar("_Ranked", bound=Saving)


def findings(
    kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None, objective: Objective
) -> tuple[ProfileFinding, ...]:
    """The faults that the profile shows, best first."""
    found = (
        ProfileFinding(c.component, *_savings(c, busy, kernel, gpu), c.kind, c.text)
        for c in causes(kernel, busy, gpu)
    )
    return _ranked(found, objective)


def halvings(
    kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None, objective: Objective
) -> tuple[Saving, ...]:
    """What halving the work of each component would save, best first."""
    busiest_first = sorted(busy, key=busy.__getitem__, reverse=True)
    halved = (_halved(name, busy) for name in busiest_first if busy[name])
    savings = (Saving(c.component, *_savings(c, busy, kernel, gpu)) for c in halved)
    return _ranked(savings, objective)


def drawn(kernel: ProfiledKernel, busy: Busy, gpu: Gpu | None) -> Draw | None:
    """The modelled power, where the card has power figures and the time and load are known."""
    return draw_of(activity(kernel, busy, gpu), gpu) if gpu and busy and kernel.time_s else None


def _halved(name: str, busy: Busy) -> Cause:
    if name != "shared" or not busy.get("l1"):
        return Cause("", name, "", {name: 0.5})
    l1_kept = 1 - min(1.0, busy["shared"] / busy["l1"]) / 2
    return Cause("", name, "", {name: 0.5, "l1": l1_kept}, same_energy=("l1",))


def _time_left(cause: Cause, busy: Busy) -> float | None:
    """The share of the time that remains.

    A saturated kernel shortens in step with its busiest component. One that mostly waits gains
    less, in proportion to how far that component is from saturation.
    """
    before = max(busy.values(), default=0.0)
    if cause.overlap:
        return max(1 / cause.overlap, before / _REACHABLE)
    if cause.component not in busy or not cause.kept:
        return None
    after = max(share * cause.kept.get(name, 1.0) for name, share in busy.items())
    return max(0.01, 1 - (before - after) / max(before, SATURATED))


def _savings(
    cause: Cause, busy: Busy, kernel: ProfiledKernel, gpu: Gpu | None
) -> tuple[float | None, float | None, float | None, float | None]:
    if (left := _time_left(cause, busy)) is None:
        return None, None, None, None
    saves_s = None if kernel.time_s is None else kernel.time_s * (1 - left)
    if gpu is None or gpu.power is None:
        return 1 - left, saves_s, None, None
    now = activity(kernel, busy, gpu)
    kept = {name: share for name, share in cause.kept.items() if name not in cause.same_energy}
    events = {name: count * kept.get(name, 1.0) for name, count in now.events.items()}
    before, after = draw_of(now, gpu), draw_of(Activity(now.time_s * left, events), gpu)
    assert before and after
    saves_j = before.energy_j - after.energy_j if kernel.time_s else None
    return 1 - left, saves_s, saves_j, before.power_w - after.power_w


def _ranked(savings: Iterable[_Ranked], objective: Objective) -> tuple[_Ranked, ...]:
    """By the objective, then by time, which also stands in where the objective is not known."""

    def worth(saving: Saving) -> list[tuple[bool, float]]:
        wanted = {"time": saving.saves_share, "energy": saving.saves_j, "power": saving.saves_w}
        order = wanted[objective], saving.saves_share, saving.saves_j
        return [(value is not None, value or 0.0) for value in order]

    return tuple(sorted(savings, key=worth, reverse=True))

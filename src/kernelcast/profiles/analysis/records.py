"""The `ProfileAnalysis` record: what a profile says of each launch, and of each kernel."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kernelcast.gpus import Gpu
from kernelcast.power import Draw
from kernelcast.profiles import Profile, ProfiledKernel
from kernelcast.profiles.analysis.guidance import Objective, ProfileFinding, Saving
from kernelcast.profiles.analysis.load import Busy
from kernelcast.profiles.analysis.other_card import Transfer


@dataclass(frozen=True, slots=True)
class AnalysedKernel:
    """One launch, or the mean launch of a summary row."""

    profiled: ProfiledKernel
    busy: Busy
    limiter: str | None
    """A component, `latency` where none is saturated, or None where too little was measured."""
    findings: tuple[ProfileFinding, ...]
    components: tuple[Saving, ...]
    """What halving the work of each would save."""
    modelled: Draw | None
    """The power model's figures, whether or not a log gave measured ones."""
    to: Transfer | None

    @property
    def power_w(self) -> float | None:
        """From the power log if there is one, and otherwise from the model."""
        if self.profiled.power_w is not None:
            return self.profiled.power_w
        return self.modelled.power_w if self.modelled else None

    @property
    def power_source(self) -> str | None:
        return self.profiled.power_source or ("model" if self.modelled else None)

    @property
    def energy_j(self) -> float | None:
        power_w, time_s = self.power_w, self.profiled.time_s
        return None if power_w is None or time_s is None else power_w * time_s


@dataclass(frozen=True)
class KernelGroup:
    """All the launches of one name. A total is None unless it is known for each of them."""

    name: str
    launches: int
    time_s: float | None
    energy_j: float | None
    roofline_s: float | None
    """This and `scaled_s` are on the other card."""
    scaled_s: float | None
    longest: AnalysedKernel
    """Of the launches that have counters, if any has."""


@dataclass(frozen=True)
class ProfileAnalysis:
    profile: Profile
    gpu: Gpu | None
    to: Gpu | None
    objective: Objective
    kernels: tuple[AnalysedKernel, ...]
    """In the order of the export."""
    groups: tuple[KernelGroup, ...]
    """Costliest first, by the objective."""
    missing: tuple[str, ...]
    """The fields of `Counts` and `Quality` that the analysis wants and no launch has."""
    collect_command: str | None
    notes: tuple[str, ...]


def grouped(kernels: Iterable[AnalysedKernel], objective: Objective) -> tuple[KernelGroup, ...]:
    by_name: dict[str, list[AnalysedKernel]] = {}
    for kernel in kernels:
        by_name.setdefault(kernel.profiled.name, []).append(kernel)

    def cost(group: KernelGroup) -> tuple[float, float]:
        costs = {"time": group.time_s, "energy": group.energy_j, "power": group.longest.power_w}
        return costs[objective] or 0.0, group.time_s or group.longest.profiled.time_s or 0.0

    return tuple(sorted(map(_group, by_name.values()), key=cost, reverse=True))


def _group(kernels: Sequence[AnalysedKernel]) -> KernelGroup:
    def total(figure: Callable[[AnalysedKernel], float | None]) -> float | None:
        result = 0.0
        for kernel in kernels:
            if (value := figure(kernel)) is None:
                return None
            result += value * kernel.profiled.calls
        return result

    return KernelGroup(
        name=kernels[0].profiled.name,
        launches=sum(kernel.profiled.calls for kernel in kernels),
        time_s=total(lambda k: k.profiled.time_s),
        energy_j=total(lambda k: k.energy_j),
        roofline_s=total(lambda k: k.to.roofline.time_s if k.to else None),
        scaled_s=total(lambda k: k.to.scaled.time_s if k.to and k.to.scaled else None),
        longest=max(kernels, key=lambda k: (bool(k.busy), k.profiled.time_s or 0.0)),
    )

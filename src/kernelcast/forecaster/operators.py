"""A workload's operators that get a time, as steps of its sequence."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kernelcast.forecaster.power_limit import Paced, Timed, paced
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry, Mode, Operand
from kernelcast.operators.passes import Held, forecast_passes
from kernelcast.operators.plans import Plan, passes_of, plan_of
from kernelcast.operators.tensors import distinct, touched_bytes
from kernelcast.timing.memory.succession import Footprint, Shares, Span
from kernelcast.workload.launches import Launches

_SHARE_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class StandIn(LibraryEntry):
    """A launch that no code exists for, such as a fused one. Its tensors only follow L2."""

    plan: Plan
    host_s: float


@dataclass(frozen=True)
class OperatorStep:
    plan: Plan
    footprint: Footprint
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    """These are places in `footprint`."""

    def state(self, shares: Shares) -> Held:
        """Rounded."""
        rounded = (round(self._share(shares, x) * _SHARE_STEPS) for x in (self.reads, self.writes))
        return Held(*(each / _SHARE_STEPS for each in rounded))

    def resident_share(self, state: Held) -> float:
        read, written = self._bytes(self.reads), self._bytes(self.writes)
        return (state.reads * read + state.writes * written) / (read + written)

    def _bytes(self, places: Iterable[int]) -> int:
        return sum(self.footprint[n].stop - self.footprint[n].start for n in places)

    def _share(self, shares: Shares, places: tuple[int, ...]) -> float:
        """A launch that left overlapping tensors is counted for each of them."""
        held = sum(min(shares[n], 1) * self._bytes((n,)) for n in places)
        return held / max(self._bytes(places), 1)


def operator_steps(
    file: Launches, known: Mapping[int, OperatorStep] | None = None
) -> dict[int, OperatorStep]:
    """By their places in the workload's entries."""
    steps = {}
    for index in dict.fromkeys(file.order):
        if known and index in known:
            steps[index] = known[index]
        elif isinstance(entry := file.workload.entries[index], LibraryEntry) and entry.kind:
            with file.at(index):
                steps[index] = operator_step(entry)
    return steps


def operator_step(entry: LibraryEntry) -> OperatorStep:
    spans: dict[Span, int] = {}

    def places(operands: list[Operand]) -> tuple[int, ...]:
        own = (Span(x.buffer, x.span_bytes[0], x.span_bytes[0] + _held(x)) for x in operands)
        return tuple(spans.setdefault(each, len(spans)) for each in own)

    plan = entry.plan if isinstance(entry, StandIn) else plan_of(entry)
    read = [each for each in distinct(entry.reads) if each.name not in plan.sampled]
    written = [each for each in distinct(entry.writes) if each.name not in plan.sampled]
    reads, writes = places(read), places(written if read or written else list(entry.writes))
    return OperatorStep(plan, tuple(spans), reads, writes)


def _held(operand: Operand) -> int:
    """A tensor with gaps takes up only its own sectors of L2."""
    start, stop = operand.span_bytes
    return min(stop - start, touched_bytes(operand))


def paced_operator(plan: Plan, gpu: Gpu, held: Held, mode: Mode) -> Paced:
    def timed_at(card: Gpu) -> Timed:
        passes = passes_of(plan, card, held)
        return Timed(*forecast_passes(plan.name, passes, card, held, mode), card)

    return paced(gpu, timed_at)

"""A workload's operators that get a time, as steps of its sequence."""

from collections.abc import Iterable
from dataclasses import dataclass

from kernelcast.forecaster.power_limit import Paced, Timed, paced
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.streaming import forecast_stream
from kernelcast.operators.streams import Stream, distinct, stream_of, touched_bytes
from kernelcast.timing.memory.succession import Footprint, Shares, Span
from kernelcast.workload.launches import Launches

HOST_NOTE = "PyTorch's operators are timed without what calling them costs the host"
_SHARE_STEPS = 8


@dataclass(frozen=True)
class OperatorStep:
    name: str
    stream: Stream
    footprint: Footprint
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    """These are places in `footprint`."""

    def state(self, shares: Shares) -> Shares:
        """The shares of its reads and of its writes that are in L2, rounded."""

        def of(places: Iterable[int]) -> float:
            sizes = {n: self.footprint[n].stop - self.footprint[n].start for n in places}
            share = sum(shares[n] * size for n, size in sizes.items()) / max(sum(sizes.values()), 1)
            return round(share * _SHARE_STEPS) / _SHARE_STEPS

        return of(self.reads), of(self.writes)

    def resident_share(self, state: Shares) -> float:
        sizes = self.stream.read_bytes, self.stream.write_bytes
        return (state[0] * sizes[0] + state[1] * sizes[1]) / sum(sizes)


def operator_steps(file: Launches) -> dict[int, OperatorStep]:
    """By their places in the workload's entries."""
    entries = ((index, file.workload.entries[index]) for index in dict.fromkeys(file.order))
    return {index: _step(x) for index, x in entries if isinstance(x, LibraryEntry) and x.kind}


def _step(entry: LibraryEntry) -> OperatorStep:
    spans: dict[Span, int] = {}

    def places(operands: list[Operand]) -> tuple[int, ...]:
        own = (Span(x.buffer, x.span_bytes[0], x.span_bytes[0] + _held(x)) for x in operands)
        return tuple(spans.setdefault(each, len(spans)) for each in own)

    reads, writes = places(distinct(entry.reads)), places(distinct(entry.writes))
    return OperatorStep(entry.name, stream_of(entry), tuple(spans), reads, writes)


def _held(operand: Operand) -> int:
    """A tensor with gaps takes up only its own sectors of L2."""
    start, stop = operand.span_bytes
    return min(stop - start, touched_bytes(operand))


def paced_operator(stream: Stream, gpu: Gpu, state: Shares = (0, 0)) -> Paced:
    return paced(gpu, lambda card: Timed(*forecast_stream(stream, card, *state), card))

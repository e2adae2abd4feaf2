"""When each piece of a workload runs, as the host hands them to the card one after another."""

from array import array
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from kernelcast.forecast import Timeline
from kernelcast.gpus import Gpu
from kernelcast.launch_files.order import GRAPH_END, GRAPH_START, WAIT
from kernelcast.operators.passes import libraries_of
from kernelcast.timing.memory.succession import gap_s

_QUEUE_DEPTH = 1024
"""The host gets no more launches ahead of the card."""


class Piece(NamedTuple):
    """A launch, a copy, or a call that has no forecast."""

    name: str
    card_s: float
    host_s: float
    launch: int | None = None
    """Its place among the forecast's launches."""
    is_kernel: bool = False


class Schedule(NamedTuple):
    gaps_s: float
    host_wait_s: float
    timeline: Timeline


def schedule(
    gpu: Gpu,
    turns: Sequence[Piece | str],
    in_graph: bool,
    head_start_s: float = 0,
    in_a_loop: bool = False,
) -> Schedule:
    """`turns` holds the marks of an order too. With `in_a_loop`, they follow a run of themselves.

    Otherwise the card starts from rest, unless the host has a head start. A kernel that opens the
    workload is then launched already, as it is when it is forecast alone.
    """
    clock = _Clock(gpu, in_graph, any(not isinstance(x, str) and x.host_s for x in turns))
    first = next(each for each in turns if not isinstance(each, str))
    if first.is_kernel:
        clock.host = -first.host_s - clock.wake_s - clock.graph_s * (turns[0] == GRAPH_START)
        clock.event_s = 0
    clock.host += clock.wake_s - head_start_s
    if in_a_loop:
        clock.run(turns)
    return clock.run(turns, closes=not in_a_loop)


class _Clock:
    def __init__(self, gpu: Gpu, in_graph: bool, has_host: bool) -> None:
        figures, has_host = libraries_of(gpu), has_host and not in_graph
        self.wake_s, self.graph_s = figures.host_wake_s * has_host, figures.host_graph_s * has_host
        self.event_s = figures.host_event_s * has_host
        self._gaps = gap_s(gpu, "stream"), gap_s(gpu, "graph")
        self._in_graph, self._queue = in_graph, deque[float](maxlen=_QUEUE_DEPTH)
        self.host = self._card = 0.0

    def run(self, turns: Sequence[Piece | str], closes: bool = False) -> Schedule:
        host, card, queue, in_graph = self.host, self._card, self._queue, self._in_graph
        origin, gaps_s, waited_s, has_launched = card, 0.0, 0.0, False
        pieces, starts, calls = [], array("d"), array("d")
        for each in turns:
            if isinstance(each, str):
                if each == WAIT and self.wake_s:
                    host = max(host, card) + self.wake_s
                host += self.graph_s * (each == GRAPH_START)
                in_graph = each == GRAPH_START or (in_graph and each != GRAPH_END)
                continue
            if len(queue) == _QUEUE_DEPTH and not in_graph:
                host = max(host, queue[0])
            calls.append(host - origin)
            host += 0 if in_graph else each.host_s
            if each.launch is not None and (has_launched or origin):
                card += self._gaps[in_graph]
                gaps_s += self._gaps[in_graph] * has_launched
            has_launched |= each.launch is not None
            if host > card and each.card_s:
                waited_s, card = waited_s + host - card, host
            pieces.append(each._replace(host_s=0) if in_graph and each.host_s else each)
            starts.append(card - origin)
            queue.append(card := card + each.card_s)
        self.host, self._card, self._in_graph = host, card, in_graph
        names, card_s, host_s, launches, _ = zip(*pieces, strict=True)
        waited_s += max(host + self.event_s - card, 0) * closes
        return Schedule(gaps_s, waited_s, Timeline(names, launches, starts, card_s, calls, host_s))

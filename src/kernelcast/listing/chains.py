"""Register dependences in one pass through some code, and the longest chains of them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernelcast.sass.instruction import Instruction
from kernelcast.sass.opcodes import Space


@dataclass(frozen=True)
class Chain:
    instructions: tuple[int, ...]
    """Their indices in the kernel, each feeding the next."""
    cycles: float
    """The sum of their latencies."""


@dataclass(frozen=True)
class Graph:
    producers: Mapping[int, tuple[int, ...]]
    """For each instruction, those earlier in the pass whose results it reads.

    A barrier follows the shared-memory accesses before it, and those after it follow the barrier.
    """
    earliest_cycle: Mapping[int, float]
    """When each could start if only its producers held it back."""
    critical: Chain


@functools.lru_cache(maxsize=1 << 14)
def members(registers: int) -> tuple[int, ...]:
    """The numbers in a set of registers."""
    lowest = registers & -registers
    return (lowest.bit_length() - 1, *members(registers ^ lowest)) if registers else ()


def dependence_graph(
    code: Sequence[Instruction], body: Sequence[int], latency: Sequence[float]
) -> Graph:
    writer: dict[int, int] = {}
    producers: dict[int, tuple[int, ...]] = {}
    earliest: dict[int, float] = {}
    done: dict[int, float] = {}
    barrier: list[int] = []
    accesses: list[int] = []
    for index in body:
        op = code[index].op
        feeders = {writer[register] for register in members(op.reads) if register in writer}
        if op.opcode == "BAR":
            feeders.update(accesses or barrier)
            barrier, accesses = [index], []
        elif op.space in (Space.SHARED, Space.GENERIC):
            feeders.update(barrier)
            accesses.append(index)
        producers[index] = tuple(sorted(feeders))
        earliest[index] = max((done[producer] for producer in producers[index]), default=0.0)
        done[index] = earliest[index] + latency[index]
        writer.update(dict.fromkeys(members(op.writes), index))
    path = [max(body, key=done.__getitem__)]
    while feeding := producers[path[-1]]:
        path.append(max(feeding, key=done.__getitem__))
    return Graph(producers, earliest, Chain(tuple(reversed(path)), done[path[0]]))


def carried_chain(
    code: Sequence[Instruction], body: Sequence[int], latency: Sequence[float]
) -> Chain | None:
    """The longest chain from a register's value in one iteration to its value in the next."""
    inputs = written = 0
    for index in body:
        inputs |= code[index].op.reads & ~written
        written |= code[index].op.writes
    if not (carried := members(inputs & written)):
        return None
    # For each register, how long after each carried one it is ready.
    after = dict(zip(carried, np.where(np.eye(len(carried)), 0.0, -np.inf), strict=True))
    unrelated = np.full(len(carried), -np.inf)
    for index in body:
        op = code[index].op
        sources = (after[register] for register in members(op.reads) if register in after)
        ready = functools.reduce(np.maximum, sources, unrelated) + latency[index]
        after.update(dict.fromkeys(members(op.writes), ready))
    cycles, register = max((after[own][column], own) for column, own in enumerate(carried))
    return Chain(_path(code, body, latency, register), float(cycles)) if cycles > 0 else None


def _path(
    code: Sequence[Instruction], body: Sequence[int], latency: Sequence[float], register: int
) -> tuple[int, ...]:
    ends, previous = {register: (0.0, -1)}, {}
    for index in body:
        op = code[index].op
        sources = [ends[source] for source in members(op.reads) if source in ends]
        for destination in members(op.writes):
            if sources:
                start, previous[index] = max(sources)
                ends[destination] = start + latency[index], index
            else:
                ends.pop(destination, None)
    path = [ends[register][1]]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return tuple(reversed(path))

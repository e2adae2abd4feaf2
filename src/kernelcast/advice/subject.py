"""The launch under advice, and what a finding's detector returns."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernelcast.advice.array_names import array_name, regions_of
from kernelcast.advice.dataflow import Dataflow
from kernelcast.advice.maths_calls import Calls, maths_calls
from kernelcast.advice.records import Confidence
from kernelcast.advice.source_text import SourceText
from kernelcast.advice.trial import Trial
from kernelcast.forecast import Forecast, Limiter
from kernelcast.sass import opcodes
from kernelcast.sass.dependence import indirect_accesses
from kernelcast.sass.flow import Loop
from kernelcast.sass.instruction import Instruction, reads_memory
from kernelcast.sass.opcodes import Space
from kernelcast.sass.routines import Routine, routines
from kernelcast.sass.signatures import access_bytes
from kernelcast.support.arrays import Array
from kernelcast.timing.estimate import Estimate
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.state import Stall
from kernelcast.trace import Trace
from kernelcast.trace.totals import Totals


@dataclass(frozen=True)
class Subject:
    """A simulated launch. Its arrays are by instruction."""

    trial: Trial
    """The launch as it is. Detectors derive theirs from it."""
    estimate: Estimate
    forecast: Forecast

    @property
    def setting(self) -> Setting:
        return self.trial.setting

    @property
    def trace(self) -> Trace:
        return self.setting.trace

    @property
    def code(self) -> tuple[Instruction, ...]:
        return self.trace.kernel.code

    @property
    def totals(self) -> Totals:
        return self.trace.totals

    @property
    def warps(self) -> int:
        return self.trace.launch.blocks * self.trace.launch.warps_per_block

    @functools.cached_property
    def names(self) -> Array:
        return np.array([instruction.op.opcode for instruction in self.code])

    def running(self, *names: str) -> Array:
        """Which instructions have one of these opcodes, and are executed."""
        chosen: Array = np.isin(self.names, names) & (self.totals.executions > 0)
        return chosen

    def modified(self, *modifiers: str) -> Array:
        """Which instructions have one of these modifiers."""
        return np.array([not set(modifiers).isdisjoint(each.op.modifiers) for each in self.code])

    def accesses(self, space: Space) -> Array:
        """The user's executed loads and stores of a memory, without atomics and texture fetches."""
        plain = (opcodes.LOADS | opcodes.STORES) - opcodes.FETCHES
        totals = self.totals
        chosen: Array = self.running(*plain) & (totals.space == space) & (totals.threads > 0)
        return np.asarray(chosen & ~self.in_maths)

    @functools.cached_property
    def loads(self) -> Array:
        return self.running(*opcodes.LOADS)

    @functools.cached_property
    def reads(self) -> Array:
        """`loads`, and the TMA copies that load."""
        return np.array([reads_memory(each.op) for each in self.code])

    @functools.cached_property
    def lane_bytes(self) -> Array:
        ops = (instruction.op for instruction in self.code)
        return np.array([access_bytes(op.opcode, op.modifiers) if op.space else 0 for op in ops])

    @property
    def in_global(self) -> Array:
        return np.asarray((self.totals.space == Space.GLOBAL) & (self.totals.sectors > 0))

    @functools.cached_property
    def regions(self) -> Array:
        """The allocation that each global access reaches, or else 0."""
        return regions_of(self.trace)

    @functools.cached_property
    def gathers(self) -> Array:
        """Which accesses have an address that may come from memory."""
        return np.isin(np.arange(len(self.code)), list(indirect_accesses(self.trace.kernel)))

    @functools.cached_property
    def dataflow(self) -> Dataflow:
        return Dataflow(self.trace)

    @functools.cached_property
    def routines(self) -> list[Routine]:
        return routines(self.code, self.trace.kernel.flow)

    @functools.cached_property
    def maths(self) -> list[Calls]:
        return list(maths_calls(self.trace, self.dataflow, self.routines, self.source))

    @functools.cached_property
    def in_maths(self) -> Array:
        found = np.zeros(len(self.code), bool)
        for calls in self.maths:
            found |= calls.instructions
        return found

    @functools.cached_property
    def source(self) -> SourceText:
        return SourceText(self.trace.kernel)

    @property
    def may_alias(self) -> bool:
        """Whether some of its pointers may lack `__restrict__`. Without the source, read-only
        loads show that they have it."""
        if pointers := [each for each in self.source.parameters if "*" in each]:
            return not all("restrict" in each.lower() for each in pointers)
        return "__restrict" not in self.source.whole and not self.modified("CONSTANT").any()

    def say(self, cuda: str, *, triton: str, numba: str) -> str:
        """The words for the kernel's language. An empty remedy is one that it has no means for."""
        return {"cuda": cuda, "triton": triton, "numba": numba}[self.source.language]

    def array(self, index: int, before: str = " of ") -> str:
        """`before` and the name of the array that an access reaches, if that is known."""
        name = array_name(self.trace, self.source, index, int(self.regions[index]))
        return f"{before}{name}" if name else ""

    def loop_around(self, index: int) -> Loop | None:
        flow = self.trace.kernel.flow
        return flow.innermost(next(n for n, block in enumerate(flow.blocks) if index < block.stop))

    def within(self, *loops: Loop) -> Array:
        blocks, found = self.trace.kernel.flow.blocks, np.zeros(len(self.code), bool)
        for number in {number for loop in loops for number in loop.body}:
            found[blocks[number].start : blocks[number].stop] = True
        return found

    @functools.cached_property
    def stalls(self) -> Array:
        """By instruction and `Stall`: the share of all warp time."""
        assert self.estimate.stalls is not None
        shares: Array = self.estimate.stalls / self.estimate.stalls.sum()
        return shares

    def stalled(self, *reasons: Stall) -> Array:
        shares: Array = self.stalls[:, list(reasons)].sum(1)
        return shares

    def busy(self, *resources: Limiter) -> float:
        """The highest utilisation among these resources, or among all."""
        shares = self.forecast.utilisation
        return max(shares[name] for name in resources or shares)

    def time_share(self, sm_cycles: float) -> float:
        """Cycles that are summed over all SMs, as a share of the launch."""
        sms = min(self.setting.gpu.sms, self.trace.launch.blocks)
        return float(sm_cycles) / sms / self.forecast.cycles

    def worst(self, blame: Array) -> int:
        """The instruction with most blame, on the line with most."""
        own = self.by_line(blame)[0]
        return own[int(blame[own].argmax())]

    def by_line(self, blame: Array) -> list[list[int]]:
        """The blamed instructions of each source line, worst line first."""
        places: dict[object, list[int]] = {}
        for index in np.flatnonzero(blame > 0).tolist():
            places.setdefault(self.code[index].location or index, []).append(index)
        return sorted(places.values(), key=lambda own: -blame[own].sum())

    def at_callers(self, blame: Array) -> Array:
        """With that of the compiler's routines shared among their calls."""
        moved = blame.astype(float)
        for routine in reversed(self.routines):
            body, callers = list(routine.instructions), list(routine.callers)
            if (calls := self.totals.executions[callers]).any():
                moved[callers] += moved[body].sum() * calls / calls.sum()
                moved[body] = 0
        return moved


@dataclass(frozen=True)
class Suspect:
    """A possible cause of lost time. It is a finding if its trial saves enough."""

    blame: Array
    """By instruction, in any unit. It picks the lines."""
    evidence: str
    remedy: str
    confidence: Confidence
    promise: float
    """A generous guess at the share of time saved, which decides whether it is worth a trial."""
    trial: Callable[[], Trial]
    symptom: bool = False
    """Whether another flaw could be behind it, as one is behind most waiting."""

"""A traced launch placed on a card: what every model starts from."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernelcast.forecast import Occupancy
from kernelcast.gpus import Gpu, Timing, l1_bytes
from kernelcast.sass.costs import SCHEDULERS, Cost, cost_of, timing_of
from kernelcast.sass.instruction import is_recorded
from kernelcast.sass.opcodes import ATOMICS, Space, Unit
from kernelcast.support.arrays import Array
from kernelcast.timing.clusters import resident_clusters
from kernelcast.trace import Trace


@dataclass(frozen=True)
class Setting:
    trace: Trace
    gpu: Gpu
    occupancy: Occupancy
    resident: Mapping[tuple[int, int, int], float] | None = None
    """In a sequence, the share of each of `Traffic.extents` that L2 holds at the start."""
    is_new: bool = False
    """In a sequence, whether this is its only run since a flush."""

    @property
    def timing(self) -> Timing:
        return timing_of(self.gpu)

    @property
    def starts_cold(self) -> bool:
        """Whether every cache is empty, those of code, constants and addresses too."""
        return self.trace.launch.cache == "cold" and self.resident is None

    @property
    def runs_first(self) -> bool:
        """Whether no cache holds its code, its constants or the addresses of its pages."""
        return self.starts_cold or self.is_new

    @functools.cached_property
    def sms(self) -> int:
        """Those that get blocks. A cluster lies within one GPC, so some may be left over."""
        size, resident = self.trace.launch.blocks_per_cluster, self.occupancy.blocks_per_sm
        if size <= 2:
            return self.gpu.sms
        return resident_clusters(self.gpu, size, resident) * size // resident or self.gpu.sms

    @property
    def blocks_on_busiest_sm(self) -> int:
        return math.ceil(self.trace.launch.blocks / self.sms)

    @property
    def resident_blocks(self) -> int:
        return min(self.occupancy.blocks_per_sm, self.blocks_on_busiest_sm)

    @property
    def wave_blocks(self) -> int:
        return min(self.occupancy.blocks_per_sm * self.sms, self.trace.launch.blocks)

    @property
    def l1_bytes(self) -> int:
        shared = self.trace.kernel.binary.shared_bytes + self.trace.launch.shared_bytes
        return l1_bytes(self.gpu, shared, self.occupancy.blocks_per_sm)

    @property
    def wavefront_cycles(self) -> float:
        return 128 / (self.gpu.rates.shared_bytes or 128)

    @functools.cached_property
    def costs(self) -> list[Cost]:
        """By instruction."""
        known: dict[tuple[str, tuple[str, ...]], Cost] = {}
        for instruction in self.trace.kernel.code:
            if (op := instruction.op)[1:3] not in known:
                known[op.opcode, op.modifiers] = cost_of(op, self.gpu)
        return [known[i.op.opcode, i.op.modifiers] for i in self.trace.kernel.code]

    @functools.cached_property
    def units(self) -> Array:
        return np.array([cost.unit for cost in self.costs])

    @functools.cached_property
    def pipe_cycles(self) -> Array:
        """By instruction: the SM cycles for which an execution holds its unit, on average."""
        totals = self.trace.totals
        runs = np.maximum(totals.executions, 1e-9)
        plain = np.array([cost.issue_cycles for cost in self.costs]) / SCHEDULERS
        timing, ops = self.timing, [each.op for each in self.trace.kernel.code]
        passes, recorded = totals.wavefronts / runs, np.array(list(map(is_recorded, ops)))
        atomic = np.array([op.opcode in ATOMICS for op in ops]) & (totals.space == Space.SHARED)
        banks = np.where(atomic, timing.shared_atomic_wavefronts, 1) * passes
        # Of the lanes that swap one word, one tries and the others fail at once.
        swaps = np.array(["CAST" in op.modifiers for op in ops])
        banks = np.where(swaps, 2 * np.minimum(passes, 1), banks) * self.wavefront_cycles
        copies, sectors = np.array([op.opcode == "LDGSTS" for op in ops]), totals.sectors / runs
        spared = np.array(["BYPASS" in op.modifiers for op in ops]) * (
            1 - timing.wide_conflict_share
        )
        more = sectors * timing.copy_fill_wavefronts - spared * np.maximum(passes - sectors / 4, 0)
        banks += copies * more * self.wavefront_cycles
        wide = np.array([op.opcode in ("LDG", "LD") and "128" in op.modifiers for op in ops])
        conflicts = np.maximum(passes - 4, 0) * wide * (totals.space == Space.GLOBAL)
        banks -= conflicts * (1 - timing.wide_conflict_share) * self.wavefront_cycles
        active = np.where(recorded, np.minimum(passes, 1), 1)
        entering = np.maximum(banks, active * timing.lsu_issue_cycles)
        address = timing.uniform_constant_cycles, timing.constant_address_cycles
        kinds = (
            (self.units == Unit.LSU, entering + (1 - active) * timing.lsu_idle_cycles),
            (self.units == Unit.TENSOR, plain * np.maximum(passes, 1)),
            (
                recorded & (totals.space == Space.CONSTANT),
                passes * np.where(self.units == Unit.UNIFORM, *address),
            ),
        )
        cycles: Array = np.select([kind for kind, _ in kinds], [each for _, each in kinds], plain)
        return cycles

"""A traced launch with one cause removed: edits to its code, its accesses and its card."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelcast.emulator.access_costs import SPACE
from kernelcast.gpus import occupancy
from kernelcast.sass import Kernel
from kernelcast.sass.instruction import Instruction, is_recorded, parse_operation
from kernelcast.support.arrays import Array
from kernelcast.timing.memory.l2 import Traffic
from kernelcast.timing.memory.placement import Placement
from kernelcast.timing.setting import Setting
from kernelcast.trace import Trace
from kernelcast.trace.timeline import Timeline
from kernelcast.trace.totals import Totals, sum_up


@dataclass(frozen=True)
class Trial:
    setting: Setting
    placement: Placement
    traffic: Traffic
    time_scale: float | None = None
    """Where the simulated launch only stands for the real one: the real time over its time.
    The real launch then keeps its own counts."""
    least_cycles: float = 0.0
    """What work that the edits leave out would take."""
    more_l2_bytes: float = 0.0
    """Likewise, the reads of L2 that they leave out."""

    def with_setting(self, **parts: Any) -> "Trial":
        return replace(self, setting=replace(self.setting, **parts))

    def with_traffic(self, **parts: Any) -> "Trial":
        return replace(self, traffic=replace(self.traffic, **parts))

    def with_timing(self, **figures: Any) -> "Trial":
        timing = replace(self.setting.timing, **figures)
        return self.with_setting(gpu=replace(self.setting.gpu, timing=timing))

    def with_resources(
        self, registers: int | None = None, shared_bytes: int | None = None
    ) -> "Trial":
        """At the occupancy that follows. Unchanged if a block would no longer fit."""
        trace = self.setting.trace
        binary, launch = trace.kernel.binary, trace.launch
        if shared_bytes is None:
            shared_bytes = binary.shared_bytes + launch.shared_bytes
        binary = replace(binary, registers=registers or binary.registers, shared_bytes=shared_bytes)
        asked = launch.threads_per_block, binary.registers, shared_bytes, binary.barriers
        if not (resident := occupancy(self.setting.gpu, *asked)).blocks_per_sm:
            return self
        kernel = replace(trace.kernel, binary=binary)
        trace = replace(trace, kernel=kernel, launch=replace(launch, shared_bytes=0))
        return self.with_setting(trace=trace, occupancy=resident)

    def with_timeline(self, timeline: Timeline) -> "Trial":
        trace = self.setting.trace
        edited = _retotalled(trace, trace.kernel, timeline, np.arange(len(trace.kernel.code)))
        return self.with_setting(trace=edited)

    def without_steps(self, chosen: Array) -> "Trial":
        """No warp runs these steps of the timeline, or makes their accesses."""
        timeline = self.setting.trace.timeline
        numbers = timeline.access_pattern.copy()
        dropped = np.repeat(chosen, np.diff(timeline.step_access))
        used, which = np.unique(numbers[dropped], return_inverse=True)
        idle, numbers[dropped] = timeline.patterns[used], len(timeline.patterns) + which
        idle[..., SPACE + 1 :] = 0
        patterns, lanes = (
            np.concatenate([timeline.patterns, idle]),
            timeline.lanes * ~chosen[:, None],
        )
        return self.with_timeline(
            replace(timeline, lanes=lanes, patterns=patterns, access_pattern=numbers)
        )

    def with_patterns(self, chosen: Array, edit: Callable[[Array, Array], None]) -> "Trial":
        """`edit` changes, in place, copies of the patterns of the chosen instructions.

        It is also given an instruction that uses each.
        """
        timeline = self.setting.trace.timeline
        accesses = np.flatnonzero(chosen[timeline.access_instruction])
        used, first, which = np.unique(
            timeline.access_pattern[accesses], return_index=True, return_inverse=True
        )
        copies, numbers = timeline.patterns[used], timeline.access_pattern.copy()
        edit(copies, timeline.access_instruction[accesses[first]])
        numbers[accesses] = len(timeline.patterns) + which
        patterns = np.concatenate([timeline.patterns, copies])
        return self.with_timeline(replace(timeline, patterns=patterns, access_pattern=numbers))

    def with_code(self, changes: Mapping[int, Instruction | None]) -> "Trial":
        """With instructions replaced, or with None removed. Later ones are renumbered."""
        trace = self.setting.trace
        kernel, kept = _edited_kernel(trace.kernel, changes)
        timeline, number = trace.timeline, np.full(len(trace.kernel.code), -1, np.int32)
        number[kept] = np.arange(kept.size)
        recorded = number >= 0
        for index in changes:
            recorded[index] &= is_recorded(kernel.code[number[index]].op)
        stays = recorded[timeline.access_instruction]
        emptied = [
            number
            for number, block in enumerate(trace.kernel.flow.blocks)
            if number and all(changes.get(i, True) is None for i in range(block.start, block.stop))
        ]
        timeline = replace(
            timeline,
            lanes=timeline.lanes * ~np.isin(timeline.step_block, emptied)[:, None],
            step_access=np.r_[0, np.cumsum(stays)].astype(np.int32)[timeline.step_access],
            access_instruction=number[timeline.access_instruction[stays]],
            access_pattern=timeline.access_pattern[stays],
        )
        edited = self.with_traffic(
            first_sectors=self.traffic.first_sectors[kept],
            miss_share=self.traffic.miss_share[kept],
            fates=self.traffic.fates[stays],
        )
        edited = edited.with_setting(
            trace=_renumbered(_retotalled(trace, kernel, timeline, kept), number)
        )
        placement = replace(self.placement, column=self.placement.column[kept])
        return replace(edited, placement=placement)

    def without(self, chosen: Array) -> "Trial":
        return self.with_code(dict.fromkeys(np.flatnonzero(chosen).tolist()))


def respelled(instruction: Instruction, text: str) -> Instruction:
    """Another operation under the same control codes."""
    return instruction._replace(op=parse_operation(text))


def most_of(chosen: Array, keep_one_in: int) -> Array:
    most: Array = chosen & ((np.cumsum(chosen) - 1) % keep_one_in > 0)
    return most


def _edited_kernel(
    kernel: Kernel, changes: Mapping[int, Instruction | None]
) -> tuple[Kernel, Array]:
    """And the old number of each instruction. What a removed one waited for, the next does."""
    code: list[Instruction] = []
    kept, blocks = [], []
    for block in kernel.flow.blocks:
        start, waits = len(code), 0
        for index in range(block.start, block.stop):
            old = kernel.code[index]
            new = changes.get(index, old)
            if new is None and index == block.stop - 1 and (waits or len(code) == start):
                new = respelled(old, "NOP")
            if new is None:
                waits |= old.control.wait_mask
                continue
            if waits:
                control = new.control._replace(wait_mask=new.control.wait_mask | waits)
                new, waits = new._replace(control=control), 0
            code.append(new)
            kept.append(index)
        blocks.append(replace(block, start=start, stop=len(code)))
    flow = replace(kernel.flow, blocks=tuple(blocks))
    return Kernel(kernel.binary, tuple(code), flow), np.array(kept)


def _renumbered(trace: Trace, number: Array) -> Trace:
    def moved(indices: Iterable[int]) -> frozenset[int]:
        return frozenset(int(number[index]) for index in indices) - {-1}

    conflicts = {
        int(number[i]): seen for i, seen in trace.timeline.conflicts.items() if number[i] >= 0
    }
    return replace(
        trace,
        timeline=replace(trace.timeline, conflicts=conflicts),
        retried=moved(trace.retried),
        polls=moved(trace.polls),
        records=moved(trace.records),
    )


def _retotalled(old: Trace, kernel: Kernel, timeline: Timeline, kept: Array) -> Trace:
    """The totals may rest on more blocks than the timeline, so they change in proportion."""
    share = np.pad(old.sample.share, (0, timeline.blocks.size - old.sample.share.size))
    before = sum_up(old.kernel, [(old.timeline, share)])
    after = sum_up(kernel, [(timeline, share)])

    def scaled(name: str) -> Array:
        was, now, whole = (getattr(each, name) for each in (before, after, old.totals))
        factor = np.divide(whole, was, out=np.ones_like(was), where=was > 0)
        return np.asarray(now * factor[kept])

    counted = map(scaled, ("executions", "threads", "wavefronts", "sectors", "lines"))
    totals = Totals(*counted, space=after.space)  # type: ignore[misc]
    return replace(old, kernel=kernel, timeline=timeline, totals=totals)

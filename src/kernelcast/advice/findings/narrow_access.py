"""Global accesses that could move 16 bytes a thread."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelcast.advice.packed_lanes import packed
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.emulator.access_costs import FIRST_LINE, LANES, LINES, WAVEFRONTS
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.opcodes import ATOMICS, Space
from kernelcast.support.arrays import Array
from kernelcast.support.terminal import counted

_WIDEST_BYTES = 16
_MOSTLY = 0.9
_MOST_WORK = 24
"""With more instructions than this for each access, a kernel does not only stream."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    if groups := aligned(subject):
        yield _neighbours(subject, groups)
    yield from _streams(subject)


def aligned(subject: Subject) -> list[list[int]]:
    """Those of `mergeable` whose parts lie in the same sectors, as records of 12 bytes do not."""
    timeline = subject.trace.timeline
    made, first = np.unique(timeline.access_instruction, return_index=True)
    patterns = dict(zip(made.tolist(), timeline.access_pattern[first].tolist(), strict=True))

    def sectors(index: int) -> tuple[bytes, ...]:
        rows = (
            timeline.patterns[patterns[index]][:, [FIRST_LINE, LINES]] if index in patterns else ()
        )
        return tuple(
            np.sort(timeline.lines[start : start + count]).tobytes() for start, count in rows
        )

    return [group for group in mergeable(subject) if len(set(map(sectors, group))) == 1]


def mergeable(subject: Subject) -> list[list[int]]:
    """Accesses of one basic block that fill 8 or 16 aligned bytes from one address register."""
    chosen = subject.accesses(Space.GLOBAL) & subject.running("LDG", "STG", "LD", "ST")
    chosen &= subject.lane_bytes < _WIDEST_BYTES
    groups: dict[object, dict[int, int]] = {}
    for block in subject.trace.kernel.flow.blocks:
        if chosen[block.start : block.stop].sum() < 2:
            continue
        bases: dict[int, int] = {}  # where each address register was last written
        for index in range(block.start, block.stop):
            op = subject.code[index].op
            if chosen[index]:
                place = op.sources[0]
                piece, offset = divmod(int(place.value), _WIDEST_BYTES)
                base = place.register, place.uniform, bases.setdefault(place.register, index)
                kind = op.opcode, op.modifiers, op.guard, base, piece
                groups.setdefault(kind, {})[offset] = index
            if op.writes:
                bases = {r: since for r, since in bases.items() if r < 0 or not op.writes >> r & 1}
    return [
        sorted(group.values())
        for group in groups.values()
        if len(group) > 1
        and (size := len(group) * int(subject.lane_bytes[min(group.values())])) in (4, 8, 16)
        and max(group) - min(group) < size
        and _own_bytes(subject, min(group.values()), size)
    ]


def _own_bytes(subject: Subject, index: int, size: int) -> bool:
    """Whether the lanes do not overlap, as those of a stencil do, which rules out alignment."""
    sectors, executions = subject.totals.sectors[index], subject.totals.executions[index]
    return bool(
        sectors >= _MOSTLY * subject.totals.threads[index] * size / 32 or sectors <= 2 * executions
    )


def _neighbours(subject: Subject, groups: list[list[int]]) -> Suspect:
    totals, blame = subject.totals, np.zeros(len(subject.code))
    sizes = np.zeros_like(subject.lane_bytes)
    for group in groups:
        blame[group] = totals.sectors[group] + totals.executions[group]
        sizes[group] = len(group) * subject.lane_bytes[group]
    worst = subject.worst(blame)

    def widen(patterns: Array, owners: Array) -> None:
        least = np.maximum(sizes[owners, None] // 4, 1) * (patterns[..., LANES] > 0)
        patterns[..., WAVEFRONTS] = np.maximum(patterns[..., WAVEFRONTS], least)

    def trial() -> Trial:
        changes: dict[int, Instruction | None] = {}
        for group in groups:
            # A load is made where its first part was, and a store where its last was.
            stays = group[0] if subject.loads[group[0]] else group[-1]
            changes |= dict.fromkeys(group)
            changes[stays] = _widened(subject.code[stays], int(sizes[stays]))
        merged = subject.trial.with_patterns(sizes > 0, widen)
        fates = merged.traffic.fates.copy()
        owner = subject.trace.timeline.access_instruction
        for group in groups:
            own, first = np.isin(owner, group), merged.traffic.first_sectors[group]
            fates["missed"][own] = first @ merged.traffic.miss_share[group] / max(first.sum(), 1e-9)
            fates["fresh"][own] = min(first.sum() / max(subject.totals.sectors[group[0]], 1e-9), 1)
            fates["dram_cost"][own] = fates["dram_cost"][own].max(initial=1)
        return merged.with_traffic(fates=fates).with_code(changes)

    size, parts = sizes[worst], sizes[worst] // subject.lane_bytes[worst]
    return Suspect(
        blame,
        f"Each thread moves {size} neighbouring bytes{subject.array(worst)} in {parts} "
        "separate accesses",
        subject.say(
            f"Use one {size}-byte access, through a vector type such as float4 or uchar4 or a "
            f"struct with alignas({size}); the address must be a multiple of {size}",
            triton=f"Let Triton see that the offsets and the mask go in aligned runs of {parts}: "
            "pass sizes "
            "and strides that are multiples of 16, or use tl.multiple_of",
            numba=f"View the array as one of {size}-byte elements, and move one of those",
        ),
        "high",
        float(blame.sum() / (totals.sectors.sum() + totals.executions.sum())) * 2,
        trial,
        symptom=bool(totals.sectors[worst] <= 2 * totals.executions[worst]),
    )


def _widened(old: Instruction, size: int) -> Instruction:
    operands = old.op.text.partition(old.op.opcode)[2].partition(" ")[2]
    return respelled(old, f"{old.op.opcode}.E{f'.{8 * size}' * (size > 4)} {operands}")


def _streams(subject: Subject) -> Iterator[Suspect]:
    """A kernel that only streams could give each thread several neighbouring elements."""
    totals, chosen = subject.totals, subject.accesses(Space.GLOBAL)
    filled = totals.threads * subject.lane_bytes / 32
    dense = chosen & (np.abs(totals.sectors - filled) <= 0.3 * filled)
    others = subject.accesses(Space.SHARED) | subject.running(*ATOMICS, "BAR", "SHFL", "MEMBAR")
    if (
        not dense.any()
        or others.any()
        or totals.sectors[dense].sum() < _MOSTLY * totals.sectors.sum()
    ):
        return
    size = int(subject.lane_bytes[dense].max())
    widening = _WIDEST_BYTES // size
    launch, first = subject.trace.launch, subject.trial.traffic.first_sectors
    strides = (totals.executions[dense & ~subject.loads] > subject.warps).any()
    if (
        widening < 2
        or launch.blocks < (1 if strides else widening) * subject.setting.gpu.sms
        or totals.executions.sum() > _MOST_WORK * totals.executions[dense].sum()
        or first[dense].sum() < 0.5 * totals.sectors[dense].sum()
    ):
        return
    # Address arithmetic is shared between the elements. The rest is not.
    arithmetic = subject.busy("fp32", "fp64", "fp16", "sfu", "tensor")
    issuing = subject.busy("issue", "int") * (1 - _overhead_share(subject, dense))
    per_element = max(issuing, arithmetic)
    least = per_element * subject.forecast.cycles
    blame = totals.executions * dense * (1 + 0.01 * subject.loads)
    yield Suspect(
        blame,
        "Each thread moves only "
        f"{counted(size, 'byte')}{subject.array(subject.worst(blame))} at a time, so little "
        "is in flight",
        f"Give each thread {widening} neighbouring elements"
        + subject.say(
            ", moved as one 16-byte vector (float4, uint4)",
            triton=": a larger block or a lower num_warps, with sizes that are multiples of 16",
            numba=", and load them all before using any",
        ),
        "medium",
        1 - max(subject.busy("dram", "l2"), per_element),
        lambda: replace(
            packed(subject, dense, widening), time_scale=1 / widening, least_cycles=least
        ),
        symptom=size >= 4,
    )


def _overhead_share(subject: Subject, accesses: Array) -> float:
    """Of the instructions, those that do not depend on loaded data."""
    runs, own = subject.totals.executions, subject.dataflow.from_data & ~accesses
    return float(1 - runs[own].sum() / runs.sum())

"""Runs a few blocks of two builds on the emulator, and compares what they store."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernelcast.binding.arguments import REGION_BITS, bind
from kernelcast.emulator import clusters
from kernelcast.emulator.decoder import decode
from kernelcast.emulator.execution import OverBudgetError, check_computed, run_clusters, run_grid
from kernelcast.emulator.memory import Memory, Pages
from kernelcast.emulator.notes import Notes
from kernelcast.emulator.plan import Plan
from kernelcast.emulator.runs import SECOND
from kernelcast.errors import KernelcastError, TraceError
from kernelcast.launch import Launch
from kernelcast.sass import Kernel
from kernelcast.sass.instruction import Location
from kernelcast.support.arrays import Array
from kernelcast.support.terminal import counted
from kernelcast.toolchain.names import demangle
from kernelcast.trace.survey import spread_out

_MOST_CLUSTERS = 16
_ENOUGH_EFFORT, _MOST_EFFORT = SECOND // 4, 10 * SECOND
_TOLERANCES = {"f64": 2**-36, "f32": 2**-13, "f16": 2**-8, "bf16": 2**-6}
"""Relative. Other types must have the same bits."""


class DisagreementError(KernelcastError):
    pass


@dataclass(frozen=True)
class _Results:
    stored: dict[Hashable, tuple[str, str, Pages]]
    """Each with its name and its type."""
    clusters: tuple[int, ...]
    lines: frozenset[Location]


class Reference:
    """What the original stores: from the launch's own data and, where that holds floats, which may
    be as plain as zeros, also with stand-ins for those."""

    def __init__(self, kernel: Kernel, launch: Launch) -> None:
        self._launch, self._given = launch, _run(kernel, launch)
        self._scrambled: _Results | None = None
        if not self._given.stored:
            raise KernelcastError(
                "the blocks that were run store nothing, so no change can be checked"
            )
        allocations = bind(kernel.binary, launch).allocations
        if any(each.contents is not None and each.dtype in _TOLERANCES for each in allocations):
            try:
                self._scrambled = _run(kernel, launch, self._given.clusters, scrambled=True)
            except TraceError:  # the kernel relies on its own floats
                self._scrambled = None

    @property
    def lines(self) -> frozenset[Location]:
        """Those that were executed."""
        return self._given.lines

    @property
    def phrase(self) -> str:
        blocks = len(self._given.clusters) * self._launch.blocks_per_cluster
        return f"{blocks:,} of its {counted(self._launch.blocks, 'block')}"

    def error_of(self, kernel: Kernel, launch: Launch) -> float:
        """The largest relative difference. It raises one that is beyond rounding."""
        error = 0.0
        for expected, scrambled in ((self._given, False), (self._scrambled, True)):
            if expected is None:
                continue
            found = _run(kernel, launch, expected.clusters, scrambled).stored
            if found.keys() != expected.stored.keys():
                raise DisagreementError("it stores to other arrays")
            for key, (name, dtype, pages) in expected.stored.items():
                own = _difference(dtype, pages, found[key][2])
                if own > _TOLERANCES.get(dtype, 0):
                    by = f" by {own:.1e} of their size" * math.isfinite(own)
                    raise DisagreementError(f"the results in {name} differ{by}")
                error = max(error, own)
        return error


def _run(
    kernel: Kernel, launch: Launch, chosen: Sequence[int] = (), scrambled: bool = False
) -> _Results:
    """By default the first cluster, the last and some between, for as long as that is quick. Blocks
    that wait for each other all run."""
    arguments = bind(kernel.binary, launch)
    if scrambled:
        unknown = (
            replace(x, contents=None) if x.dtype in _TOLERANCES else x
            for x in arguments.allocations
        )
        arguments = replace(arguments, allocations=tuple(unknown))
    memory, total = Memory(kernel, launch, arguments, whole_grid=True), clusters.count(launch)
    code, done, effort = decode(Plan(kernel, everything=True, strict=True), memory), [], 0
    wanted = chosen or dict.fromkeys(
        [0, total - 1, *spread_out(_MOST_CLUSTERS - 2, total, 1).tolist()]
    )
    executed = np.zeros(code.blocks.size, bool)
    runs = run_clusters(code, memory, wanted, _MOST_EFFORT)
    if code.plan.waits_on_grid:
        runs, wanted = (
            run_grid(code, memory, Notes(), launch.blocks, budget=_MOST_EFFORT),
            range(total),
        )
    try:
        for machine, number in zip(runs, wanted, strict=False):
            check_computed(machine)
            executed |= machine.state.counts[: machine.core.rows].any((0, 2))
            done.append(number)
            effort += machine.core.effort
            if effort > _ENOUGH_EFFORT and not chosen and not code.plan.waits_on_grid:
                break
    except OverBudgetError:
        raise TraceError("it takes too long on the emulator; give a smaller launch") from None
    variables = {
        address >> REGION_BITS: demangle(name).name for name, address in arguments.symbols.items()
    }
    stored: dict[Hashable, tuple[str, str, Pages]] = {}
    for region, each in enumerate(arguments.allocations, 1):
        if (pages := memory.stored(region)) is None:
            raise TraceError(f"{each.name} is too large to keep its stores")
        if pages.numbers.size and not each.name.endswith("_scratch"):
            stored[variables.get(region, region)] = each.name, each.dtype, pages
    blocks = (kernel.flow.blocks[n] for n, rank in kernel.flow.rank.items() if executed[rank])
    lines = {x.location for b in blocks for x in kernel.code[b.start : b.stop] if x.location}
    return _Results(stored, tuple(wanted if code.plan.waits_on_grid else done), frozenset(lines))


def _difference(dtype: str, expected: Pages, found: Pages) -> float:
    """Relative to each value or, for one that has cancelled, to the median of those that differ."""
    if not np.array_equal(expected.numbers, found.numbers):
        return math.inf
    if np.array_equal(expected.data, found.data):
        return 0.0
    if dtype not in _TOLERANCES:
        return math.inf
    old, new = (_floats(each.data, dtype) for each in (expected, found))
    differ = (old != new) & ~(np.isnan(old) & np.isnan(new))
    old, new = old[differ], new[differ]
    if not np.isfinite([old, new]).all():
        return math.inf
    size = np.maximum(abs(old), abs(new))
    return float((abs(old - new) / np.maximum(size, np.median(size))).max()) if old.size else 0.0


def _floats(data: Array, dtype: str) -> Array:
    if dtype == "bf16":
        data, dtype = data.view(np.uint16).astype(np.uint32) << 16, "f32"
    with np.errstate(invalid="ignore"):
        return data.view(f"f{int(dtype[1:]) // 8}").astype(float).ravel()

"""Runs every instruction of every block, for the results."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from kernelcast.binding.arguments import bind
from kernelcast.emulator import clusters
from kernelcast.emulator.core.state import PAGE_BITS, Event, Note
from kernelcast.emulator.decoder import Code, decode
from kernelcast.emulator.machine import Machine
from kernelcast.emulator.memory import Memory
from kernelcast.emulator.notes import Notes
from kernelcast.emulator.plan import Plan
from kernelcast.emulator.runs import BATCH_EFFORT, SECOND, START_EFFORT, Run, batch_clusters
from kernelcast.errors import TraceError
from kernelcast.launch import Launch, Pointer, TensorMap
from kernelcast.sass.kernel import Kernel
from kernelcast.support.arrays import Array

_TRIAL_EFFORT = SECOND // 4
_UNEVEN = 4
"""A batch may take so many times its share of the budget."""
_REFUSALS = {
    Note.NOT_COMPUTED: "cannot compute the result of `{}`",
    Note.NO_TEXTURE: "cannot fetch from a texture that was not given",
    Note.ODD_TEXTURE: "cannot fetch from a layered, cube or offset texture",
}


class OverBudgetError(Exception):
    def __init__(self, spent: float) -> None:
        self.spent = spent


class _LimitedRun(Run):
    most_effort = math.inf

    def handle(self, event: Event) -> bool:
        return self.core.effort < self.most_effort and super().handle(event)


def run_grid(
    code: Code,
    memory: Memory,
    notes: Notes,
    concurrent_blocks: int,
    costed: bool = False,
    budget: float = math.inf,
) -> Iterator[Machine]:
    """In the grid's order, with no shortcut. Yields the machine after each batch.

    It gives up as soon as the blocks so far show that the grid is beyond the budget, in effort.
    """
    launch, (size, complete) = memory.launch, batch_clusters(code, memory, concurrent_blocks)
    machine, total = Machine(code, memory, size * launch.blocks_per_cluster), clusters.count(launch)
    done, spent, count = 0, 0, size if code.plan.waits_on_grid else 1
    while done < total:
        machine.start(clusters.members(launch, np.arange(done, min(done + count, total))).ravel())
        machine.core.only_results = not costed
        run = _LimitedRun(machine, notes, complete and count == size)
        run.most_effort = min(budget - spent, max(_UNEVEN * budget * count / total, SECOND))
        run.finish()
        done, spent = min(done + count, total), spent + machine.core.effort + START_EFFORT
        hopeless = spent > _TRIAL_EFFORT and spent / done * total > budget
        if hopeless or machine.core.effort >= run.most_effort:
            raise OverBudgetError(spent)
        yield machine
        if not code.plan.waits_on_grid:
            count = min(size, int(BATCH_EFFORT * count / machine.core.effort) + 1)


def run_clusters(
    code: Code, memory: Memory, chosen: Iterable[int], budget: float
) -> Iterator[Machine]:
    """One after another, each within the budget. Yields the machine after each."""
    machine = Machine(code, memory, memory.launch.blocks_per_cluster)
    for number in chosen:
        machine.start(clusters.members(memory.launch, np.array([number])).ravel())
        machine.core.only_results = True
        run = _LimitedRun(machine, Notes(), complete=True)
        run.most_effort = budget
        run.finish()
        if machine.core.effort >= budget:
            raise OverBudgetError(machine.core.effort)
        yield machine


def check_computed(machine: Machine) -> None:
    """Refuses a batch that ran an instruction whose result the emulator does not know."""
    for which, text in _REFUSALS.items():
        for index in np.flatnonzero(machine.state.notes >> which & 1):
            instruction = machine.code.plan.kernel.code[index]
            raise TraceError(f"{instruction.where}: {text.format(instruction.op.text)}")


def execute(kernel: Kernel, launch: Launch) -> list[Array | None]:
    """Each array argument as it is afterwards. Other arguments give None.

    Device variables start as the loader leaves them, and all blocks may wait for each other.
    """
    zeroed = tuple(
        replace(variable, initial=variable.initial or bytes(variable.size))
        for variable in kernel.binary.variables
    )
    arguments = bind(replace(kernel.binary, variables=zeroed), launch)
    memory = Memory(kernel, launch, arguments, whole_grid=True)
    code = decode(Plan(kernel, everything=True, strict=True), memory)
    for machine in run_grid(code, memory, Notes(), launch.blocks):
        check_computed(machine)
    results: list[Array | None] = []
    for argument, region in zip(launch.arguments, arguments.regions, strict=True):
        array = argument.buffer if isinstance(argument, TensorMap) else argument
        array = array.buffer if isinstance(array, Pointer) else array
        if isinstance(array, np.ndarray) and region:
            results.append(_afterwards(memory, region).view(array.dtype).reshape(array.shape))
        else:
            results.append(None)
    return results


def _afterwards(memory: Memory, region: int) -> Array:
    given, pages = memory.allocations[region].contents, memory.stored(region)
    if given is None or pages is None:
        raise TraceError(f"{memory.allocations[region].name} is too large to keep its stores")
    whole = np.pad(given, (0, -given.size % (1 << PAGE_BITS))).reshape(-1, 1 << PAGE_BITS)
    whole[pages.numbers] = pages.data
    return whole.ravel()[: given.size]

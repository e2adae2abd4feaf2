"""Runs a batch to its end, and says why if it cannot end."""

from collections.abc import Callable

import numpy as np

from kernelcast.emulator.core.endings import GUESSES
from kernelcast.emulator.core.state import End, Event, Fault
from kernelcast.emulator.core.waits import AT_END, SPINNING
from kernelcast.emulator.decoder import Code
from kernelcast.emulator.machine import DEEPEST_CALL, Machine, most_blocks
from kernelcast.emulator.memory import Memory
from kernelcast.emulator.notes import WAIT, Notes
from kernelcast.errors import TraceError
from kernelcast.sass.instruction import Instruction
from kernelcast.support.side_by_side import call_for_help

SECOND = 100_000_000
"""Units of effort that take about a second. Budgets are set in effort, so that the same launch
always gets the same forecast."""

BATCH_EFFORT = SECOND // 100
"""Enough to hide what starting a batch costs. Larger ones only outgrow the processor's cache."""

START_EFFORT = SECOND // 2000
"""Of a batch."""

_BATCH_WARPS = 512
_FAULTS = {
    Fault.TRAP: "the kernel traps here with these arguments; check them",
    Fault.ASSERTION: "this assertion fails with these arguments; check them",
    Fault.NULL: "this access goes through a null pointer; give a buffer for it, such as "
    "'f32[1024]'",
    Fault.MISALIGNED: "this access is not aligned to its size, which faults on a card; check the "
    "pointers' offsets and the rows' lengths",
    Fault.SHARED: "this access is beyond the block's {shared:,} bytes of shared memory; give the "
    "size of its dynamic shared memory with --shared",
    Fault.DEEP: f"calls nest more than {DEEPEST_CALL} deep. If the depth depends on a buffer, "
    "pass its contents as a .npy file",
    Fault.INDIRECT: "cannot follow an indirect branch",
}
_DEADLOCKS = {
    End.MBARRIER: "this mbarrier can never complete; check its count of arrivals, the bytes that "
    "it expects against the tensor maps' boxes, and the cluster's size",
    End.BARRIER: "this barrier can never complete, as too few threads reach it; check its count "
    "and the block size",
    End.CLUSTER: "this cluster barrier can never complete, as too few threads reach it",
}


def batch_clusters(code: Code, memory: Memory, concurrent_blocks: int) -> tuple[int, bool]:
    """How many clusters to run together, and whether that is all that a card would.

    Blocks that wait for each other, or race for work, must all be there. Those that retry a
    compare-and-swap run alone, as their collisions grow with the square of their number.
    """
    plan, launch = code.plan, memory.launch
    blocks = 1 if plan.retried else _BATCH_WARPS // launch.warps_per_block
    blocks = min(concurrent_blocks if plan.waits_on_grid else blocks, most_blocks(code, memory))
    count = max(min(blocks, launch.blocks) // launch.blocks_per_cluster, 1)
    return count, (count + 1) * launch.blocks_per_cluster > min(concurrent_blocks, launch.blocks)


class Run:
    """`complete` says that every block which the batch could wait for is in it, or has run."""

    def __init__(self, machine: Machine, notes: Notes, complete: bool) -> None:
        self.machine, self.notes, self.complete = machine, notes, complete
        self.plan, self.core = machine.code.plan, machine.core

    def finish(self, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called now and then, and raises if the rest of the run is of no use."""
        self.core.most_effort = SECOND // 4  # so that Python sees a Ctrl-C
        while (event := self.machine.run()) is not Event.DONE and self.handle(event):
            check()
            call_for_help()
        self.notes.take(self.machine)

    def handle(self, event: Event) -> bool:
        """Returns whether to go on."""
        if event is Event.FAULT:
            kernel, launch = self.plan.kernel, self.machine.memory.launch
            text = _FAULTS[Fault(self.core.fault)]
            text = text.format(shared=kernel.binary.shared_bytes + launch.shared_bytes)
            raise TraceError(f"{kernel.code[self.core.culprit].where}: {text}")
        if event is Event.STUCK:
            self._get_free()
        self.core.most_effort = self.core.effort + SECOND // 4
        return True

    def end_of(self, number: int) -> Instruction:
        """The last instruction of a loop."""
        flow = self.plan.kernel.flow
        latch = max(flow.loops[self.machine.code.headers[number]].body, key=flow.rank.__getitem__)
        return self.plan.kernel.code[flow.blocks[latch].stop - 1]

    def never_ends(self, number: int) -> None:
        """Nothing in the batch can end this loop: an error, unless something else could."""
        loop, header = self.machine.state.loops[number], self.machine.code.headers[number]
        if loop.guessed:
            self.notes.guess(WAIT, self.end_of(number))
        elif self.plan.watches_grid(header) and not (self.complete and self.core.trusted):
            text = "a wait on blocks that were not traced; assumed to succeed"
            self.notes.guess(text, self.end_of(number))
            self._end_outer_waits(number)
        elif not (self.plan.exits[header] and self._may_be_astray()):
            where = self.end_of(number).where
            raise TraceError(
                f"{where}: this loop never ends; check its condition and the arguments"
            )
        else:
            self.notes.guess(
                "a loop that a guess left with no end; assumed to end", self.end_of(number)
            )
        loop.forced, self.core.trusted = 1, 0

    def _end_outer_waits(self, number: int) -> None:
        """A loop that goes by the flags which never came would look back through all of them."""
        loops, headers, code = (
            self.machine.state.loops,
            self.machine.code.headers,
            self.plan.kernel.code,
        )
        flags = {i for i in self.plan.exits[headers[number]] if code[i].op.space}
        while number := loops[number].parent:
            if loops[number].watches == 2 and flags & self.plan.exits[headers[number]]:
                loops[number].forced = 1

    def _may_be_astray(self) -> bool:
        return not self.core.trusted or bool(self.core.noted & GUESSES)

    def _get_free(self) -> None:
        m = self.machine.state
        if (spinning := np.flatnonzero(m.parked[:, SPINNING].any(1))).size:
            return self.never_ends(m.blocks[int(spinning[0])].heads)
        if not self._may_be_astray():
            waiting = [m.blocks[int(n)] for n in np.flatnonzero(m.parked[:, AT_END].any(1))]
            block = min(waiting, key=lambda each: each.end != End.MBARRIER)
            where = self.plan.kernel.code[block.instruction].where
            raise TraceError(f"{where}: {_DEADLOCKS[End(block.end)]}")
        self.core.lenient, self.core.effort = 1, self.core.effort + SECOND // 20_000
        m.slots["arrived"][:] = 0
        return None

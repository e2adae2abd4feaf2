"""Decides branches, with stated rules for those that depend on unknown data."""

import numpy as np

from kernelcast.sass.flow import Ending
from kernelcast.sass.operands import Kind
from kernelcast.trace.folds import Visit
from kernelcast.trace.machine import Machine
from kernelcast.trace.notes import Notes
from kernelcast.trace.plan import TracePlan
from kernelcast.trace.values import FALSE, INTEGER_DATA, KNOWN, TRUE, Array, Taint, tainted

ASSUMED_TRIPS = 8
"""For a loop whose bound is an unknown integer."""
MOST_FLOAT_TRIPS = 256
"""For a loop that only a test on unknown floats can end."""
ASSUMED_DEPTH = 4
"""For a recursion that unknown integers end."""
_MOST_HALVINGS = 64


def taken_lanes(
    machine: Machine,
    plan: TracePlan,
    number: int,
    lanes: Array,
    visits: dict[int, Visit],
    notes: Notes,
) -> Array:
    """Whether the last instruction of a basic block takes effect; broadcasts against `lanes`."""
    block = plan.kernel.flow.blocks[number]
    instruction = plan.kernel.code[block.stop - 1]
    op = instruction.op
    if "DIV" in op.modifiers:
        return FALSE
    tests = [op.guard] if op.guard else []
    if block.ending not in (Ending.BARRIER, Ending.WAIT):
        tests += [operand for operand in op.sources if operand.kind is Kind.PREDICATE]
    taken: Array = TRUE
    taint: Taint = KNOWN
    for test in tests:
        taint = taint | machine.taint(test)
        taken = machine.read(test) if taken is TRUE else taken & machine.read(test)
    if not tests:
        return taken

    flow = plan.kernel.flow
    target = block.targets[0] if block.ending is Ending.BRANCH else None
    left = [
        flow.loops[header]
        for header in plan.loops_around[number]
        if block.ending is Ending.EXIT or not flow.loops[header].body.issuperset(block.successors)
    ]
    loop = min(left, key=lambda candidate: len(candidate.body), default=None)
    visit = visits.get(loop.header) if loop else None
    if not tainted(taint, lanes):
        if visit:
            visit.counted = True
        return taken

    if target is not None and (plan.is_slow_path(target) or plan.is_slow_path(number + 1)):
        return np.where(taint, plan.is_slow_path(number + 1), taken)
    fails = block.ending in (Ending.TRAP, Ending.EXTERNAL) or (
        target is not None and plan.is_cold(target)
    )
    if fails or plan.is_cold(number + 1):
        notes.add("a check on data that was not given; assumed to pass", instruction)
        return np.where(taint, not fails, taken)
    on_integers = taint & INTEGER_DATA != 0
    if loop is None or visit is None:
        if tainted(taint & INTEGER_DATA, lanes):
            notes.guess(
                "a branch on integers that were not given; assumed to run the code it guards",
                instruction,
            )
        else:
            notes.add(
                "a branch on floats that were not given; assumed they lie between 0 and 1",
                instruction,
            )
        guarded_is_taken = target is not None and plan.only_exits(number + 1)
        return np.where(on_integers, guarded_is_taken, taken)

    visit.guessed = True
    leaves_if_taken = target not in loop.body
    if plan.polls(loop.header):
        notes.guess("a wait on other threads; assumed to succeed at once", instruction)
        return np.where(taint, leaves_if_taken, taken)
    if visit.bisects and visit.trips < _MOST_HALVINGS:
        notes.guess("a binary search in data that was not given; assumed random", instruction)
        return taken
    if visit.known_range and visit.trips == 1 and tainted(taint & INTEGER_DATA, lanes):
        # Only the next iteration shows which of the two rules holds. Both go on for now.
        return np.where(taint, not leaves_if_taken, taken)
    if tainted(taint & INTEGER_DATA, lanes):
        notes.guess(
            f"a loop that ends on data that was not given; assumed {ASSUMED_TRIPS} iterations of "
            "the compiled loop. Pass the arrays as .npy files for the exact count",
            instruction,
        )
        return np.where(taint, leaves_if_taken == (visit.trips >= ASSUMED_TRIPS), taken)
    notes.guess(
        "a loop that ends on floats that were not given; assumed they lie between 0 and 1",
        instruction,
    )
    if visit.trips >= MOST_FLOAT_TRIPS and not visit.counted:
        return np.where(taint, leaves_if_taken, taken)
    return taken


def ending_recursion(
    machine: Machine,
    plan: TracePlan,
    number: int,
    lanes: Array,
    depth: Array,
    taken: Array,
    notes: Notes,
) -> Array:
    """`taken`, except that deep lanes turn away from a recursion that unknown integers decide."""
    block = plan.kernel.flow.blocks[number]
    instruction = plan.kernel.code[block.stop - 1]
    if instruction.op.guard is None or number + 1 not in block.successors:
        return taken
    deep = (machine.taint(instruction.op.guard) & INTEGER_DATA != 0) & (depth > ASSUMED_DEPTH)
    if_taken = any(map(plan.recurses, block.targets))
    if if_taken == plan.recurses(number + 1) or not (deep & lanes).any():
        return taken
    notes.guess(
        f"a recursion that ends on data that was not given; assumed {ASSUMED_DEPTH} calls deep. "
        "Pass the arrays as .npy files for the exact depth",
        instruction,
    )
    return np.where(deep, not if_taken, taken)

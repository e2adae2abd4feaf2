"""How many registers hold a value that is still needed."""

from collections.abc import Sequence

from kernelcast.sass.flow import Ending, Flow
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.operands import UNIFORM

_GENERAL = (1 << UNIFORM) - 1


def live_registers(code: Sequence[Instruction], flow: Flow) -> list[int]:
    """By instruction: the general registers that it uses, or that carry a value past it.

    A predicated write may leave the old value, so that value stays live across it.
    """
    following = _following(flow)
    needed, written = _needed_on_entry(code, flow, following), _written(code, flow, following)
    counts = [0] * len(code)
    for number in flow.rank:
        block, live = flow.blocks[number], 0
        for successor in following[number]:
            live |= needed[successor]
        for index in reversed(range(block.start, block.stop)):
            op = code[index].op
            held = (live | op.reads | op.writes) & written[index]
            counts[index] = (held & _GENERAL).bit_count()
            live = _before(code[index], live)
    return counts


def _before(instruction: Instruction, live: int) -> int:
    op = instruction.op
    return (live if op.guard else live & ~op.writes) | op.reads


def _following(flow: Flow) -> dict[int, set[int]]:
    """Each block's successors, with calls entered and returns going to any caller."""
    blocks = {number: flow.blocks[number] for number in flow.rank}
    returns = [b.successors[0] for b in blocks.values() if b.ending is Ending.CALL and b.successors]
    return {
        number: {*block.successors, *(returns if block.ending is Ending.RETURN else block.targets)}
        & blocks.keys()
        for number, block in blocks.items()
    }


def _needed_on_entry(
    code: Sequence[Instruction], flow: Flow, following: dict[int, set[int]]
) -> dict[int, int]:
    needed, changed = dict.fromkeys(flow.rank, 0), True
    while changed:
        changed = False
        for number in reversed(flow.rank):
            block, live = flow.blocks[number], 0
            for successor in following[number]:
                live |= needed[successor]
            for instruction in reversed(code[block.start : block.stop]):
                live = _before(instruction, live)
            changed |= live != needed[number]
            needed[number] = live
    return needed


def _written(code: Sequence[Instruction], flow: Flow, following: dict[int, set[int]]) -> list[int]:
    """By instruction: the registers that some path up to and through it has written."""
    written, on_entry, changed = [0] * len(code), dict.fromkeys(flow.rank, 0), True
    while changed:
        changed = False
        for number in flow.rank:
            block, registers = flow.blocks[number], on_entry[number]
            for index in range(block.start, block.stop):
                written[index] = registers = registers | code[index].op.writes
            for successor in following[number]:
                changed |= bool(registers & ~on_entry[successor])
                on_entry[successor] |= registers
    return written

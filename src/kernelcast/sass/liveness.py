"""How many registers hold a value that is still needed."""

from collections.abc import Sequence

from kernelcast.sass.flow import Flow
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.operands import UNIFORM

_GENERAL = (1 << UNIFORM) - 1


def live_registers(code: Sequence[Instruction], flow: Flow) -> list[int]:
    """By instruction: the general registers that it uses, or that carry a value past it.

    A predicated write may leave the old value, so that value stays live across it.
    """
    following = flow.following(flow.rank)
    needed, written = _needed(code, flow, following), _written(code, flow, following)
    return [
        ((live | each.op.reads | each.op.writes) & filled & _GENERAL).bit_count()
        for each, live, filled in zip(code, needed, written, strict=True)
    ]


def _needed(code: Sequence[Instruction], flow: Flow, following: dict[int, set[int]]) -> list[int]:
    """By instruction: the registers that some path from it reads before it writes them."""
    needed, on_entry, changed = [0] * len(code), dict.fromkeys(flow.rank, 0), True
    while changed:
        changed = False
        for number in reversed(flow.rank):
            block, live = flow.blocks[number], 0
            for successor in following[number]:
                live |= on_entry[successor]
            for index in reversed(range(block.start, block.stop)):
                needed[index], op = live, code[index].op
                live = (live if op.guard else live & ~op.writes) | op.reads
            changed |= live != on_entry[number]
            on_entry[number] = live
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

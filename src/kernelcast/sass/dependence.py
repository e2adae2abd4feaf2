"""Which addresses depend on loaded data."""

from kernelcast.sass.kernel import Kernel
from kernelcast.sass.opcodes import Space
from kernelcast.sass.operands import Kind

_DATA_SPACES = (Space.GLOBAL, Space.SHARED, Space.GENERIC)


def indirect_accesses(kernel: Kernel) -> set[int]:
    """The gathers and scatters: instructions whose address may come from memory."""
    blocks, indirect = kernel.flow.blocks, set[int]()
    following = kernel.flow.following(range(len(blocks)))
    loaded_on_entry, pending = {0: 0}, [0]
    while pending:
        block = blocks[number := pending.pop()]
        loaded = loaded_on_entry[number]
        for index in range(block.start, block.stop):
            op = kernel.code[index].op
            if op.space and any(o.kind is Kind.MEMORY and o.registers & loaded for o in op.sources):
                indirect.add(index)
            if op.space in _DATA_SPACES or op.reads & loaded:
                loaded |= op.writes
            elif op.guard is None:
                loaded &= ~op.writes
        for successor in following[number]:
            before = loaded_on_entry.get(successor)
            if before is None or loaded & ~before:
                loaded_on_entry[successor] = loaded | (before or 0)
                pending.append(successor)
    return indirect

"""Which of its pointers a kernel may read or write through, found by following them in its SASS.

A set of pointers is an integer with one bit for each eight bytes of the parameters.
"""

from dataclasses import dataclass

from kernelcast.sass import Kernel
from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import NONE, PREDICATE, Kind, Operand

_EVERY = -1
_STORES = frozenset(("ST", "STG"))
_UPDATES = frozenset(("ATOM", "ATOMG", "RED", "REDG", "UBLKRED", "UBLKCP"))
_LOADS = frozenset(("LD", "LDG", "LDGSTS"))
_PRIVATE_STORES, _PRIVATE_LOADS = frozenset(("STL", "STS")), frozenset(("LDL", "LDS"))
_TENSOR_STORES = frozenset(("UTMASTG", "UTMAREDG"))


@dataclass
class Effects:
    used: int = 0
    read: int = 0
    written: int = 0
    stored: int = 0
    """Pointers that the kernel puts in memory, from where any load may bring them back."""
    stores_tensors: bool = False

    def may_read(self, offset: int) -> bool:
        return bool((self.read | ~self.written) >> offset // 8 & 1)

    def may_write(self, offset: int) -> bool:
        """A pointer that is never seen in use may be reached through the parameters' address."""
        return bool((self.written | ~self.used) >> offset // 8 & 1)


def find_effects(kernel: Kernel) -> Effects:
    blocks, effects = kernel.flow.blocks, Effects()
    following = kernel.flow.following(range(len(blocks)))
    entering: dict[int, dict[int, int]] = {0: {}}
    pending = {0}
    while pending:
        pending.remove(number := min(pending))
        block, held, stored = blocks[number], dict(entering[number]), effects.stored
        for instruction in kernel.code[block.start : block.stop]:
            _step(instruction.op, held, effects, kernel.binary.parameter_base)
        if effects.stored != stored:
            pending.update(entering)
        for after in following[number]:
            before = entering.get(after)
            merged = dict(before or {})
            for register, pointers in held.items():
                merged[register] = merged.get(register, 0) | pointers
            if merged != before:
                entering[after] = merged
                pending.add(after)
    return effects


def _step(op: Operation, held: dict[int, int], effects: Effects, base: int) -> None:
    """`held` gives the pointers that each register may derive from."""
    addresses = values = 0
    for operand in op.sources:
        pointers = _in_registers(operand.registers, held) | _in_parameters(operand, base)
        if operand.kind is Kind.MEMORY:
            addresses |= pointers
        else:
            values |= pointers
    effects.used |= values
    effects.stores_tensors |= op.opcode in _TENSOR_STORES
    if op.opcode in _STORES or op.opcode in _UPDATES:
        effects.written |= addresses
    if op.opcode in _LOADS or op.opcode in _UPDATES:
        effects.read |= addresses
    if op.opcode in _PRIVATE_STORES or op.opcode == "ST":
        effects.stored |= values
    if op.opcode in _PRIVATE_LOADS or op.opcode == "LD":
        values = effects.stored
    for index, register in enumerate(_numbers(op.writes)):
        pointers = values
        if op.opcode in ("LDC", "ULDC", "LDCU"):
            pointers = _in_parameters(op.sources[-1], base - 4 * index)
            effects.used |= pointers
        if op.guard:
            pointers |= held.get(register, 0)
        if pointers:
            held[register] = pointers
        else:
            held.pop(register, None)


def _in_parameters(operand: Operand, base: int) -> int:
    if operand.kind is not Kind.CONSTANT or operand.bank != 0:
        return 0
    if operand.register != NONE or operand.uniform != NONE:
        return _EVERY
    return 1 << (int(operand.value) - base) // 8 if operand.value >= base else 0


def _in_registers(registers: int, held: dict[int, int]) -> int:
    pointers = 0
    for register in _numbers(registers):
        pointers |= held.get(register, 0)
    return pointers


def _numbers(registers: int) -> list[int]:
    """Without the predicates."""
    registers &= (1 << PREDICATE) - 1
    numbers = []
    while registers:
        numbers.append((registers & -registers).bit_length() - 1)
        registers &= registers - 1
    return numbers

"""Runs the instructions that only compute: reads the sources, applies the meaning, writes back."""

from collections.abc import Callable

import numpy as np

from kernelcast.errors import TraceError
from kernelcast.sass import opcodes
from kernelcast.sass.instruction import Instruction, Operation
from kernelcast.sass.operands import NONE, PREDICATE, UNIFORM_PREDICATE, Kind
from kernelcast.trace import wgmma
from kernelcast.trace.accesses import load_constant
from kernelcast.trace.machine import Machine
from kernelcast.trace.meanings import MEANINGS
from kernelcast.trace.meanings.lanes import first_active
from kernelcast.trace.memory import LOCAL_WINDOW, SHARED_WINDOW
from kernelcast.trace.notes import Notes
from kernelcast.trace.values import (
    FALSE,
    FLOAT_DATA,
    INTEGER_DATA,
    KNOWN,
    TRUE,
    ZERO,
    Array,
    Taint,
    constant,
    stand_in,
    tainted,
)

_PRODUCTS = opcodes.WARP_MMA | opcodes.GROUP_MMA
_UNSUPPORTED = (ValueError, KeyError, StopIteration)
"""What a meaning raises for a form of its opcode that it does not know: `UnknownFormError`,
or the failure to parse or look up a modifier."""


def execute(
    machine: Machine, instruction: Instruction, lanes: Array, notes: Notes, exact: bool
) -> None:
    """A result that cannot be computed is an error if `exact`, and else is noted as unknown."""
    op = instruction.op
    if special := _SPECIAL.get(op.opcode):
        return special(machine, op, lanes)
    if op.opcode in _PRODUCTS and not exact and not _has_inputs(machine, op, lanes):
        kind = INTEGER_DATA if op.opcode[0] in "IB" else FLOAT_DATA
        return _unknown_result(machine, op, lanes, kind)
    if op.opcode in opcodes.GROUP_MMA:
        try:
            return wgmma.multiply(machine, op, lanes) if lanes.any() else None
        except _UNSUPPORTED:
            return _not_computed(machine, instruction, lanes, notes, exact)
    meaning = MEANINGS.get(op.opcode)
    if meaning is None:
        return _not_computed(machine, instruction, lanes, notes, exact) if op.writes else None
    if len(op.sources) not in meaning.sources:
        return _not_computed(machine, instruction, lanes, notes, exact)
    sources = [machine.read(source, meaning.view, op) for source in op.sources]
    try:
        if meaning.across_lanes:
            results = meaning.function(op, lanes, *sources)
        else:
            results = meaning.function(op, *sources)
    except _UNSUPPORTED:
        return _not_computed(machine, instruction, lanes, notes, exact)
    taint = _result_taint(machine, op, sources)
    if meaning.across_lanes and not isinstance(taint, int):
        taint = np.bitwise_or.reduce(taint * lanes, 1, keepdims=True)
    for destination, value in zip(
        op.destinations, results if isinstance(results, tuple) else (results,), strict=False
    ):
        machine.write(destination, value, taint, lanes)


def _has_inputs(machine: Machine, op: Operation, lanes: Array) -> bool:
    """Whether a product's matrices are at hand. A sample does not follow them to descriptors."""
    if not machine.whole_warps or op.opcode in opcodes.GROUP_MMA:
        return False
    return not any(tainted(machine.taint(source), lanes) for source in op.sources)


def _not_computed(
    machine: Machine, instruction: Instruction, lanes: Array, notes: Notes, exact: bool
) -> None:
    op = instruction.op
    if exact:
        raise TraceError(f"{instruction.where}: cannot compute the result of `{op.text}`")
    mnemonic = ".".join((op.opcode, *op.modifiers))
    notes.add(f"the result of {mnemonic} is not computed; taken as unknown", instruction)
    _unknown_result(machine, op, lanes, INTEGER_DATA)


def _result_taint(machine: Machine, op: Operation, sources: list[Array]) -> Taint:
    """The taints of all sources, except where a known predicate decides the result alone."""
    taints = [machine.taint(source) for source in op.sources]
    total: Taint = KNOWN
    for taint in taints:
        total = total | taint
    if isinstance(total, int) and not total:
        return total
    if op.opcode in ("SEL", "FSEL", "USEL"):
        return np.where(sources[2], taints[0], taints[1]).astype(np.uint8) | taints[2]
    joins = len(sources) > 2 and op.sources[2].register != NONE and "XOR" not in op.modifiers
    if op.opcode.endswith("SETP") and joins:
        decided = sources[2] if "OR" in op.modifiers else ~sources[2]
        return np.where(decided, taints[2], total).astype(np.uint8)
    return total


def _unknown_result(machine: Machine, op: Operation, lanes: Array, taint: int) -> None:
    value = stand_in(machine.thread * 4, _stand_in_type(op) if taint == FLOAT_DATA else "i32")[0]
    for register in range(op.writes.bit_length()):
        if op.writes >> register & 1:
            uniform = op.opcode[0] == "U" or register >= 256
            word = FALSE if register >= PREDICATE else value[:, :1] if uniform else value
            machine.set(register, word, taint, lanes)


def _stand_in_type(op: Operation) -> str:
    return "f16" if "F16" in op.modifiers else "f32"


def _read_special(machine: Machine, op: Operation, lanes: Array) -> None:
    source, destination = op.sources[0], op.destinations[0]
    value = machine.read(source)
    if "UR" in op.opcode:
        value = first_active(value, lanes)
    machine.write(destination, [value, ZERO][: destination.width], machine.taint(source), lanes)


def _predicates(op: Operation) -> list[tuple[int, int, int]]:
    """(register, bit, shift) of each predicate that `P2R` or `R2P` moves."""
    first = UNIFORM_PREDICATE if op.opcode[0] == "U" else PREDICATE
    byte = next(
        (int(part[1]) for part in (*op.modifiers, op.sources[0].suffix) if part[:1] == "B"), 0
    )
    mask = int(op.sources[-1].value) if op.sources[-1].kind is Kind.IMMEDIATE else 0x7F
    return [(first + bit, bit, 8 * byte) for bit in range(7) if mask >> bit & 1]


def _pack_predicates(machine: Machine, op: Operation, lanes: Array) -> None:
    kept = op.sources[min(1, len(op.sources) - 1)]
    value, taint = machine.read(kept), machine.taint(kept) if op.sources[1:] else KNOWN
    for register, bit, shift in _predicates(op):
        field = constant(1 << bit + shift)
        value = np.where(machine.values[register], value | field, value & ~field)
        taint = taint | machine.taints[register]
    machine.write(op.destinations[0], value, taint, lanes)


def _unpack_predicates(machine: Machine, op: Operation, lanes: Array) -> None:
    value, taint = machine.read(op.sources[0]), machine.taint(op.sources[0])
    for register, bit, shift in _predicates(op):
        machine.set(register, value >> bit + shift & 1 != 0, taint, lanes)


def _barrier_result(machine: Machine, op: Operation, lanes: Array) -> None:
    value, taint = machine.barrier_result
    for destination in op.destinations:
        result = value != 0 if destination.kind is Kind.PREDICATE else value
        machine.write(destination, result, taint, lanes)


def _query_space(machine: Machine, op: Operation, lanes: Array) -> None:
    place = op.sources[0]._replace(width=2)
    high = (machine.address(place) if place.kind is Kind.MEMORY else machine.read(place)) >> 32
    shared, local = high == SHARED_WINDOW >> 32, high == LOCAL_WINDOW >> 32
    inside = shared if "S" in op.modifiers else local if "L" in op.modifiers else ~(shared | local)
    for destination in op.destinations:
        machine.write(destination, inside, machine.taint(place), lanes)


def _zero(machine: Machine, op: Operation, lanes: Array) -> None:
    """Return addresses and convergence state, which the trace keeps for itself."""
    for destination in op.destinations:
        machine.write(destination, [ZERO] * destination.width, KNOWN, lanes)


def _granted(machine: Machine, op: Operation, lanes: Array) -> None:
    """A request for registers or for tensor memory."""
    for destination in op.destinations:
        value = TRUE if destination.kind is Kind.PREDICATE else ZERO
        machine.write(destination, value, KNOWN, lanes)


def _sample(machine: Machine, op: Operation, lanes: Array) -> None:
    _unknown_result(machine, op, lanes, FLOAT_DATA)


_SPECIAL: dict[str, Callable[[Machine, Operation, Array], None]] = {
    **dict.fromkeys(("S2R", "S2UR", "CS2R", "CS2UR"), _read_special),
    **dict.fromkeys(("ULDC", "LDCU"), load_constant),
    **dict.fromkeys(("P2R", "UP2UR"), _pack_predicates),
    **dict.fromkeys(("R2P", "UR2UP"), _unpack_predicates),
    **dict.fromkeys(("BMOV", "LEPC", "ULEPC", "RPCMOV"), _zero),
    **dict.fromkeys(("TXD", "SULD"), _sample),
    **dict.fromkeys(("USETMAXREG", "UTCATOMSWS"), _granted),
    "LDTM": _sample,
    "B2R": _barrier_result,
    "QSPC": _query_space,
}

"""mbarriers, TMA, stores to other blocks, and Blackwell's `tcgen05` and launch control."""

from typing import Any

from kernelcast.emulator.core import bulk
from kernelcast.emulator.core.state import (
    APPENDS,
    MOVES_DATA,
    OFFSET_MASK,
    OPTS_OUT,
    PAIRED,
    REMOTE,
    SKIPPED,
    WRITES,
    Note,
    Prim,
    Update,
)
from kernelcast.emulator.emitter import Emitter, View
from kernelcast.emulator.meanings.accesses import update
from kernelcast.emulator.meanings.lanes import is_leader
from kernelcast.emulator.meanings.table import effect, expect
from kernelcast.emulator.values import TRUE, ZERO, Value, join, register, select
from kernelcast.sass.instruction import is_bulk_load
from kernelcast.sass.opcodes import Space
from kernelcast.sass.operands import NONE, Kind, Operand
from kernelcast.sass.signatures import access_bytes

_PASS_FMAS = 16 * 8 * 16
"""A `tcgen05` product is recorded as so many passes of the smallest matrix instruction."""
_DEPTHS = {"UTCHMMA": 16, "UTCOMMA": 64}
_RESPONSE_BYTES = 16


def places(x: Emitter) -> list[Value]:
    found = [x.address(operand) for operand in x.op.sources if operand.kind is Kind.MEMORY]
    expect(found)
    return found


def last_register(x: Emitter) -> Value:
    operands = [operand for operand in x.op.sources if operand.kind is Kind.REGISTER]
    return x.read(operands[-1], View.WORDS)[0] if operands else ZERO


@effect("SYNCS")
def synchronise(x: Emitter) -> None:
    """Initialise an mbarrier, or arrive on it. A wait ends its basic block."""
    op, value = x.op, last_register(x)
    if "EXCH" in op.modifiers:
        x.step(Prim.INITIALISE, places(x)[0], 0x100000 - value.field(1, 20), result=False)
    elif "ARRIVE" not in op.modifiers:
        x.step(Prim.RECORD, 0, result=False)
    else:
        # `A1TR` is one arrival and a register's bytes. `T1` holds the phase open for a later
        # `ARRIVES`, but the emulator's copies are done by then.
        form = next((m for m in op.modifiers if len(m) == 4 and m[0] + m[2] == "AT"), "A1TR")
        arrivals = {"1": 1 + ZERO, "R": value}.get(form[1], ZERO)
        more_bytes = {"R": value, "X": -value}.get(form[3], ZERO)
        flags = OPTS_OUT * ("OPTOUT" in op.modifiers)
        parity = x.step(Prim.SIGNAL, places(x)[0], arrivals, more_bytes, flags=flags)
        for destination in op.destinations:
            x.write(destination, [ZERO, parity << 31])


@effect("ARRIVES")
def arrive_after_copies(x: Emitter) -> None:
    if x.plan.kernel.sm >= 90:
        x.step(Prim.SIGNAL, places(x)[0], int("ARVCNT" in x.op.modifiers), result=False)
    else:
        x.step(Prim.ATOMIC, places(x)[0], space=Space.SHARED, size=8, extra=Update.ARRIVE)
        x.step(Prim.RECORD, 0, result=False)


def _in_each_block(x: Emitter, address: Value, ranks: Value | None) -> list[tuple[Value, Value]]:
    """The address, for one lane of the warp; or the same place in each block that `ranks` names."""
    leader = x.settled(is_leader(x.guard))
    if ranks is None:
        return [(address, leader)]
    return [
        (address & OFFSET_MASK | rank << 24, leader & (ranks & 1 << rank > 0))
        for rank in range(x.memory.launch.blocks_per_cluster)
    ]


@effect("UTCBAR")
def arrive_after_products(x: Emitter) -> None:
    ranks = last_register(x) if "MULTICAST" in x.op.modifiers else None
    for i, (address, guard) in enumerate(_in_each_block(x, places(x)[0], ranks)):
        x.step(Prim.SIGNAL, address, 1, guard=guard, flags=APPENDS * (i > 0), result=False)


@effect("UGETNEXTWORKID")
def take_over_a_block(x: Emitter) -> None:
    """The answer is always that no block is left, so that each block does its own work."""
    expect(len(addresses := places(x)) == 2)
    x.note(Note.NO_MORE_WORK)
    ranks = TRUE if "BROADCAST" in x.op.modifiers else None
    answers, barriers = (_in_each_block(x, address, ranks) for address in addresses)
    for i, ((answer, guard), (barrier, _)) in enumerate(zip(answers, barriers, strict=True)):
        fields: dict[str, Any] = {"guard": guard, "result": False, "space": Space.SHARED}
        for offset in range(0, _RESPONSE_BYTES, 4):
            x.step(Prim.STORE, answer, size=4, extra=offset, flags=REMOTE, **fields)
        x.step(Prim.SIGNAL, barrier, 0, -_RESPONSE_BYTES, flags=APPENDS * (i > 0), **fields)


@effect("UCGABAR_ARV")
def arrive_in_cluster(x: Emitter) -> None:
    x.step(Prim.CLUSTER_ARRIVE, 0, result=False)


@effect("STAS REDAS")
def store_remotely(x: Emitter) -> None:
    """`st.async` and `red.async`: a write to any block of the cluster, which signals there."""
    expect(len(x.op.sources) >= 2)
    place, data = x.op.sources[:2]
    halves = (place._replace(register=place.register + i, width=1) for i in (0, 1))
    target, barrier = map(x.address, halves)
    x.note(Note.REMOTE)
    if x.op.opcode == "REDAS":
        update(x, target, [data], REMOTE)
    fields: dict[str, Any] = {"space": Space.SHARED, "size": 4, "flags": REMOTE, "result": False}
    for i, word in enumerate(x.read(data, View.WORDS) * (x.op.opcode == "STAS")):
        x.step(Prim.STORE, target, word, extra=4 * i, **fields)
    x.step(Prim.SIGNAL, barrier, 0, -access_bytes(x.op.opcode, x.op.modifiers), result=False)


@effect("UTMALDG UTMASTG UTMAREDG UBLKCP UBLKRED")
def copy_in_bulk(x: Emitter) -> None:
    def word(operand: Operand, offset: int) -> Value:
        number = operand.uniform if operand.kind is Kind.MEMORY else operand.register
        return ZERO if number == NONE else register(number + offset)

    op, loading, tensor = x.op, is_bulk_load(x.op), x.op.opcode.startswith("UTMA")
    expect(len(op.sources) >= 2)
    near, far = op.sources[1::-1] if op.modifiers[:1] == ("G",) else op.sources[:2]
    extra = next((word(o, 0) for o in op.sources[2:] if o.kind is Kind.REGISTER), ZERO)
    corner = [word(near, i) for i in range(1 + loading, near.uniform_width * tensor)]
    # A tensor copy has its multicast mask in either half of the word, by compiler version.
    upper = extra.field(16, 16)
    ranks = select(upper, upper, extra & 0xFFFF) if tensor else upper
    x.pass_operands(
        {
            bulk.NEAR: word(near, 0),
            bulk.BARRIER: word(near, 1) if loading else ZERO,
            bulk.FAR: join(word(far, 0), word(far, 1)),
            bulk.RECEIVERS: ranks if "MULTICAST" in op.modifiers else ZERO,
            bulk.BYTES: ZERO if tensor else (extra & 0xFFFF) * 16,
            **dict(enumerate(corner, bulk.CORNER)),
        }
    )
    moves = x.plan.reads_shared if loading else x.plan.follows_stores
    flags = (MOVES_DATA if moves else SKIPPED * (not loading)) | WRITES * (not loading)
    flags |= PAIRED * ("2CTA" in op.modifiers)
    reduces = int("RED" in op.opcode)
    x.step(Prim.BULK, 0, flags=flags, extra=len(corner), reach=reduces, result=False)


@effect("UTCHMMA UTCIMMA UTCQMMA UTCOMMA UTCMXQMMA")
def tensor_memory_product(x: Emitter) -> None:
    """Only its size is followed, from the PTX ISA's instruction descriptor."""
    number = next((o.uniform for o in x.op.sources if o.text.startswith("idesc")), NONE)
    bits = ZERO if number == NONE else register(number)
    rows, columns = bits.field(24, 5) * 16, bits.field(17, 6) * 8
    passes = rows * columns * _DEPTHS.get(x.op.opcode, 32) >> _PASS_FMAS.bit_length() - 1
    x.note(Note.TENSOR_MEMORY)
    x.step(Prim.RECORD, passes, rows << 16 | columns, result=False)

"""Turns a kernel's instructions into the simulation's records."""

from typing import cast

import numpy as np

from kernelcast.sass import opcodes
from kernelcast.sass.instruction import Instruction, Operation, is_bulk_load, is_recorded
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.sass.operands import NONE, UNIFORM, Kind
from kernelcast.sass.signatures import access_bytes
from kernelcast.support.arrays import Records, dtype_of
from kernelcast.timing.memory.placement import Placement
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.state import (
    CONSTANT_BANK_BYTES,
    CONSTANT_BANKS,
    GROUP_BOARD,
    Action,
    Encoded,
)

_ACTIONS = {
    **dict.fromkeys(opcodes.LOADS, Action.LOAD),
    **dict.fromkeys(opcodes.STORES, Action.STORE),
    **dict.fromkeys(opcodes.ATOMICS, Action.ATOMIC),
    "LDGSTS": Action.COPY,
    "LDGDEPBAR": Action.COMMIT,
    "DEPBAR": Action.WAIT_COUNT,
    "MEMBAR": Action.FENCE,
    "NANOSLEEP": Action.SLEEP,
    "BAR": Action.BARRIER,
    "SYNCS": Action.SIGNAL,
    "ARRIVES": Action.SIGNAL_COPIES,
    "UTCBAR": Action.SIGNAL_PRODUCTS,
    "UTMACMDFLUSH": Action.COMMIT,
    **dict.fromkeys(opcodes.TENSOR_MEMORY_MMA, Action.PRODUCT),
}


def encode(setting: Setting, placement: Placement) -> Records[Encoded]:
    kernel, timing = setting.trace.kernel, setting.timing
    ahead = timing.unit_queue_instructions
    code = np.zeros(len(kernel.code), dtype_of(Encoded))
    code["unit"], code["cost"], code["latency"] = np.array(setting.costs).T
    code["column"], code["bank"] = placement.column, -1
    controls = np.array([instruction.control for instruction in kernel.code]).T
    for name, values in zip(
        ("stall", "yields", "write_barrier", "read_barrier", "wait_mask"), controls, strict=False
    ):
        code[name] = values
    variable = np.isin(code["unit"], (Unit.SFU, Unit.FP64, Unit.TEXTURE, Unit.CONSTANT))
    code["queue"] = code["cost"] * ahead * (variable & (code["cost"] > 4))

    rows = []
    cached: tuple[int, ...] = (NONE,) * 3
    for block in kernel.flow.blocks:
        accesses = 0
        for instruction in kernel.code[block.start : block.stop]:
            op = instruction.op
            recorded = is_recorded(op)
            reads, reusing, cached = bank_reads(instruction, cached)
            line = _constant_line(op, timing.constant_line_bytes)
            rows.append((accesses if recorded else -1, _action(op), line, *reads, *reusing))
            accesses += recorded
    table = np.array(rows)
    code["access"], code["action"], code["constant_line"] = table[:, :3].T
    code["bank_reads"], code["bank_reads_reusing"] = table[:, 3:5], table[:, 5:7]
    detailed = (code["action"] != Action.COMPUTE) | (code["unit"] == Unit.TENSOR)
    for index in np.flatnonzero(detailed | (code["access"] >= 0)):
        _add_details(code[index], kernel.code[index].op, ahead)
    return cast("Records[Encoded]", code)


def bank_reads(
    instruction: Instruction, cached: tuple[int, ...]
) -> tuple[list[int], list[int], tuple[int, ...]]:
    """Reads from the even and the odd register bank, without and with the reuse cache.

    `cached` is the register that the cache holds for each source slot; the new one comes last.
    """
    op, reads, reusing = instruction.op, [0, 0], [0, 0]
    if op.unit > Unit.FP64:
        return reads, reusing, cached
    slots, seen = list(cached), set()
    sources = [o for o in op.sources if o.kind is not Kind.PREDICATE][:3]
    for position, source in enumerate(sources):
        if source.kind is Kind.REGISTER and NONE < source.register < UNIFORM:
            # The second source of an addition takes the slot of a multiply-add's third.
            slot = 2 if position == 1 and op.opcode in ("FADD", "HADD2") else position
            for register in range(source.register, source.register + source.width):
                if register not in seen:
                    seen.add(register)
                    reads[register & 1] += 1
                    reusing[register & 1] += slots[slot] != source.register
            slots[slot] = source.register if instruction.control.reuse >> slot & 1 else NONE
    return reads, reusing, tuple(slots)


def _action(op: Operation) -> Action:
    if op.opcode == "BAR" and "ARV" in op.modifiers:
        return Action.ARRIVE
    if op.opcode in opcodes.BULK_COPIES:
        return Action.BULK_LOAD if is_bulk_load(op) else Action.BULK_STORE
    if op.opcode == "SYNCS" and "PHASECHK" in op.modifiers:
        return Action.WAIT_PHASE
    if op.opcode == "WARPGROUP" and "DEPBAR" in op.modifiers:
        return Action.WAIT_COUNT
    return _ACTIONS.get(op.opcode, Action.EXCHANGE if op.unit is Unit.LSU else Action.COMPUTE)


def _constant_line(op: Operation, line_bytes: int) -> int:
    for source in op.sources:
        if source.kind is Kind.CONSTANT and source.register == NONE and not is_recorded(op):
            offset = int(source.value) % CONSTANT_BANK_BYTES
            return (offset + CONSTANT_BANK_BYTES * (source.bank % CONSTANT_BANKS)) // line_bytes
    return -1


def _add_details(record: np.void, op: Operation, ahead: int) -> None:
    if op.space:
        words = (
            op.destinations[0].width
            if op.opcode == "LDSM"
            else access_bytes(op.opcode, op.modifiers) // 4
        )
        record["words"] = max(words, 1)
        record["lane_bytes"] = access_bytes(op.opcode, op.modifiers)
    if op.space in (Space.GLOBAL, Space.GENERIC):
        coherent = "STRONG" in op.modifiers and ("GPU" in op.modifiers or "SYS" in op.modifiers)
        record["coherent"], record["swaps"] = coherent, "CAS" in op.modifiers
        record["skips_l1"] = coherent or "BYPASS" in op.modifiers
    elif op.opcode == "ATOMS":
        record["swaps"] = "CAST" in op.modifiers
    elif op.space is Space.CONSTANT and is_recorded(op):
        record["bank"] = op.sources[-1].bank % CONSTANT_BANKS
    elif op.opcode == "MEMBAR":
        record["skips_l1"] = "CTA" not in op.modifiers
    elif op.opcode == "DEPBAR" and len(op.sources) > 1 and op.sources[0].text[:2] == "SB":
        record["scoreboard"] = int(op.sources[0].text[2]) % 6
        record["pending"] = min(int(op.sources[1].value), 63)
    elif op.opcode == "WARPGROUP":
        record["scoreboard"], record["pending"] = GROUP_BOARD, min(int(op.sources[-1].value), 63)
    elif op.opcode in opcodes.GROUP_MMA:
        record["queue"] = record["cost"] * ahead
        if op.sources[-1].text.startswith("gsb"):
            record["write_barrier"] = GROUP_BOARD
    elif op.opcode in opcodes.BULK_COPIES:
        record["skips_l1"], record["reduces"] = True, "RED" in op.opcode
    elif op.opcode in opcodes.TENSOR_MEMORY_MMA:
        record["sms"] = 1 + ("2CTA" in op.modifiers)
        record["reads_a"] = not op.sources[0].text.startswith("tmem")
    elif op.opcode == "DEPBAR":
        record["action"] = Action.COMPUTE

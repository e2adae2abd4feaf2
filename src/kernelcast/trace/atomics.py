"""Atomic operations. Lanes that meet on one address take effect in the order of their rows."""

from collections.abc import Callable

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.trace.meanings.formats import decode, encode
from kernelcast.trace.values import Array, signed

_FEW_TURNS = 8


def apply_in_order(
    op: Operation, place: Array, memory: Array, operands: list[Array]
) -> tuple[Array, Array]:
    """What each access finds, and what its address holds after the last of them.

    All arrays are flat, with one entry for each access; `memory` is the contents beforehand.
    """
    order = np.argsort(place, kind="stable")
    starts = np.flatnonzero(np.diff(place[order], prepend=-1))
    counts = np.diff(starts, append=place.size)
    group = np.repeat(np.arange(starts.size), counts)
    current = memory[order][starts]
    operands = [operand[order] for operand in operands]
    if ("ADD" in op.modifiers or "POPC" in op.modifiers) and _format(op) is None:
        before = np.cumsum(operands[0], dtype=memory.dtype) - operands[0]
        found = current[group] + before - before[starts][group]
        current = current + np.add.reduceat(operands[0], starts, dtype=memory.dtype)
    elif counts.max() > _FEW_TURNS and len(operands) > 1:
        found = _by_changes(op, current, group, operands)
    else:
        found = np.empty_like(memory)
        for turn in range(int(counts.max())):
            groups = np.flatnonzero(counts > turn)
            at = starts[groups] + turn
            found[at] = current[groups]
            current[groups] = _combine(op, found[at], *(operand[at] for operand in operands))
    original = np.argsort(order)
    return found[original], current[group][original]


def _by_changes(op: Operation, current: Array, group: Array, operands: list[Array]) -> Array:
    """What each compare-and-swap finds, in a pass for each that wins. It updates `current`."""
    found, pending = np.empty(group.size, current.dtype), np.arange(group.size)
    while pending.size:
        own = group[pending]
        found[pending] = seen = current[own]
        after = _combine(op, seen, *(operand[pending] for operand in operands))
        changing = np.flatnonzero(after != seen)
        firsts = changing[np.diff(own[changing], prepend=-1) != 0]
        current[own[firsts]] = after[firsts]
        last_done = np.full(current.size, pending.size)
        last_done[own[firsts]] = firsts
        pending = pending[np.arange(pending.size) > last_done[own]]
    return found


def first_at_each_address(address: Array, lanes: Array) -> Array:
    """The lanes that win a compare-and-store: in each warp, the lowest on each address."""
    address = np.broadcast_to(address, lanes.shape)
    rivals = (address[:, :, None] == address[:, None, :]) & lanes[:, None, :]
    winners: Array = rivals.argmax(2) == np.arange(lanes.shape[1])
    return winners


def _format(op: Operation) -> str | None:
    return next(
        (m.partition("x")[0] for m in op.modifiers if m.lstrip("B")[:2] in ("F1", "F3", "F6")), None
    )


def _combine(op: Operation, old: Array, value: Array, swap: Array | None = None) -> Array:
    if swap is not None:
        return np.where(old == value, swap, old)
    name = _format(op)
    if name == "F64":
        return (old.view(np.float64) + value.view(np.float64)).view(np.uint64)
    if name is not None:
        shifts = range(0, 8 * old.itemsize, 32 if name == "F32" else 16)
        join = np.fmin if "MIN" in op.modifiers else np.fmax if "MAX" in op.modifiers else np.add
        parts = (
            encode(join(decode(old >> s, name), decode(value >> s, name)), name) for s in shifts
        )
        return sum((p.astype(old.dtype) << s for p, s in zip(parts, shifts, strict=True)), old * 0)
    is_signed = "S32" in op.modifiers or "S64" in op.modifiers
    less = signed(old) < signed(value) if is_signed else old < value
    results: dict[str, Callable[[], Array]] = {
        "MIN": lambda: np.where(less, old, value),
        "MAX": lambda: np.where(less, value, old),
        "INC": lambda: np.where(less, old + 1, 0),
        "DEC": lambda: np.where((old == 0) | (old > value), value, old - 1),
        "AND": lambda: old & value,
        "OR": lambda: old | value,
        "XOR": lambda: old ^ value,
    }
    result: Array = next((results[m]() for m in op.modifiers if m in results), value)
    return result

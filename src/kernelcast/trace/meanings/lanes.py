"""Instructions that pass values between the lanes of a warp.

The scout runs warps of a single lane. There each of these sees that lane alone.
"""

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import Kind
from kernelcast.trace.meanings.integer import Results
from kernelcast.trace.meanings.table import meaning, modifier
from kernelcast.trace.values import FALSE, TRUE, Array, signed

LANES = np.arange(32, dtype=np.uint32)[None, :]


def ballot(lanes: Array) -> Array:
    bits: Array = (lanes << LANES[:, : lanes.shape[-1]]).sum(-1, np.uint32, keepdims=True)
    return bits


def from_lane(value: Array, lane: Array, shape: tuple[int, ...]) -> Array:
    """What each lane reads from the lane that it names."""
    if value.shape[1] == 1:
        return value
    rows = (shape[0], lane.shape[1])
    return np.take_along_axis(np.broadcast_to(value, shape), np.broadcast_to(lane, rows), 1)


def first_active(value: Array, active: Array) -> Array:
    return from_lane(value, active.argmax(1)[:, None], active.shape)


@meaning("R2UR", across_lanes=True)
def to_uniform(op: Operation, active: Array, value: Array, differed: Array = FALSE) -> Results:
    first = first_active(value, active)
    return ((value != first) | differed, first) if len(op.destinations) == 2 else first


@meaning("SHFL", across_lanes=True)
def shuffle(op: Operation, active: Array, value: Array, b: Array, c: Array) -> Results:
    if active.shape[1] == 1:
        return TRUE, value
    lane, step, segment = signed(LANES), signed(b & 31), signed(c >> 8 & 31)
    edge = lane & segment | signed(c & 31) & ~segment
    source = {
        "IDX": lane & segment | step & ~segment,
        "UP": lane - step,
        "DOWN": lane + step,
        "BFLY": lane ^ step,
    }[modifier(op, 0)]
    valid = source >= edge if modifier(op, 0) == "UP" else source <= edge
    return valid, from_lane(value, np.where(valid, source, lane), active.shape)


@meaning("VOTE VOTEU", across_lanes=True)
def vote(op: Operation, active: Array, test: Array) -> Results:
    some, every = (active & test).any(1, keepdims=True), (~active | test).all(1, keepdims=True)
    verdict = np.asarray({"ANY": some, "ALL": every}.get(modifier(op, 0), every | ~some))
    return tuple(
        verdict if d.kind is Kind.PREDICATE else ballot(active & test) for d in op.destinations
    )


@meaning("ELECT", across_lanes=True)
def elect(op: Operation, active: Array, *_: Array) -> Results:
    leader = active.argmax(1)[:, None]
    return LANES[:, : active.shape[1]] == leader, leader


@meaning("MATCH", across_lanes=True)
def match(op: Operation, active: Array, value: Array) -> Results:
    value = np.broadcast_to(value, active.shape)
    peers = ballot((value[:, :, None] == value[:, None, :]) & active[:, None, :])[..., 0]
    if "ANY" in op.modifiers:
        return peers
    agreed = peers == ballot(active)
    return tuple(agreed if d.kind is Kind.PREDICATE else peers * agreed for d in op.destinations)


@meaning("REDUX CREDUX", across_lanes=True)
def reduce(op: Operation, active: Array, value: Array) -> Array:
    functions: dict[str, np.ufunc] = {
        "SUM": np.add,
        "MIN": np.minimum,
        "MAX": np.maximum,
        "OR": np.bitwise_or,
        "XOR": np.bitwise_xor,
    }
    name = next((m for m in op.modifiers if m[:3] in functions), "AND")
    if "S32" in op.modifiers:
        value = signed(value)
    elif "F32" in op.modifiers:
        value = np.abs(value.view(np.float32)) if name.endswith("ABS") else value.view(np.float32)
    neutral = np.zeros_like(value) if name in ("SUM", "XOR") else first_active(value, active)
    function = functions.get(name[:3], np.bitwise_and)
    result: Array = function.reduce(np.where(active, value, neutral), 1, keepdims=True)
    return result


@meaning("MOVM", across_lanes=True)
def transpose_matrix(op: Operation, active: Array, value: Array) -> Array:
    """An 8×8 matrix of halves: lane l holds row l // 4, columns 2 (l % 4) and the next."""
    row, column = LANES >> 2, (LANES & 3) * 2
    low, high = (
        from_lane(value, (column + i) * 4 + (row >> 1), active.shape) >> (row & 1) * 16 & 0xFFFF
        for i in (0, 1)
    )
    return (low | high << 16)[:, : active.shape[1]]

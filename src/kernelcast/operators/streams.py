"""What an operator that streams through its tensors asks of a card, whichever card that is.

The launch shapes are those of PyTorch's CUDALoops.cuh, MultiTensorApply.cuh, Reduce.cuh and
SoftMax.cu.
"""

import math
from collections import Counter
from dataclasses import dataclass

from kernelcast.launch_files import LibraryEntry, Operand

SECTOR_BYTES, _LINE_BYTES = 32, 128
_THREADS, _VECTOR_BYTES = 128, 16
_LIST_THREADS, _LIST_CHUNK, _LIST_STEP, _LIST_BLOCKS = 512, 65536, 4, 320
_LIST_TENSORS = (110, 64, 48, 36, 30)
"""The most in one launch, by the number of lists."""
_REDUCING_THREADS, _LEAST_REDUCED, _REDUCED_STEP = 512, 16, 4
_ROW_IN_SHARED_BYTES = 48 << 10
_FOR_LISTS = ("_foreach_", "_fused_", "_amp_foreach")
_SPECIAL = """
    exp log tanh sigmoid gelu silu mish elu softplus erf sin cos tan sqrt rsqrt reciprocal div pow
    adam adamw addcdiv softmax
"""
_PLAIN_INSTRUCTIONS, _SPECIAL_INSTRUCTIONS, _DRAW_INSTRUCTIONS, _AXIS_INSTRUCTIONS = 4, 16, 24, 16
"""For each element. These are assumed, and matter only where data is in L2 or strided."""


@dataclass(frozen=True)
class Stream:
    name: str
    elements: int
    arithmetic: str
    """The type that it computes in: `f32`, `f64` or `int`."""
    instructions: int
    """Of a thread, for each element."""
    is_special: bool
    blocks: int
    threads: int
    launches: int
    rounds: int
    """How many loads a thread waits for, one after another."""
    read_bytes: int
    write_bytes: int
    """These are of distinct sectors, and the next two are of all that L2 is asked for."""
    asked_read_bytes: int
    asked_write_bytes: int
    lines: int
    """That L1 looks up."""
    row_bytes: int = 0
    again_bytes: int = 0
    """What it reads once more, after a pass over a row of that size."""


def distinct(operands: tuple[Operand, ...]) -> list[Operand]:
    """`x * x` reads its tensor once."""
    return list({(x.buffer, x.offset, x.shape, x.strides): x for x in operands}.values())


def stream_of(entry: LibraryEntry) -> Stream:
    reads, writes, own = (
        distinct(entry.reads),
        distinct(entry.writes),
        entry.library.split("::")[-1],
    )
    target, every = max(writes or reads, key=_count), [*reads, *writes]
    elements, launches, rounds, axes = _count(target), 1, 1, 0
    asked = [sum(map(touched_bytes, each)) for each in (reads, writes)]
    line_bytes, moved, row_bytes, again_bytes = sum(asked), list(asked), 0, 0
    if own.startswith(_FOR_LISTS) and entry.kind != "reduction":
        counts = [_count(each) for each in entry.writes if each.name == target.name]
        lists = sum(n >= len(counts) for n in Counter(x.name for x in entry.reads).values())
        elements, threads = sum(counts), _LIST_THREADS
        blocks = sum(-(-count // _LIST_CHUNK) for count in counts)
        most = _LIST_TENSORS[min(max(lists, 1), len(_LIST_TENSORS)) - 1]
        launches = max(-(-blocks // _LIST_BLOCKS), -(-len(counts) // most))
        rounds = -(-min(max(counts), _LIST_CHUNK) // (_LIST_THREADS * _LIST_STEP))
    elif entry.kind == "reduction":
        source, threads, rounds = max(reads, key=_count), _REDUCING_THREADS, _REDUCED_STEP
        elements = sum(_count(each) for each in reads if each.name == source.name)
        blocks = -(-elements // (threads * _LEAST_REDUCED))
        if "softmax" in own:
            row_bytes, again_bytes = _softmax_passes(entry, source)
            asked[0] += again_bytes
        if own == "_softmax_backward_data":  # it first stores the product of its two inputs
            launches, size = 2, touched_bytes(source)
            asked, moved = ([x[0] + 2 * size, x[1] + size] for x in (asked, moved))
    else:
        threads, each_thread = _THREADS, min(max(_VECTOR_BYTES // target.element_bytes, 4), 16)
        mapped = entry.kind == "elementwise" or own in ("copy_", "_to_copy", "clone")
        if mapped and not all(_is_in_step(each, target) for each in every):
            each_thread = rounds = 2 if target.element_bytes >= 4 else 4
            axes = min(sum(size > 1 for size in target.shape), 3)
            asked = [sum(_asked_bytes(x, target) for x in each) for each in (reads, writes)]
            line_bytes = sum(_asked_bytes(each, target, _LINE_BYTES) for each in every)
        blocks = -(-elements // (threads * each_thread))
    types = {each.dtype for each in every}
    floats = "f32" if any(each[0] in "fec" or each == "bf16" for each in types) else "int"
    is_special = not set(own.split("_")).isdisjoint(_SPECIAL.split())
    computes = entry.kind in ("elementwise", "reduction")
    draws = entry.kind == "random" or own == "native_dropout"
    instructions = _PLAIN_INSTRUCTIONS + _AXIS_INSTRUCTIONS * axes
    instructions += _SPECIAL_INSTRUCTIONS * is_special + _DRAW_INSTRUCTIONS * draws
    return Stream(
        entry.library,
        elements,
        "f64" if types & {"f64", "c128"} and computes else floats,
        instructions,
        is_special,
        blocks,
        threads,
        launches,
        rounds * bool(reads),
        moved[0],
        moved[1],
        asked[0],
        asked[1],
        line_bytes // _LINE_BYTES,
        row_bytes,
        again_bytes,
    )


def _softmax_passes(entry: LibraryEntry, source: Operand) -> tuple[int, int]:
    """The bytes of a row, and those that are read again because it does not stay on the chip."""
    axis = dict(entry.settings).get("dim", -1)
    known = isinstance(axis, int) and -len(source.shape) <= axis < len(source.shape)
    row_bytes = (source.shape[axis] if known else _count(source)) * source.element_bytes
    passes = (row_bytes > _ROW_IN_SHARED_BYTES) * (1 if "backward" in entry.library else 2)
    return row_bytes, passes * touched_bytes(source)


def touched_bytes(operand: Operand) -> int:
    """Of the sectors that hold any of its elements."""
    run_bytes, runs = operand.element_bytes, 1
    for step, size in sorted(zip(operand.strides, operand.shape, strict=True)):
        if (step_bytes := step * operand.element_bytes) <= max(run_bytes, SECTOR_BYTES):
            run_bytes += (size - 1) * step_bytes
        else:
            runs *= size
    return runs * -(-run_bytes // SECTOR_BYTES) * SECTOR_BYTES


def _count(operand: Operand) -> int:
    return math.prod(operand.shape)


def _steps(operand: Operand, target: Operand) -> list[int]:
    """Along each of the target's axes from the innermost, once it is broadcast to them."""
    own = [step * (size > 1) for size, step in zip(operand.shape, operand.strides, strict=True)]
    own = ([0] * len(target.shape) + own)[len(own) :]
    axes = (axis for axis, size in enumerate(target.shape) if size > 1)
    return [own[axis] for axis in sorted(axes, key=target.strides.__getitem__)]


def _is_in_step(operand: Operand, target: Operand) -> bool:
    """Whether it is dense and in the target's order, so that it is moved in vectors."""
    start, stop = operand.span_bytes
    is_dense = stop - start == _count(operand) * operand.element_bytes
    return is_dense and _steps(operand, target) == _steps(target, target)


def _asked_bytes(operand: Operand, target: Operand, unit_bytes: int = SECTOR_BYTES) -> int:
    """Neighbouring threads share a sector or a line only as far as the innermost step allows."""
    step_bytes = next(iter(_steps(operand, target)), 0) * operand.element_bytes
    return max(_count(operand) * min(step_bytes, unit_bytes), touched_bytes(operand))

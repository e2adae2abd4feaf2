"""What an operator that streams through its tensors asks of a card, whichever card that is.

The launch shapes are those of PyTorch's CUDALoops.cuh, MultiTensorApply.cuh, Reduce.cuh and
SoftMax.cu.
"""

from collections import Counter
from dataclasses import dataclass

from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.tensors import (
    SECTOR_BYTES,
    axis_of,
    count,
    distinct,
    own_name,
    touched_bytes,
)

_LINE_BYTES = 128
_THREADS, _VECTOR_BYTES = 128, 16
_LIST_THREADS, _LIST_CHUNK, _LIST_STEP, _LIST_BLOCKS = 512, 65536, 4, 320
_LIST_TENSORS = (110, 64, 48, 36, 30)
"""The most in one launch, by the number of lists."""
_REDUCING_THREADS, _LEAST_REDUCED, _REDUCED_STEP = 512, 16, 4
_ROW_IN_A_WARP, _ROW_IN_SHARED_BYTES, _MOST_THREADS = 1024, 48 << 10, 1024
_FOR_LISTS = ("_foreach_", "_fused_", "_amp_foreach")
_SPECIAL = """
    exp log tanh sigmoid gelu silu mish elu softplus erf sin cos tan sqrt rsqrt reciprocal adam
    adamw addcdiv softmax
"""
_SPECIAL_OF_TWO = "div", "pow"
"""With a number for the second operand, these become products."""
_DRAW_INSTRUCTIONS, _SOFTMAX_INSTRUCTIONS = 24, 16
"""Assumed, for each element."""


@dataclass(frozen=True)
class Stream:
    elements: int
    read_bytes: int
    write_bytes: int
    """These are of distinct sectors."""
    blocks: int
    threads: int = _THREADS
    instructions: float = 0
    """For each element, beyond those of a plain operator."""
    rounds: int = 1
    """How many loads a thread waits for, one after another."""
    launches: int = 1
    arithmetic: str = "f32"
    """The type that it computes in: `f32`, `f64` or `int`."""
    is_special: bool = False
    axes: int = 0
    """Along which it works out offsets."""
    reductions: int = 0
    """Of a row, by a whole block."""
    asked_read_bytes: int = 0
    asked_write_bytes: int = 0
    """Of all that L2 is asked for, where that is more."""
    lines: int = 0
    """That L1 looks up."""
    row_bytes: int = 0
    again_bytes: int = 0
    """What it reads once more, after a pass over a row of that size."""
    sampled_bytes: int = 0
    table_bytes: int = 0
    """Of its reads, those that are picked from a table of this size."""
    is_of_images: bool = False
    unmeasured: float = 0
    """Its exposure to the doubt that no such kernel has been measured."""


def plain_stream(read_bytes: int, write_bytes: int, element_bytes: int = 4) -> Stream:
    """Of dense tensors, in vectors."""
    most_bytes = max(read_bytes, write_bytes, element_bytes)
    blocks, rounds = -(-most_bytes // (_THREADS * _VECTOR_BYTES)), int(read_bytes > 0)
    return Stream(most_bytes // element_bytes, read_bytes, write_bytes, blocks, rounds=rounds)


def arithmetic_of(*operands: Operand) -> str:
    types = {each.dtype for each in operands}
    if types & {"f64", "c128"}:
        return "f64"
    return "f32" if any(each[0] in "fec" or each == "bf16" for each in types) else "int"


def stream_of(entry: LibraryEntry) -> Stream:
    reads, writes, own = distinct(entry.reads), distinct(entry.writes), own_name(entry)
    target, every = max(writes or reads, key=count), [*reads, *writes]
    elements, launches, rounds, axes, reductions = count(target), 1, 1, 0, 0
    asked = [sum(map(touched_bytes, each)) for each in (reads, writes)]
    line_bytes, moved, row_bytes, again_bytes = sum(asked), list(asked), 0, 0
    if own.startswith(_FOR_LISTS) and entry.kind != "reduction":
        counts = [count(each) for each in entry.writes if each.name == target.name]
        lists = sum(n >= len(counts) for n in Counter(x.name for x in entry.reads).values())
        elements, threads = sum(counts), _LIST_THREADS
        blocks = sum(-(-each // _LIST_CHUNK) for each in counts)
        most = _LIST_TENSORS[min(max(lists, 1), len(_LIST_TENSORS)) - 1]
        launches = max(-(-blocks // _LIST_BLOCKS), -(-len(counts) // most))
        rounds = -(-min(max(counts), _LIST_CHUNK) // (_LIST_THREADS * _LIST_STEP))
    elif entry.kind == "reduction":
        source, threads, rounds = max(reads, key=count), _REDUCING_THREADS, _REDUCED_STEP
        elements = sum(count(each) for each in reads if each.name == source.name)
        blocks = -(-elements // (threads * _LEAST_REDUCED))
        if "softmax" in own:
            row_bytes, again_bytes = _softmax_passes(entry, source)
            asked[0] += again_bytes
            if (length := row_bytes // source.element_bytes) > _ROW_IN_A_WARP:
                blocks, threads = max(elements // length, 1), _softmax_threads(length, source)
                rounds, reductions = -(-row_bytes // (threads * _VECTOR_BYTES)), 2
        if own == "_softmax_backward_data":  # it first stores the product of its two inputs
            launches, size = 2, touched_bytes(source)
            asked, moved = ([x[0] + 2 * size, x[1] + size] for x in (asked, moved))
    else:
        threads, each_thread = _THREADS, min(max(_VECTOR_BYTES // target.element_bytes, 4), 16)
        mapped = entry.kind == "elementwise" or own in ("copy_", "_to_copy", "clone")
        if mapped and not all(_is_in_step(each, target) for each in every):
            each_thread = rounds = 2 if target.element_bytes >= 4 else 4
            axes = _axes(every, target)
            asked = [sum(_asked_bytes(x, target) for x in each) for each in (reads, writes)]
            line_bytes = sum(_asked_bytes(each, target, _LINE_BYTES) for each in every)
        blocks = -(-elements // (threads * each_thread))
    costly = (*_SPECIAL.split(), *_SPECIAL_OF_TWO * (len(reads) > 1))
    is_special = not set(own.split("_")).isdisjoint(costly) and "softmax_backward" not in own
    computes = entry.kind in ("elementwise", "reduction")
    draws = entry.kind == "random" or own == "native_dropout"
    instructions = _DRAW_INSTRUCTIONS * draws + _SOFTMAX_INSTRUCTIONS * ("softmax" in own)
    return Stream(
        elements,
        moved[0],
        moved[1],
        blocks,
        threads,
        instructions,
        rounds * bool(reads),
        launches,
        arithmetic_of(*every) if computes else arithmetic_of(*every).replace("f64", "f32"),
        is_special,
        axes,
        reductions,
        asked[0],
        asked[1],
        line_bytes // _LINE_BYTES,
        row_bytes,
        again_bytes,
    )


def _softmax_passes(entry: LibraryEntry, source: Operand) -> tuple[int, int]:
    """The bytes of a row, and those that are read again because it does not stay on the chip."""
    axis = axis_of(entry, source)
    row_bytes = (count(source) if axis is None else source.shape[axis]) * source.element_bytes
    passes = (row_bytes > _ROW_IN_SHARED_BYTES) * (1 if "backward" in entry.library else 2)
    return row_bytes, passes * touched_bytes(source)


def _softmax_threads(length: int, source: Operand) -> int:
    vectors = length * source.element_bytes // _VECTOR_BYTES
    return min(1 << max(vectors // 2 - 1, 31).bit_length(), _MOST_THREADS)


def _steps(operand: Operand, target: Operand) -> list[int]:
    """Along each of the target's axes from the innermost, once it is broadcast to them."""
    own = [step * (size > 1) for size, step in zip(operand.shape, operand.strides, strict=True)]
    own = ([0] * len(target.shape) + own)[len(own) :]
    axes = (axis for axis, size in enumerate(target.shape) if size > 1)
    return [own[axis] for axis in sorted(axes, key=target.strides.__getitem__)]


def _axes(operands: list[Operand], target: Operand) -> int:
    """Those that are left when neighbours are joined wherever all tensors allow."""
    inner_first = sorted(zip(target.strides, target.shape, strict=True))
    extents = [size for _, size in inner_first if size > 1]
    steps = [_steps(each, target) for each in operands]
    apart = (any(x[n] * size != x[n + 1] for x in steps) for n, size in enumerate(extents[:-1]))
    return 1 + sum(apart)


def _is_in_step(operand: Operand, target: Operand) -> bool:
    """Whether it is dense and in the target's order, so that it is moved in vectors."""
    start, stop = operand.span_bytes
    is_dense = stop - start == count(operand) * operand.element_bytes
    return is_dense and _steps(operand, target) == _steps(target, target)


def _asked_bytes(operand: Operand, target: Operand, unit_bytes: int = SECTOR_BYTES) -> int:
    """Neighbouring threads share a sector or a line only as far as the innermost step allows."""
    step_bytes = next(iter(_steps(operand, target)), 0) * operand.element_bytes
    return max(count(operand) * min(step_bytes, unit_bytes), touched_bytes(operand))

"""The kernels of look-ups, scatters, scans and sorts. Indices are taken to be spread evenly."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.streams import Stream, plain_stream
from kernelcast.operators.tensors import (
    SECTOR_BYTES,
    all_bytes,
    axis_of,
    count,
    named,
    own_name,
    setting,
    touched_bytes,
)

_INDICES = ("index", "indices", "target", "repeats", "offsets")
_TABLES = "sorted_sequence", "boundaries", "self", "weight"
_THREADS, _EACH_THREAD, _INSTRUCTIONS = 128, 4, 24
_SORTED_IN_A_BLOCK, _SORT_INSTRUCTIONS, _INDEX_BYTES = 4096, 40, 8
"""The longest row that one block sorts, and the instructions for each element and byte of a key."""
_SORTED_GRADIENT_INDICES, _SORTED_GRADIENT_LAUNCHES = 3072, 12
"""Beyond so many, `embedding_dense_backward` sorts its indices and sums runs of them."""


def table_of(entry: LibraryEntry) -> Operand | None:
    """The tensor of which it touches only what its indices name."""
    if entry.kind == "gather":
        return next(filter(None, (named(entry.reads, each) for each in _TABLES)), None)
    in_place = named(entry.writes, "self")
    return in_place if entry.kind == "scatter" else None


def _moves(entry: LibraryEntry, table: Operand, elements: int) -> tuple[int, int]:
    """The bytes that L2 is asked for, and the distinct ones."""
    indices = max((count(x) for x in entry.reads if x.name in _INDICES), default=elements)
    is_by_element = own_name(entry).startswith(("gather", "scatter", "take", "nll", "put"))
    is_by_element |= len(table.shape) - 1 in _indexed_axes(entry, table)
    run_bytes = max(1 if is_by_element else elements // indices, 1) * table.element_bytes
    asked = elements * table.element_bytes * max(SECTOR_BYTES // run_bytes, 1)
    return asked, min(asked, touched_bytes(table))


def _indexed_axes(entry: LibraryEntry, table: Operand) -> Sequence[object]:
    if isinstance(axes := setting(entry, "dims"), tuple):
        return axes
    axis = None if setting(entry, "dim") is None else axis_of(entry, table)
    return () if axis is None else (axis % len(table.shape),)


def _indexed(elements: int, read_bytes: int, write_bytes: int) -> Stream:
    blocks = -(-elements // (_THREADS * _EACH_THREAD))
    return Stream(
        elements, read_bytes, write_bytes, blocks, _THREADS, _INSTRUCTIONS, 2, unmeasured=1
    )


def gather_of(entry: LibraryEntry) -> Iterator[Stream]:
    indices = [each for each in entry.reads if each.name in _INDICES]
    elements = max(map(count, (*entry.writes, *indices)))
    if (table := table_of(entry)) and "bag" in entry.library:
        elements = max(map(count, indices), default=1) * (1, *table.shape)[-1]
    asked, read = _moves(entry, table, elements) if table else (0, 0)
    others = all_bytes(each for each in entry.reads if each is not table)
    stream = _indexed(elements, read + others, all_bytes(entry.writes))
    table_bytes = touched_bytes(table) if table else 0
    yield replace(
        stream, asked_read_bytes=asked + others, sampled_bytes=read, table_bytes=table_bytes
    )


def scatter_of(entry: LibraryEntry) -> Iterator[Stream]:
    target, name = max(entry.writes, key=count), own_name(entry)
    given = [each for each in entry.reads if each.name != "self" or name in ("bincount", "histc")]
    if not table_of(entry):
        start = named(entry.reads, "self") if name.startswith(("index", "scatter", "put")) else None
        yield plain_stream(touched_bytes(start) if start else 0, touched_bytes(target))
    elements = max(map(count, given), default=1)
    if name.lstrip("_").startswith(("index_fill", "index_put", "unsafe_index_put")):
        elements = max(elements, _named_elements(entry, target))
    asked, touched = _moves(entry, target, elements)
    adds = "backward" in name or "add" in name or "reduce" in name or setting(entry, "accumulate")
    stream = _indexed(elements, all_bytes(given) + touched * bool(adds), touched)
    indices = named(entry.reads, "indices")
    sorts = "embedding" in name or setting(entry, "accumulate")
    if sorts and indices and (count(indices) > _SORTED_GRADIENT_INDICES or "put" in name):
        yield replace(
            plain_stream(*[touched_bytes(indices)] * 2), launches=_SORTED_GRADIENT_LAUNCHES
        )
    sampled = touched * bool(adds and table_of(entry))
    yield replace(
        stream, asked_write_bytes=asked, sampled_bytes=sampled, table_bytes=touched_bytes(target)
    )


def _named_elements(entry: LibraryEntry, target: Operand) -> int:
    """Those that its indices name, over which its values are broadcast."""
    indices, axes = [x for x in entry.reads if x.name in _INDICES], _indexed_axes(entry, target)
    if any(each.dtype == "bool" for each in indices):
        return count(target)
    aligned = itertools.zip_longest(*(each.shape[::-1] for each in indices), fillvalue=1)
    others = (size for axis, size in enumerate(target.shape) if axis not in axes)
    return math.prod(map(max, aligned)) * math.prod(others) if axes else 1


def scan_of(entry: LibraryEntry) -> Iterator[Stream]:
    """A whole tensor is scanned by all SMs. Otherwise a thread or a warp walks along each row."""
    source = max((*entry.reads, *entry.writes), key=count)
    stream = _indexed(count(source), all_bytes(entry.reads), all_bytes(entry.writes))
    axis = axis_of(entry, source)
    if axis is None or (length := source.shape[axis]) == count(source):
        yield replace(stream, launches=2)
        return
    lanes = 32 if source.strides[axis] == 1 else 1
    blocks = -(-count(source) // length * lanes // _THREADS)
    yield replace(stream, blocks=max(blocks, 1), rounds=-(-length // (lanes * _EACH_THREAD)))


def sort_of(entry: LibraryEntry) -> Iterator[Stream]:
    """By radix: a pass for each byte of a key. A selection only reads in those passes."""
    source = max((*entry.reads, *entry.writes), key=count)
    axis, passes = axis_of(entry, source), source.element_bytes
    length = count(source) if axis is None else source.shape[axis]
    stream = _indexed(count(source), all_bytes(entry.reads), all_bytes(entry.writes))
    stream = replace(stream, instructions=_SORT_INSTRUCTIONS * passes, unmeasured=2)
    if length <= _SORTED_IN_A_BLOCK:
        yield replace(stream, rounds=2 * passes)
    elif own_name(entry).startswith(("topk", "kthvalue", "median", "multinomial")):
        again = {"row_bytes": touched_bytes(source), "again_bytes": passes * touched_bytes(source)}
        yield replace(stream, launches=2 * passes + 1, **again)  # type: ignore[arg-type]
    else:
        moved = passes * count(source) * (passes + _INDEX_BYTES)
        yield replace(stream, read_bytes=moved, write_bytes=moved, launches=passes + 3)

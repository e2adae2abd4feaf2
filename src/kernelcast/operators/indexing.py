"""The kernels of look-ups, scatters, scans and sorts. Indices are taken to be spread evenly."""

from collections.abc import Iterator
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
_TABLES = ("weight", "self")
_THREADS, _EACH_THREAD, _INSTRUCTIONS = 128, 4, 24
_SORTED_IN_A_BLOCK, _SORT_INSTRUCTIONS, _INDEX_BYTES = 4096, 40, 8
"""The longest row that one block sorts, and the instructions for each element and byte of a key."""
_SORTED_GRADIENT_INDICES, _SORTED_GRADIENT_LAUNCHES = 3072, 12
"""Beyond so many, `embedding_dense_backward` sorts its indices and sums runs of them."""
_DOUBT = 0.25


def table_of(entry: LibraryEntry) -> Operand | None:
    """The tensor of which it touches only what its indices name."""
    if entry.kind == "gather":
        return named(entry.reads, "self") or named(entry.reads, *_TABLES)
    in_place = named(entry.writes, "self")
    return in_place if entry.kind == "scatter" else None


def _moves(entry: LibraryEntry, table: Operand, elements: int) -> tuple[int, int]:
    """The bytes that L2 is asked for, and the distinct ones."""
    indices = max((count(x) for x in entry.reads if x.name in _INDICES), default=elements)
    is_by_element = own_name(entry).startswith(("gather", "scatter", "take", "nll", "put"))
    run_bytes = max(1 if is_by_element else elements // indices, 1) * table.element_bytes
    asked = elements * table.element_bytes * max(SECTOR_BYTES // run_bytes, 1)
    return asked, min(asked, touched_bytes(table))


def _indexed(elements: int, read_bytes: int, write_bytes: int) -> Stream:
    blocks = -(-elements // (_THREADS * _EACH_THREAD))
    return Stream(
        elements, read_bytes, write_bytes, blocks, _THREADS, _INSTRUCTIONS, 2, doubt=_DOUBT
    )


def gather_of(entry: LibraryEntry) -> Iterator[Stream]:
    indices = [each for each in entry.reads if each.name in _INDICES]
    elements = max(map(count, (*entry.writes, *indices)))
    if (table := table_of(entry)) and "bag" in entry.library:
        elements = max(map(count, indices), default=1) * (1, *table.shape)[-1]
    asked, read = _moves(entry, table, elements) if table else (0, 0)
    others = all_bytes(each for each in entry.reads if each is not table)
    stream = _indexed(elements, read + others, all_bytes(entry.writes))
    yield replace(stream, asked_read_bytes=asked + others)


def scatter_of(entry: LibraryEntry) -> Iterator[Stream]:
    target, name = max(entry.writes, key=count), own_name(entry)
    given = [each for each in entry.reads if each.name != "self" or name in ("bincount", "histc")]
    if not table_of(entry):
        start = named(entry.reads, "self") if name.startswith(("index", "scatter", "put")) else None
        yield plain_stream(touched_bytes(start) if start else 0, touched_bytes(target))
    elements = max(map(count, given), default=1)
    if name.startswith("index_fill") or (name.startswith("index_put") and _spreads(entry)):
        rows = max((count(x) for x in given if x.name in _INDICES), default=1)
        elements = max(elements, min(rows * count(target) // (*target.shape, 1)[0], count(target)))
    asked, touched = _moves(entry, target, elements)
    adds = "backward" in name or "add" in name or "reduce" in name or setting(entry, "accumulate")
    stream = _indexed(elements, all_bytes(given) + touched * bool(adds), touched)
    indices = named(entry.reads, "indices")
    sorts = "embedding" in name or setting(entry, "accumulate")
    if sorts and indices and (count(indices) > _SORTED_GRADIENT_INDICES or "put" in name):
        yield replace(
            plain_stream(*[touched_bytes(indices)] * 2), launches=_SORTED_GRADIENT_LAUNCHES
        )
    yield replace(stream, asked_write_bytes=asked)


def _spreads(entry: LibraryEntry) -> bool:
    """Whether one value goes to whole rows."""
    values = named(entry.reads, "values")
    return setting(entry, "dims") == (0,) and (values is None or count(values) == 1)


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
    stream = replace(stream, instructions=_SORT_INSTRUCTIONS * passes, doubt=2 * _DOUBT)
    if length <= _SORTED_IN_A_BLOCK:
        yield replace(stream, rounds=2 * passes)
    elif own_name(entry).startswith(("topk", "kthvalue", "median", "multinomial")):
        again = {"row_bytes": touched_bytes(source), "again_bytes": passes * touched_bytes(source)}
        yield replace(stream, launches=2 * passes + 1, **again)  # type: ignore[arg-type]
    else:
        moved = passes * count(source) * (passes + _INDEX_BYTES)
        yield replace(stream, read_bytes=moved, write_bytes=moved, launches=passes + 3)

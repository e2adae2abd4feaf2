"""Copies that could be dropped or made faster.

A launch file gives only the size of a copy to or from the host. What it holds is inferred from the
launches around it, so the words and the confidence of those findings leave room for doubt.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kernelcast.advice.records import Confidence
from kernelcast.advice.workloads.dataflow import Read, Value, described
from kernelcast.advice.workloads.run import WITH_THE_HOST, Change, Run, entry_of, is_timed, name_of
from kernelcast.forecaster.edits import Call, Kernel
from kernelcast.forecaster.repetition import OPTIMISER
from kernelcast.launch_files import CopyEntry, LibraryEntry, Operand
from kernelcast.operators.tensors import count, own_name, touched_bytes
from kernelcast.support.terminal import counted, duration, size

_SCALAR_BYTES = 64
_LEAST_REPEATS = 3
_WEIGHTS = "weight", "bias", "mat2"
_WEIGHTED = "product", "convolution", "norm", "recurrent"
_Copies = dict[int, CopyEntry]


def changes(run: Run) -> Iterator[Change]:
    copies = {n: x.work for n, x in enumerate(run.calls) if isinstance(x.work, CopyEntry)}
    if copies:
        again = _uploaded_again(run, copies)
        yield from _uploads(run, again)
        yield from _round_trips(run, {n: x for n, x in copies.items() if n not in again})
        yield from _pageable(run, copies)
        yield from _scalars(run, copies)
        yield from _on_the_card(run, copies)
    operators = {n: x for n, x in run.operators() if x.kind == "copy" and len(x.reads) == 1}
    own = {
        n: x
        for n, x in operators.items()
        if len(x.writes) == 1 and not x.backward and not run.is_compiled(n)
    }
    yield from _clones(run, [n for n, x in own.items() if own_name(x) == "clone"])
    casts = [n for n, x in own.items() if own_name(x) == "_to_copy"]
    yield from _casts_and_back(run, casts)
    yield from _cast_weights(run, casts)


def _bytes(operand: Operand) -> int:
    return count(operand) * operand.element_bytes


def _times(run: Run, times: int) -> str:
    return ("once" if times == 1 else f"{times:,} times") + run.often


def _is_weight(run: Run, place: int, operand: Operand) -> bool:
    work = run.calls[place].work
    if not isinstance(work, LibraryEntry) or work.kind not in _WEIGHTED:
        return False
    is_bias = operand.name == "self" and len(operand.shape) == 1
    return is_bias or (
        operand.name in _WEIGHTS and (work.kind != "product" or len(operand.shape) < 3)
    )


def _uploaded_again(run: Run, copies: _Copies) -> dict[int, tuple[int, Read]]:
    """Each with the launch that seems to read it, and the tensor of its size that it reads."""
    pending: dict[int, list[int]] = defaultdict(list)
    by_tensor: dict[object, dict[int, tuple[int, Read]]] = defaultdict(dict)
    last: dict[str, int] = {}
    # A step may end between an upload and its reader, so it is gone through twice.
    for turn, call in enumerate(run.calls * (1 + run.is_step)):
        place = turn % len(run.calls)
        if (copy := copies.get(turn)) and copy.kind == "to_device":
            pending[int(copy.bytes)].append(place)
        for read in run.flow.reads[place] if pending else ():
            waiting, buffer = pending.get(_bytes(read.operand)), read.operand.buffer
            writers = (x.writer + turn - place for x in read.values if x.writer is not None)
            if not waiting or max([last.get(buffer, -1), *writers]) > waiting[0]:
                continue
            upload, last[buffer] = waiting.pop(0), turn
            # A capture keeps the contents that steer a kernel, which shows that they differ.
            held = call.work.entry.contents.get(buffer) if isinstance(call.work, Kernel) else None
            if _stays(run, place, read):
                by_tensor[buffer, read.operand.offset, held][upload] = place, read
    if run.is_step:
        return {n: x for own in by_tensor.values() for n, x in own.items()}
    repeated = (list(own.items()) for own in by_tensor.values() if len(own) >= _LEAST_REPEATS)
    return dict(each for own in repeated for each in own[1:])


def _stays(run: Run, place: int, read: Read) -> bool:
    """Whether it could stay on the card. A script's batch is new each time, but not its weights."""
    if run.is_script:
        return _is_weight(run, place, read.operand) and read.values[0].changed_by is None
    return all(x.writer is None and x.outlasts for x in read.values)


def _uploads(run: Run, again: dict[int, tuple[int, Read]]) -> Iterator[Change]:
    if not again:
        return
    place, read = again[max(again, key=lambda n: run.timeline.card_s[n])]
    work, moved = run.calls[place].work, sum(_bytes(x.operand) for _, x in again.values())
    alike = (x for x in run.flow.reads[place] if _bytes(x.operand) == _bytes(read.operand))
    names = dict.fromkeys(described(x.operand, work) for x in alike if _stays(run, place, x))
    how = "with .to('cuda') or register_buffer" if run.is_script else "with one cudaMemcpy"
    yield Change(
        f"Repeated uploads move {size(moved)}{run.often}. The largest has the size of "
        f"{' or '.join(names)}, which {name_of(work)} reads and no launch changes",
        f"If the host does not change it either, move it once before the loop, {how}",
        "low",
        dict.fromkeys(again),
        [place],
    )


def _trips(run: Run, copies: _Copies, leaving: set[int]) -> Iterator[tuple[int, int]]:
    """A copy to the host, and one of the same size back before the next launch."""
    away: dict[int, list[int]] = defaultdict(list)
    wrapped = itertools.takewhile(lambda n: n in copies, range(len(run.calls) * run.is_step))
    for place in (*copies, *(n for n in wrapped if int(copies[n].bytes) in leaving)):
        copy, size_bytes = copies[place], int(copies[place].bytes)
        if is_timed(run.calls[place - 1].work):
            away.clear()
        if copy.kind == "to_host" and size_bytes > _SCALAR_BYTES:
            away[size_bytes].append(place)
        elif copy.kind == "to_device" and away[size_bytes]:
            yield away[size_bytes].pop(0), place


def _leaving(run: Run) -> set[int]:
    """The sizes that go to the host before any comes from it. Any other may be that of a loop's
    result and of its next input."""
    works = (call.work for call in reversed(run.whole))
    first = {
        int(x.bytes): x.kind for x in works if isinstance(x, CopyEntry) and x.kind in WITH_THE_HOST
    }
    return {size_bytes for size_bytes, kind in first.items() if kind == "to_host"}


def _round_trips(run: Run, copies: _Copies) -> Iterator[Change]:
    leaving = _leaving(run)
    if not (trips := list(dict.fromkeys(_trips(run, copies, leaving)))):
        return
    first = max(trips, key=run.card_s)[0]
    moved = int(copies[first].bytes)
    source, what, blame = _last_written(run, first, moved), size(moved), list[int]()
    if source and source.writer is not None:
        work, blame = run.calls[source.writer].work, [source.writer]
        what += f", the size of {described(source.operand, work)} that {name_of(work)} writes,"
    how = (
        "replace the work between .cpu() and .cuda() with torch operators"
        if run.is_script
        else "pass the device pointer on, and do any work of the host on it in a kernel"
    )
    yield Change(
        f"{what} go to the host, and as many come back before the next launch. Such round trips "
        f"happen {_times(run, len(trips))}",
        f"If that is the same data, keep it on the card: {how}",
        "medium" if moved in leaving else "low",
        dict.fromkeys(place for trip in trips for place in trip),
        blame,
    )


def _last_written(run: Run, place: int, size_bytes: int) -> Value | None:
    values = (value for n in reversed(range(place)) for value in run.flow.writes[n])
    return next((each for each in values if _bytes(each.operand) == size_bytes), None)


def _pageable(run: Run, copies: _Copies) -> Iterator[Change]:
    own = {
        place: copy
        for place, copy in copies.items()
        if copy.kind in WITH_THE_HOST and not copy.pinned
        if int(copy.bytes) > _SCALAR_BYTES
    }
    # A script with no step mostly uploads its model, once.
    if not own or (run.is_script and run.workload.whole_program and not run.is_step):
        return
    pinned = {each: replace(each, pinned=True) for each in set(own.values())}
    launches = [n for n, call in enumerate(run.calls) if is_timed(call.work)]
    is_repeated = run.is_step or 2 * sum(launches[0] < n < launches[-1] for n in own) > len(own)
    how = (
        "Allocate the host's side with cudaMallocHost, or pin it with cudaHostRegister"
        if not run.is_script
        else "Pin the host's tensors, with pin_memory=True where they are made or in the DataLoader"
        if max(own.values(), key=lambda each: int(each.bytes)).kind == "to_device"
        else "Copy with .copy_() into a tensor that was made once with pin_memory=True"
    )
    yield Change(
        f"Copies from or to pageable memory move {size(sum(int(x.bytes) for x in own.values()))}"
        f"{run.often}, and take {duration(run.card_s(own))}",
        how
        + ". Pinning takes time too, so it pays only for memory that is used again"
        * (not is_repeated),
        "medium" if is_repeated else "low",
        {place: run.replaced(place, pinned[copy]) for place, copy in own.items()},
    )


def _scalars(run: Run, copies: _Copies) -> Iterator[Change]:
    """A whole run keeps its last."""
    places = [n for n, x in copies.items() if x.kind == "to_host" and int(x.bytes) <= _SCALAR_BYTES]
    if len(places) < (1 if run.is_step else _LEAST_REPEATS):
        return
    how = (
        "Keep such values in tensors, and call .item() only once in many steps. An if, nonzero and "
        "a boolean index read from the card too, and torch.where can often replace them"
        if run.is_script
        else "Let the next kernel read the value from device memory, and copy it only once in many "
        "iterations"
    )
    yield Change(
        f"The host stops for a few bytes from the card {_times(run, len(places))}",
        f"{how}. The saving is that of reading none in between",
        "low",
        dict.fromkeys(places if run.is_step else places[:-1]),
        [n - 1 for n in places if n and is_timed(run.calls[n - 1].work)],
    )


def _on_the_card(run: Run, copies: _Copies) -> Iterator[Change]:
    """A loop's result that is copied back over its input."""
    found: dict[int, int] = {}
    for place, copy in copies.items():
        if copy.kind == "on_device" and place and is_timed(run.calls[place - 1].work):
            sides = (
                [x.operand for x in run.flow.reads[place - 1]],
                [x.operand for x in run.flow.writes[place - 1]],
            )
            inputs, outputs = ({x.buffer for x in own if _is_about(x, copy)} for own in sides)
            if inputs - outputs and outputs - inputs:
                found[place] = place - 1
    if len(found) < _LEAST_REPEATS:
        return
    place = max(found, key=lambda n: run.timeline.card_s[n])
    work = run.calls[found[place]].work
    result = next(x for x in run.flow.writes[found[place]] if _is_about(x.operand, copies[place]))
    yield Change(
        f"A copy of {size(int(copies[place].bytes))} within the card follows {name_of(work)}, "
        f"whose input and whose result {described(result.operand, work)} are of that size. Such "
        f"copies run {_times(run, len(found))}",
        "If it makes the result the next input, swap the two pointers instead",
        "low",
        dict.fromkeys(found),
        [found[place]],
    )


def _is_about(operand: Operand, copy: CopyEntry) -> bool:
    """A stencil leaves the edges out."""
    return 0.9 * int(copy.bytes) <= _bytes(operand) <= int(copy.bytes)


def _source(run: Run, place: int) -> Read:
    return run.flow.reads[place][0]


def _result(run: Run, place: int) -> Value:
    return run.flow.writes[place][0]


def _can_share(source: Read, result: Value) -> bool:
    """Whether the readers of a copy would find the same in its source."""
    if not result.readers or result.outlasts or result.writer is None:
        return False
    if any(x.changed_by is not None for x in source.values):
        return False
    is_read_later = (x.writer is None or x.readers[-1] > result.writer for x in source.values)
    return result.changed_by is None or not any(is_read_later)


def _steps(operand: Operand) -> list[tuple[int, int]]:
    return [pair for pair in zip(operand.shape, operand.strides, strict=True) if pair[0] > 1]


def _clones(run: Run, places: Sequence[int]) -> Iterator[Change]:
    free = [n for n in places if _can_share(_source(run, n), _result(run, n))]
    same = [n for n in free if _steps(_source(run, n).operand) == _steps(_result(run, n).operand)]
    yield from _dropped(
        run,
        {n: [n] for n in same},
        "clone copies {} as it is, and no later call needs the two apart",
        "Drop the .clone(), and use the tensor itself",
        "medium",
    )
    yield from _dropped(
        run,
        {n: [n] for n in free if n not in same and _feeds_only_products(run, n)},
        "{} is copied into another order, and only products read the copy",
        "Drop the .contiguous(): a product takes a transposed matrix as it is",
        "high",
    )


def _feeds_only_products(run: Run, place: int) -> bool:
    source, result = _source(run, place).operand, _result(run, place)
    if len(source.shape) not in (2, 3) or 1 not in source.strides[-2:] or 0 in source.strides:
        return False
    return result.changed_by is None and all(
        getattr(run.calls[n].work, "kind", None) == "product" and x.operand.shape == source.shape
        for n in result.readers
        for x in run.flow.reads[n]
        if result in x.values
    )


def _casts_and_back(run: Run, places: Sequence[int]) -> Iterator[Change]:
    pairs, casts = {}, set(places)
    for place in places:
        source, middle = _source(run, place), _result(run, place)
        if len(middle.readers) == 1 and (back := middle.readers[0]) in casts and place in casts:
            result = _result(run, back)
            is_back = source.operand.dtype == result.operand.dtype != middle.operand.dtype
            if (
                is_back
                and _steps(source.operand) == _steps(result.operand)
                and _can_share(source, result)
            ):
                pairs[place] = [place, back]
                casts.remove(back)
    narrows = any(_bytes(_result(run, n).operand) <= _bytes(_source(run, n).operand) for n in pairs)
    yield from _dropped(
        run,
        pairs,
        "{} is cast to another type and straight back",
        "Drop both casts" + ", unless you want the rounding" * narrows,
        "medium" if narrows else "high",
    )


def _cast_weights(run: Run, places: Sequence[int]) -> Iterator[Change]:
    """Training needs the wide copy, and a set-up casts only once."""
    entries = (entry_of(each.work) for each in run.calls)
    if any(x and (x.backward or x.module == OPTIMISER) for x in entries) or not places:
        return
    is_whole = run.workload.whole_program and not run.is_step
    casts = Counter(_source(run, n).values for n in places)
    own = {}
    for place in places:
        source, result = _source(run, place), _result(run, place)
        is_fixed = all(x.writer is None and x.outlasts for x in source.values)
        is_narrower = result.operand.element_bytes < source.operand.element_bytes
        if (
            is_fixed
            and is_narrower
            and result.readers
            and (casts[source.values] > 1 or not is_whole)
        ):
            reads = (
                (n, x) for n in result.readers for x in run.flow.reads[n] if result in x.values
            )
            if all(_is_weight(run, n, read.operand) for n, read in reads):
                own[place] = [place]
    if own:
        dtype = _result(run, next(iter(own))).operand.dtype
        name = {"bf16": "torch.bfloat16", "f16": "torch.float16"}.get(dtype, dtype)
        yield from _dropped(
            run,
            own,
            f"The weight {{}} is cast to {dtype} for each use, though it never changes",
            f"Convert the weights once before the loop, as with model.to({name})",
            "medium",
        )


def _dropped(
    run: Run, copies: dict[int, list[int]], evidence: str, remedy: str, confidence: Confidence
) -> Iterator[Change]:
    """Each chain of copies goes by its first. Its readers take the source in its place."""
    if not copies:
        return
    edits: dict[int, Call | None] = dict.fromkeys(n for own in copies.values() for n in own)
    sources = {_result(run, own[-1]): _source(run, n).operand for n, own in copies.items()}
    for reader in {n for value in sources for n in value.readers} - edits.keys():
        if isinstance(work := run.calls[reader].work, LibraryEntry):
            reads = tuple(_redirected(run.flow.reads[reader], sources))
            edits[reader] = run.replaced(reader, replace(work, reads=reads))
    first = max(copies, key=lambda n: touched_bytes(_source(run, n).operand))
    evidence = evidence.format(described(_source(run, first).operand, run.calls[first].work))
    dropped = [place for place, call in edits.items() if call is None]
    if len(copies) > 1:
        evidence += f". With {counted(len(copies) - 1, 'other')}, that takes"
        evidence += f" {duration(run.card_s(dropped))}{run.often}"
    yield Change(evidence, remedy, confidence, edits, dropped)


def _redirected(reads: Iterable[Read], sources: dict[Value, Operand]) -> Iterator[Operand]:
    for operand, (value, *_) in reads:
        if not (source := sources.get(value)):
            yield operand
        elif operand.shape == source.shape and operand.strides == value.operand.strides:
            yield replace(source, name=operand.name, dtype=operand.dtype)
        else:
            yield replace(operand, buffer=source.buffer, offset=source.offset + operand.offset)

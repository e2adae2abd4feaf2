"""Neighbouring launches that hand a tensor on through memory, and could be one kernel."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from kernelcast.advice.workloads.dataflow import Value, described, tensors_of
from kernelcast.advice.workloads.merged import bytes_of, is_streaming, kernels_as_one, stand_in
from kernelcast.advice.workloads.run import LEAST_PROMISE, Change, Run, entry_of, is_timed, name_of
from kernelcast.forecaster.edits import Call, Kernel
from kernelcast.forecaster.repetition import OPTIMISER
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.host import triton_host_s
from kernelcast.operators.streams import Stream, plain_stream
from kernelcast.operators.tensors import count, own_name, setting, touched_bytes
from kernelcast.support.terminal import duration, size

_Role = Literal["map", "rows", "two_passes", "last", "kernel"]
"""A kernel holds any number of the first two, and one of the next two. None follows a `last`."""
_MAPPED_COPIES = "copy_", "_to_copy", "clone"
_OF_THE_LOSS: dict[str, _Role] = {"nll_loss_forward": "last", "nll_loss_backward": "map"}
_MOST_APART, _MOST_MEMBERS = 16, 64
"""Calls from one member of a chain to the next, and members."""
_MOST_NAMED, _LEAST_NAMED_SHARE = 6, 0.25


@dataclass(eq=False)
class _Chain:
    places: list[int]
    roles: set[_Role]
    runs_at: int
    is_open: bool = True
    """Whether no other call has read from it, so that it can still run later."""


class _Tensors(NamedTuple):
    """Of a chain."""

    reads: list[Operand]
    writes: list[Operand]
    passed: list[Value]
    """From one member to another."""


def changes(run: Run) -> Iterator[Change]:
    chains = list(_chains(run))
    for of_kernels in (False, True):
        own = [x for x in chains if ("kernel" in x.roles) == of_kernels]
        if own and run.share(_joined(x.places for x in own)) >= LEAST_PROMISE:
            yield _fused(run, own, of_kernels)
    yield from _optimiser(run)


def _role(run: Run, place: int) -> _Role | None:
    work, forecast = run.calls[place].work, run.launch(place)
    entry = entry_of(work)
    if not entry or not forecast or entry.module == OPTIMISER or run.is_compiled(place):
        return None
    if isinstance(work, Kernel):
        return "kernel" if is_streaming(work, forecast) else None
    assert isinstance(entry, LibraryEntry)
    if run.adds_a_gradient(place):
        return None
    name = own_name(entry).lower()
    if name.startswith(("_foreach_", "_fused_ada", "_fused_sgd", "_amp_")) or not entry.writes:
        return None
    if entry.kind in ("elementwise", "fill") or name in _MAPPED_COPIES:
        return "map"
    if name in _OF_THE_LOSS:
        return _OF_THE_LOSS[name]
    if entry.kind == "norm":
        is_fixed = not (setting(entry, "training") or "backward" in name)
        if "batch" in name:
            return "map" if is_fixed else "two_passes"
        return "two_passes" if "group" in name else "rows"
    if entry.kind != "reduction" or not entry.reads:
        return None
    axes, last = dict(entry.settings).get("dim"), len(max(entry.reads, key=count).shape) - 1
    return "rows" if "softmax" in name or axes in (-1, last, (-1,), (last,)) else "last"


def _chains(run: Run) -> Iterator[_Chain]:
    roles: dict[int, _Role | None] = {}
    chain_of: dict[int, _Chain] = {}
    barrier = -1
    for place, call in enumerate(run.calls):
        if id(call.work) not in roles:
            roles[id(call.work)] = _role(run, place)
        own = _Chain([place], {role}, place) if (role := roles[id(call.work)]) else None
        writers = sorted(run.flow.producers(place), reverse=True)
        for writer in writers:
            if not (earlier := chain_of.get(writer)) or earlier is own:
                continue
            if own and own.is_open and earlier.places[0] > barrier and _can_join(run, earlier, own):
                ready = max(chain_of[n].runs_at if n in chain_of else n for n in writers)
                if earlier.is_open or (ready == earlier.runs_at and _can_run_earlier(run, own)):
                    own.runs_at, own.is_open = place if earlier.is_open else ready, earlier.is_open
                    own.places, own.roles = (
                        sorted(earlier.places + own.places),
                        own.roles | earlier.roles,
                    )
                    chain_of.update(dict.fromkeys(earlier.places, own))
            earlier.is_open = False
        if own:
            chain_of[place] = own
        if call.waits or not is_timed(call.work):
            barrier = place
    return (each for each in dict.fromkeys(chain_of.values()) if len(each.places) > 1)


def _can_join(run: Run, earlier: _Chain, later: _Chain) -> bool:
    last, place, places = earlier.places[-1], later.places[-1], earlier.places + later.places
    if place - last > _MOST_APART or len(places) > _MOST_MEMBERS:
        return False
    one, other = run.calls[last], run.calls[place]
    first, second = entry_of(one.work), entry_of(other.work)
    if not first or not second or first.backward != second.backward or one.graph != other.graph:
        return False
    if "last" in earlier.roles or ("kernel" in earlier.roles) != ("kernel" in later.roles):
        return False
    if "kernel" in later.roles:
        names = {name_of(run.calls[n].work) for n in places}
        return len(names) == len(places) and _is_handed_on_whole(run, earlier, place)
    if any(run.calls[n].work is other.work for n in earlier.places):
        return False  # the next turn of a loop
    reducing = [each.roles - {"map"} for each in (earlier, later)]
    if reducing[0] == {"rows"} and name_of(other.work) in _OF_THE_LOSS:
        return True
    return not all(reducing) or reducing[0] == reducing[1] == {"rows"}


def _can_run_earlier(run: Run, chain: _Chain) -> bool:
    """A lone operator that changes nothing in place can."""
    results = (value.operand.name for n in chain.places for value in run.flow.writes[n])
    return len(chain.places) == 1 and all(name == "result" for name in results)


def _is_handed_on_whole(run: Run, earlier: _Chain, place: int) -> bool:
    """Whether a kernel reads just what those wrote, and has as many elements to write."""
    elements = max(map(count, tensors_of(run.calls[place].work)[1]))
    return all(
        value.operand.span_bytes == operand.span_bytes and count(operand) == elements
        for operand, values in run.flow.reads[place]
        for value in values
        if value.writer in earlier.places
    )


def _tensors(run: Run, places: Sequence[int]) -> _Tensors:
    """What nothing else reads is not stored."""
    members, reads, writes, passed = set(places), {}, [], []
    for place in places:
        for operand, values in run.flow.reads[place]:
            if any(each.writer not in members for each in values):
                reads[values, operand.span_bytes] = operand
        for value in run.flow.writes[place]:
            passed += [value] * (not members.isdisjoint(value.readers))
            is_changed_within = value.changed_by in members and not value.readers
            is_last_read = bool(value.readers) and members.issuperset(value.readers)
            writes += [value.operand] * (value.outlasts or not (is_last_read or is_changed_within))
    return _Tensors(list(reads.values()), writes, passed)


def _fused(run: Run, chains: Sequence[_Chain], of_kernels: bool) -> Change:
    edits: dict[int, Call | None] = {}
    made: dict[Hashable, tuple[LibraryEntry, tuple[str, ...], str]] = {}
    alike: dict[tuple[tuple[str, ...], str], list[list[int]]] = defaultdict(list)
    for chain in chains:
        tensors = _tensors(run, places := chain.places)
        if (key := (*(id(run.calls[n].work) for n in places), *tensors.writes)) not in made:
            launch = _one_launch(run, places, tensors, of_kernels)
            made[key] = launch, *_told(run, places, tensors)
        edits |= dict.fromkeys(places)
        edits[chain.runs_at] = run.replaced(chain.runs_at, made[key][0])
        alike[made[key][1:]].append(places)
    (names, tensor), own = max(alike.items(), key=lambda x: run.share(_joined(x[1])))
    evidence = f"{_listed(names)} hand {tensor} on through memory"
    evidence += f", {len(own):,} times{run.often}" * (len(own) > 1)
    if has_others := len(chains) > len(own):
        evidence += f". All {len(chains):,} such chains take {duration(run.card_s(edits))}"
        evidence += f" in {len(edits):,} launches"
    if run.before.limiter == "host":
        host_s = sum(run.timeline.host_s[n] for n in edits)
        evidence += f". The calls cost the host {duration(host_s)}"
    remedy = _remedy(run, names, of_kernels, has_others)
    return Change(evidence, remedy, "medium", edits, _joined(own))


def _joined(chains: Iterable[list[int]]) -> list[int]:
    return [place for places in chains for place in places]


def _told(run: Run, places: Sequence[int], tensors: _Tensors) -> tuple[tuple[str, ...], str]:
    """The members that work on large tensors, and the largest that is handed on."""
    largest = max(tensors.passed, key=lambda each: count(each.operand))
    least = _LEAST_NAMED_SHARE * count(largest.operand)
    works = (run.calls[n].work for n in places)
    names = (
        name_of(x) for x in works if any(count(y) >= least for own in tensors_of(x) for y in own)
    )
    assert largest.writer is not None
    return tuple(names), described(largest.operand, run.calls[largest.writer].work)


def _listed(names: Sequence[str]) -> str:
    if len(names) == 1:  # the other reads only a small part
        return f"{names[0]} and the next call"
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _remedy(run: Run, names: Sequence[str], of_kernels: bool, has_others: bool) -> str:
    if of_kernels or not run.is_script:
        kernel = "Triton kernel" if run.is_script else "kernel"
        return (
            f"Do the work of {_listed(names)} in one {kernel}, and keep the values between them "
            f"in registers{'; do likewise for the other chains' * has_others}"
        )
    if run.compiled_lines:
        return "These calls lie outside the compiled code: bring them under torch.compile too"
    return "Wrap the model or the function in torch.compile, which makes each chain one kernel"


def _one_launch(
    run: Run, places: Sequence[int], tensors: _Tensors, of_kernels: bool
) -> LibraryEntry:
    reads, writes, _ = tensors
    if of_kernels:
        forecasts = [each for each in map(run.launch, places) if each]
        return kernels_as_one(forecasts, reads, writes, run.timeline.host_s[places[-1]])
    streams = _streams(run, places, bytes_of(reads), bytes_of(writes))
    host_s = triton_host_s(True, run.gpu) if run.is_script else 0
    return stand_in(streams, reads, writes, host_s)


def _streams(run: Run, places: Sequence[int], read_bytes: int, write_bytes: int) -> list[Stream]:
    """It has the shape and the passes of the largest reduction, and the arithmetic of all."""
    plans = {
        n: [x for x in run.editor.plan(run.calls[n].work).tasks if isinstance(x, Stream)]
        for n in places
    }
    mains = {n: max(own, key=lambda x: x.read_bytes + x.write_bytes) for n, own in plans.items()}
    elements = max(each.elements for each in mains.values())
    reducing = [n for n in places if _role(run, n) != "map"]
    reducing = [n for n in reducing if name_of(run.calls[n].work) not in _OF_THE_LOSS]
    base, others = plain_stream(read_bytes, write_bytes), list[Stream]()
    if reducing:
        anchor = max(reducing, key=lambda n: mains[n].elements)
        base = mains[anchor]
        others = [each for each in plans[anchor] if each is not base]
    grown = read_bytes / max(base.read_bytes, 1)
    widest = max(mains.values(), key=lambda each: each.elements)
    fused = replace(
        base,
        elements=elements,
        read_bytes=read_bytes,
        write_bytes=write_bytes,
        launches=1,
        instructions=sum(x.elements * (x.instructions + 1) for x in mains.values()) / elements,
        arithmetic=widest.arithmetic,
        is_special=any(x.is_special and x.elements == elements for x in mains.values()),
        asked_read_bytes=0,
        asked_write_bytes=0,
        row_bytes=round(base.row_bytes * grown),
        again_bytes=round(base.again_bytes * grown),
    )
    return [fused, *others]


def _optimiser(run: Run) -> Iterator[Change]:
    """Each update becomes one pass over the parameters, their gradients and their state."""
    updates: list[list[int]] = [[]]
    for place, call in enumerate(run.calls):
        entry = entry_of(call.work)
        if entry and entry.module == OPTIMISER:
            updates[-1].append(place)
        elif entry and updates[-1]:
            updates.append([])
    updates = [each for each in updates if len(each) > 1 and _is_unfused(run, each)]
    if not updates or run.share(_joined(updates)) < LEAST_PROMISE:
        return
    edits: dict[int, Call | None] = {}
    moved_bytes = needed_bytes = 0
    for places in updates:
        reads, writes, _ = _tensors(run, places)
        edits |= dict.fromkeys(places)
        edits[places[-1]] = run.replaced(places[-1], _fused_update(reads, writes))
        needed_bytes += bytes_of((*reads, *writes))
        sides = (own for n in places for own in tensors_of(run.calls[n].work))
        moved_bytes += sum(touched_bytes(x) for own in sides for x in own)
    names = {name_of(run.calls[n].work) for n in edits}
    how = "foreach calls" if any("_foreach_" in x for x in names) else "calls for single tensors"
    yield Change(
        f"The optimiser makes {len(edits):,} {how}{run.often}, which move {size(moved_bytes)} "
        f"where one pass would move {size(needed_bytes)}",
        "Make the optimiser with fused=True. Adam, AdamW, SGD and Adagrad have that option; for "
        "any other, wrap its step in torch.compile",
        "medium",
        edits,
    )


def _is_unfused(run: Run, places: Sequence[int]) -> bool:
    works = [run.calls[n].work for n in places]
    return all(
        isinstance(x, LibraryEntry) and x.kind and not own_name(x).startswith("_fused_")
        for x in works
    ) and not any(map(run.is_compiled, places))


def _fused_update(reads: Sequence[Operand], writes: Sequence[Operand]) -> LibraryEntry:
    """The tensors of one size are dealt out to the lists, of which the gradients' is only read."""
    written = {(x.buffer, x.offset) for x in writes}
    gradients = Counter(x.shape for x in reads if (x.buffer, x.offset) not in written)
    lists = []
    for operands in (reads, writes):
        seen, named = Counter[tuple[int, ...]](), []
        for each in operands:
            named.append(
                replace(each, name=f"list{seen[each.shape] // max(gradients[each.shape], 1)}")
            )
            seen[each.shape] += 1
        lists.append(tuple(named))
    return LibraryEntry("fused", "aten::_fused_update", 1, lists[0], lists[1], kind="elementwise")

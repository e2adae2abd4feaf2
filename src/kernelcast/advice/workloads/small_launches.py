"""Launches so short that the card waits between them, or so small that they leave it idle."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from kernelcast.advice.workloads.dataflow import described, tensors_of
from kernelcast.advice.workloads.merged import is_streaming, kernels_as_one
from kernelcast.advice.workloads.run import (
    LEAST_PROMISE,
    WITH_THE_HOST,
    Change,
    Run,
    entry_of,
    is_timed,
    name_of,
)
from kernelcast.forecaster.edits import Call, Kernel, Work
from kernelcast.forecaster.repetition import OPTIMISER
from kernelcast.launch_files import CopyEntry, LibraryEntry, Operand
from kernelcast.operators.tensors import count, own_name
from kernelcast.support.terminal import counted, duration

_LEAST_IN_A_GRAPH, _LEAST_BATCHED = 3, 4
_BATCHED_PRODUCTS = "mm", "addmm", "bmm", "baddbmm"


def changes(run: Run) -> Iterator[Change]:
    yield from _graph(run)
    yield from _batches(run)


def _graph(run: Run) -> Iterator[Change]:
    stretches = [each for each in _stretches(run) if len(each) >= _LEAST_IN_A_GRAPH]
    before = run.before
    if run.workload.mode == "graph" or not stretches:
        return
    if before.host_wait_s + before.gaps_s < LEAST_PROMISE * before.time_s:
        return
    edits: dict[int, Call | None] = {
        place: run.calls[place]._replace(graph=-number)
        for number, places in enumerate(stretches, 1)
        for place in places
    }
    whole = run.total.script_step or run.total
    idle = (
        f"waits {duration(whole.host_wait_s)} for the host"
        if whole.host_wait_s > whole.gaps_s
        else f"spends {duration(whole.gaps_s)} in the gaps between launches"
    )
    shorter = sorted(edits, key=run.timeline.card_s.__getitem__)[: (len(edits) + 1) // 2]
    evidence = (
        f"The card {idle}: {len(edits):,} launches{run.often} are made one by one, and half of "
        f"them take at most {duration(run.timeline.card_s[shorter[-1]])}"
    )
    limits = list(_limits(run, stretches))
    turns = Counter(id(run.calls[n].work) for n in edits)
    is_once = not run.total.step and 2 * len(turns) > len(edits)
    remedy = ". ".join([_how_to_record(run, list(edits)), *limits])
    remedy += ". A graph pays only if the same launches run many times" * is_once
    is_doubtful = limits or (is_once and run.workload.whole_program)
    yield Change(evidence, remedy, "low" if is_doubtful else "medium", edits, shorter)


def _stretches(run: Run) -> Iterator[list[int]]:
    """Of the launches outside any graph, between the places where the host steps in."""
    places: list[int] = []
    for place, (work, graph, waits) in enumerate(run.calls):
        places += [place] * (is_timed(work) and not graph)
        if (
            graph
            or waits
            or _is_with_the_host(work)
            or not (is_timed(work) or isinstance(work, CopyEntry))
        ):
            yield places
            places = []
        elif isinstance(work, CopyEntry):
            places.append(place)
    yield places


def _is_with_the_host(work: Work) -> bool:
    return isinstance(work, CopyEntry) and work.kind in WITH_THE_HOST


def _how_to_record(run: Run, places: Sequence[int]) -> str:
    if not run.is_script:
        return (
            "Record them once between cudaStreamBeginCapture and cudaStreamEndCapture, and replay "
            "them with cudaGraphLaunch"
        )
    if 2 * sum(map(run.is_compiled, places)) > len(places):
        return 'Add mode="reduce-overhead" to torch.compile, which replays them as a CUDA graph'
    remedy = (
        'Replay them as a CUDA graph, with torch.compile(mode="reduce-overhead") or '
        "torch.cuda.graph"
    )
    entries = (entry_of(run.calls[n].work) for n in places)
    if any(each and each.module == OPTIMISER for each in entries):
        return (
            f"{remedy}. Only the second takes in the optimiser, and Adam then needs capturable=True"
        )
    return remedy


def _limits(run: Run, stretches: Sequence[list[int]]) -> Iterator[str]:
    """What stands in the way of a graph."""
    within = run.calls[stretches[0][0] : stretches[-1][-1]]
    copies = [x.work for x in within if isinstance(x.work, CopyEntry)]
    if reads := sum(each.kind == "to_host" for each in copies):
        yield (
            f"The host reads results back between them ({counted(reads, 'time')}{run.often}), "
            "so each stretch between two reads needs a graph of its own"
        )
    elif waits := sum(each.waits for each in within):
        yield (
            f"The host waits for the card between them ({counted(waits, 'time')}{run.often}), "
            "so each stretch between two waits needs a graph of its own"
        )
    if run.is_step and _sizes_change(run):
        yield "Their sizes change from step to step, and a graph's are fixed: pad them first"


def _sizes_change(run: Run) -> bool:
    """Whether the step has a call that no other step makes."""

    def sizes(calls: Sequence[Call]) -> Counter[Hashable]:
        runs, works = Counter(id(x.work) for x in calls), {id(x.work): x.work for x in calls}
        found = Counter[Hashable]()
        for key, work in works.items():
            found[_likeness(work)] += runs[key]
        return found

    everywhere = sizes(run.whole)
    return any(everywhere[key] == runs for key, runs in sizes(run.calls).items())


def _likeness(work: Work) -> Hashable:
    """Equal for calls that differ only in where their tensors lie."""
    if isinstance(work, CopyEntry):
        return work.kind
    if isinstance(work, Kernel):
        own = work.entry
        return own.file, own.kernel, str(own.grid), str(own.block), own.line, own.module
    tensors = tuple((x.name, x.dtype, x.shape, x.strides) for x in (*work.reads, *work.writes))
    return work.library, work.line, work.module, work.backward, tensors


def _batches(run: Run) -> Iterator[Change]:
    batches = [x for x in _independent(run) if len(x) >= _LEAST_BATCHED and _is_small(run, x[0])]
    batches = [each for each in batches if _is_on_other_data(run, each)]
    if not batches or run.share([n for each in batches for n in each]) < LEAST_PROMISE:
        return
    edits: dict[int, Call | None] = {}
    for places in batches:
        edits |= dict.fromkeys(places)
        edits[places[0]] = run.replaced(places[0], _batched(run, places))
    first = max(batches, key=run.share)
    work = run.calls[first[0]].work
    result = described(max(tensors_of(work)[1], key=count), work)
    evidence = (
        f"{len(first):,} launches of {name_of(work)} do not depend on each other, and each takes "
        f"only {duration(run.timeline.card_s[first[0]])} to write {result}"
    )
    if len(edits) > len(first):
        evidence += f". {len(edits):,} launches{run.often} are in such loops"
    yield Change(evidence, _how_to_batch(run, work), "medium", edits, first)


def _independent(run: Run) -> list[list[int]]:
    """Like launches with equally long chains of launches behind them: none reads from another."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    kinds: dict[Hashable, int] = {}
    kind_of: dict[int, int | None] = {}
    depths, stretch = list[int](), 0
    for place, (work, graph, waits) in enumerate(run.calls):
        depths.append(1 + max(map(depths.__getitem__, run.flow.producers(place)), default=0))
        if id(work) not in kind_of:
            is_able = _can_be_batched(run, place)
            kind_of[id(work)] = kinds.setdefault(_likeness(work), len(kinds)) if is_able else None
        if kind_of[id(work)] is not None:
            groups[kind_of[id(work)], depths[-1], stretch, graph].append(place)
        stretch += waits or not is_timed(work)
    return list(groups.values())


def _can_be_batched(run: Run, place: int) -> bool:
    work, forecast = run.calls[place].work, run.launch(place)
    if not forecast or run.is_compiled(place):
        return False
    if isinstance(work, Kernel):
        return is_streaming(work, forecast)
    if not isinstance(work, LibraryEntry) or work.module == OPTIMISER or not work.writes:
        return False
    if run.adds_a_gradient(place):
        return False
    if "::" in work.library and work.kind == "product":
        return own_name(work) in _BATCHED_PRODUCTS
    return (
        work.kind in ("product", "elementwise", "reduction")
        and not own_name(work).startswith(("_foreach_", "_fused_", "_amp_"))
        and all(len(x.shape) > 1 for x in work.writes if work.kind == "product")
    )


def _is_small(run: Run, place: int) -> bool:
    forecast, timeline = run.launch(place), run.timeline
    is_idle = forecast is not None and forecast.limiter in ("launch", "latency")
    return is_idle or timeline.card_s[place] < timeline.host_s[place]


def _is_on_other_data(run: Run, places: Sequence[int]) -> bool:
    """And not the same work again, as in a benchmark."""
    inputs = {tuple((x.values, x.operand.offset) for x in run.flow.reads[n]) for n in places}
    return len(inputs) == len(places) == len({id(run.calls[n].work) for n in places})


def _batched(run: Run, places: Sequence[int]) -> LibraryEntry:
    works = [run.calls[n].work for n in places]
    first, sides = works[0], [tensors_of(each) for each in works]
    if not isinstance(first, LibraryEntry):
        reads, writes = (list(dict.fromkeys(x for own in sides for x in own[n])) for n in (0, 1))
        forecasts = [each for each in map(run.launch, places) if each]
        return kernels_as_one(forecasts, reads, writes, run.timeline.host_s[places[0]])
    inputs = zip(*(run.flow.reads[n] for n in places), strict=True)
    shared = [len({(x.values, x.operand.offset) for x in each}) == 1 for each in inputs]
    stacked = (
        x if same else _stacked(x, len(works)) for x, same in zip(first.reads, shared, strict=True)
    )
    return replace(
        first,
        reads=tuple(stacked),
        writes=tuple(_stacked(each, len(works)) for each in first.writes),
        settings=tuple(
            (name, value + 1 if name == "dim" and type(value) is int and value >= 0 else value)
            for name, value in first.settings
        ),
    )


def _stacked(operand: Operand, copies: int) -> Operand:
    start, stop = operand.span_bytes
    step = (stop - start) // operand.element_bytes
    return replace(operand, shape=(copies, *operand.shape), strides=(step, *operand.strides))


def _how_to_batch(run: Run, work: Work) -> str:
    is_product = isinstance(work, LibraryEntry) and work.kind == "product"
    if isinstance(work, Kernel):
        index = "tl.program_id(1)" if run.is_script else "blockIdx.y"
        return f"Launch {name_of(work)} once for all of them, and let {index} choose the item"
    if run.is_script:
        how = "torch.bmm" if is_product else "one call"
        return f"Stack the tensors along a new first axis, and replace the loop with {how}"
    if is_product:
        return (
            "Make one call of cublasGemmStridedBatchedEx, or of cublasGemmBatchedEx, for them all"
        )
    return "Lay the items out one after another, and make one call for them all"

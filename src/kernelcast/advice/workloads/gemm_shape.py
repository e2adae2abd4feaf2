"""Products with a size that keeps their rows unaligned, or that just starts more tiles or waves."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelcast.advice.workloads.dataflow import described
from kernelcast.advice.workloads.run import LEAST_PROMISE, Change, Run, name_of
from kernelcast.forecaster.edits import Call
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.gemm import Product, product_pass, unit_of
from kernelcast.operators.passes import Held
from kernelcast.operators.tensors import aligned_bytes, count
from kernelcast.support.terminal import duration

_WIDE_BYTES, _LEAST_MULTIPLE = 16, 8
_ROUND, _MOST_PADDING = 64, 0.01
"""A size is padded to a multiple of the first where that adds no more than the second."""
_TILES, _MOST_CUT = (256, 128, 64), 0.05
_LEAST_GAIN, _GAIN_PER_CUT = 0.08, 3
"""A smaller size must save so much of its products' time, and so many times the work cut."""
_MOST_TRIED = 2
_RESIZED = "product", "elementwise", "reduction", "copy", "fill"


class _Size(NamedTuple):
    promise_s: float
    old: int
    new: int
    places: list[int]
    """Of the products that have it."""


def changes(run: Run) -> Iterator[Change]:
    products = {
        place: task
        for place, entry in run.operators()
        if entry.kind == "product"
        for task in run.editor.plan(entry).tasks
        if isinstance(task, Product)
    }
    cycles = functools.cache(lambda product: product_pass(product, run.gpu, Held()).cycles)
    narrow = [
        place
        for place, each in products.items()
        if each.aligned_bytes < _WIDE_BYTES
        and unit_of(each.arithmetic, run.gpu).limiter == "tensor"
    ]
    yield from _padded(run, products, narrow)
    sizes = sorted(_too_large(run, products, cycles), reverse=True)[:_MOST_TRIED]
    yield from (_cut(run, products, each) for each in sizes)


def _entry(run: Run, place: int) -> LibraryEntry:
    work = run.calls[place].work
    assert isinstance(work, LibraryEntry)
    return work


def _unaligned(entry: LibraryEntry) -> list[Operand]:
    matrices = (
        x for x in (*entry.reads, *entry.writes) if len(x.shape) > 1 and count(x) > max(x.shape)
    )
    return [each for each in matrices if aligned_bytes(each) < _WIDE_BYTES]


def _multiple(operand: Operand) -> int:
    return max(_WIDE_BYTES // operand.element_bytes, _LEAST_MULTIPLE)


def _up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _row(operand: Operand) -> int:
    """Its size along the axis whose elements are neighbours."""
    return operand.shape[-1] if operand.strides[-1] == 1 else operand.shape[-2]


def _padded(run: Run, products: dict[int, Product], narrow: Sequence[int]) -> Iterator[Change]:
    """All unaligned sizes at once, as a product gains only when none is left."""
    sizes: dict[int, int] = {}
    by_size: dict[int, list[int]] = defaultdict(list)
    spaced = []
    for place in narrow:
        own = _unaligned(_entry(run, place))
        odd = {_row(x): x for x in own if _row(x) * x.element_bytes % _WIDE_BYTES}
        spaced += [place] * (bool(own) and not odd)
        for old, operand in odd.items():
            is_cheap = _up(old, _ROUND) <= (1 + _MOST_PADDING) * old
            sizes[old] = max(
                sizes.get(old, 0), _up(old, _ROUND if is_cheap else _multiple(operand))
            )
            by_size[old].append(place)
    ranked = sorted(by_size, key=lambda each: -run.card_s(by_size[each]))
    if ranked and run.share(own_places := set(narrow) - set(spaced)) >= LEAST_PROMISE:
        old, first = ranked[0], max(by_size[ranked[0]], key=lambda n: run.timeline.card_s[n])
        worth = [x for x in ranked if x == old or run.share(by_size[x]) >= LEAST_PROMISE]
        entry = _entry(run, first)
        operand = next(x for x in _unaligned(entry) if _row(x) == old)
        pads = " and ".join(f"{each} to {sizes[each]}" for each in worth)
        places = sorted({n for each in worth for n in by_size[each]} & own_places)
        how = (
            "in the layer or with torch.nn.functional.pad, and mask or slice off what is added"
            if run.is_script
            else "in the call and in the leading dimensions, and fill what is added with zeros"
        )
        yield Change(
            f"{_shown(run, first, products)} has rows of {old} in {described(operand, entry)}, "
            f"which do not start at multiples of {_WIDE_BYTES} bytes, so the tensor cores are fed "
            f"slowly{_in_all(run, places)}",
            f"Pad {pads}, {how}",
            "medium",
            _resized(run, {each: sizes[each] for each in worth}),
            places,
        )
    if spaced:
        yield _realigned(run, products, spaced)


def _realigned(run: Run, products: dict[int, Product], places: Sequence[int]) -> Change:
    """Where the sizes are right, but not the step between rows or the first element."""

    def aligned(operand: Operand) -> Operand:
        multiple = _multiple(operand)
        strides = tuple(_up(each, multiple) if each > 1 else each for each in operand.strides)
        return replace(operand, strides=strides, offset=_up(operand.offset, multiple))

    first = max(places, key=lambda n: run.timeline.card_s[n])
    operand = _unaligned(entry := _entry(run, first))[0]
    step, better = (max(x.strides[-2:]) for x in (operand, aligned(operand)))
    multiple = _multiple(operand)
    if step == better:
        flaw = f"starts at element {operand.offset} of its buffer"
        remedy = f"Start it, and each matrix of a batch, at a multiple of {multiple} elements"
    else:
        flaw = f"has {step} elements from one row to the next"
        remedy = (
            f"Give the tensor that it is a slice of rows of {better}"
            if run.is_script
            else f"Make its leading dimension {better}"
        )
    return Change(
        f"In {_shown(run, first, products)}, {described(operand, entry)} {flaw}, so its rows do "
        f"not start at multiples of {_WIDE_BYTES} bytes{_in_all(run, places)}",
        remedy,
        "medium",
        _with_tensors(run, places, aligned),
    )


def _too_large(
    run: Run, products: dict[int, Product], cycles: Callable[[Product], float]
) -> Iterator[_Size]:
    by_size: dict[int, list[int]] = defaultdict(list)
    for place, product in products.items():
        for size in {product.m, product.n}:
            by_size[size].append(place)
    for old, places in by_size.items():
        spent_s = run.card_s(places)
        if spent_s < LEAST_PROMISE * run.before.time_s:
            continue
        times_s: dict[Product, float] = defaultdict(float)
        for place in places:
            times_s[replace(products[place], aligned_bytes=_WIDE_BYTES)] += run.timeline.card_s[
                place
            ]
        found = []
        for new in {(old - 1) // tile * tile for tile in _TILES}:
            if (cut := 1 - new / old) > _MOST_CUT:
                continue
            gains = (t * (1 - cycles(_shrunk(x, old, new)) / cycles(x)) for x, t in times_s.items())
            saved_s = sum(gains)
            if saved_s >= max(_LEAST_GAIN, _GAIN_PER_CUT * cut) * spent_s:
                found.append(
                    (saved_s - _GAIN_PER_CUT * cut * spent_s, _Size(saved_s, old, new, places))
                )
        if found and max(found)[1].promise_s >= LEAST_PROMISE * run.before.time_s:
            yield max(found)[1]


def _shrunk(product: Product, old: int, new: int) -> Product:
    m, n, k = (new if each == old else each for each in (product.m, product.n, product.k))
    return replace(
        product,
        m=m,
        n=n,
        k=k,
        left_bytes=product.left_bytes * m * k // (product.m * product.k),
        right_bytes=product.right_bytes * k * n // (product.k * product.n),
        result_bytes=product.result_bytes * m * n // (product.m * product.n),
    )


def _cut(run: Run, products: dict[int, Product], size: _Size) -> Change:
    _, old, new, places = size
    first = max(places, key=lambda n: run.timeline.card_s[n])
    return Change(
        f"In {_shown(run, first, products)}, the {old - new} by which {old} exceeds {new} need "
        f"further tiles, which leave much of the card idle{_in_all(run, places)}",
        f"If you are free to choose that size, make it {new}, which is {1 - new / old:.1%} smaller",
        "low",
        _resized(run, {old: new}),
        places,
    )


def _shown(run: Run, place: int, products: dict[int, Product]) -> str:
    own = products[place]
    batch = f"{own.batch} × " * (own.batch > 1)
    return f"{name_of(run.calls[place].work)} of {batch}[{own.m}, {own.k}] by [{own.k}, {own.n}]"


def _in_all(run: Run, places: Sequence[int]) -> str:
    spent = duration(run.card_s(places))
    return f". {len(places):,} such products take {spent}{run.often}" * (len(places) > 1)


def _resized(run: Run, sizes: dict[int, int]) -> dict[int, Call | None]:
    """Every tensor with such a size changes, since other operators pay for padding too."""

    def resized(operand: Operand) -> Operand:
        shape, strides = list(operand.shape), list(operand.strides)
        for axis, old in enumerate(operand.shape):
            if old in sizes:
                shape[axis], whole = sizes[old], max(old * strides[axis], 1)
                strides = [
                    x // old * sizes[old] if x % whole == 0 and whole > 1 else x for x in strides
                ]
        return replace(operand, shape=tuple(shape), strides=tuple(strides))

    places = [
        place
        for place, entry in run.operators()
        if entry.kind in _RESIZED
        and any(not sizes.keys().isdisjoint(x.shape) for x in (*entry.reads, *entry.writes))
    ]
    return _with_tensors(run, places, resized)


def _with_tensors(
    run: Run, places: Sequence[int], changed: Callable[[Operand], Operand]
) -> dict[int, Call | None]:
    entries = {id(entry): entry for entry in (_entry(run, n) for n in places)}
    edited = {
        key: replace(x, reads=tuple(map(changed, x.reads)), writes=tuple(map(changed, x.writes)))
        for key, x in entries.items()
    }
    return {n: run.replaced(n, edited[id(run.calls[n].work)]) for n in places}

"""The matrix products that an entry stands for: its own, or those of a recurrent layer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kernelcast.errors import LaunchError
from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.gemm import Arithmetic, Product
from kernelcast.operators.streams import Stream, plain_stream, stream_of
from kernelcast.operators.tensors import (
    aligned_bytes,
    all_bytes,
    count,
    is_backward,
    named,
    needed,
    own_name,
    setting,
    touched_bytes,
)

_FACTORS = (
    ("mat1", "mat2"),
    ("batch1", "batch2"),
    ("mat", "vec"),
    ("self", "mat2"),
    ("self", "vec"),
)
_ARITHMETIC: dict[str, Arithmetic] = {
    "f64": "f64", "c128": "f64", "bf16": "bf16", "f16": "f16", "c32": "f16", "e4m3": "fp8",
    "e5m2": "fp8", "i8": "int8", "u8": "int8",
}  # fmt: skip


@dataclass(frozen=True)
class Steps:
    """What a recurrent layer does for each place in its sequences."""

    count: int
    product: Product
    gates: Stream


def arithmetic_for(entry: LibraryEntry, factor: Operand) -> Arithmetic:
    own = _ARITHMETIC.get(factor.dtype, "tf32" if setting(entry, "tf32") else "f32")
    return "f16_sums" if own == "f16" and setting(entry, "accumulate") == "f16" else own


def dense_product(batch: int, m: int, n: int, k: int, arithmetic: Arithmetic, size: int) -> Product:
    """Of tensors whose elements have `size` bytes."""
    sizes = (batch * size * each for each in (m * k, k * n, m * n))
    return Product(batch, m, n, k, arithmetic, size, *sizes)  # type: ignore[arg-type]


def products_of(entry: LibraryEntry) -> Iterator[Product | Stream]:
    pairs = ((named(entry.reads, a), named(entry.reads, b)) for a, b in _FACTORS)
    left, right = next((pair for pair in pairs if all(pair)), (None, None))
    result = max(entry.writes, key=count)
    if not (left and right):
        if "::" not in entry.library or len(entry.reads) > 1:
            raise LaunchError("reads: a product needs tensors named 'mat1' and 'mat2'")
        yield stream_of(entry)  # its factors are empty
        return
    m, k = (1, 1, *left.shape)[-2:]
    depth, n = right.shape[-2:] if len(right.shape) > 1 else (count(right), 1)
    if depth != k:
        raise LaunchError(f"reads: '{left.name}' has {k} columns, and '{right.name}' {depth} rows")
    added = [each for each in entry.reads if each is not left and each is not right]
    if "::" in entry.library:
        yield from _before(entry, left, right, result)
    parts = 2 if left.dtype.startswith("c") else 1
    scale = named(entry.reads, "scale_a")
    batch = max(math.prod(left.shape[:-2]), math.prod(right.shape[:-2]))
    if offsets := named(entry.reads, "offs"):
        # Groups are taken to be of one size. They part whichever side no batch axis stands for.
        batch, rank = count(offsets), (len(left.shape), len(right.shape))
        m, k, n = (
            -(-x // batch) if rank == y else x for x, y in ((m, (2, 3)), (k, (2, 2)), (n, (3, 2)))
        )
    yield Product(
        batch,
        m,
        n * parts,
        k * parts,
        arithmetic_for(entry, left),
        left.element_bytes // parts,
        touched_bytes(left),
        touched_bytes(right),
        all_bytes(entry.writes),
        all_bytes(added),
        min(aligned_bytes(each) for each in (left, right, result) if len(each.shape) > 1 or n == 1),
        bool(scale and count(scale) > 1),
    )


def _before(
    entry: LibraryEntry, left: Operand, right: Operand, result: Operand
) -> Iterator[Stream]:
    """PyTorch copies a factor that cuBLAS cannot take, and what is added unless it is a bias."""
    for each in (left, right):
        if (
            min(each.shape[-2:], default=1) > 1
            and len(each.shape) > 1
            and 1 not in each.strides[-2:]
        ):
            yield plain_stream(touched_bytes(each), count(each) * each.element_bytes)
    added = named(entry.reads, "self") if left.name != "self" else None
    is_bias = added and len(added.shape) == 1 and own_name(entry) != "addmv"
    if added and added.buffer != result.buffer and not is_bias and setting(entry, "beta") != 0:
        yield plain_stream(touched_bytes(added), touched_bytes(result))


def recurrent_of(entry: LibraryEntry) -> Iterator[Product | Steps]:
    """Each layer multiplies all its inputs at once, and then its state once for each place."""
    source, state = needed(entry.reads, "input", 2), needed(entry.reads, "hx", 2)
    matrices = [each for each in entry.reads if each.name == "weight" and len(each.shape) == 2]
    if not matrices:
        raise LaunchError("reads: a recurrent layer needs matrices named 'weight'")
    batch, tokens, size = state.shape[-2], math.prod(source.shape[:-1]), source.element_bytes
    arithmetic = arithmetic_for(entry, source)
    each_layer = max(len(matrices) // state.shape[0], 1)
    for number, (gates, width) in enumerate(each.shape for each in matrices):
        if is_backward(entry):
            yield dense_product(1, gates, width, tokens, arithmetic, size)
        sides = (width, gates) if is_backward(entry) else (gates, width)
        if number % each_layer:
            cells = plain_stream(2 * batch * gates * size, batch * width * size)
            yield Steps(
                -(-tokens // batch), dense_product(1, batch, *sides, arithmetic, size), cells
            )
        else:
            yield dense_product(1, tokens, *sides, arithmetic, size)

"""The kernels of norm layers and of pooling, as PyTorch and cuDNN launch them."""

import math
from collections.abc import Iterator
from dataclasses import replace

from kernelcast.launch_files import LibraryEntry, Operand
from kernelcast.operators.streams import Stream, arithmetic_of, plain_stream
from kernelcast.operators.tensors import (
    SECTOR_BYTES,
    all_bytes,
    count,
    is_backward,
    named,
    own_name,
    setting,
    sizes,
)

_ROW_THREADS, _CHANNEL_THREADS, _POOLING_THREADS, _VECTOR = 128, 512, 256, 4
_NORM_INSTRUCTIONS, _PIXEL_INSTRUCTIONS, _TAP_INSTRUCTIONS = 16, 48, 8
"""Assumed: for each element of a norm, and for each output of pooling and each of its taps."""
_TAPS = {"nearest": 1, "bilinear": 4, "bicubic": 16, "trilinear": 8, "linear": 2, "sampler": 8}
_BY_PIXEL = "upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"
"""On NCHW, a thread of these does its pixel of every image and channel."""
_STATISTICS_BYTES, _UNMEASURED = 1024, 0.4


def norm_of(entry: LibraryEntry) -> Iterator[Stream]:
    source = named(entry.reads, "input") or max((*entry.reads, *entry.writes), key=count)
    name, backward = own_name(entry).lower(), is_backward(entry)
    read, written = all_bytes(entry.reads), all_bytes(entry.writes)
    whole = replace(
        plain_stream(read, written),
        elements=count(source),
        instructions=_NORM_INSTRUCTIONS * (1 + backward),
        arithmetic=arithmetic_of(source),
    )
    if "batch" in name:
        yield _of_channels(entry, source, whole)
        gain = named(entry.reads, "weight")
        if "::" in entry.library and (source.dtype == "bf16" or not gain or gain.element_bytes < 4):
            # cuDNN does not take these, and PyTorch launches more kernels for the statistics.
            yield replace(plain_stream(_STATISTICS_BYTES, _STATISTICS_BYTES), blocks=2, launches=2)
    elif "group" in name:
        groups = (*source.shape, 1)[0] * sizes(entry, "group", 1)[0]
        yield _by_rows(replace(whole, write_bytes=0), groups, _CHANNEL_THREADS)
        yield replace(whole, launches=2 + backward, axes=2, unmeasured=_UNMEASURED)
    else:
        axes = len(sizes(entry, "normalized_shape", 1))
        rows = math.prod(source.shape[:-axes])
        yield replace(_by_rows(whole, rows, _ROW_THREADS), row_bytes=read // rows, again_bytes=read)
        if backward and len(entry.writes) > 1:  # the gradients of the gain and the bias
            yield replace(plain_stream(read, written // rows), launches=2, unmeasured=_UNMEASURED)


def _by_rows(stream: Stream, rows: int, threads: int) -> Stream:
    """A block for each."""
    rounds = 1 + -(-stream.elements // (rows * threads * _VECTOR))
    return replace(stream, blocks=rows, threads=threads, rounds=rounds, reductions=1)


def _of_channels(entry: LibraryEntry, source: Operand, whole: Stream) -> Stream:
    """In training, a pass for the statistics comes first."""
    whole = replace(whole, is_of_images=True, instructions=0, unmeasured=_UNMEASURED)
    trains = setting(entry, "training") or setting(entry, "train") or is_backward(entry)
    if not trains:
        return whole
    is_planar = len(source.shape) > 2 and source.strides[1] > 1
    row_bytes = whole.read_bytes // (source.shape[1] if is_planar else 1)
    blocks = source.shape[1] if is_planar else whole.blocks
    return replace(
        whole, again_bytes=whole.read_bytes, row_bytes=row_bytes, blocks=max(blocks, 128)
    )


def pooling_of(entry: LibraryEntry) -> Iterator[Stream]:
    """Resampling too. A thread works out one element."""
    result, name = max(entry.writes, key=count), own_name(entry).lower()
    source = max(entry.reads, key=count, default=result)
    read, written, elements = all_bytes(entry.reads), all_bytes(entry.writes), count(result)
    taps = next((taps for word, taps in _TAPS.items() if word in name), None)
    if taps is None and setting(entry, "kernel_size"):
        axes = min(max(len(result.shape) - 2, 1), 3 if "3d" in name else 2)
        taps = math.prod(sizes(entry, "kernel_size", axes))
    if is_backward(entry):
        gradient = named(entry.reads, "grad_output") or source
        read = all_bytes(each for each in entry.reads if each.name not in ("self", "input"))
        taps = max((taps or 1) * count(gradient) // elements, 1)
        if "max" in name or "sampl" in name:
            yield plain_stream(0, written)
    elif taps:  # a wide stride passes over most of the input
        read = min(read, elements * taps * SECTOR_BYTES)
    taps = taps or -(-count(source) // elements)
    stream = Stream(
        elements,
        read,
        written,
        -(-elements // _POOLING_THREADS),
        _POOLING_THREADS,
        _PIXEL_INSTRUCTIONS + _TAP_INSTRUCTIONS * taps,
        rounds=math.isqrt(taps),
        arithmetic=arithmetic_of(source),
        unmeasured=_UNMEASURED,
    )
    is_planar = len(result.shape) > 2 and result.strides[1] > 1
    if name.endswith(_BY_PIXEL) and is_planar:
        planes = result.shape[0] * result.shape[1]
        stream = replace(stream, blocks=-(-stream.blocks // planes), rounds=planes)
    yield stream

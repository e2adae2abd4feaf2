"""The time of a convolution: the fastest of the algorithms that cuDNN has for it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from kernelcast.gpus import Gpu
from kernelcast.operators.convolutions import Convolution, is_depthwise, runs_natively
from kernelcast.operators.gemm import Product, product_pass, unit_of
from kernelcast.operators.passes import Held, Pass, libraries_of
from kernelcast.operators.products import dense_product
from kernelcast.operators.streaming import stream_pass
from kernelcast.operators.streams import Stream, plain_stream
from kernelcast.sass.costs import timing_of
from kernelcast.timing.memory.l2 import capacity_bytes, overflow_share
from kernelcast.timing.memory.succession import gap_s

_VECTOR_BYTES, _FEW_CHANNELS = 16, 4
_DEPTHWISE_INSTRUCTIONS, _DEPTHWISE_OUTPUTS = 24, 1024
"""For each output beside its taps, and the outputs of a block."""
_SIMT_ROWS = 128
_FUSED_FILTERS, _FUSED_TILE = 32, (8, 16)
"""What a block of the fused Winograd kernel works out."""


def convolution_passes(own: Convolution, gpu: Gpu, held: Held) -> list[Pass]:
    gap, figures = gap_s(gpu, "stream") * gpu.core_mhz * 1e6, libraries_of(gpu)
    ways = _depthwise(own, gpu, held) if is_depthwise(own) else _dense(own, gpu, held)
    first, *others = min(ways, key=lambda way: sum(each.cycles + gap for each in way))
    passes = [first._replace(cycles=first.cycles + figures.convolution_start_cycles), *others]
    # Which algorithm runs is not known. Half precision leaves cuDNN the least choice.
    cause = "convolution" if own.element_bytes > 2 else "half_convolution"
    return [each._replace(exposures={**each.exposures, cause: 1}) for each in passes]


def _bytes(own: Convolution) -> tuple[int, int, int]:
    """Of its two factors and its result."""
    image = own.images * own.channels * math.prod(own.input_sides) * own.element_bytes
    output = own.images * own.filters * math.prod(own.output_sides) * own.element_bytes
    weight = own.filters * own.channels // own.groups * math.prod(own.window) * own.element_bytes
    return {
        "output": (image, weight, output),
        "input": (output, weight, image),
        "filter": (output, image, weight),
    }[own.result]


def _dense(own: Convolution, gpu: Gpu, held: Held) -> Iterator[list[Pass]]:
    figures, (left, right, result) = libraries_of(gpu), _bytes(own)
    share = figures.filter_gradient_share if own.result == "filter" else figures.convolution_share
    plain_share = share * figures.simt_convolution_share
    is_tensor = unit_of(own.arithmetic, gpu).limiter == "tensor"
    is_pointwise = math.prod(own.window) == own.stride == own.groups == 1
    product = _implicit(own, is_tensor, round(figures.group_channels))
    if is_pointwise and own.result != "filter":
        yield [product_pass(_as_a_product(own, product), gpu, held)]
    is_ragged = any(x // own.groups * own.element_bytes % _VECTOR_BYTES for x in _widths(own))
    if not is_tensor or not (own.is_planar or is_ragged):
        yield [product_pass(product, gpu, held, share if is_tensor else plain_share)]
    else:
        # Tensor cores take NHWC in whole vectors, so the tensors are copied on the way in and out.
        fits = 1 - overflow_share(timing_of(gpu), (left + right + result) / capacity_bytes(gpu))
        widths = _widths(own) if own.result == "output" else _widths(own)[::-1]
        moves = [own.is_planar or x * own.element_bytes % _VECTOR_BYTES > 0 for x in widths]
        is_filter, has_window = own.result == "filter", math.prod(own.window) > 1
        before = [left] * moves[0] + [right] * (moves[1] if is_filter else has_window)
        after = [result] * (has_window if is_filter else moves[1])
        yield [
            product_pass(product, gpu, Held(max(held.reads, fits), fits), share),
            *(_moved(x, x, gpu, Held(held.reads, fits), figures.transposing_share) for x in before),
            *(_moved(x, x, gpu, Held(fits, held.writes), figures.transposing_share) for x in after),
        ]
        plain = replace(_implicit(own, False, round(figures.group_channels)), arithmetic="f32")
        if own.arithmetic != "f64":
            yield [product_pass(plain, gpu, held, plain_share)]
    if own.window == (3, 3) and own.stride == own.groups == 1 and own.arithmetic in ("f32", "tf32"):
        yield from _winograd(own, gpu, held)


def _widths(own: Convolution) -> tuple[int, int]:
    return own.channels, own.filters


def _implicit(own: Convolution, is_tensor: bool, least_group: int) -> Product:
    """As a product, whose left factor is gathered from an image."""
    channels, filters, groups = own.channels // own.groups, own.filters // own.groups, own.groups
    if groups > 1:
        together = min(max(least_group // max(channels, filters), 1), groups)
        channels, filters, groups = channels * together, filters * together, -(-groups // together)
    if is_tensor:
        vector = _VECTOR_BYTES // own.element_bytes
        filters += -filters % vector
        channels += -channels % (_FEW_CHANNELS if channels <= _FEW_CHANNELS else vector)
    taps, outputs = math.prod(own.window), own.images * math.prod(own.output_sides)
    m, n, k = {
        "output": (outputs, filters, channels * taps),
        "input": (outputs * min(own.stride, taps), channels, filters * -(-taps // own.stride)),
        "filter": (filters, channels * taps, outputs),
    }[own.result]
    left, right, result = _bytes(own)
    if own.result == "output" and taps < own.stride and not own.is_planar:
        left = left * taps // own.stride
    rows = _SIMT_ROWS * (not is_tensor and own.result != "filter")
    return Product(
        groups,
        m,
        n,
        k,
        own.arithmetic,
        own.element_bytes,
        left,
        right,
        result,
        is_gathered=True,
        rows=rows,
    )


def _as_a_product(own: Convolution, implicit: Product) -> Product:
    """With a window of one pixel, in the layout that it has."""
    pixels = math.prod(own.output_sides)
    rows = (own.channels, *[pixels] * (pixels > 1)) if own.is_planar else _widths(own)
    aligned = math.gcd(_VECTOR_BYTES, math.gcd(*rows) * own.element_bytes)
    implicit = replace(implicit, rows=0)
    if own.is_planar and pixels > 1:
        return replace(
            implicit, batch=own.images, m=pixels, aligned_bytes=aligned, is_gathered=False
        )
    return replace(implicit, aligned_bytes=aligned)


def _winograd(own: Convolution, gpu: Gpu, held: Held) -> Iterator[list[Pass]]:
    """Tiles of 2 by 2 outputs in one kernel, or of 4 by 4 with a product between the transforms."""
    figures, (left, right, result), size = libraries_of(gpu), _bytes(own), own.element_bytes
    k, n = _widths(own) if own.result == "output" else _widths(own)[::-1]
    tiles = own.images * math.prod(-(-side // 4) for side in own.output_sides)
    sides = (k, n, tiles) if own.result == "filter" else (tiles, n, k)
    wide = dense_product(36, *sides, "f32", size)
    total = wide.left_bytes + wide.right_bytes + wide.result_bytes
    fits = 1 - overflow_share(timing_of(gpu), total / capacity_bytes(gpu))
    yield [
        product_pass(wide, gpu, Held(fits, fits)),
        _moved(left, wide.left_bytes, gpu, Held(held.reads, fits), figures.transform_share),
        _moved(right, wide.right_bytes, gpu, Held(held.reads, fits), figures.transform_share),
        _moved(wide.result_bytes, result, gpu, Held(fits, held.writes), figures.transform_share),
    ]
    if own.result != "filter":
        padded = (x + -x % tile for x, tile in zip(own.output_sides, _FUSED_TILE, strict=True))
        outputs, weights = own.images * math.prod(padded), right * 16 // 9
        whole = Product(1, outputs, n, 4 * k, "f32", size, left, weights, result)
        fused = replace(whole, rows=math.prod(_FUSED_TILE), columns=_FUSED_FILTERS)
        yield [
            product_pass(fused, gpu, held, figures.winograd_share),
            _moved(right, weights, gpu, Held(held.reads, fits), figures.transform_share),
        ]


def _moved(read_bytes: int, write_bytes: int, gpu: Gpu, held: Held, dram_share: float) -> Pass:
    return stream_pass(plain_stream(read_bytes, write_bytes), gpu, held, dram_share)


def _depthwise(own: Convolution, gpu: Gpu, held: Held) -> Iterator[list[Pass]]:
    figures, (left, right, result) = libraries_of(gpu), _bytes(own)
    each_tap = (
        figures.depthwise_native_instructions
        if runs_natively(own)
        else figures.depthwise_planar_instructions
        if own.is_planar
        else figures.depthwise_instructions
    )
    outputs, taps = own.images * own.filters * math.prod(own.output_sides), math.prod(own.window)
    # A gradient for the input tries every tap at every pixel, whatever the stride.
    elements = outputs * own.stride if own.result == "input" else outputs
    instructions = _DEPTHWISE_INSTRUCTIONS + taps * each_tap
    if own.result == "filter":
        instructions /= figures.filter_gradient_share
    blocks = -(-elements // _DEPTHWISE_OUTPUTS)
    found = stream_pass(
        Stream(elements, left + right, result, blocks, 256, instructions), gpu, held
    )
    yield [found._replace(work=found.work._replace(fp32_ops=0, fp32_fmas=outputs * taps))]

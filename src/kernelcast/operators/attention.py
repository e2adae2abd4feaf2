"""Fused attention: blocks of queries that each walk over the keys, as in FlashAttention."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kernelcast.errors import LaunchError
from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry
from kernelcast.operators.gemm import Arithmetic, reads_per_fma, unit_of
from kernelcast.operators.passes import Held, Pass, Work, joined, libraries_of
from kernelcast.operators.products import arithmetic_for
from kernelcast.operators.tensors import all_bytes, is_backward, named, needed, setting
from kernelcast.sass.costs import timing_of
from kernelcast.timing.bounds import dram_bytes_per_cycle

_ROWS, _KEYS, _WIDTH_STEP, _THREADS = 128, 128, 32, 256
_LEAST_ROWS = {"sm_9": 64, "sm_10": 8}
"""What a tuned kernel pads its queries to. `mma.sync` takes 16."""
_LEAST_SPLIT_KEYS, _MOST_SPLITS = 256, 128
_PORTABLE = {"flash": (0.9, 0.08), "efficient": (0.6, 0.1)}
"""Assumed, of PyTorch's own kernels: their share of `mma.sync`'s rate, and a score's cycles."""
_PORTABLE_COSTS = 2000, 2000, 4000, 40, 0.85
"""Assumed too, in the order of `_Pace`."""
_DROPOUT_CYCLES, _BIAS_CYCLES = 0.06, 0.03
_BACKWARD_PRODUCTS, _BACKWARD_SCORES, _BACKWARD_LAUNCHES = 2.7, 2.5, 3
"""Five products for two, at a somewhat lower rate, between a kernel before and one after."""
_TF32_PASSES = 3
"""FP32 is split into TF32 parts."""
_SCORE_INSTRUCTIONS = 6
_UNMEASURED = 0.8


@dataclass(frozen=True)
class Attention:
    kernel: Literal["tuned", "flash", "efficient"]
    """Tuned ones are cuDNN's, FlashAttention 3's and their like."""
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    widths: int
    """Of a key and a value together."""
    arithmetic: Arithmetic
    element_bytes: int
    read_bytes: int
    write_bytes: int
    is_causal: bool = False
    has_bias: bool = False
    has_dropout: bool = False
    is_backward: bool = False


def attention_of(entry: LibraryEntry) -> Attention:
    query, key, value = (needed(entry.reads, name, 4) for name in ("query", "key", "value"))
    if query.shape[-3] % key.shape[-3]:
        raise LaunchError("reads: the heads of 'key' must divide those of 'query'")
    is_flash, is_efficient = (f"product_{x}_attention" in entry.library for x in _PORTABLE)
    backward, keys, read_bytes = is_backward(entry), key.shape[-2], all_bytes(entry.reads)
    if setting(entry, "is_causal") and entry.library.startswith("aten::") and not is_flash:
        # The mask starts at the first key, so those beyond the last query are never read.
        keys = min(keys, query.shape[-2])
        read_bytes -= all_bytes((key, value)) * (key.shape[-2] - keys) // key.shape[-2]
    return Attention(
        "flash" if is_flash else "efficient" if is_efficient else "tuned",
        math.prod(query.shape[:-3]),
        query.shape[-3],
        key.shape[-3],
        query.shape[-2],
        keys,
        query.shape[-1] + value.shape[-1],
        arithmetic_for(entry, query),
        query.element_bytes,
        read_bytes + backward * 2 * all_bytes([query]),
        all_bytes(entry.writes) + backward * 2 * all_bytes([query]),
        bool(setting(entry, "is_causal")),
        bool(named(entry.reads, "attn_bias")),
        bool(setting(entry, "dropout_p")),
        backward,
    )


class _Pace(NamedTuple):
    product_cycles: float
    """For a query and a key, at the peak."""
    pair_cycles: float
    block_cycles: float
    start_cycles: float
    split_cycles: float
    feed_bytes_per_cycle: float
    dram_share: float
    limiter: Limiter


def _pace(own: Attention, gpu: Gpu) -> _Pace:
    figures, splits = libraries_of(gpu), own.arithmetic in ("f32", "tf32")
    unit = unit_of("tf32" if splits else own.arithmetic, gpu)
    passes = _TF32_PASSES if splits and unit.limiter == "tensor" else 1
    products = passes * (own.widths + -own.widths % _WIDTH_STEP) / unit.rate
    if own.kernel == "tuned":
        share, score = figures.attention_share, figures.attention_score_cycles
        costs = (
            figures.attention_block_cycles,
            figures.attention_start_cycles,
            figures.attention_split_cycles,
            figures.attention_feed_bytes_per_cycle,
            figures.attention_dram_share,
        )
    else:
        share, score = _PORTABLE[own.kernel]
        share *= timing_of(gpu).warp_mma_share
        costs = _PORTABLE_COSTS
    score += _DROPOUT_CYCLES * own.has_dropout + _BIAS_CYCLES * own.has_bias
    if own.is_backward:
        products, score = products * _BACKWARD_PRODUCTS, score * _BACKWARD_SCORES
    return _Pace(products, products / share + score, *costs, unit.limiter)


def attention_pass(own: Attention, gpu: Gpu, held: Held) -> Pass:
    figures, pace, is_tuned = libraries_of(gpu), _pace(own, gpu), own.kernel == "tuned"
    # Heads that share their keys are packed into one block's rows. Blackwell's tuned kernels, and
    # FlashAttention 2, do that only in decoding.
    packs = own.queries == 1 or (is_tuned and gpu.arch[:-1] != "sm_10")
    packed = own.heads // own.key_heads if packs and own.kernel != "efficient" else 1
    rows, least = own.queries * packed, _LEAST_ROWS.get(gpu.arch[:-1], 16) if is_tuned else 64
    least = least if packs else _ROWS if is_tuned else least
    tile, tiles = min(rows + -rows % least, _ROWS), -(-rows // _ROWS)
    blocks, longest = own.batch * own.heads // packed * tiles, own.keys + -own.keys % (_KEYS // 2)
    walked = float(longest)
    if own.is_causal:
        # A tile goes as far as its last query, which lies that far from the last key.
        shortened = min(own.queries, own.keys) * (1 - 1 / tiles) / 2
        walked = min(own.keys - shortened + (_KEYS - min(_ROWS / packed, _KEYS)) / 2, longest)
    key_bytes, most = (
        float(own.widths * own.element_bytes),
        min(longest // _LEAST_SPLIT_KEYS, _MOST_SPLITS),
    )
    key_bytes *= _BACKWARD_SCORES if own.is_backward else 1
    key_cycles = joined(
        figures.overlap, tile * pace.pair_cycles, key_bytes / pace.feed_bytes_per_cycle
    )
    read, written = own.read_bytes * (1 - held.reads), own.write_bytes * (1 - held.writes)
    dram = (read + written) / dram_bytes_per_cycle(gpu, read, written)

    def split_into(parts: int) -> float:
        load = blocks * parts / gpu.sms
        waves = load + (0.5 * (math.ceil(load) - load) if load > 1 else 1 - load)
        own_cycles = pace.block_cycles * (1 + tile / _ROWS) / 2
        busy = waves * (walked / parts * key_cycles + own_cycles)
        busy = max(busy, longest / parts * key_cycles + own_cycles)
        cycles = joined(figures.overlap, busy, dram / pace.dram_share)
        return pace.start_cycles + cycles + pace.split_cycles * (parts > 1)

    splits = tiles == 1 and own.kernel != "efficient" and not (own.is_backward or own.has_dropout)
    choices = {min(max(waves * gpu.sms // blocks, 1), max(most, 1)) for waves in (1, 2) if splits}
    cycles, pairs = min(map(split_into, {1, *choices})), blocks * tile * walked
    fmas = pairs * own.widths * (2.5 if own.is_backward else 1)
    bounds: dict[Limiter, float] = {
        pace.limiter: pairs * pace.product_cycles / gpu.sms,
        "dram": dram,
    }
    busiest, is_tensor = max(bounds, key=bounds.__getitem__), pace.limiter == "tensor"
    loaded = max(blocks * walked * key_bytes, own.read_bytes)
    halves, (shared_bytes, instructions) = fmas * own.element_bytes / 2, reads_per_fma(gpu)
    work = Work(
        warp_instructions=instructions * halves + pairs * _SCORE_INSTRUCTIONS / 32,
        fp32_ops=pairs * (_SCORE_INSTRUCTIONS - 1),
        fp32_fmas=fmas * (not is_tensor),
        sfu_ops=pairs,
        tensor_fmas=fmas * is_tensor,
        l2_read_bytes=loaded,
        l2_write_bytes=own.write_bytes,
        dram_read_bytes=read,
        dram_write_bytes=written,
        loaded_bytes=loaded,
        shared_bytes=loaded + shared_bytes * halves,
        half_fmas=halves * is_tensor * min(rows / (tile * tiles), 1),
    )
    return Pass(
        max(cycles, bounds[busiest]),
        bounds,
        busiest if bounds[busiest] > cycles / 3 else "latency",
        work,
        blocks,
        _THREADS,
        {"attention": 1, "unmeasured_operator": _UNMEASURED * (own.is_backward or not is_tuned)},
        launches=_BACKWARD_LAUNCHES if own.is_backward else 1,
        switching=figures.attention_switching,
    )

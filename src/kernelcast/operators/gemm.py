"""The time of a matrix product: the best of the tiles and splits that a library has kernels for."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from kernelcast.forecast import Limiter
from kernelcast.gpus import Gpu
from kernelcast.operators.passes import Held, Pass, Work, joined, latency_cycles, libraries_of
from kernelcast.sass.costs import timing_of
from kernelcast.timing.bounds import dram_bytes_per_cycle
from kernelcast.timing.memory.l2 import capacity_bytes, overflow_share

Arithmetic: TypeAlias = Literal["f64", "f32", "tf32", "bf16", "f16", "f16_sums", "fp8", "int8"]

_TENSOR_SIDES, _SIMT_SIDES, _THIN_SIDE = (256, 128, 64, 32, 16), (128, 64, 32), 4
_SCALED_SIDES = 64, 128
_MOST_AREA, _LEAST_AREA = 256 * 128, 32 * 32
_STEP_BYTES, _SIMT_STEP, _LEAST_SPLIT_STEPS = 64, 8, 4
_WIDE_BYTES = 16
_THREADS = 256
_READS_BY_ARCH = {"sm_9": (128 / 3277, 0.0), "sm_10": (0.0, 0.0)}
_WARP_MMA_READS = 128 / 2048, 1 / 1365
"""Shared memory's bytes and warp instructions for each FP16 multiply-add. `wgmma` issues next to
nothing, and the operands of `tcgen05` are in its own energy."""
_SIMT_READS = 1.0, 1.15 / 32


@dataclass(frozen=True)
class Product:
    """`batch` times, `m` by `k` times `k` by `n`."""

    batch: int
    m: int
    n: int
    k: int
    arithmetic: Arithmetic
    element_bytes: int
    left_bytes: int
    right_bytes: int
    result_bytes: int
    """These are of the distinct data in the whole batch."""
    added_bytes: int = 0
    aligned_bytes: int = _WIDE_BYTES
    has_row_scales: bool = False
    is_gathered: bool = False
    """Whether it stands for a convolution, whose groups are its batch."""
    rows: int = 0
    columns: int = 0
    """Of a tile, where the library has only one size. It then does not split the sum."""


class Unit(NamedTuple):
    rate: float
    """Multiply-adds for each cycle and SM."""
    limiter: Limiter


def unit_of(arithmetic: Arithmetic, gpu: Gpu) -> Unit:
    """What a card without tensor cores for a type falls back on is its plain arithmetic."""
    rates = gpu.rates
    half = rates.tensor_fp16_fp32 or rates.tensor_fp16
    rate = {
        "f64": rates.tensor_fp64,
        "f32": None,
        "tf32": rates.tensor_tf32,
        "bf16": rates.tensor_tf32 and half,
        "f16": half,
        "f16_sums": rates.tensor_fp16,
        "fp8": rates.tensor_fp8 or half,
        "int8": rates.tensor_int8,
    }[arithmetic]
    if rate:
        return Unit(rate, "tensor")
    return Unit(rates.fp64 or 2, "fp64") if arithmetic == "f64" else Unit(rates.fp32, "fp32")


def reads_per_fma(gpu: Gpu) -> tuple[float, float]:
    return _READS_BY_ARCH.get(gpu.arch[:-1], _WARP_MMA_READS)


class _Tiling(NamedTuple):
    cycles: float
    rows: int
    columns: int
    blocks: int
    split: int
    loaded_bytes: float
    l2_bytes: float
    dram_bytes: float


def product_pass(product: Product, gpu: Gpu, held: Held, share: float = 1) -> Pass:
    """`share` is of the main loop's usual rate."""
    unit, figures, timing = unit_of(product.arithmetic, gpu), libraries_of(gpu), timing_of(gpu)
    best, is_tensor = _Search(product, gpu, held, unit, share).best(), unit.limiter == "tensor"
    fmas, written = product.batch * product.m * product.n * product.k, product.result_bytes
    stored = written * (1 - held.writes)
    bounds: dict[Limiter, float] = {
        unit.limiter: fmas / unit.rate / gpu.sms,
        "l2": best.l2_bytes / (timing.l2_bytes_per_cycle * gpu.sms * max(figures.l2_share, 1)),
        "dram": (best.dram_bytes + stored) / dram_bytes_per_cycle(gpu, best.dram_bytes, stored),
    }
    busiest = max(bounds, key=bounds.__getitem__)
    slack = max(1 - bounds[busiest] / best.cycles, 0)
    halves = fmas * product.element_bytes / 2 * is_tensor
    shared_bytes, instructions = reads_per_fma(gpu) if is_tensor else _SIMT_READS
    # The lanes of a tile that reach past the matrix work too.
    padded = best.blocks // best.split * best.rows * best.columns * product.k
    work = Work(
        warp_instructions=instructions * (halves or padded),
        fp32_fmas=padded * (unit.limiter == "fp32"),
        fp64_fmas=padded * (unit.limiter == "fp64"),
        tensor_fmas=fmas * is_tensor,
        l2_read_bytes=best.l2_bytes,
        l2_write_bytes=written,
        dram_read_bytes=best.dram_bytes,
        dram_write_bytes=stored,
        loaded_bytes=best.loaded_bytes,
        shared_bytes=best.loaded_bytes + shared_bytes * (halves or padded),
        half_fmas=halves,
    )
    return Pass(
        max(best.cycles, bounds[busiest]),
        bounds,
        busiest if slack < 2 / 3 else "latency",
        work,
        best.blocks,
        _THREADS,
        {"tensor_product" if is_tensor else "plain_product": 1, "product_idle": slack},
        switching=figures.tensor_switching if is_tensor else figures.simt_switching,
    )


class _Search:
    def __init__(self, product: Product, gpu: Gpu, held: Held, unit: Unit, share: float) -> None:
        figures, timing = libraries_of(gpu), timing_of(gpu)
        self._product, self._sms, self._figures, self._timing = product, gpu.sms, figures, timing
        self._is_tensor, self._capacity_bytes = unit.limiter == "tensor", capacity_bytes(gpu)
        link = timing.l2_port_bytes_per_cycle
        feed, self._wave_share = figures.tensor_feed_links * link, figures.wave_share
        self._step_cycles, self._store_rate = figures.step_cycles, figures.store_links * link
        if not self._is_tensor:
            own_share, self._tile_cycles = figures.simt_share, figures.simt_tile_cycles
            self._wave_share, self._step_cycles = figures.simt_wave_share, figures.simt_step_cycles
            self._store_rate = figures.simt_store_bytes_per_cycle
        elif product.has_row_scales:
            own_share, self._tile_cycles = figures.scaled_share, figures.scaled_tile_cycles
            feed, self._wave_share = figures.scaled_feed_links * link, 1.0
        else:
            own_share, self._tile_cycles = figures.tensor_share, figures.tensor_tile_cycles
        if self._is_tensor and product.aligned_bytes < _WIDE_BYTES:
            feed = min(feed, figures.narrow_loads_per_cycle * product.aligned_bytes)
            own_share *= timing.warp_mma_share
        self._rate = unit.rate * own_share * share
        self._operand_cycles = 0 if self._is_tensor else figures.simt_operand_cycles
        self._step = _STEP_BYTES // product.element_bytes if self._is_tensor else _SIMT_STEP
        self._distinct = product.left_bytes + product.right_bytes
        self._missing = (self._distinct + product.added_bytes) * (1 - held.reads)
        self._stored = product.result_bytes * (1 - held.writes)
        self._dram_rate = figures.dram_share * dram_bytes_per_cycle(
            gpu, self._missing, self._stored
        )
        self._l2_rate = figures.l2_share * timing.l2_bytes_per_cycle * gpu.sms
        self._feed = feed
        start = figures.scaled_start_cycles if product.has_row_scales else figures.start_cycles
        self._start = start + figures.start_misses * (1 - held.reads) * latency_cycles(gpu, 0)

    def best(self) -> _Tiling:
        product, found = self._product, list[_Tiling]()
        for rows in [product.rows] if product.rows else self._sides(product.m):
            for columns in [product.columns] if product.columns else self._sides(product.n):
                area, is_thin = rows * columns, min(rows, columns) < _SIMT_SIDES[-1]
                if area > _MOST_AREA or (area < _LEAST_AREA and not is_thin):
                    continue
                tiles = product.batch * -(-product.m // rows) * -(-product.n // columns)
                found += (self._tiling(rows, columns, tiles, x) for x in self._splits(tiles))
        return min(found)

    def _sides(self, extent: int) -> list[int]:
        sides = _TENSOR_SIDES if self._is_tensor else _SIMT_SIDES
        if self._product.has_row_scales:  # its few kernels are chosen by the rows alone
            return [_SCALED_SIDES[self._product.m > self._figures.scaled_narrow_rows]]
        if extent <= (_THIN_SIDE if self._product.batch == 1 else 1) and not self._is_tensor:
            return [extent]
        least = sides[-1]
        if not self._is_tensor and self._product.batch > 1 and not self._product.is_gathered:
            least = min(max(least, round(self._figures.simt_batched_side)), sides[0])
        return [x for x in sides if x >= least and (x < 2 * extent or x < 2 * least)]

    def _splits(self, tiles: int) -> set[int]:
        product = self._product
        most = product.k // (self._step * _LEAST_SPLIT_STEPS)
        is_whole = product.has_row_scales or (product.batch > 1 and not product.is_gathered)
        if is_whole or product.rows or most < 2 or tiles > 2 * self._sms:
            return {1}
        filling = (1, *(waves * self._sms // tiles for waves in (1, 2, 4)), self._sms // tiles // 2)
        return {min(max(each, 1), most) for each in filling}

    def _tiling(self, rows: int, columns: int, tiles: int, split: int) -> _Tiling:
        product, figures, blocks = self._product, self._figures, tiles * split
        load, depth = blocks / self._sms, -(-product.k // (split * self._step)) * self._step
        waves = max(load + self._wave_share * (math.ceil(load) - load), 1)
        across, down = -(-product.n // columns), -(-product.m // rows)
        sides = product.m * across + product.n * down
        loaded = product.batch * sides * product.k * product.element_bytes
        is_clustered = not product.has_row_scales or rows > _SCALED_SIDES[0]
        sharing = 1 + is_clustered * (figures.cluster_blocks - 1) * (1 - 1 / max(across, down))
        l2_bytes = max(loaded / sharing, self._distinct) + product.added_bytes
        dram_bytes = self._missing + self._read_again(rows, columns, across, down)
        missed = min(dram_bytes / loaded, 1)
        feeding = loaded / blocks / self._feed
        stepping = depth / self._step * (self._step_cycles + missed * figures.step_miss_cycles)
        loop = depth * (rows * columns / self._rate + self._operand_cycles * (rows + columns))
        storing = (product.result_bytes + product.added_bytes) / tiles
        ending = self._tile_cycles + storing / self._store_rate
        cycles = self._start + joined(
            figures.overlap,
            waves * (joined(figures.overlap, loop, feeding, stepping / min(waves, 2)) + ending),
            l2_bytes / self._l2_rate,
            (dram_bytes + self._stored) / self._dram_rate,
        )
        if split > 1:
            parts_bytes = 8 * split * product.batch * product.m * product.n
            cycles += figures.split_cycles + parts_bytes / self._l2_rate
        return _Tiling(cycles, rows, columns, blocks, split, loaded, l2_bytes, dram_bytes)

    def _read_again(self, rows: int, columns: int, across: int, down: int) -> float:
        """A wave reads the bands of its tiles once. The next finds them only if they fit in L2.

        Tensor kernels keep a wave square, and the others go along the rows of the result.
        """
        product, sms = self._product, self._sms
        if across * down <= sms:
            return 0
        square = math.sqrt(sms * rows / columns) if self._is_tensor else 2 * sms
        wide = min(max(square, sms / down), across)
        high = min(max(sms * (1 if self._is_tensor else 2) / wide, 1), down)
        left, right = product.left_bytes / product.batch, product.right_bytes / product.batch
        # Either factor may be the one whose band stays while the other streams past.
        costs = (
            again * overflow_share(self._timing, between / self._capacity_bytes)
            for again, between in (
                (right * (down / high - 1), right + left * high / down),
                (left * (across / wide - 1), left + right * wide / across),
            )
        )
        bands = left * high / down + right * wide / across
        fewer, more = sorted(costs)
        lost = overflow_share(self._timing, bands / self._capacity_bytes)
        return product.batch * (fewer + more * lost)

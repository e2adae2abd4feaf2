"""Traffic that arithmetic fixes, and costs that set like kernels apart."""

import functools
from collections import OrderedDict
from dataclasses import replace

import numpy as np
import pytest
from kernels import launch_of

from kernelcast import Buffer, load_gpu
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.toolchain import compile_source

SOURCE = r"""
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void some(float* out, const float* in, int n) { if (I < n) out[I] = in[I] + in[I ^ 1]; }
__global__ void twice(float* rows, int n) {
    float *row = rows + (size_t)blockIdx.x * n, sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) sum += row[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) row[i] /= sum;
}
__global__ void sweep(float* out, const float* table, int n, int rounds) {
    float sum = 0;
    for (int k = 0; k < rounds; k++)
        for (int i = threadIdx.x; i < n; i += blockDim.x) sum = sum * 0.5f + table[i];
    out[I] = sum;
}
__global__ void stacked(float* out, int n) {
    float sums[128];
    for (int i = 0; i < n; i++) sums[i] = 0;
    for (int round = 0; round < 32; round++) {
        #pragma unroll 1
        for (int i = 0; i < n; i++) sums[i] += round;
    }
    out[I] = sums[I % n];
}
__global__ void follow(int* out, const int* next, int hops) {
    int at = I;
    for (int k = 0; k < hops; k++) at = next[at];
    out[I] = at;
}
template <class T> __global__ void add(T* sums, int step, int mask) {
    atomicAdd(sums + (I * step & mask), T(threadIdx.x));
}
__global__ void retried(int* most, int mask) {
    int *at = most + (I & mask), seen = *at, was;
    do was = seen, seen = atomicCAS(at, was, was * 3 + 1); while (seen != was);
}
__global__ void retried_by_row(int* sums) {
    int *at = sums + blockIdx.y * 1024 + threadIdx.x, seen = *at, was;
    do was = seen, seen = atomicCAS(at, was, was * 3 + 1); while (seen != was);
}
__global__ void largest(int* most, const float* values) {
    int seen = *most, was;
    float value = values[I];
    do was = seen, seen = atomicCAS(most, was, __float_as_int(fmaxf(value, __int_as_float(was))));
    while (seen != was);
}
__global__ void record(int* most, const float* values) {
    float value = values[I];
    for (int seen = *most, was; value > __int_as_float(seen); )
        if (was = seen, (seen = atomicCAS(most, was, __float_as_int(value))) == was) break;
}
__global__ void tally(int* sums, const int* places) { atomicAdd(sums + places[I], 1); }
__global__ void search(int* out, const float* sorted, const float* keys, int n) {
    int low = 0;
    for (int step = n / 2; step; step /= 2) low += sorted[low + step] <= keys[I] ? step : 0;
    out[I] = low;
}
__global__ void meet(int times) { for (int k = 0; k < times; k++) __syncthreads(); }
__global__ void bytes(int* out, const unsigned char* in, int n) {
    int sum = 0;
    #pragma unroll 16
    for (int k = 0; k < n; k++) sum = sum * 31 + in[(size_t)I * n + k];
    out[I] = sum;
}
__global__ void store(float* out, int step) { out[(size_t)I * step] = 1; }
__global__ void tiles(float* out, const float* in, int side, int down) {
    int tiles = side / 16, x = blockIdx.x % tiles, y = blockIdx.x / tiles;
    int at = ((down ? x : y) * 16 + threadIdx.x / 16) * side + (down ? y : x) * 16;
    out[at + threadIdx.x % 16] = in[at + threadIdx.x % 16];
}
__constant__ float table[8192];
__global__ void constants(float* out, int lane_step, int trip_step) {
    float x = 0;
    #pragma unroll 1
    for (int k = 0; k < 2048; k++)
        x = x * x + table[(threadIdx.x * lane_step + k * trip_step) & 8191];
    out[I] = x;
}
__global__ void column(float* out, const float* in, int pitch) {
    float sum = 0;
    for (int k = 0; k < 4096; k++) sum += in[threadIdx.x % 32 * pitch + k % 32];
    out[I] = sum;
}
__global__ void guarded(int lanes) {
    __shared__ int words[1024];
    unsigned at = __cvta_generic_to_shared(words + threadIdx.x);
    for (int k = 0; k < 4096; k++)
        asm volatile("{.reg .pred p; setp.lt.s32 p, %1, %2; @p st.volatile.shared.u32 [%0], %1;}"
                     :: "r"(at), "r"(threadIdx.x), "r"(lanes));
}
"""
GPU = replace(load_gpu("rtx-3090"), power=None)
MIB = 1 << 20
LARGE, COUNTS = Buffer("f32", (64 * MIB,)), Buffer("i32", (16 * MIB,))


@functools.cache
def binary(kernel, arch):
    return compile_source(SOURCE, arch, kernel)


def forecast(kernel, *launch, gpu=GPU, cache="warm"):
    return forecast_launch(binary(kernel, gpu.arch), replace(launch_of(*launch), cache=cache), gpu)


def test_idle_blocks_move_nothing():
    counts = forecast("some", 1 << 17, 256, LARGE, LARGE, 8 * MIB).counts
    assert counts.dram_read_bytes == pytest.approx(32 * MIB, rel=0.02)
    assert counts.dram_write_bytes == pytest.approx(32 * MIB, rel=0.02)


@pytest.mark.parametrize(("n", "passes"), [(1 << 10, 1), (1 << 14, 2), (1 << 17, 2)])
def test_a_second_pass_misses_once_the_resident_rows_outgrow_l2(n, passes):
    counts = forecast("twice", 64 * MIB // n, 256, LARGE, n).counts
    assert counts.dram_read_bytes == pytest.approx(passes * 256 * MIB, rel=0.05)


@pytest.mark.parametrize(("entries", "missing"), [(MIB // 4, 0), (16 * MIB, 0.93)])
def test_gathers_in_a_loop_miss_in_a_large_table(entries, missing):
    following = np.random.default_rng(0).permutation(entries).astype(np.int32)
    counts = forecast("follow", 1024, 256, COUNTS, following, 32).counts
    assert counts.dram_read_bytes / (64 * 1024 * 256 * 31) == pytest.approx(missing, abs=0.07)


def test_a_shared_table_stays_in_l1_however_often_it_is_swept():
    table, blocks = Buffer("f32", (20 << 10,)), 6 * GPU.sms
    counts = forecast("sweep", blocks, 256, LARGE, table, 20 << 10, 500).counts
    assert counts.l2_read_bytes < 50 * GPU.sms * table.size_bytes


def test_stacks_that_outgrow_l2_keep_a_part_of_it():
    threads = 2 * GPU.sms * GPU.limits.warps_per_sm * 32
    fitting = GPU.l2_bytes / (2 * threads)
    missing = [
        forecast("stacked", threads // 256, 256, LARGE, n).counts.dram_write_bytes
        / (33 * 4 * n * threads)
        for n in (round(fitting * times) for times in (1 / 3, 1.5, 2, 3))
    ]
    assert missing == sorted(missing)
    assert missing[0] < 0.05 and missing[1] > 0.15 and missing[-1] < 0.95


def test_an_atomic_reads_its_target():
    counts = forecast("add<float>", MIB // 4, 256, LARGE, 1, -1).counts
    assert counts.dram_read_bytes == pytest.approx(256 * MIB, rel=0.01)
    assert counts.dram_write_bytes == pytest.approx(256 * MIB, rel=0.01)


def test_atomics_take_turns_by_type_and_by_slice():
    floats, integers, adjacent, apart = (
        forecast(f"add<{kind}>", 1 << 14, 256, data, step, mask).cycles / (1 << 22)
        for kind, data, step, mask in (
            ("float", LARGE, 1, 0),
            ("int", COUNTS, 1, 0),
            ("int", COUNTS, 8, 127),
            ("int", COUNTS, 1024, 16383),
        )
    )
    assert floats == pytest.approx(GPU.timing.float_atomic_cycles, rel=0.01)
    assert integers == pytest.approx(GPU.timing.slice_atomic_cycles, rel=0.01)
    assert adjacent > 4 * apart


def test_retries_on_one_word_grow_with_the_square_of_the_threads():
    few, more = (forecast("retried", blocks, 256, COUNTS, 0).cycles for blocks in (40, 80))
    assert more / few == pytest.approx(4, rel=0.1)
    assert forecast("retried", 80, 256, COUNTS, -1).cycles < more / 1000


@pytest.mark.parametrize("rows", [1, 4, 16])
def test_only_the_threads_on_one_word_make_each_other_retry(rows):
    """64 blocks meet on each word, however many words a sector or the grid has."""
    found = forecast("retried_by_row", (64, rows), 8, COUNTS)
    assert 1 < found.cycles * found.utilisation["atomics"] / (64 * GPU.timing.l2_latency_cycles) < 2


def test_a_maximum_by_retries_does_not():
    assert forecast("largest", 4096, 256, COUNTS, LARGE).cycles < 30 * 4096 * 256


def test_only_the_first_blocks_compete_for_a_record():
    few, many = (forecast("record", blocks, 256, COUNTS, LARGE) for blocks in (2048, 32768))
    assert many.cycles * many.utilisation["atomics"] < 3 * few.cycles
    assert any("only the blocks which run first" in each for each in many.assumptions)


def missed_in_lru(lines, sectors, capacity):
    """The share of the touches that do not find their sector, in a cache of so many lines."""
    cache, missed = OrderedDict(), 0
    for line, sector in zip(lines.tolist(), sectors.tolist(), strict=True):
        cache[line] = held = cache.pop(line, 0)
        missed, cache[line] = missed + (not held >> sector & 1), held | 1 << sector
        if len(cache) > capacity:
            cache.popitem(last=False)
    return missed / lines.size


SMALL_L2 = replace(GPU, l2_bytes=MIB)


@pytest.mark.parametrize("entries", [MIB // 3, MIB // 2, 2 * MIB])
def test_scattered_updates_miss_as_in_an_exact_cache(entries):
    places = np.random.default_rng(0).integers(0, entries, MIB, "i4")
    sums = Buffer("i32", (entries,))
    counts = forecast("tally", MIB // 256, 256, sums, places, gpu=SMALL_L2, cache="cold").counts
    missed = missed_in_lru(places // 32, places // 16 % 2, MIB // 128)
    assert counts.dram_read_bytes - 4 * MIB == pytest.approx(64 * MIB * missed, rel=0.25)


def test_the_middle_levels_of_a_search_stay_as_in_an_exact_cache():
    n, threads = 4 * MIB, MIB // 8
    keys, steps = np.random.default_rng(0).integers(0, n, threads), n >> np.arange(1, 23)
    table = np.arange(n, dtype="f4")
    launch = threads // 256, 256, COUNTS, table, keys.astype("f4"), n
    counts = forecast("search", *launch, gpu=replace(GPU, l2_bytes=4 * MIB), cache="cold").counts
    places = (keys[:, None] & -2 * steps | steps).ravel()
    missed = missed_in_lru(places // 32, places // 16 % 2, 4 * MIB // 128)
    assert counts.dram_read_bytes == pytest.approx(64 * places.size * missed, rel=0.3)


def test_check_bits_count_among_the_bytes_as_a_profiler_has_them():
    checked = replace(GPU, timing=replace(GPU.timing, dram_ecc_share=0.125))
    without, with_them = (forecast("store", 1 << 17, 256, LARGE, 1, gpu=x) for x in (GPU, checked))
    assert with_them.counts.dram_bytes == pytest.approx(1.125 * without.counts.dram_bytes)
    assert with_them.time_s == without.time_s


def test_barriers_pass_sixteen_threads_a_cycle():
    result = forecast("meet", GPU.sms * 12, 128, 1000)
    assert result.cycles == pytest.approx(1000 * 12 * 128 / 16, rel=0.1)


def test_a_thread_that_walks_its_own_bytes_does_not_fetch_each():
    data = Buffer("u8", (256 * MIB,))
    assert forecast("bytes", 1024, 256, COUNTS, data, 1024).counts.dram_read_bytes < 5 * 256 * MIB


def test_a_sector_that_is_written_in_part_is_read_first():
    whole, part = (forecast("store", 1 << 15, 256, LARGE, step).counts for step in (1, 8))
    assert whole.dram_read_bytes == 0
    assert part.dram_read_bytes == pytest.approx(256 * MIB, rel=0.01)


def test_a_clean_l2_keeps_the_last_writes():
    small, large = (
        forecast("store", n // 256, 256, LARGE, 1, cache="cold").counts
        for n in (MIB // 4, 16 * MIB)
    )
    assert small.dram_write_bytes == 0
    assert 64 * MIB - GPU.l2_bytes < large.dram_write_bytes < 63 * MIB


def test_tiles_that_go_down_open_more_pages():
    along, down = (forecast("tiles", 1 << 18, 256, LARGE, LARGE, 8192, d) for d in (0, 1))
    assert down.counts.dram_bytes == pytest.approx(along.counts.dram_bytes, rel=0.02)
    assert 1.3 < down.time_s / along.time_s < 2


def test_constants_pay_for_each_address_and_for_misses():
    def cycles(warps, *steps):
        return forecast("constants", 1, 32 * warps, LARGE, *steps).cycles / 2048

    assert cycles(8, 1, 0) == pytest.approx(8 * 32 * GPU.timing.constant_address_cycles, rel=0.05)
    assert cycles(1, 0, 16) - cycles(1, 0, 0) > 0.8 * GPU.timing.constant_miss_cycles


@pytest.mark.parametrize(("pitch", "each"), [(4096, 32), (33, 32 / GPU.timing.l1_tags_per_cycle)])
def test_a_gather_that_hits_in_l1_costs_its_banks_or_its_tags(pitch, each):
    result = forecast("column", 1, 512, LARGE, LARGE, pitch)
    assert result.cycles / (result.counts.global_load_sectors / 32) == pytest.approx(each, rel=0.1)


def test_an_access_with_no_active_lane_leaves_the_pipe_free():
    idle, busy = (forecast("guarded", 1, 1024, lanes).cycles for lanes in (0, 1024))
    assert idle < 0.6 * busy


def test_a_profiler_sees_less_than_events_and_more_after_a_flush():
    warm, cold = (forecast("some", 8, 256, LARGE, LARGE, 2048, cache=x) for x in ("warm", "cold"))
    assert GPU.timing.kernel_start_s < warm.kernel_time_s < cold.kernel_time_s < cold.time_s
    clean_gpu = replace(GPU, timing=replace(GPU.timing, flush_dirty_share=0))
    clean = forecast("some", 8, 256, LARGE, LARGE, 2048, gpu=clean_gpu, cache="cold")
    assert clean.kernel_time_s == cold.kernel_time_s
    assert clean.time_s - clean.kernel_time_s == pytest.approx(
        GPU.launch_s - GPU.timing.kernel_start_s
    )

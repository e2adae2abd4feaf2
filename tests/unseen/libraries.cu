// CUB and cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

namespace cg = cooperative_groups;

__global__ void cub_scan(const int* in, int* out) {
    using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<int, 128>;
    __shared__ union { Load::TempStorage load; Scan::TempStorage scan; } room;
    int items[4];
    Load(room.load).Load(in + blockIdx.x * 512, items);
    __syncthreads();
    Scan(room.scan).ExclusiveSum(items, items);
    cub::StoreDirectBlocked(threadIdx.x, out + blockIdx.x * 512, items);
}

__global__ void cub_sort(unsigned* keys) {
    using Sort = cub::BlockRadixSort<unsigned, 128, 4>;
    __shared__ Sort::TempStorage room;
    unsigned items[4];
    cub::LoadDirectStriped<128>(threadIdx.x, keys + blockIdx.x * 512, items);
    Sort(room).SortBlockedToStriped(items);
    cub::StoreDirectStriped<128>(threadIdx.x, keys + blockIdx.x * 512, items);
}

__global__ void group_filter(const float* in, float* out, int* count) {
    float v = in[cg::this_grid().thread_rank()];
    if (v < 0.5f) return;
    auto active = cg::coalesced_threads();
    int base = active.thread_rank() == 0 ? atomicAdd(count, active.size()) : 0;
    out[active.shfl(base, 0) + active.thread_rank()] = v;
}

__global__ void grid_normalise(float* x, float* total, int n) {
    auto grid = cg::this_grid();
    auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    float sum = 0;
    for (int i = grid.thread_rank(); i < n; i += grid.size()) sum += x[i];
    sum = cg::reduce(tile, sum, cg::plus<float>());
    if (tile.thread_rank() == 0) atomicAdd(total, sum);
    grid.sync();
    for (int i = grid.thread_rank(); i < n; i += grid.size()) x[i] /= *total;
}

// TMA: each block moves `tiles` tiles of 128 rows by 64 halves, in boxes that are W halves wide.
// A block's tiles lie side by side in its own 128 rows, and start again after `wrap + 1`.

#ifndef W
#define W 64
#endif

constexpr int ROWS = 128, COLUMNS = 64, TILE_BYTES = ROWS * COLUMNS * 2, STAGES = 2;

struct alignas(64) TensorMap { unsigned long long opaque[16]; };

struct Room {
    alignas(1024) char tiles[STAGES][TILE_BYTES];
    unsigned long long barriers[STAGES];
};

__device__ unsigned address_of(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void prepare(Room& room) {
    for (int s = 0; s < STAGES; s++)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(address_of(room.barriers + s)));
    asm volatile("fence.proxy.async;" ::: "memory");
}

__device__ unsigned expect(Room& room, int tile) {
    unsigned barrier = address_of(room.barriers + tile % STAGES);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(barrier), "r"(TILE_BYTES) : "memory");
    return barrier;
}

__device__ void wait(Room& room, int tile) {
    unsigned done;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(address_of(room.barriers + tile % STAGES)), "r"(tile / STAGES & 1)
                     : "memory");
    } while (!done);
}

__device__ unsigned box_of(Room& room, int tile, int x) {
    return address_of(room.tiles[tile % STAGES]) + x * ROWS * 2;
}

__global__ void load_boxes(const __grid_constant__ TensorMap map, int tiles, int wrap) {
    __shared__ Room room;
    if (threadIdx.x) return;
    prepare(room);
    for (int tile = 0; tile < tiles + STAGES; tile++) {
        if (tile >= STAGES) wait(room, tile - STAGES);
        if (tile >= tiles) continue;
        unsigned barrier = expect(room, tile);
        for (int x = 0; x < COLUMNS; x += W)
            asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         " [%0], [%1, {%2, %3}], [%4];"
                         :: "r"(box_of(room, tile, x)), "l"(&map), "r"((tile & wrap) * COLUMNS + x),
                            "r"(blockIdx.x * ROWS), "r"(barrier) : "memory");
    }
}

__global__ void store_boxes(const __grid_constant__ TensorMap map, int tiles, int wrap) {
    __shared__ Room room;
    for (int i = threadIdx.x; i < STAGES * TILE_BYTES / 4; i += blockDim.x)
        ((unsigned*)room.tiles)[i] = i * 2654435761u;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x) return;
    for (int tile = 0; tile < tiles; tile++) {
        for (int x = 0; x < COLUMNS; x += W)
            asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                         :: "l"(&map), "r"((tile & wrap) * COLUMNS + x), "r"(blockIdx.x * ROWS),
                            "r"(box_of(room, tile, x)) : "memory");
        asm volatile("cp.async.bulk.commit_group;");
        asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
    }
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

__device__ void meet_cluster() {
    asm volatile("barrier.cluster.arrive.release.aligned; barrier.cluster.wait.acquire.aligned;" ::: "memory");
}

// Both blocks of a cluster want the same tile. With `multicast`, each fetches half of it for both.
// The box is half a tile high.
__global__ void __cluster_dims__(2) share_boxes(const __grid_constant__ TensorMap map, int tiles, int wrap, int multicast) {
    __shared__ Room room;
    int rank = blockIdx.x % 2, row = blockIdx.x / 2 * ROWS;
    if (threadIdx.x == 0) prepare(room);
    for (int tile = 0; tile < tiles + STAGES; tile++) {
        if (threadIdx.x == 0 && tile >= STAGES) wait(room, tile - STAGES);
        __syncwarp();
        meet_cluster();
        if (threadIdx.x || tile >= tiles) continue;
        unsigned barrier = expect(room, tile), target = box_of(room, tile, 0);
        int column = (tile & wrap) * COLUMNS;
        if (multicast)
            asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                         :: "r"(target + rank * TILE_BYTES / 2), "l"(&map), "r"(column),
                            "r"(row + rank * ROWS / 2), "r"(barrier), "h"((short)3) : "memory");
        else
            for (int half = 0; half < 2; half++)
                asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                             " [%0], [%1, {%2, %3}], [%4];"
                             :: "r"(target + half * TILE_BYTES / 2), "l"(&map), "r"(column),
                                "r"(row + half * ROWS / 2), "r"(barrier) : "memory");
    }
}

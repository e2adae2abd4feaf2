// Kernels that move tiles as a matrix product does, and compute nothing.
struct alignas(64) Map { unsigned long long opaque[16]; };
#define AT(pointer) (unsigned)__cvta_generic_to_shared(pointer)
#define WAIT(barrier, parity) \
    asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" \
                 :: "r"(barrier), "r"(parity) : "memory")

// Each step copies a tile that the block's row of the grid shares, and one that its column does.
// A tile has `width` pieces of 16 bytes in a row.
__global__ void copies(float* out, const uint4* a, const uint4* b, int steps, int width) {
    extern __shared__ uint4 tile[];
    size_t pitch = (size_t)steps * width, rows = 4 * blockDim.x / width;
    size_t at = threadIdx.x / width * pitch + threadIdx.x % width;
    a += blockIdx.x * rows * pitch + at, b += blockIdx.y * rows * pitch + at;
#pragma unroll 1
    for (int step = 0; step < steps; step++, a += width, b += width) {
#pragma unroll
        for (int k = 0; k < 8; k++)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                         :: "r"(AT(tile + k * blockDim.x + threadIdx.x)),
                            "l"((k & 1 ? a : b) + k / 2 * (rows / 4) * pitch));
        asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    }
    out[threadIdx.x] = tile[threadIdx.x].x;
}

#if __CUDA_ARCH__ >= 900
// Fills 32 KiB again and again, from boxes of 256 rows that are `width` halves wide.
__global__ void boxes(const __grid_constant__ Map map, int width) {
    __shared__ alignas(1024) char tile[32768];
    __shared__ unsigned long long full;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(AT(&full)));
    for (int i = 0; i < 64; i++) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32768;" :: "r"(AT(&full)));
        for (int x = 0; x < 64; x += width)
            asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         " [%0], [%1, {%2, 0}], [%3];"
                         :: "r"(AT(tile) + x * 512), "l"(&map), "r"(i * 64 + x), "r"(AT(&full)));
        WAIT(AT(&full), i & 1);
    }
}

// Each block of a cluster fetches its part of 32 KiB for all of them.
__global__ void multicast(const char* in) {
    __shared__ alignas(128) char run[32768];
    __shared__ unsigned long long full;
    unsigned rank, ranks;
    asm("mov.u32 %0, %%cluster_ctarank; mov.u32 %1, %%cluster_nctarank;" : "=r"(rank), "=r"(ranks));
    unsigned size = 32768 / ranks;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(AT(&full)));
    for (int i = 0; i < 32; i++) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32768;" :: "r"(AT(&full)));
        asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1], %2, [%3], %4;"
                     :: "r"(AT(run) + rank * size), "l"(in + i * 32768 + rank * size), "r"(size),
                        "r"(AT(&full)), "h"((short)((1 << ranks) - 1)));
        WAIT(AT(&full), i & 1);
    }
}

template <bool ADDS> __global__ void send(float* out) {
    __shared__ alignas(128) float run[4096];
    for (int i = 0; i < 64; i++) {
        float* to = out + (blockIdx.x * 4 + i % 4) * 4096;
        if (ADDS)
            asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 16384;"
                         :: "l"(to), "r"(AT(run)));
        else
            asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16384;"
                         :: "l"(to), "r"(AT(run)));
    }
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}
#endif

#if __CUDA_ARCH__ >= 1000
#define PRODUCT(group) \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0;" \
                 "tcgen05.mma.cta_group::" group ".kind::f16 [%0], %1, %1, %2, p; }" \
                 :: "r"(0), "l"((unsigned long long)AT(&done)), "r"(shape), "r"(i))
#define COMMIT(group) \
    asm volatile("tcgen05.commit.cta_group::" group ".mbarrier::arrive::one.shared::cluster.b64 [%0];" \
                 :: "r"(AT(&done)) : "memory")

// The first block of each group starts `count` products of m x n x 16, and waits for them.
template <int GROUP> __global__ void products(int m, int n, int count) {
    __shared__ unsigned long long done;
    unsigned shape = m >> 4 << 24 | n >> 3 << 17;
    if (blockIdx.x % GROUP) return;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(AT(&done)));
#pragma unroll 4
    for (int i = 0; i < count; i++)
        if constexpr (GROUP == 1) PRODUCT("1"); else PRODUCT("2");
    if constexpr (GROUP == 1) COMMIT("1"); else COMMIT("2");
    WAIT(AT(&done), 0);
}
#endif

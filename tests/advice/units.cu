// Flawed kernels and their twins, as in twins.cu, for TMA and the tensor cores.

#include <mma.h>

struct __align__(64) Map { char bytes[128]; };

// Each block copies tiles of 256 rows of 128 bytes, as one box or as eight.
template <bool FIXED>
__global__ void boxes(const __grid_constant__ Map map, int n) {
    __shared__ __align__(1024) char tile[32768];
    __shared__ unsigned long long arrived;
    unsigned barrier = __cvta_generic_to_shared(&arrived), to = __cvta_generic_to_shared(tile);
    if (threadIdx.x) return;
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier));
    for (int i = 0; i < n; ++i) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 32768;" ::"r"(barrier));
        for (int x = 0; x < 64; x += FIXED ? 64 : 8)
            asm volatile("cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, 0}], [%3];" ::"r"(to + x * 512), "l"(&map), "r"(i * 64 + x), "r"(barrier) : "memory");  // boxes
        asm volatile("{.reg .pred p; W: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra W;}" ::"r"(barrier), "r"(i & 1));
    }
}

// Each block multiplies tiles of 128 by 16, for 128 by 128 results.
template <bool FIXED>
__global__ void __launch_bounds__(256, 2) matrices(float* out, const float* in, int n) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) float a[16][136], b[16][136];
    int t = threadIdx.x, x = t % 16, y = t / 16, warp = t / 32;
    float sums[8][8] = {};
    fragment<accumulator, 16, 16, 8, float> parts[2][4] = {};
    for (int first = 0; first < n; first += 16) {
        for (int k = warp; k < 16; k += 8) {
            ((float4*)a[k])[t % 32] = ((const float4*)(in + (first + k) * n))[blockIdx.y * 32 + t % 32];
            ((float4*)b[k])[t % 32] = ((const float4*)(in + (first + k) * n))[blockIdx.x * 32 + t % 32];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; k += FIXED ? 8 : 1) {
            if (FIXED) {
                fragment<matrix_a, 16, 16, 8, precision::tf32, col_major> left[2];
                fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> right[4];
                for (int i = 0; i < 2; ++i) load_matrix_sync(left[i], &a[k][warp / 2 * 32 + 16 * i], 136);
                for (int j = 0; j < 4; ++j) load_matrix_sync(right[j], &b[k][warp % 2 * 64 + 16 * j], 136);
                for (int i = 0; i < 8; ++i) mma_sync(parts[i / 4][i % 4], left[i / 4], right[i % 4], parts[i / 4][i % 4]);
            } else {
#pragma unroll
                for (int i = 0; i < 64; ++i)
                    sums[i / 8][i % 8] += a[k][i / 32 * 64 + 4 * y + i / 8 % 4] * b[k][i % 8 / 4 * 64 + 4 * x + i % 4];  // matrices
            }
        }
        __syncthreads();
    }
    out += blockIdx.y * 128 * n + blockIdx.x * 128;
#pragma unroll
    for (int i = 0; i < (FIXED ? 8 : 16); ++i) {
        if (FIXED)
            store_matrix_sync(out + (warp / 2 * 32 + i / 4 * 16) * n + warp % 2 * 64 + i % 4 * 16, parts[i / 4][i % 4], n, mem_row_major);
        else
            ((float4*)(out + (i / 8 * 64 + 4 * y + i / 2 % 4) * n))[i % 2 * 16 + x] = {sums[i / 2][i % 2 * 4], sums[i / 2][i % 2 * 4 + 1], sums[i / 2][i % 2 * 4 + 2], sums[i / 2][i % 2 * 4 + 3]};
    }
}

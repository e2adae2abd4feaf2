// C = A B, as in sgemm_simple.cu. A block of 256 threads computes 128 × 128 elements of C, and each
// thread keeps 8 × 8 of them in registers. m and n are multiples of 128, and k of 8.
//
// Each switch is one step of docs/case-study.md:
//   SPREAD    lays the tiles out so that a warp's accesses fall in different banks
//   PREFETCH  fetches the next tiles while these are multiplied

#ifndef SPREAD
#define SPREAD 0
#endif
#ifndef PREFETCH
#define PREFETCH 0
#endif

constexpr int TILE = 128, DEPTH = 8, OWN = 8, THREADS = 256;

// Both are indexed by k first, so that a thread's values for one k lie side by side.
struct __align__(16) Tiles {
    float a[DEPTH][TILE + (SPREAD ? 4 : 0)], b[DEPTH][TILE];
};

// Which of the tile's rows or columns is the i-th of the t-th thread along that side:
// eight in a row, or two runs of four that are half a tile apart.
__device__ int owned(int t, int i) {
    return SPREAD ? i / 4 * (TILE / 2) + t * 4 + i % 4 : t * OWN + i;
}

// A thread's part in copying the tiles: four values of A and four of B.
struct Copier {
    int a_row = threadIdx.x / 2, a_column = threadIdx.x % 2 * 4;
    int b_row = threadIdx.x / 32, b_column = threadIdx.x % 32 * 4;
    float4 from_a, from_b;

    __device__ void fetch(const float* a, const float* b, int n, int k) {
        from_a = *(const float4*)&a[a_row * k + a_column];
        from_b = *(const float4*)&b[b_row * n + b_column];
    }

    __device__ void store(Tiles& tiles) const {
        tiles.a[a_column + 0][a_row] = from_a.x;
        tiles.a[a_column + 1][a_row] = from_a.y;
        tiles.a[a_column + 2][a_row] = from_a.z;
        tiles.a[a_column + 3][a_row] = from_a.w;
        *(float4*)&tiles.b[b_row][b_column] = from_b;
    }
};

__device__ void multiply(float (&sums)[OWN][OWN], const Tiles& tiles, int x, int y) {
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
        float a[OWN], b[OWN];
        for (int i = 0; i < OWN; i++) a[i] = tiles.a[d][owned(y, i)];
        for (int j = 0; j < OWN; j++) b[j] = tiles.b[d][owned(x, j)];
        for (int i = 0; i < OWN; i++)
            for (int j = 0; j < OWN; j++) sums[i][j] += a[i] * b[j];
    }
}

__global__ void __launch_bounds__(THREADS, 2)
sgemm_registers(float* c, const float* a, const float* b, int m, int n, int k) {
    __shared__ Tiles tiles[PREFETCH ? 2 : 1];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    a += blockIdx.y * TILE * k;
    b += blockIdx.x * TILE;
    c += blockIdx.y * TILE * n + blockIdx.x * TILE;
    float sums[OWN][OWN] = {};
    Copier copier;
#if PREFETCH
    copier.fetch(a, b, n, k);
    for (int k0 = DEPTH, turn = 0; k0 <= k; k0 += DEPTH, turn ^= 1) {
        copier.store(tiles[turn]);
        __syncthreads();  // one is enough: slower warps still read the other pair of tiles
        if (k0 < k) copier.fetch(a + k0, b + k0 * n, n, k);
        multiply(sums, tiles[turn], x, y);
    }
#else
    for (int k0 = 0; k0 < k; k0 += DEPTH) {
        copier.fetch(a + k0, b + k0 * n, n, k);
        copier.store(tiles[0]);
        __syncthreads();
        multiply(sums, tiles[0], x, y);
        __syncthreads();
    }
#endif
#pragma unroll
    for (int i = 0; i < OWN; i++)
        for (int j = 0; j < OWN; j += 4) {
            const float* s = &sums[i][j];
            *(float4*)&c[owned(y, i) * n + owned(x, j)] = make_float4(s[0], s[1], s[2], s[3]);
        }
}

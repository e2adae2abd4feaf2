// The layer of conv_simple.cu. A block of 256 threads computes 32 × 8 pixels for 64 filters. Each warp
// takes 8 filters, and each thread keeps their sums for 8 pixels of one row in registers.
// The grid's z counts images × k / 64. w is a multiple of 32, h of 8, c of 4, and k of 64.
//
// Each switch is one step of docs/case-study.md:
//   SPREAD    pads the tiles so that a warp's accesses fall in different banks
//   PREFETCH  fetches the next tiles while these are multiplied

#ifndef SPREAD
#define SPREAD 0
#endif
#ifndef PREFETCH
#define PREFETCH 0
#endif

constexpr int WIDE = 32, HIGH = 8, FILTERS = 64, DEPTH = 4, OWN = 8, THREADS = 256;
constexpr int PATCH = (HIGH + 2) * (WIDE + 2), TAPS = DEPTH * 9;

struct __align__(16) Tiles {
    float weights[TAPS][FILTERS + (SPREAD ? 8 : 0)];
    float patch[DEPTH][HIGH + 2][WIDE + 2 + (SPREAD ? 2 : 0)];
};

// A thread's part in copying the tiles: up to two pixels of each channel, and nine weights.
struct Copier {
    int filter = threadIdx.x / 4, first_tap = threadIdx.x % 4;
    float pixels[2][DEPTH], weights[9];

    __device__ void fetch(const float* in, const float* filters, int c, int h, int w) {
        for (int p = 0; p < 2; p++) {
            int i = threadIdx.x + p * THREADS;
            int row = blockIdx.y * HIGH + i / (WIDE + 2) - 1;
            int column = blockIdx.x * WIDE + i % (WIDE + 2) - 1;
            bool inside = i < PATCH && row >= 0 && row < h && column >= 0 && column < w;
            for (int d = 0; d < DEPTH; d++) pixels[p][d] = inside ? in[(d * h + row) * w + column] : 0;
        }
        for (int t = 0; t < 9; t++) weights[t] = filters[filter * c * 9 + first_tap + 4 * t];
    }

    __device__ void store(Tiles& tiles) const {
        for (int p = 0; p < 2; p++) {
            int i = threadIdx.x + p * THREADS;
            if (i < PATCH)
                for (int d = 0; d < DEPTH; d++) tiles.patch[d][i / (WIDE + 2)][i % (WIDE + 2)] = pixels[p][d];
        }
        for (int t = 0; t < 9; t++) tiles.weights[first_tap + 4 * t][filter] = weights[t];
    }
};

__device__ void multiply(float (&sums)[OWN][OWN], const Tiles& tiles, int x, int y, int filter) {
#pragma unroll 1
    for (int d = 0; d < DEPTH; d++)
#pragma unroll
        for (int dy = 0; dy < 3; dy++) {
            float pixels[OWN + 2];
            for (int j = 0; j < OWN + 2; j++) pixels[j] = tiles.patch[d][y + dy][x + j];
#pragma unroll
            for (int dx = 0; dx < 3; dx++)
                for (int i = 0; i < OWN; i++) {
                    float weight = tiles.weights[d * 9 + dy * 3 + dx][filter + i];
                    for (int j = 0; j < OWN; j++) sums[i][j] += weight * pixels[j + dx];
                }
        }
}

__global__ void __launch_bounds__(THREADS, 2)
conv_registers(float* out, const float* in, const float* filters, int c, int k, int h, int w) {
    __shared__ Tiles tiles[PREFETCH ? 2 : 1];
    int x = threadIdx.x % 4 * OWN, y = threadIdx.x / 4 % HIGH, filter = threadIdx.x / 32 * OWN;
    in += blockIdx.z * FILTERS / k * c * h * w;
    filters += blockIdx.z * FILTERS % k * c * 9;
    float sums[OWN][OWN] = {};
    Copier copier;
#if PREFETCH
    copier.fetch(in, filters, c, h, w);
    for (int c0 = DEPTH, turn = 0; c0 <= c; c0 += DEPTH, turn ^= 1) {
        copier.store(tiles[turn]);
        __syncthreads();  // one is enough: slower warps still read the other pair of tiles
        if (c0 < c) copier.fetch(in + c0 * h * w, filters + c0 * 9, c, h, w);
        multiply(sums, tiles[turn], x, y, filter);
    }
#else
    for (int c0 = 0; c0 < c; c0 += DEPTH) {
        copier.fetch(in + c0 * h * w, filters + c0 * 9, c, h, w);
        copier.store(tiles[0]);
        __syncthreads();
        multiply(sums, tiles[0], x, y, filter);
        __syncthreads();
    }
#endif
    out += ((blockIdx.z * FILTERS + filter) * h + blockIdx.y * HIGH + y) * w + blockIdx.x * WIDE + x;
#pragma unroll
    for (int i = 0; i < OWN; i++)
        for (int j = 0; j < OWN; j += 4) {
            const float* s = &sums[i][j];
            *(float4*)&out[i * h * w + j] = make_float4(s[0], s[1], s[2], s[3]);
        }
}

// The layer of conv_simple.cu. A block computes 32 × 8 pixels for FILTERS filters. Each warp takes
// 8 filters, and each thread keeps their sums for 8 pixels of one row in registers.
// Launch with 4 × FILTERS threads; the grid's z counts images × k / FILTERS.
// w is a multiple of 32, h of 8, c of 4, and k of FILTERS. The arrays are aligned to 16 bytes.

#ifndef RUN
#define RUN 1  // neighbouring weights that a thread loads at once; step 5 makes it 4
#endif
#ifndef FILTERS
#define FILTERS 64  // step 4 makes it 32
#endif

constexpr int WIDE = 32, HIGH = 8, DEPTH = 4, OWN = 8, THREADS = FILTERS / OWN * 32;
constexpr int PATCH = (HIGH + 2) * (WIDE + 2), TURNS = (PATCH + THREADS - 1) / THREADS;

// Four channels of the filters, and of the pixels with their border.
struct __align__(16) Tiles {
    float weights[DEPTH * 9][FILTERS];
    float patch[DEPTH][HIGH + 2][WIDE + 2];
};

struct __align__(4 * RUN) Run {
    float values[RUN];
};

// A thread's part in copying the tiles. All its loads start before it stores the first value.
struct Copier {
    // Four threads share a filter's 36 weights: 32 in runs, and then one each.
    int filter = threadIdx.x / 4, part = threadIdx.x % 4;
    float pixels[TURNS][DEPTH], last;
    Run runs[8 / RUN];

    __device__ void fetch(const float* in, const float* filters, int c, int h, int w) {
        for (int turn = 0; turn < TURNS; turn++) {
            int i = threadIdx.x + turn * THREADS;
            int row = blockIdx.y * HIGH + i / (WIDE + 2) - 1;
            int column = blockIdx.x * WIDE + i % (WIDE + 2) - 1;
            bool inside = i < PATCH && row >= 0 && row < h && column >= 0 && column < w;
            for (int d = 0; d < DEPTH; d++)
                pixels[turn][d] = inside ? in[(d * h + row) * w + column] : 0;
        }
        filters += filter * c * 9;
        for (int r = 0; r < 8 / RUN; r++) runs[r] = ((const Run*)filters)[4 * r + part];
        last = filters[32 + part];
    }

    __device__ void store(Tiles& tiles) const {
        for (int turn = 0; turn < TURNS; turn++) {
            int i = threadIdx.x + turn * THREADS;
            if (i < PATCH)
                for (int d = 0; d < DEPTH; d++)
                    tiles.patch[d][i / (WIDE + 2)][i % (WIDE + 2)] = pixels[turn][d];
        }
        for (int r = 0; r < 8 / RUN; r++)
            for (int j = 0; j < RUN; j++)
                tiles.weights[(4 * r + part) * RUN + j][filter] = runs[r].values[j];
        tiles.weights[32 + part][filter] = last;
    }
};

// For each row of the window, 10 pixels and 24 weights feed 192 multiply-adds.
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

// The bounds keep 16 warps on an SM, with 128 registers a thread.
__global__ void __launch_bounds__(THREADS, 512 / THREADS)
conv_registers(float* out, const float* in, const float* filters, int c, int k, int h, int w) {
    __shared__ Tiles tiles;
    int x = threadIdx.x % 4 * OWN, y = threadIdx.x / 4 % HIGH, filter = threadIdx.x / 32 * OWN;
    in += blockIdx.z * FILTERS / k * c * h * w;
    filters += blockIdx.z * FILTERS % k * c * 9;
    float sums[OWN][OWN] = {};
    Copier copier;
    for (int c0 = 0; c0 < c; c0 += DEPTH) {
        copier.fetch(in + c0 * h * w, filters + c0 * 9, c, h, w);
        copier.store(tiles);
        __syncthreads();
        multiply(sums, tiles, x, y, filter);
        __syncthreads();
    }
    int row = blockIdx.y * HIGH + y, column = blockIdx.x * WIDE + x;
    out += ((blockIdx.z * FILTERS + filter) * h + row) * w + column;
#pragma unroll
    for (int i = 0; i < OWN; i++)
        for (int j = 0; j < OWN; j += 4) {
            const float* s = &sums[i][j];
            *(float4*)&out[i * h * w + j] = make_float4(s[0], s[1], s[2], s[3]);
        }
}

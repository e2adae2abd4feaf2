// A convolution layer with 3 × 3 filters, stride 1 and a border of zeros. A thread for each output.
// `in` is [images][c][h][w], `filters` is [k][c][3][3], and `out` is [images][k][h][w].
// The grid's z counts images × k.

// Any shape with images × k up to 65,535, and any block.
__global__ void
conv_naive(float* out, const float* in, const float* filters, int c, int k, int h, int w) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    in += blockIdx.z / k * c * h * w;
    filters += blockIdx.z % k * c * 9;
    float sum = 0;
    for (int channel = 0; channel < c; channel++)
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) {
                int row = y + dy - 1, column = x + dx - 1;
                bool inside = row >= 0 && row < h && column >= 0 && column < w;
                float pixel = inside ? in[(channel * h + row) * w + column] : 0;
                sum += pixel * filters[channel * 9 + dy * 3 + dx];
            }
    out[(blockIdx.z * h + y) * w + x] = sum;
}

constexpr int WIDE = 32, HIGH = 8, DEPTH = 8;

// The block fetches each value once, into shared memory, eight channels at a time.
// Launch with 32 × 8 threads. w is a multiple of 32, and h and c of 8.
__global__ void
conv_shared(float* out, const float* in, const float* filters, int c, int k, int h, int w) {
    __shared__ float patch[DEPTH][HIGH + 2][WIDE + 2], weights[DEPTH * 9];
    int x = threadIdx.x, y = threadIdx.y, thread = y * WIDE + x;
    int left = blockIdx.x * WIDE, top = blockIdx.y * HIGH;
    in += blockIdx.z / k * c * h * w;
    filters += blockIdx.z % k * c * 9;
    float sum = 0;
    for (int c0 = 0; c0 < c; c0 += DEPTH) {
        for (int i = thread; i < (HIGH + 2) * (WIDE + 2); i += WIDE * HIGH) {
            int py = i / (WIDE + 2), px = i % (WIDE + 2);
            int row = top + py - 1, column = left + px - 1;
            bool inside = row >= 0 && row < h && column >= 0 && column < w;
            for (int d = 0; d < DEPTH; d++)
                patch[d][py][px] = inside ? in[((c0 + d) * h + row) * w + column] : 0;
        }
        if (thread < DEPTH * 9) weights[thread] = filters[c0 * 9 + thread];
        __syncthreads();
        for (int d = 0; d < DEPTH; d++)
            for (int dy = 0; dy < 3; dy++)
                for (int dx = 0; dx < 3; dx++)
                    sum += patch[d][y + dy][x + dx] * weights[d * 9 + dy * 3 + dx];
        __syncthreads();
    }
    out[(blockIdx.z * h + top + y) * w + left + x] = sum;
}

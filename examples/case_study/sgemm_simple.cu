// C = A B for row-major matrices: A is m × k, B is k × n. One thread for each element of C.

// Any shape, any block.
__global__ void sgemm_naive(float* c, const float* a, const float* b, int m, int n, int k) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= m || column >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}

constexpr int TILE = 32;

// The block fetches each value once, into shared memory.
// Launch with 32 × 32 threads. m, n and k are multiples of 32.
__global__ void sgemm_shared(float* c, const float* a, const float* b, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
    for (int k0 = 0; k0 < k; k0 += TILE) {
        a_tile[y][x] = a[row * k + k0 + x];
        b_tile[y][x] = b[(k0 + y) * n + column];
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

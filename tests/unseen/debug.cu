// Built with -G.

__device__ float squared(float x) { return x * x; }

__global__ void debug_norm(const float* in, float* out) {
    __shared__ float parts[128];
    parts[threadIdx.x] = squared(in[blockIdx.x * 128 + threadIdx.x]);
    for (int d = 64; d > 0; d /= 2) {
        __syncthreads();
        if (threadIdx.x < d) parts[threadIdx.x] += parts[threadIdx.x + d];
    }
    if (threadIdx.x == 0) atomicAdd(out, sqrtf(parts[0]));
}

__global__ void debug_matvec(const float* a, const float* x, float* y, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sums[2] = {0, 0};
    for (int c = 0; c < columns; c++) sums[c % 2] += a[c * rows + row] * x[c];
    y[row] = sums[0] + sums[1];
}

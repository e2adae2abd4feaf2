// A five-point stencil to tune: the block is BX x BY, and each thread computes ROWS points.
#ifndef ROWS
#define ROWS 1
#endif

__global__ void smooth(float* __restrict__ out, const float* __restrict__ in, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 1;
    int top = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS + 1;
#pragma unroll
    for (int y = top; y < top + ROWS; ++y)
        if (x < n - 1 && y < n - 1)
            out[y * n + x] = 0.2f * (in[y * n + x] + in[y * n + x - 1] + in[y * n + x + 1] +
                                     in[(y - 1) * n + x] + in[(y + 1) * n + x]);
}

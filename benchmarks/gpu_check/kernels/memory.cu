// L2 and DRAM: strides, partial sectors, gathers, reuse within a block, and the order of blocks.
#include "common.cuh"

// Runs of `run` floats, each `pitch` floats after the one before.
__device__ size_t spaced(unsigned i, unsigned run, unsigned pitch) {
    return (size_t)(i / run) * pitch + i % run;
}

// Runs of `1 << bits` floats at random places among `mask + 1` floats.
__device__ unsigned strewn(unsigned i, unsigned bits, unsigned mask) {
    return (scrambled(i >> bits) << bits | i & (1 << bits) - 1) & mask;
}

__global__ void read_spaced(float* out, const float* in, unsigned run, unsigned pitch) {
    out[TID] = in[spaced(TID, run, pitch)];
}

__global__ void write_spaced(float* out, unsigned run, unsigned pitch) {
    out[spaced(TID, run, pitch)] = threadIdx.x;
}

__global__ void update_spaced(float* data, unsigned run, unsigned pitch) {
    data[spaced(TID, run, pitch)] += 1;
}

__global__ void gather(float* out, const float* in, unsigned bits, unsigned mask) {
    float sum = 0;
    for (int r = 0; r < 8; r++) sum += in[strewn(r * gridDim.x * blockDim.x + TID, bits, mask)];
    out[TID] = sum;
}

__global__ void scatter(float* out, unsigned bits, unsigned mask) {
    out[strewn(TID, bits, mask)] = threadIdx.x;
}

// Each load waits for the one before it.
__global__ void gather_chain(float* out, const float* in, unsigned mask) {
    float sum = 0;
    unsigned at = TID;
#pragma unroll 1
    for (int r = 0; r < 8; r++) {
        at = scrambled(at + r);
        sum = fmaf(sum, 0.5f, in[at & mask]);
    }
    out[TID] = sum;
}

// A block reads its row, then reads it again and writes it.
__global__ void __launch_bounds__(1024) second_pass(float4* out, const float4* in, int n) {
    size_t row = (size_t)blockIdx.x * n;
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        float4 v = in[row + i];
        sum += v.x + v.y + v.z + v.w;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        float4 v = in[row + i];
        out[row + i] = make_float4(v.x * sum, v.y * sum, v.z * sum, v.w * sum);
    }
}

// The same tiles, with consecutive blocks along a row or down a column.
__global__ void tile_order(float* out, const float* in, size_t n, int down) {
    size_t x = down ? blockIdx.y : blockIdx.x, y = down ? blockIdx.x : blockIdx.y;
    size_t i = (y * blockDim.y + threadIdx.y) * n + x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

__global__ void column_stores(float* out, const float* in, size_t n) {
    size_t x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[x * n + y] = in[y * n + x];
}

__global__ void column_loads(float* out, const float* in, size_t n) {
    size_t x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[y * n + x] = in[x * n + y];
}

__global__ void copy_wide(float4* out, const float4* in) { out[TID] = in[TID]; }

__global__ void fill_wide(float4* out) { out[TID] = make_float4(threadIdx.x, blockIdx.x, 1, 2); }

__global__ void sum_wide(float* out, const float4* in, unsigned n) {
    float sum = 0;
    for (unsigned i = TID; i < n; i += gridDim.x * blockDim.x) {
        float4 v = in[i];
        sum += v.x + v.y + v.z + v.w;
    }
    out[TID] = sum;
}

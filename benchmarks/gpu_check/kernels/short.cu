// Launches so short that starting and ending them is most of their time.
#include "common.cuh"

__global__ void nothing() {}

__global__ void one_store(float* out) { out[TID] = threadIdx.x; }

__global__ void scale_and_add(float* y, const float* x) { y[TID] = 0.5f * y[TID] + x[TID]; }

__global__ void short_chain(float* out, float x, int n) {
#pragma unroll 8
    for (int k = 0; k < n; k++) x = x * x + threadIdx.x * 1e-4f;
    out[TID] = x;
}

// Straight code, which every SM has to fetch once.
__global__ void long_code(float* out, float x) {
#pragma unroll
    for (int k = 0; k < 2048; k++) x = x * x + (k + 1) * 1e-5f;
    out[TID] = x;
}

__global__ void nap(unsigned nanoseconds, int times) {
    for (int k = 0; k < times; k++) __nanosleep(nanoseconds);
}

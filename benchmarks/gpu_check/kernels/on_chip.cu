// L1, constants, local memory, idle lanes and costly arithmetic.
#include "common.cuh"

#ifndef LENGTH
#define LENGTH 256
#endif

// 64 look-ups among `wrap + 1` floats. Lanes that agree in `TID & lanes` use the same index.
__device__ float look_up(const float* table, unsigned lanes, unsigned wrap) {
    unsigned at = scrambled(TID & lanes);
    float sum = 0;
    for (int r = 0; r < 64; r++) {
        at = at * 1664525u + 1013904223u;
        sum += table[at >> 16 & wrap];
    }
    return sum;
}

__constant__ float constants[8192];

__global__ void in_constant(float* out, unsigned lanes, unsigned wrap) {
    out[TID] = look_up(constants, lanes, wrap);
}

__global__ void in_global(float* out, const float* __restrict__ table, unsigned lanes, unsigned wrap) {
    out[TID] = look_up(table, lanes, wrap);
}

__global__ void in_shared(float* out, unsigned lanes, unsigned wrap) {
    __shared__ float table[256];
    table[threadIdx.x] = blockIdx.x;
    __syncthreads();
    out[TID] = look_up(table, lanes, wrap);
}

__global__ void in_local(float* out, unsigned lanes, float first) {
    float table[LENGTH];
#pragma unroll
    for (int k = 0; k < LENGTH; k++) table[k] = first + k;
    out[TID] = look_up(table, lanes, LENGTH - 1);
}

__global__ void constant_walk(float* out, int wrap) {
    float x = threadIdx.x * 1e-3f;
#pragma unroll 1
    for (int m = 0; m < 4096; m++) x = x * x + constants[m * 3 & wrap];
    out[TID] = x;
}

// Each lane walks a row of its own, so the pitch decides the lines and banks of a load.
__global__ void own_row(float* out, const float* in, int pitch, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += in[threadIdx.x % 32 * pitch + k];
    out[TID] = sum;
}

// Only the first `live` threads of a block execute the store.
__global__ void predicated_store(int* out, int live, int n) {
    __shared__ int words[1024];
    unsigned address = __cvta_generic_to_shared(words + threadIdx.x);
    for (int k = 0; k < n; k++)
        asm volatile("{ .reg .pred p; setp.lt.s32 p, %1, %2; @p st.volatile.shared.u32 [%0], %1; }"
                     :: "r"(address), "r"((int)threadIdx.x), "r"(live));
    out[TID] = 0;
}

__global__ void powers(float* out, float base, float exponent) {
    float sum = 0;
    for (int k = 0; k < 32; k++) sum += powf(base + threadIdx.x + k, exponent);
    out[TID] = sum;
}

// A dividend of zero takes the slow path.
__global__ void quotients(float* out, float dividend) {
    float sum = 0;
    for (int k = 0; k < 32; k++) sum += dividend / (threadIdx.x + k + 1.0f);
    out[TID] = sum;
}

// Large angles take the slow path.
__global__ void sines(float* out, float first) {
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += sinf(first + threadIdx.x + k);
    out[TID] = sum;
}

__global__ void double_maths(double* out, double first) {
    double sum = 0;
    for (int k = 0; k < 8; k++) sum += exp(-(first + k) / (threadIdx.x + 1)) * sqrt(first + k + TID);
    out[TID] = sum;
}

__global__ void remainders(long long* out, long long first, long long divisor) {
    long long sum = 0;
    for (int k = 0; k < 8; k++) sum += (first + TID * 7ll + k) % (divisor + k);
    out[TID] = sum;
}

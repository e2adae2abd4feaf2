// Atomics by type, space, contention and spread. `mask` is one less than the words that are used.
#include <cuda_fp16.h>

#include "common.cuh"

#ifndef VALUE
#define VALUE float
#endif
typedef unsigned long long u64;

template <class Value> __device__ Value one() { return 1; }
template <> __device__ __half2 one() { return __floats2half2_rn(1, 1); }

// Neighbouring lanes use words that lie `stride` apart, and `share` lanes use the same.
__global__ void add_global(VALUE* table, unsigned mask, unsigned stride, unsigned share) {
    atomicAdd(table + (TID / share & mask) * stride, one<VALUE>());
}

__global__ void add_scattered(VALUE* table, unsigned mask) {
    atomicAdd(table + (scrambled(TID) & mask), one<VALUE>());
}

__global__ void fetch_and_add(VALUE* out, VALUE* table, unsigned mask) {
    out[TID] = atomicAdd(table + (TID & mask), one<VALUE>());
}

__global__ void add_shared(VALUE* out, unsigned mask, int rounds) {
    __shared__ VALUE table[1024];
    for (int i = threadIdx.x; i < 1024; i += blockDim.x) table[i] = one<VALUE>();
    __syncthreads();
#pragma unroll 1
    for (int r = 0; r < rounds; r++) atomicAdd(table + (threadIdx.x + r & mask), one<VALUE>());
    __syncthreads();
    out[TID] = table[threadIdx.x];
}

__global__ void maximum_scattered(int* table, unsigned mask) {
    atomicMax(table + (scrambled(TID) & mask), (int)TID);
}

__global__ void add_by_exchange(unsigned* table, unsigned mask) {
    unsigned* word = table + (TID & mask);
    unsigned seen = *word, was;
    do {
        was = seen;
        seen = atomicCAS(word, was, was + 1);
    } while (seen != was);
}

// A ticket after each store, as the last block of a reduction is found.
__global__ void fenced_ticket(float* out, unsigned* tickets, int fence) {
    out[TID] = threadIdx.x;
    if (fence) __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(tickets, 1);
}

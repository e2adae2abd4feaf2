#define TID (blockIdx.x * blockDim.x + threadIdx.x)

// Addresses come from this hash and not from data, so that a forecast knows them all.
__device__ inline unsigned scrambled(unsigned x) {
    x *= 0x9e3779b1u;
    x ^= x >> 15;
    x *= 0x85ebca77u;
    return x ^ x >> 13;
}

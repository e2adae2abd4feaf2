// Features of the language and its runtime.
#include <cassert>
#include <cstdio>

__global__ void checked_log(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    assert(i < n && in[i] >= 0);
    if (i == 0) printf("%d values, the first is %f\n", n, in[0]);
    out[i] = logf(in[i]);
    if (isnan(out[i])) printf("no logarithm at %d\n", i);
}

__global__ void interpreter(const unsigned char* program, int length, float* values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = values[i], y = 1;
#pragma unroll 1
    for (int at = 0; at < length; at++) switch (program[at]) {
        case 0: x += y; break;
        case 1: x *= y; break;
        case 2: y = __expf(x); break;
        case 3: x = fmaxf(x, y); break;
        case 4: y = __sinf(x); break;
        case 5: x = x / y; break;
        case 6: y = x - 1; break;
        case 7: x = sqrtf(x); break;
        case 8: x = -y; break;
        default: y = 0;
    }
    values[i] = x;
}

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void recursion(int* out, int n) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = fibonacci(n + threadIdx.x % 2);
}

struct Node { int left, right, value, unused; };

__device__ int subtree_sum(const Node* nodes, int at) {
    if (at < 0) return 0;
    return nodes[at].value + subtree_sum(nodes, nodes[at].left) + subtree_sum(nodes, nodes[at].right);
}

__global__ void tree_sums(const Node* nodes, const int* roots, int* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = subtree_sum(nodes, roots[i]);
}

__global__ void power_modulo(unsigned long long* values, unsigned long long power, unsigned long long modulus) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long base = values[i] % modulus, result = 1;
    for (; power; power /= 2, base = base * base % modulus)
        if (power & 1) result = result * base % modulus;
    values[i] = result;
}

struct Layout { long long sizes[4], strides[4]; int rank; };

__global__ void strided_view(const float* in, float* out, Layout layout) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x, rest = i, offset = 0;
    for (int d = layout.rank - 1; d >= 0; d--) {
        offset += rest % layout.sizes[d] * layout.strides[d];
        rest /= layout.sizes[d];
    }
    out[i] = in[offset];
}

struct Particle { float3 at, speed; float mass; int kind; };
struct World { Particle* particles; int count; float step, gravity; };

__global__ void move_particles(World world) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= world.count) return;
    Particle& p = world.particles[i];
    p.speed.z -= world.gravity * world.step;
    p.at = {p.at.x + p.speed.x * world.step, p.at.y + p.speed.y * world.step, p.at.z + p.speed.z * world.step};
    if (p.at.z < 0) p.speed.z *= -0.9f;
}

struct Shape { __device__ virtual float area(float size) const = 0; };
struct Square : Shape { __device__ float area(float size) const override { return size * size; } };
struct Disc : Shape { __device__ float area(float size) const override { return 3.14159f * size * size; } };

__global__ void virtual_areas(float* sizes) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Square square;
    Disc disc;
    const Shape* shape = i % 3 ? (Shape*)&square : &disc;
    sizes[i] = shape->area(sizes[i]);
}

__global__ void heap_scratch(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float* scratch = (float*)malloc(n * sizeof(float));
    if (!scratch) return;
    memcpy(scratch, in + i * n, n * sizeof(float));
    out[i] = scratch[i % n];
    free(scratch);
}

__global__ void atomic_maximum(const float* in, float* most) {
    float v = in[blockIdx.x * blockDim.x + threadIdx.x];
    for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_down_sync(~0u, v, d));
    if (threadIdx.x % 32) return;
    int old = *(int*)most, assumed;
    do {
        assumed = old;
        old = atomicCAS((int*)most, assumed, __float_as_int(fmaxf(v, __int_as_float(assumed))));
    } while (old != assumed);
}

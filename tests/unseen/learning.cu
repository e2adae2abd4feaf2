// Layers of neural networks.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float warp_sum(float v) {
    for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
    return v;
}

__global__ void layer_norm(const float* x, const float* gain, const float* bias, float* y, int width) {
    size_t row = (blockIdx.x * blockDim.y + threadIdx.y) * (size_t)width;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < width; i += 32) sum += x[row + i], squares += x[row + i] * x[row + i];
    float mean = warp_sum(sum) / width, scale = 1 / sqrtf(warp_sum(squares) / width - mean * mean + 1e-5f);
    for (int i = threadIdx.x; i < width; i += 32) y[row + i] = (x[row + i] - mean) * scale * gain[i] + bias[i];
}

__global__ void rms_norm_bf16(const __nv_bfloat16* x, __nv_bfloat16* y, int width) {
    __shared__ float parts[32];
    int i = blockIdx.x * width + threadIdx.x;
    float v = __bfloat162float(x[i]), sum = warp_sum(v * v);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = warp_sum(threadIdx.x % 32 < width / 32 ? parts[threadIdx.x % 32] : 0);
    y[i] = __float2bfloat16(v * rsqrtf(sum / width + 1e-6f));
}

__global__ void swiglu_half(const __half2* gate, const __half2* up, __half2* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = gate[i] / (__float2half2_rn(1) + h2exp(-gate[i])) * up[i];
}

__global__ void embedding(const long long* tokens, const float* table, float* out, int width) {
    const float* row = table + tokens[blockIdx.x] * width;
    for (int i = threadIdx.x; i < width; i += blockDim.x) out[blockIdx.x * width + i] = row[i];
}

__global__ void max_pool(const float* in, float* out, int* where, int side, int window, int stride) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, small = side / stride, at = -1;
    int x = i % small * stride, y = i / small % small * stride, plane = i / small / small;
    float best = -INFINITY;
    for (int v = y; v < min(y + window, side); v++)
        for (int u = x; u < min(x + window, side); u++) {
            float seen = in[(plane * side + v) * side + u];
            if (seen > best || isnan(seen)) best = seen, at = v * side + u;
        }
    out[i] = best, where[i] = at;
}

__global__ void adam(float* w, const float* g, float* m, float* v, float rate, int step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    m[i] = 0.9 * m[i] + 0.1 * g[i];
    v[i] = 0.999f * v[i] + 0.001f * g[i] * g[i];
    w[i] -= rate * m[i] / (1 - powf(0.9f, step)) / (sqrtf(v[i] / (1 - powf(0.999f, step))) + 1e-8f);
}

__global__ void rotary(float2* q, int pairs) {
    float angle = blockIdx.x * powf(10000.0f, -(float)threadIdx.x / pairs);
    float2& v = q[blockIdx.x * pairs + threadIdx.x];
    v = {v.x * cosf(angle) - v.y * sinf(angle), v.x * sinf(angle) + v.y * cosf(angle)};
}

__global__ void int8_matvec(const int* weights, const int* x, signed char* y, int words, float scale) {
    int row = blockIdx.x * blockDim.y + threadIdx.y, sum = 0;
    for (int i = threadIdx.x; i < words; i += 32) sum = __dp4a(weights[row * words + i], x[i], sum);
    for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
    if (threadIdx.x == 0) y[row] = max(-128, min(127, __float2int_rn(sum * scale)));
}

// For each kind of finding, kernels with that one flaw, and their fixed twins (FIXED = true).
// A comment names the pair on the line where the flaw should be reported.

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

template <bool FIXED>
__global__ void strided(float* out, const float* in, int n) {
    int i = INDEX;
    out[i] = in[FIXED ? i : i * 16];  // strided
}

template <bool FIXED>
__global__ void columns(float* out, const float* in, int n) {
    int i = INDEX;
    float sum = 0;
    for (int k = 0; k < 256; ++k)
        sum += FIXED ? in[k * n + i] : in[i * 256 + (k * 37 & 255)];  // columns
    out[i] = sum;
}

template <bool FIXED>
__global__ void transpose(float* out, const float* in, int n) {
    __shared__ float tile[32][32 + FIXED];
    int x = threadIdx.x & 31, y = threadIdx.x >> 5;
    for (int k = 0; k < 32; k += 8) tile[y + k][x] = in[blockIdx.x * 1024 + (y + k) * 32 + x];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 32; ++k) sum += tile[x][(y + k) % 32];  // transpose
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void capped(float* out, const float* in, int n) {
    float v[40];
#pragma unroll
    for (int k = 0; k < 40; ++k) v[k] = in[k * 256 + threadIdx.x];
#pragma unroll 1
    for (int step = 0; step < 64; ++step)
#pragma unroll
        for (int k = 0; k < 40; ++k) v[k] = v[k] * 0.5f + v[(k + 7) % 40];  // capped
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 40; ++k) sum += v[k];
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void indexed(float* out, const float* in, int n) {
    float v[16] = {};
    float x = in[INDEX];
#pragma unroll 1
    for (int step = 0; step < 64; ++step)
#pragma unroll
        for (int k = 0; k < 16; ++k) v[FIXED ? k : (k + step) & 15] += x * (k + step);  // indexed
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 16; ++k) sum += v[k];
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void branches(float* out, const float* in, int n) {
    float x = in[INDEX], y = 1;
    if ((FIXED ? threadIdx.x >> 7 : threadIdx.x) & 1) {  // branches
        for (int k = 0; k < 512; ++k) x = x * 0.99f + 0.5f, y = y * 0.9f + 1;
    } else {
        for (int k = 0; k < 512; ++k) x = x * 1.01f - 0.25f, y = y * 1.1f - 1;
    }
    out[INDEX] = x + y;
}

template <bool FIXED>
__global__ void literals(float* out, const float* in, int n) {
    float x = in[INDEX];
    for (int k = 0; k < 64; ++k) x = FIXED ? x * 0.99f + 0.1f : x * 0.99 + 0.1;  // literals
    out[INDEX] = x;
}

template <bool FIXED>
__global__ void bytes(unsigned char* out, const unsigned char* in, int n) {
    if (FIXED)
        reinterpret_cast<uint4*>(out)[INDEX] = reinterpret_cast<const uint4*>(in)[INDEX];
    else
        out[INDEX] = in[INDEX];  // bytes
}

template <bool FIXED>
__global__ void fields(float* out, const float* in, int n) {
    int i = INDEX;
    if (FIXED) {
        reinterpret_cast<float4*>(out)[i] = make_float4(i, i + 1, i + 2, i + 3);
    } else {
        for (int k = 0; k < 4; ++k) out[4 * i + k] = i + k;  // fields
    }
}

template <bool FIXED>
__global__ void small(float* out, const float* in, int n) {
    out[INDEX] = in[INDEX];  // small
}

template <bool FIXED>
__global__ void rounds(float* out, const float* in, int n) {  // rounds
    float x = threadIdx.x, y = 1;
    for (int k = 0; k < n; ++k) x = x * 0.99f + 0.5f, y = y * 0.9f + 1;
    out[INDEX] = x + y;
}

template <bool FIXED>
__global__ void chain(float* out, const float* in, int n) {
    float x[4] = {in[INDEX], 1, 2, 3};
#pragma unroll 64
    for (int k = 0; k < 65536; ++k) x[FIXED ? k & 3 : 0] = x[FIXED ? k & 3 : 0] * 0.99f + 0.5f;  // chain
    out[INDEX] = x[0] + x[1] + x[2] + x[3];
}

template <bool FIXED>
__global__ void serial(float* out, const float* in, int n) {
    float sum = 0;
#pragma unroll FIXED ? 32 : 1
    for (int k = 0; k < 1024; ++k) sum += in[k * n + INDEX];  // serial
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void banks(float* out, const float* in, int n) {
    float x[8], y[8], z[8], sum = 0;
    for (int k = 0; k < 8; ++k)
        x[k] = in[threadIdx.x + 256 * k], y[k] = in[n + threadIdx.x + 256 * k], z[k] = x[k] - y[k];
#pragma unroll 8
    for (int step = 0; step < 1024; ++step)
        for (int k = 0; k < 8; ++k) x[k] = x[k] * (FIXED ? 0.5f : y[k]) + z[k];  // banks
    for (int k = 0; k < 8; ++k) sum += x[k];
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void synced(float* out, const float* in, int n) {
    float x = in[INDEX];
#pragma unroll 8
    for (int k = 0; k < 1024; ++k) {
        x = x * 0.99f + 0.5f;
        if (!FIXED) __syncthreads();  // synced
    }
    out[INDEX] = x;
}

template <bool FIXED>
__global__ void total(float* out, const float* in, int n) {
    float x = in[INDEX];
    if (FIXED) {
        for (int step = 16; step; step /= 2) x += __shfl_down_sync(~0u, x, step);
        if (threadIdx.x % 32 == 0) atomicAdd(out + 32 * (blockIdx.x % 64), x);
    } else {
        atomicAdd(out, x);  // total
    }
}

template <bool FIXED>
__global__ void aliased(float* out, const float* in, int n) {
    int i = INDEX;
    float sum = out[i];
    for (int k = 0; k < n; ++k) {
        if (FIXED)
            sum += in[k] * k;
        else
            out[i] += in[k] * k;  // aliased
    }
    if (FIXED) out[i] = sum;
}

template <bool FIXED>
__global__ void product(float* out, const float* in, int n) {
    __shared__ float a[16][16], b[16][16];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int first = 0; first < n; first += 16) {
        if (FIXED) {
            a[y][x] = in[row * n + first + x], b[y][x] = in[(n + first + y) * n + column];
            __syncthreads();
            for (int k = 0; k < 16; ++k) sum += a[y][k] * b[k][x];
            __syncthreads();
        } else {
            for (int k = first; k < first + 16; ++k) sum += in[row * n + k] * in[(n + k) * n + column];  // product
        }
    }
    out[row * n + column] = sum;
}

template <bool FIXED>
__global__ void unrolled(float* out, const float* in, int n) {
    float x = in[INDEX], y = 1, z = 2, w = 3;
#pragma unroll 1
    for (int pass = 0; pass < 4; ++pass)
#pragma unroll FIXED ? 64 : 3072
        for (int k = 0; k < 3072; ++k) x = x * 0.99f + 0.5f, y = y * 0.9f + 1, z = z * 0.8f + 2, w = w * 0.7f + 3;  // unrolled
    out[INDEX] = x + y + z + w;
}

template <bool FIXED>
__global__ void square(float* out, const float* in, int n) {
    float x = in[INDEX], sum = 0;
    for (int k = 0; k < n; ++k, x -= 0.5f) sum += FIXED ? x * x : powf(x, 2.0f);  // square
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void powers(float* out, const float* in, int n) {
    float x = in[INDEX], y = in[threadIdx.x], sum = 0;
    for (int k = 0; k < n; ++k, x += 0.5f) sum += FIXED ? __powf(x, y) : powf(x, y);  // powers
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void logarithm(float* out, const float* in, int n) {
    float x = in[INDEX], sum = 0;
    for (int k = 0; k < n; ++k, x += 0.5f) sum += FIXED ? __logf(x) : logf(x);  // logarithm
    out[INDEX] = sum;
}

// With n = 0, the dividend is zero.
template <bool FIXED>
__global__ void quotient(float* out, const float* in, int n) {
    float x = n, y = threadIdx.x + 1, sum = 0;
#pragma unroll 4
    for (int k = 0; k < 64; ++k, y += 1) sum += FIXED ? __fdividef(x, y) : x / y;  // quotient
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void angle(float* out, const float* in, int n) {
    float turns = n + threadIdx.x / 256.0f, sum = 0;
#pragma unroll 2
    for (int k = 0; k < 32; ++k, turns += 0.25f)
        sum += FIXED ? __sinf(6.2831853f * (turns - rintf(turns))) : sinf(6.2831853f * turns);  // angle
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void digits(float* out, const float* in, int n) {
    int sum = 0, base = FIXED ? 7 : n;
#pragma unroll 4
    for (int k = 0, i = INDEX; k < 64; ++k, i += 12345) sum ^= i % base;  // digits
    out[INDEX] = sum;
}

__constant__ float weights[256];

template <bool FIXED>
__global__ void lookup(float* out, const float* in, int n) {
    float sum = 0;
    for (unsigned k = 0, x = INDEX * 2654435761u; k < 32; ++k, x = x * 1664525u + 1013904223u)
        sum += FIXED ? in[x >> 24] : weights[x >> 24];  // lookup
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void swapped(float* out, const float* in, int n) {
    float x = in[INDEX], *sum = out + INDEX / 64;
    if (FIXED) return (void)atomicAdd(sum, x);
    int seen = __float_as_int(*sum), old;
    do {
        old = seen;
        seen = atomicCAS((int*)sum, old, __float_as_int(__int_as_float(old) + x));  // swapped
    } while (seen != old);
}

template <bool FIXED>
__global__ void emulated(float* out, const float* in, int n) {
    __shared__ float sums[64];
    __shared__ int counts[64];
    if (threadIdx.x < 64) sums[threadIdx.x] = counts[threadIdx.x] = 0;
    __syncthreads();
    float x = in[INDEX];
#pragma unroll 1
    for (int k = 0; k < 16; ++k) {
        int bin = (threadIdx.x / 4 + k) % 64;
        FIXED ? atomicAdd(counts + bin, int(x * 4096)) : atomicAdd(&sums[bin], x);  // emulated
    }
    __syncthreads();
    if (threadIdx.x < 64) out[blockIdx.x * 64 + threadIdx.x] = FIXED ? counts[threadIdx.x] : sums[threadIdx.x];
}

template <bool FIXED>
__global__ void fenced(float* out, const float* in, int n) {
#pragma unroll 1
    for (int k = 0; k < 16; ++k) {
        out[k * n + INDEX] = k;
        if (!FIXED) __threadfence();  // fenced
    }
}

template <bool FIXED>
__global__ void uncached(float* out, const float* in, int n) {
    const volatile float* shaky = in;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += FIXED ? in[k * 32 % 1024 + threadIdx.x % 32] : +shaky[k * 32 % 1024 + threadIdx.x % 32];  // uncached
    out[INDEX] = sum;
}

template <bool FIXED>
__global__ void field(float* out, const float* in, int n) {
    out[FIXED ? INDEX : 4 * INDEX] = in[INDEX];  // field
}

// Each block scales a row of 8192 by its sum.
template <bool FIXED>
__global__ void passes(float* out, const float* in, int n) {
    const float4* row = reinterpret_cast<const float4*>(in) + blockIdx.x * 2048 + threadIdx.x;
    float4 kept[8];
    float sum = 0;
#pragma unroll FIXED ? 8 : 4
    for (int k = 0; k < 8; ++k) {
        float4 x = row[256 * k];
        sum += x.x + x.y + x.z + x.w;
        if (FIXED) kept[k] = x;
    }
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
#pragma unroll FIXED ? 8 : 4
    for (int k = 0; k < 8; ++k) {
        float4 x = FIXED ? kept[k] : row[256 * k];  // passes
        reinterpret_cast<float4*>(out)[blockIdx.x * 2048 + 256 * k + threadIdx.x] = {x.x * sum, x.y * sum, x.z * sum, x.w * sum};
    }
}

template <bool FIXED>
__global__ void uniform(float* out, const float* in, int n) {
    float x = INDEX, a = 0, b = 1;
#pragma unroll
    for (int k = 0; k < 256; ++k) a = a * x + (FIXED ? weights : in)[k], b = b * 0.5f + 1;  // uniform
    out[INDEX] = a + b * x;
}

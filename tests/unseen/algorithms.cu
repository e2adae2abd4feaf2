// Scans, sorts, searches, graphs and simulations.

__global__ void scan_blelloch(const float* in, float* out, float* sums) {
    __shared__ float t[512];
    int i = threadIdx.x, base = blockIdx.x * 512, step = 1;
    t[2 * i] = in[base + 2 * i];
    t[2 * i + 1] = in[base + 2 * i + 1];
    for (int d = blockDim.x; d > 0; d >>= 1, step *= 2) {
        __syncthreads();
        if (i < d) t[step * (2 * i + 2) - 1] += t[step * (2 * i + 1) - 1];
    }
    if (i == 0) { sums[blockIdx.x] = t[511]; t[511] = 0; }
    for (int d = 1; d <= blockDim.x; d *= 2) {
        step >>= 1;
        __syncthreads();
        if (i < d) {
            int a = step * (2 * i + 1) - 1, b = step * (2 * i + 2) - 1;
            float left = t[a];
            t[a] = t[b];
            t[b] += left;
        }
    }
    __syncthreads();
    out[base + 2 * i] = t[2 * i];
    out[base + 2 * i + 1] = t[2 * i + 1];
}

__global__ void bitonic_sort(int* keys) {
    extern __shared__ int s[];
    unsigned i = threadIdx.x;
    s[i] = keys[blockIdx.x * blockDim.x + i];
    __syncthreads();
    for (unsigned k = 2; k <= blockDim.x; k <<= 1)
        for (unsigned j = k >> 1; j > 0; j >>= 1) {
            unsigned other = i ^ j;
            if (other > i && (s[i] > s[other]) == ((i & k) == 0)) {
                int kept = s[i];
                s[i] = s[other];
                s[other] = kept;
            }
            __syncthreads();
        }
    keys[blockIdx.x * blockDim.x + i] = s[i];
}

__global__ void radix_scatter(const unsigned* keys, unsigned* out, unsigned* offsets, int shift) {
    unsigned key = keys[blockIdx.x * blockDim.x + threadIdx.x], digit = key >> shift & 255;
    unsigned peers = __match_any_sync(~0u, digit), lane = threadIdx.x & 31, base = 0;
    int leader = __ffs(peers) - 1;
    if (lane == leader) base = atomicAdd(&offsets[digit], __popc(peers));
    out[__shfl_sync(~0u, base, leader) + __popc(peers & ((1u << lane) - 1))] = key;
}

__global__ void top_k(const float* scores, float* out, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float best[8];
    for (int k = 0; k < 8; k++) best[k] = -INFINITY;
    for (int c = 0; c < columns; c++) {
        float v = scores[c * rows + row];
        if (v <= best[7]) continue;
        int k = 7;
        for (; k > 0 && best[k - 1] < v; k--) best[k] = best[k - 1];
        best[k] = v;
    }
    for (int k = 0; k < 8; k++) out[row * 8 + k] = best[k];
}

__global__ void fft_radix2(float2* data, int bits) {
    extern __shared__ float2 x[];
    int n = 1 << bits, t = threadIdx.x;
    data += blockIdx.x * n;
    for (int i = t; i < n; i += blockDim.x) x[__brev(i) >> (32 - bits)] = data[i];
    for (int span = 1; span < n; span *= 2) {
        __syncthreads();
        int k = t % span, i = t / span * 2 * span + k;
        float s, c;
        sincosf(-3.14159265f * k / span, &s, &c);
        float2 a = x[i], b = x[i + span], w = {b.x * c - b.y * s, b.x * s + b.y * c};
        x[i] = {a.x + w.x, a.y + w.y};
        x[i + span] = {a.x - w.x, a.y - w.y};
    }
    __syncthreads();
    for (int i = t; i < n; i += blockDim.x) data[i] = x[i];
}

__global__ void n_body(const float4* bodies, float3* pulls, int n) {
    __shared__ float4 tile[128];
    int i = blockIdx.x * 128 + threadIdx.x;
    float4 own = bodies[i];
    float3 a = {0, 0, 0};
    for (int first = 0; first < n; first += 128) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
#pragma unroll 4
        for (int j = 0; j < 128; j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float r = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-4f), f = tile[j].w * r * r * r;
            a.x += dx * f, a.y += dy * f, a.z += dz * f;
        }
        __syncthreads();
    }
    pulls[i] = a;
}

__global__ void binary_search(const int* sorted, int n, const int* wanted, int* found) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, key = wanted[i], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    found[i] = low;
}

__global__ void bfs_step(const int* starts, const int* edges, int* level, int depth, int* next, int* count) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (level[v] != depth) return;
    for (int e = starts[v]; e < starts[v + 1]; e++)
        if (atomicCAS(&level[edges[e]], -1, depth + 1) == -1) next[atomicAdd(count, 1)] = edges[e];
}

__global__ void hash_insert(const unsigned* keys, unsigned* table, unsigned slots) {
    unsigned key = keys[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned slot = key * 2654435761u % slots;; slot = (slot + 1) % slots) {
        unsigned held = atomicCAS(&table[slot], 0, key);
        if (held == 0 || held == key) return;
    }
}

__global__ void find_roots(const int* parent, int* root) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, at = i;
    while (parent[at] != at) at = parent[at];
    root[i] = at;
}

__global__ void mandelbrot(unsigned char* image, int side, int most) {
    int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y, n = 0;
    float cx = 3.0f * px / side - 2, cy = 3.0f * py / side - 1.5f, x = 0, y = 0;
    for (; n < most && x * x + y * y < 4; n++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    image[py * side + px] = n;
}

#define CORNERS(z, w) {.25f, .25f, z, w}, {.75f, .25f, z, w}, {.25f, .75f, z, w}, {.75f, .75f, z, w}
__constant__ float centres[16][4] = {CORNERS(.25f, .25f), CORNERS(.75f, .25f), CORNERS(.25f, .75f), CORNERS(.75f, .75f)};

__global__ void nearest_centre(const float* points, int* labels, float* sums, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, best = 0;
    float least = INFINITY;
    for (int c = 0; c < k; c++) {
        float d = 0;
        for (int j = 0; j < 4; j++) d += (points[4 * i + j] - centres[c][j]) * (points[4 * i + j] - centres[c][j]);
        if (d < least) least = d, best = c;
    }
    labels[i] = best;
    for (int j = 0; j < 4; j++) atomicAdd(&sums[4 * best + j], points[4 * i + j]);
}

__global__ void tridiagonal(const double* a, const double* b, double* c, double* d, int systems, int n) {
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    c[s] /= b[s], d[s] /= b[s];
#pragma unroll 1
    for (int i = s + systems; i < n * systems; i += systems) {
        double m = 1 / (b[i] - a[i] * c[i - systems]);
        c[i] *= m;
        d[i] = (d[i] - a[i] * d[i - systems]) * m;
    }
    for (int i = s + (n - 2) * systems; i >= 0; i -= systems) d[i] -= c[i] * d[i + systems];
}

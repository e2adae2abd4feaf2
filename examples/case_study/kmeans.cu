// One round of k-means: each point finds its nearest centre, and is added to that centre's sums.
// `advised<n>` is a naive kernel with the first n changes that `advise` asks for, one after another.

constexpr int D = 16, K = 32;

// points[n][D], or from step 3 on points[D][n]; centres[K][D], sums[K][D]
template <int STEP>
__global__ void advised(const float* points, const float* centres, int* labels, float* sums, int* counts, int n) {
    constexpr bool IN_BLOCK = STEP >= 1, SQUARE = STEP >= 2, BY_COLUMN = STEP >= 3, FIXED_POINT = STEP >= 4;
    constexpr bool PADDED = STEP >= 5, STAGED = STEP >= 6;
    constexpr int ROW = D + PADDED;
    __shared__ union { float real; int fixed; } own_sums[K * ROW];
    __shared__ int own_counts[K];
    __shared__ __align__(16) float own_centres[K * D];
    if (IN_BLOCK) {
        for (int k = threadIdx.x; STAGED && k < K * D; k += blockDim.x) own_centres[k] = centres[k];
        for (int k = threadIdx.x; k < K * ROW; k += blockDim.x) own_sums[k].fixed = own_counts[k % K] = 0;
        __syncthreads();
    }
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float best = 1e30f;
        int label = 0;
        for (int c = 0; c < K; ++c) {
            float distance = 0;
            for (int d = 0; d < D; ++d) {
                float t = points[BY_COLUMN ? d * n + i : i * D + d] - (STAGED ? own_centres : centres)[c * D + d];
                distance += SQUARE ? t * t : powf(t, 2.0f);
            }
            if (distance < best) best = distance, label = c;
        }
        labels[i] = label;
        for (int d = 0; d < D; ++d) {
            float x = points[BY_COLUMN ? d * n + i : i * D + d];
            if (FIXED_POINT)
                atomicAdd(&own_sums[label * ROW + d].fixed, __float2int_rn(x * 4096));
            else
                atomicAdd(IN_BLOCK ? &own_sums[label * ROW + d].real : &sums[label * D + d], x);
        }
        atomicAdd(IN_BLOCK ? &own_counts[label] : &counts[label], 1);
    }
    if (IN_BLOCK) {
        __syncthreads();
        for (int k = threadIdx.x; k < K * D; k += blockDim.x) {
            auto own = own_sums[k / D * ROW + k % D];
            atomicAdd(&sums[k], FIXED_POINT ? own.fixed / 4096.0f : own.real);
        }
        if (threadIdx.x < K) atomicAdd(&counts[threadIdx.x], own_counts[threadIdx.x]);
    }
}

// For points[D][n] and blocks of 256 threads that go through the points, four to a thread.
// It compares |c|^2 / 2 - p.c, which takes half the arithmetic, and sums in fixed point.
__global__ void __launch_bounds__(256, 2)
tuned(const float4* __restrict__ points, const float* __restrict__ centres, int4* labels, float* sums, int* counts, int n) {
    __shared__ float4 centre[K][D / 4];
    __shared__ float half_norm[K];
    __shared__ int own[D + 1][K];
    for (int k = threadIdx.x; k < K * D; k += 256) ((float*)centre)[k] = centres[k];
    for (int k = threadIdx.x; k < K * (D + 1); k += 256) own[k / K][k % K] = 0;
    if (threadIdx.x < K) {
        float norm = 0;
        for (int d = 0; d < D; ++d) norm += centres[threadIdx.x * D + d] * centres[threadIdx.x * D + d];
        half_norm[threadIdx.x] = norm / 2;
    }
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n / 4; i += gridDim.x * 256) {
        float p[D][4], best[4] = {1e30f, 1e30f, 1e30f, 1e30f};
        int label[4] = {};
#pragma unroll
        for (int d = 0; d < D; ++d) (float4&)p[d] = points[d * (n / 4) + i];
#pragma unroll 4
        for (int c = 0; c < K; ++c) {
            float q[D];
#pragma unroll
            for (int d = 0; d < D; d += 4) (float4&)q[d] = centre[c][d / 4];
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                float distance = half_norm[c];
#pragma unroll
                for (int d = 0; d < D; ++d) distance -= p[d][j] * q[d];
                if (distance < best[j]) best[j] = distance, label[j] = c;
            }
        }
        labels[i] = {label[0], label[1], label[2], label[3]};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
#pragma unroll
            for (int d = 0; d < D; ++d) atomicAdd(&own[d][label[j]], __float2int_rn(p[d][j] * 4096));
            atomicAdd(&own[D][label[j]], 1);
        }
    }
    __syncthreads();
    for (int k = threadIdx.x; k < K * D; k += 256) atomicAdd(&sums[k], own[k % D][k / D] / 4096.0f);
    if (threadIdx.x < K) atomicAdd(&counts[threadIdx.x], own[D][threadIdx.x]);
}

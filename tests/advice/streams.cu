// Kernels for the workloads of test_workloads.py.
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void scale(const float* in, float* out) { out[INDEX] = 2 * in[INDEX]; }

__global__ void shift(const float* in, const float* bias, float* out) {
    out[INDEX] = in[INDEX] + bias[INDEX];
}

__global__ void both(const float* in, const float* bias, float* out) {
    out[INDEX] = 2 * in[INDEX] + bias[INDEX];
}

__global__ void smooth(const float* in, float* out, int n) {
    int i = INDEX;
    if (i > 0 && i < n - 1) out[i] = in[i - 1] + in[i] + in[i + 1];
}

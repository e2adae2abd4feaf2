// Built with --use_fast_math.

__global__ void black_scholes(const float* price, const float* strike, const float* years, float* call) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float spread = 0.3f * sqrtf(years[i]), d = (logf(price[i] / strike[i]) + 0.065f * years[i]) / spread;
    call[i] = price[i] * normcdff(d) - strike[i] * expf(-0.02f * years[i]) * normcdff(d - spread);
}

__device__ float uniform(unsigned long long& state) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    unsigned bits = (state >> 18 ^ state) >> 27;
    return __funnelshift_r(bits, bits, state >> 59) * 0x1p-31f - 1;
}

__global__ void random_walk(float* ends, unsigned long long seed, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long state = seed + i * 0x9e3779b97f4a7c15ull;
    float at = 0, u, v, r;
    for (int step = 0; step < steps; step++) {
        do u = uniform(state), v = uniform(state), r = u * u + v * v;
        while (r >= 1 || r == 0);
        at += u * sqrtf(-2 * logf(r) / r);
    }
    ends[i] = at;
}

__global__ void sobel(const unsigned char* in, unsigned char* out, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    auto at = [&](int dx, int dy) -> float {
        return in[min(max(y + dy, 0), side - 1) * side + min(max(x + dx, 0), side - 1)];
    };
    float across = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
    float down = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
    out[y * side + x] = fminf(sqrtf(across * across + down * down), 255);
}

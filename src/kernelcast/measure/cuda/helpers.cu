// The kernels that run around a measured one.

__device__ unsigned long long now_ns() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// Holds the stream until the host has queued what follows, so that no event waits for the host.
// It gives up in time, because the driver may itself wait for the stream during a launch.
extern "C" __global__ void gate(const volatile unsigned* opened, unsigned ticket) {
    const unsigned long long give_up_ns = now_ns() + 250000000;
    while ((int)(*opened - ticket) < 0 && now_ns() < give_up_ns) {}
}

// Fills L2 by writing, as do_bench does; or by reading, which leaves no dirty line to write back.
extern "C" __global__ void evict(uint4* data, unsigned reads) {
    uint4* own = data + (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    uint4 value = reads ? __ldcg(own) : make_uint4(0, 0, 0, 0);
    if (!reads || value.x + value.y + value.z + value.w == 0x9e3779b9) *own = value;
}

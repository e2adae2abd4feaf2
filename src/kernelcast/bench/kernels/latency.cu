// Chains of dependent accesses, and the constant memory that two of the kernels read.
#include "common.cuh"

// Links `a` places of `in` into one cycle in a scattered order, and puts its start in `out`.
// Place i lies at byte i * b + i % 64 * c. `steps`: the power of two at or above `a`, less one.
KERNEL(link_chain) {
    u32 place = thread_in_grid(), next = place;
    if (place >= a) return;
    do next = (next * 1664525u + 1013904223u) & steps;  // a full period, whatever the mask
    while (next >= a);
    auto address = [=](u32 i) { return (u64)in + (u64)i * b + i % 64 * c; };
    *(u64*)address(place) = address(next);
    if (place == 0) *(u64*)out = address(0);
}

// Goes on from where the last launch stopped. a: untimed loads, which refill L1.
template <bool THROUGH_L1>
INLINE void chase(PARAMETERS) {
    auto follow = [](u64 p) { return THROUGH_L1 ? __ldca((const u64*)p) : __ldcg((const u64*)p); };
    u64 pointer = ((u64*)out)[threadIdx.x];
#pragma unroll 1
    for (u32 i = 0; i < a; ++i) pointer = follow(pointer);
    u64 start = clock64();
    EACH_STEP {
        UNROLLED(i, 32) pointer = follow(pointer);
    }
    report(cycles, start);
    ((u64*)out)[threadIdx.x] = pointer;
}

KERNEL(chase_l1) { chase<true>(ARGUMENTS); }
KERNEL(chase_l2) { chase<false>(ARGUMENTS); }

// One warp follows the word indices in `in` for 64 loads a step, and times each load. The times
// of the last 128 steps stay in registers, because memory would disturb the cache under test.
// `out` gets them in order, as 16-bit numbers.
KERNEL_OF(32, fine_chase) {
    u32 history[128] = {}, place = 0;
    EACH_STEP {
        u32 pair = 0;
#pragma unroll 1
        for (u32 i = 0; i < 64; ++i) {
            u32 start = clock();
            asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(place) : "l"(in + place) : "memory");
            if (place == ~0u) return;  // never true, but the clock has to wait for the load
            u32 elapsed = min((u32)clock() - start, 0xffffu);
            pair = i / 2 == threadIdx.x ? pair >> 16 | elapsed << 16 : pair;
        }
        UNROLLED(i, 127) history[i] = history[i + 1];
        history[127] = pair;
    }
    UNROLLED(i, 128) out[32 * i + threadIdx.x] = history[i];
}

// Each lane's word holds its own address. a: the words between lanes, the degree of conflict.
KERNEL(shared_latency) {
    __shared__ u32 words[1024];
    u32 address = __cvta_generic_to_shared(words + threadIdx.x * a);
    words[threadIdx.x * a] = address;
    __syncthreads();
    u64 start = clock64();
    EACH_STEP {
        UNROLLED(i, 32) asm volatile("ld.volatile.shared.u32 %0, [%0];" : "+r"(address));
    }
    report(cycles, start);
    keep(out, address);
}

// Each exchange stores what the one before returned.
INLINE void exchange(u32* word, PARAMETERS) {
    u32 value = in[threadIdx.x];
    u64 start = clock64();
    EACH_STEP {
        UNROLLED(i, 32) value = atomicExch(word, value);
    }
    report(cycles, start);
    keep(out, value);
}

KERNEL(atomic_latency_global) { exchange(out + threadIdx.x, ARGUMENTS); }

KERNEL(atomic_latency_shared) {
    __shared__ u32 words[32];
    exchange(words + threadIdx.x, ARGUMENTS);
}

// Word k of each 64-byte line, for k up to 8, is the byte offset of word k of the next line in a
// cycle through the first 256 << k bytes. The other words are noise.
struct Table {
    u32 words[16384];
    __device__ constexpr Table() : words() {
        for (u32 i = 0; i < 16384; ++i)
            words[i] = i % 16 <= 8 ? (4 * i + 64) % (256u << i % 16) : i * i * 2654435761u;
    }
};
__constant__ Table table = Table();

INLINE u32 constant_at(u32 offset) { return *(const u32*)((const char*)table.words + offset); }

// a: the offset at which the cycle starts.
KERNEL(constant_latency) {
    u32 offset = a + 64 * threadIdx.x;
    u64 start = clock64();
    EACH_STEP {
        UNROLLED(i, 32) offset = constant_at(offset);
    }
    report(cycles, start);
    keep(out, offset);
}

// a: the different words that a warp reads at once. b: 1, the mask that alternates two starts.
KERNEL(constant_rate) {
    u32 lane_offset = threadIdx.x % a * 4, sum = 0;
    EACH_STEP {
        UNROLLED(i, 16) sum ^= constant_at(lane_offset + (step & b) * 128 + 64 * i);
    }
    keep(out, sum);
}

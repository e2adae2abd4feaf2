// Programs that check their own results, chosen by the first argument. Each exits 0 if they hold.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define CHECK(claim) if (!(claim)) return printf("line %d fails\n", __LINE__), 1

struct Node { Node* next; int value, other; };

__managed__ int rounds = 3;
__device__ int counter = 5;

__global__ void spread(int* level, int n, int now, int* changed) {
    if (ID + 32 < n && level[ID] == now) level[ID + 32] = now + 1, *changed = 1;
}
__global__ void add(int* to, const int* more) { to[ID] += more[ID]; }
__global__ void set(int* to, int value) { to[ID] = value; }
__global__ void divide(float* x, const float* by) { x[ID] /= by[ID]; }
__global__ void set_rounds(int value) { rounds += value; }
__global__ void count() { atomicAdd(&counter, 1); }
__device__ void repeat(volatile int* out, int n) {
#pragma unroll 1
    for (int i = 0; i < n; i++) *out = i;
}
__global__ void by_rounds(int* out) { repeat(out, rounds); }
__global__ void by_counter(int* out) { repeat(out, counter); }
__global__ void by_mask(int* out, const int* mask) { repeat(out + ID, mask[ID]); }
__global__ void maybe(int* out, const int* mask, bool on) { if (on) repeat(out + ID, mask[ID]); }
__global__ void by_number(int* out, int n) { repeat(out, n); }
__global__ void by_stored(int* out, const int* n) { repeat(out, *n); }
__global__ void by_table(int** table) { repeat(table[1], *table[0]); }
// Its numbers look like addresses within the emulator.
__global__ void link(Node* nodes, int n) { nodes[ID] = {ID + 1 < n ? nodes + ID + 1 : nullptr, 8, 256}; }
__global__ void walk(const Node* node, int* sum) { for (; node; node = node->next) *sum += node->value; }
__global__ void fetch(float* out, cudaTextureObject_t texels) { out[ID] = tex2D<float>(texels, ID, 1); }
__global__ void by_texel(int* out, cudaTextureObject_t texels) { repeat(out, tex3D<int>(texels, 1, 2, 3)); }
__global__ void staged(int* out) {
    extern __shared__ int stage[];
    stage[ID] = 1, __syncthreads(), out[ID] = stage[1];
}

__global__ void unset(int* out) {
    __shared__ int left[32];
    if (ID > 99) left[ID % 32] = 1;
    __syncthreads(), repeat(out + 1, left[ID] & 1), out[0] = 6;
}
__global__ void swaps(int* out) {
    for (int old = 0, seen; (seen = atomicCAS(out + ID, old, 3 * old + 1)) != old;) old = seen;
}
__global__ void timed(int* out) { *out = clock(); }

template <class T> T* on_card(const std::vector<T>& host) {
    T* made;
    cudaMalloc(&made, sizeof(T) * host.size());
    cudaMemcpy(made, host.data(), sizeof(T) * host.size(), cudaMemcpyHostToDevice);
    return made;
}

template <class T> T at(const T* on_card) {
    T value;
    cudaMemcpy(&value, on_card, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

int main(int, char** arguments) {
    std::string scene = arguments[1];
    std::vector<int> numbers(4096);
    std::iota(numbers.begin(), numbers.end(), 0);
    int *out, *source;
    cudaMalloc(&out, 1 << 22);
    if (scene == "converges") {
        std::vector<int> levels(320, -1);
        std::fill_n(levels.begin(), 32, 0);
        int *level = on_card(levels), now = 0;
        do cudaMemset(out, 0, 4), spread<<<10, 32>>>(level, 320, now++, out);
        while (at(out));
        CHECK(at(level + 319) == 9);
    } else if (scene == "overwritten") {
        source = on_card(numbers);
        add<<<1, 32>>>(out, source);
        cudaMemset(source, 0, 128);
        add<<<1, 32>>>(out, source);
        cudaMemcpy(source + 1, out + 7, 4, cudaMemcpyDeviceToDevice);
        cudaFree(out);
        by_number<<<at(source + 1), 1>>>(source + 2, 1);
    } else if (scene == "timing loop") {
        for (int i = 0; i < 2000; i++) set<<<64, 256>>>(out, 4);
        CHECK(at(out + 9999) == 4);
    } else if (scene == "variables") {
        set_rounds<<<1, 1>>>(40), by_rounds<<<1, 1>>>(out);
        cudaDeviceSynchronize();
        CHECK(rounds++ == 43);
        by_rounds<<<1, 1>>>(out);
        count<<<2, 32>>>(), by_counter<<<1, 1>>>(out);
        cudaMemcpyFromSymbol(numbers.data(), counter, 4);
        CHECK(numbers[0] == 69);
    } else if (scene == "shared with the host") {
        int *managed, *pinned;
        cudaMallocManaged(&managed, 128), cudaMallocHost(&pinned, 128);
        cudaHostRegister(numbers.data(), 128, 0);
        managed[3] = 10, pinned[3] = 20;
        add<<<1, 32>>>(managed, pinned), add<<<1, 32>>>(numbers.data(), managed);
        cudaDeviceSynchronize();
        CHECK(managed[3] == 30 && numbers[3] == 33);
        cudaPointerAttributes kind;
        CHECK(!cudaPointerGetAttributes(&kind, managed + 1) && kind.type == cudaMemoryTypeManaged);
        CHECK(!cudaPointerGetAttributes(&kind, out) && kind.type == cudaMemoryTypeDevice);
        CHECK(!cudaPointerGetAttributes(&kind, &kind) && kind.type == cudaMemoryTypeUnregistered);
    } else if (scene == "large") {
        std::vector<int> mask(1 << 20);
        mask[777] = 1000;
        float* untouched;
        cudaMalloc(&untouched, 40ull << 30);
        by_mask<<<4096, 256>>>(out, on_card(mask));
        maybe<<<4096, 256>>>(out, on_card(mask), false);
        divide<<<15, 256>>>(untouched, on_card(std::vector<float>(numbers.begin() + 1, numbers.end())));
        CHECK(cudaMalloc(&untouched, 41ull << 30) == cudaErrorMemoryAllocation);
    } else if (scene == "pointers") {
        by_table<<<1, 1>>>(on_card<int*>({on_card(numbers) + 50, out}));
        CHECK(at(out) == 49);
        Node* nodes = on_card(std::vector<Node>(64));
        link<<<2, 32>>>(nodes, 64), walk<<<1, 1>>>(nodes, out + 1);
        CHECK(at(out + 1) == 512 && at(nodes).next == nodes + 1 && at(nodes).other == 256);
    } else if (scene == "textures") {
        std::vector<float> reals(numbers.begin(), numbers.end());
        cudaResourceDesc where = {cudaResourceTypePitch2D};
        size_t pitch;
        cudaMallocPitch(&source, &pitch, 40, 3);
        cudaMemcpy2D(source, pitch, reals.data(), 400, 40, 3, cudaMemcpyHostToDevice);
        where.res.pitch2D = {source, cudaCreateChannelDesc<float>(), 10, 3, pitch};
        cudaTextureDesc how = {};
        cudaTextureObject_t texels;
        cudaCreateTextureObject(&texels, &where, &how, nullptr);
        fetch<<<1, 32>>>((float*)out, texels);
        CHECK(at((float*)out + 4) == 104 && at((float*)out + 20) == 109);
        cudaMemcpy3DParms box = {};
        cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
        cudaMalloc3DArray(&box.dstArray, &format, box.extent = {4, 4, 4});
        box.srcPtr = {numbers.data(), 32, 8, 8}, box.srcPos = {4, 0, 1};
        cudaMemcpy3D(&box);
        where = {cudaResourceTypeArray}, where.res.array = {box.dstArray};
        cudaCreateTextureObject(&texels, &where, &how, nullptr);
        by_texel<<<1, 1>>>(out, texels);
        CHECK(at(out) == 4 * 64 + 2 * 8 + 2 - 1);
    } else if (scene == "refused") {
        staged<<<1, 32, 60000>>>(out);
        CHECK(cudaGetLastError() == cudaErrorInvalidValue);
        CHECK(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
        CHECK(cudaGetLastError() && !cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
        staged<<<2, 32, 60000>>>(out);
        CHECK(!cudaGetLastError());
        cudaLaunchAttribute pairs = {cudaLaunchAttributeClusterDimension};
        pairs.val.clusterDim = {2, 1, 1};
        cudaLaunchConfig_t config = {3, 1024, 0, 0, &pairs, 1};
        CHECK(!cudaOccupancyMaxActiveClusters(numbers.data(), set, &config) && numbers[0] == 132);
        CHECK(cudaLaunchKernelEx(&config, set, out, 1) == cudaErrorInvalidClusterSize);
        pairs.val.clusterDim.x = 8;  // two blocks on each SM, in GPCs of 16 and 18 SMs
        CHECK(!cudaOccupancyMaxActiveClusters(numbers.data(), set, &config) && numbers[0] == 32);
    } else if (scene == "graphs") {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        source = on_card(numbers);
        cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
        add<<<1, 32>>>(out, source);
        cudaStreamEndCapture(cudaStreamPerThread, &graph);
        cudaGraphNode_t first, second;
        size_t one = 1;
        cudaGraphGetNodes(graph, &second, &one);
        cudaMemsetParams ones = {source, 0, 1, 4, 32, 1};
        cudaGraphAddMemsetNode(&first, graph, nullptr, 0, &ones);
        cudaGraphAddDependencies(graph, &first, &second, nullptr, 1);
        cudaGraphInstantiate(&executable, graph);
        for (int i = 0; i < 5; i++) cudaGraphLaunch(executable, 0);
        CHECK(at(out + 7) == 5);
    } else if (scene == "ranges") {
        source = on_card(numbers);
        set<<<1, 1>>>(source, 77);
        nvtxRangePushA("step"), nvtxRangePushA("inner");
        cudaMemset(out, 0, 1 << 22);
        nvtxRangePop();
        by_mask<<<1, 1>>>(out, source);
        nvtxRangePop();
        set<<<2, 1>>>(source, 1);
    } else if (scene == "frames") {
        std::vector<int> frame(1 << 18);
        source = on_card(frame);
        for (int i = 1; i <= 64; i++) {
            std::fill(frame.begin(), frame.end(), i);
            cudaMemcpy(source, frame.data(), 1 << 20, cudaMemcpyHostToDevice);
            add<<<1, 32>>>(out, source);
        }
        CHECK(at(out) == 64 * 65 / 2);
    } else if (scene == "odd") {
        unset<<<1, 32>>>(out);
        CHECK(at(out) == 6);
        cudaMallocManaged(&source, 4), set<<<1, 1>>>(source, 9), cudaFree(on_card(numbers));
        CHECK(*source == 9);
        cudaMalloc(&source, (1 << 30) + 4), cudaMemset(source, 0, (1 << 30) + 4);
        by_mask<<<1, 1>>>(out, source);
        timed<<<1, 1>>>(out), at(out);
        for (int i = 0, counted; i < 2; i++) {
            CHECK(!cudaMalloc(&source, 50ul << 30));
            count<<<1, 1>>>(), cudaMemcpyFromSymbol(&counted, counter, 4), cudaDeviceReset();
            CHECK(counted == 6);
        }
    } else if (scene == "swaps") {
        swaps<<<20000, 32>>>(out), at(out);
    } else if (scene == "reserve") {
        int* busy = on_card(numbers);
        swaps<<<20000, 32>>>(busy), at(busy);
        cudaMemset(out, 0, 128), add<<<1, 32>>>(out, on_card(numbers));
        by_stored<<<1, 1>>>(out, out + 7);
    } else if (scene == "many") {
        for (int i = 1; i <= 200; i++) by_number<<<1, 1>>>(out, 100 * i);
    }
}

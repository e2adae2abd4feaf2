// One small program for each thing that a capture must get right, chosen by the first argument.
#include <cuda.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

extern "C" int cublasCreate_v2(void**);
extern "C" int cublasStrsv_v2(void*, int, int, int, int, const float*, int, float*, int);
extern "C" int cublasSgetrfBatched(void*, int, int**, int, int*, int*, int);
extern "C" int cusparseCreateDnVec(void**, long, void*, int);
extern "C" int cusparseCreateConstDnVec(void**, long, void*, int);
extern "C" int cusparseSpMV_bufferSize(void*, int, void*, void*, void*, void*, void*, int, int, size_t*);
extern "C" int cusparseSpMV(void*, int, void*, void*, void*, void*, void*, int, int, void*);
extern "C" int ncclCommInitAll(void**, int, int*);

struct Pair { int count; int *from, *to; };

__constant__ int table[16] = {5, 6, 7};

__global__ void move(int* to, int* from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void bump(Pair pair) { pair.to[threadIdx.x] += pair.from[threadIdx.x] + pair.count; }
__global__ void scatter(int* to, const int* places) { to[places[threadIdx.x]] = 1; }
__global__ void sneak(const int* to) { const_cast<int*>(to)[threadIdx.x] = 9; }
__global__ void divide(float* values, float by) { values[threadIdx.x] /= by; }
__global__ void look(int* to) { to[table[threadIdx.x % 16]] = 1; }
__global__ void mapped(const CUtensorMap* map, const void** to) { *to = map; }
template <int N> __global__ void idle() {}

int main(int, char** arguments) {
    std::string scene = arguments[1];
    int host[32] = {1, 2, 3}, *a, *b;
    cudaMalloc(&a, sizeof host), cudaMalloc(&b, sizeof host);
    cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemset(b, 0, sizeof host);
    if (scene == "contents") {
        bump<<<1, 8>>>({7, a + 2, b});
        scatter<<<1, 32>>>(a, b);
    } else if (scene == "cast") {
        sneak<<<1, 4>>>(a);
        scatter<<<1, 32>>>(b, a);
    } else if (scene == "divisions") {
        float usual[32];
        for (int k = 0; k < 32; k++) usual[k] = k + 1;
        cudaMemcpy(a, usual, sizeof usual, cudaMemcpyHostToDevice);
        divide<<<1, 32>>>((float*)a, 3), divide<<<1, 16>>>((float*)b, 3);
    } else if (scene == "constants") {
        cudaMemcpyToSymbol(table, host, 4, 4);
        look<<<1, 32>>>(b);
    } else if (scene == "forms") {
        cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
        cluster.val.clusterDim = {2, 1, 1};
        cudaLaunchConfig_t config = {dim3(4, 3), dim3(8, 4), 512, 0, &cluster, 1};
        cudaLaunchKernelEx(&config, move, b, a);
        void* values[] = {&b, &a};
        cudaLaunchKernel((void*)move, 5, 32, values, 0, 0);
        cudaLaunchCooperativeKernel((void*)idle<1>, 6, 64, nullptr);
        idle<2><<<1, 2048>>>();
        return cudaGetLastError() != cudaErrorInvalidConfiguration || cudaGetLastError();
    } else if (scene == "queries") {
        cudaDeviceProp device;
        int blocks;
        cudaFuncAttributes attributes;
        cudaGetDeviceProperties(&device, 0);
        cudaFuncSetAttribute(move, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10);
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, move, 256, 100 << 10);
        cudaFuncGetAttributes(&attributes, move);
        idle<1><<<dim3(device.multiProcessorCount, blocks, device.major), attributes.maxThreadsPerBlock>>>();
    } else if (scene.rfind("ask ", 0) == 0) {
        int answer = 1;
        size_t free, total;
        cudaFuncAttributes attributes;
        if (scene == "ask warp") cudaDeviceGetAttribute(&answer, cudaDevAttrWarpSize, 0);
        if (scene == "ask sms") cudaDeviceGetAttribute(&answer, cudaDevAttrMultiProcessorCount, 0);
        if (scene == "ask clock") cudaDeviceGetAttribute(&answer, cudaDevAttrClockRate, 0);
        if (scene == "ask memory") cudaMemGetInfo(&free, &total);
        if (scene == "ask occupancy") cudaOccupancyMaxActiveBlocksPerMultiprocessor(&answer, move, 256, 0);
        if (scene == "ask kernel") cudaFuncGetAttributes(&attributes, move);
        idle<1><<<answer, 32>>>();
        if (scene == "ask afterwards") cudaMemGetInfo(&free, &total);
    } else if (scene == "graph") {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaStreamCreate(&stream);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        idle<1><<<1, 32, 0, stream>>>(), idle<2><<<1, 32, 0, stream>>>();
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&executable, graph);
        for (int i = 0; i < 3; i++) cudaGraphLaunch(executable, stream);
    } else if (scene == "driver") {
        CUtensorMap map, *stored;
        float* matrix;
        cudaMalloc(&matrix, 64 * 48 * 4), cudaMalloc(&stored, sizeof map);
        cuuint64_t shape[] = {40, 63}, strides[] = {48 * 4};
        cuuint32_t box[] = {8, 16}, steps[] = {1, 1};
        cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix + 48, shape, strides,
                               box, steps, {}, CU_TENSOR_MAP_SWIZZLE_32B, {}, {});
        cudaMemcpy(stored, &map, sizeof map, cudaMemcpyHostToDevice);
        mapped<<<1, 1>>>(stored, (const void**)b);
    } else if (scene == "library") {
        void* handle;
        cublasCreate_v2(&handle);
        cublasStrsv_v2(handle, 0, 0, 0, 4, (float*)b, 4, (float*)a, 1);
        scatter<<<1, 32>>>(b, a);
        int** matrices;
        cudaMalloc(&matrices, 8), cudaMemcpy(matrices, &a, 8, cudaMemcpyHostToDevice);
        cudaMemset(a, 0, 128);
        cublasSgetrfBatched(handle, 4, matrices, 4, nullptr, nullptr, 1);
        scatter<<<1, 16>>>(b, a);
    } else if (scene == "sparse") {
        void *x, *y;
        size_t workspace = 0;
        cudaMemset(a, 0, 128), cudaMemset(b, 0, 128);
        cusparseCreateConstDnVec(&x, 32, a, 0), cusparseCreateDnVec(&y, 32, b, 0);
        cusparseSpMV_bufferSize(0, 0, 0, 0, x, 0, y, 0, 0, &workspace);
        cusparseSpMV(0, 0, 0, 0, x, 0, y, 0, 0, 0);
        scatter<<<1, 32>>>(a, b), cudaMemset(a, 0, 128), cusparseSpMV(0, 0, 0, 0, x, 0, y, 0, 0, 0);
        scatter<<<1, workspace>>>(b, a);
        ncclCommInitAll(&x, 1, nullptr);
    } else if (scene != "nothing") {
        move<<<1, 32>>>(b, a), idle<1><<<1, 32>>>();
        if (scene == "crash") raise(SIGSEGV);
        if (scene == "hang") {
            signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN);
            printf("%d\n", getpid()), fflush(stdout), sleep(60);
        }
        if (scene == "lacking") cudaIpcCloseMemHandle(a);
        cudaMemcpy(host, b, sizeof host, cudaMemcpyDeviceToHost);
        puts("checking");
        return host[0] != 1;
    }
}

// Calls of cuBLAS, cuBLASLt and cuDNN, chosen by the first argument. A wrong answer fails it.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define EXPECT(holds) \
    if (!(holds)) printf("line %d\n", __LINE__), exit(1)
#define OK(call) EXPECT((call) == 0)

__global__ void scatter(int* to, const int* places) { to[places[threadIdx.x]] = 1; }

const float one = 1, zero = 0;
const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;

template <class Element = float> Element* buffer(size_t count = 1 << 22) {
    Element* made;
    OK(cudaMalloc(&made, count * sizeof(Element)));
    return made;
}

float** table(float* first, float* second) {
    float *held[] = {first, second}, **made = buffer<float*>(2);
    cudaMemcpy(made, held, sizeof held, cudaMemcpyHostToDevice);
    return made;
}

void products(cublasHandle_t blas, float* a, float* b, float* c) {
    for (int trip = 0; trip < 3; trip++)
        OK(cublasSgemm(blas, N, T, 1024, 512, 256, &one, a + 8, 1040, b, 512, &zero, c, 1024));
    OK(cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH));
    OK(cublasSgemm_64(blas, T, N, 1024, 512, 256, &one, a, 256, b, 256, &one, c, 1024));
    const __half nothing = __float2half(0);
    OK(cublasGemmStridedBatchedEx(blas, N, N, 128, 64, 32, &nothing, a, CUDA_R_16F, 128, 4096, b,
                                  CUDA_R_16F, 32, 0, &nothing, c, CUDA_R_16F, 128, 8192, 12,
                                  CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT));
    OK(cublasSgemmBatched(blas, N, N, 64, 64, 64, &one, table(a, a + 5000), 64, table(a, b), 64,
                          &zero, table(c + 4096, c), 64, 2));
    OK(cublasSgemv(blas, T, 300, 200, &one, a, 300, b, 2, &zero, c, 1));
}

void vectors(cublasHandle_t blas, float* a, float* b, float* c) {
    float total;
    OK(cublasSaxpy(blas, 1 << 20, &one, a, 1, b, -2));
    OK(cublasScopy(blas, 1 << 20, a, 1, b, 1));
    OK(cublasSdot(blas, 1 << 20, a, 1, b, 1, &total));
    OK(cublasSgeam(blas, T, N, 512, 256, &one, a, 256, &zero, nullptr, 512, c, 512));
}

void odd(cublasHandle_t blas, float* a, float* b, float* c) {
    float on_host[64];
    EXPECT(cublasSgemm(blas, N, N, 8, 8, 8, &one, a, 7, b, 8, &zero, c, 8) == CUBLAS_STATUS_INVALID_VALUE);
    EXPECT(cublasSgemm(blas, N, N, 8, -1, 8, &one, a, 8, b, 8, &zero, c, 8) == CUBLAS_STATUS_INVALID_VALUE);
    EXPECT(cublasSscal(nullptr, 8, &one, a, 1) == CUBLAS_STATUS_NOT_INITIALIZED);
    OK(cublasSgemm(blas, N, N, 0, 8, 8, &one, a, 1, b, 8, &zero, c, 1));
    OK(cublasSgemm(blas, N, N, 8, 8, 8, &one, on_host, 8, b, 8, &zero, c, 8));
    int *read = buffer<int>(32), *written = buffer<int>(32);
    cudaMemset(read, 0, 128), cudaMemset(written, 0, 128);
    OK(cublasScopy(blas, 32, (float*)read, 1, (float*)written, 1));
    scatter<<<1, 32>>>((int*)c, read), scatter<<<1, 32>>>((int*)c, written);
}

void graph(cublasHandle_t blas, float* a) {
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t ready;
    cudaStreamCreate(&stream), cublasSetStream(blas, stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    OK(cublasSscal(blas, 1 << 20, &one, a, 1));
    cudaStreamEndCapture(stream, &captured), cudaGraphInstantiate(&ready, captured);
    cudaGraphLaunch(ready, stream), cudaGraphLaunch(ready, stream);
}

__global__ void touch(float* a) { a[threadIdx.x] = 1; }

void steps(cublasHandle_t blas, float* a) {
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t ready;
    float result;
    cudaStreamCreate(&stream), cublasSetStream(blas, stream);
    cudaFree(buffer());
    cudaMemset(a, 0, 1024);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    touch<<<1, 32, 0, stream>>>(a);
    cudaStreamEndCapture(stream, &captured), cudaGraphInstantiate(&ready, captured);
    for (int step = 0; step < 5; step++) {
        OK(cublasSscal(blas, 1 << 20, &one, a, 1));
        cudaStreamSynchronize(stream);
        cudaGraphLaunch(ready, stream), cudaGraphLaunch(ready, stream);
        cudaMemcpy(&result, a, sizeof result, cudaMemcpyDeviceToHost);
    }
}

void large(float* a, int status) {
    touch<<<1, 32>>>(a);
    if (cudaMalloc(&a, size_t(30) << 30)) exit(status);
    for (int step = 0; step < 4; step++) touch<<<1, 32>>>(a);
}

void light(float* a, float* b, float* c) {
    cublasLtHandle_t lt;
    cublasLtMatmulDesc_t matmul;
    cublasLtMatmulPreference_t preference;
    cublasLtMatrixLayout_t of_a, of_b;
    cublasLtMatrixLayoutOpaque_t of_d;
    OK(cublasLtCreate(&lt));
    OK(cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatmulPreferenceCreate(&preference));
    OK(cublasLtMatrixLayoutCreate(&of_a, CUDA_R_8F_E4M3, 768, 3072, 768));
    OK(cublasLtMatrixLayoutCreate(&of_b, CUDA_R_8F_E4M3, 768, 1024, 1024));
    OK(cublasLtMatrixLayoutInit(&of_d, CUDA_R_16BF, 3072, 1024, 3072));
    auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
        OK(cublasLtMatmulDescSetAttribute(matmul, attribute, &value, sizeof value));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_AUX_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, buffer());
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, buffer());
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 3072L);
    cublasLtOrder_t order = CUBLASLT_ORDER_ROW;
    OK(cublasLtMatrixLayoutSetAttribute(of_b, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order));
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    OK(cublasLtMatmulAlgoGetHeuristic(lt, matmul, of_a, of_b, &of_d, &of_d, preference, 1, &best, &found));
    EXPECT(found == 1 && best.state == CUBLAS_STATUS_SUCCESS);
    OK(cublasLtMatmul(lt, matmul, &one, a, of_a, b, of_b, &zero, nullptr, &of_d, c, &of_d, &best.algo,
                      nullptr, 0, 0));
}

cudnnTensorDescriptor_t images(int n, int c, int h, int w) {
    cudnnTensorDescriptor_t made;
    OK(cudnnCreateTensorDescriptor(&made));
    OK(cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, n, c, h, w));
    return made;
}

void network(float* x, float* w, float* y) {
    cudnnHandle_t dnn;
    cudnnFilterDescriptor_t of_w;
    cudnnConvolutionDescriptor_t convolution;
    cudnnActivationDescriptor_t relu;
    cudnnPoolingDescriptor_t pooling;
    OK(cudnnCreate(&dnn));
    OK(cudnnCreateFilterDescriptor(&of_w));
    OK(cudnnSetFilter4dDescriptor(of_w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 128, 32, 3, 3));
    OK(cudnnCreateConvolutionDescriptor(&convolution));
    OK(cudnnSetConvolutionGroupCount(convolution, 2));
    OK(cudnnSetConvolution2dDescriptor(convolution, 1, 0, 2, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    int size[4], found;
    auto of_x = images(8, 64, 56, 56), of_bias = images(1, 128, 1, 1);
    EXPECT(cudnnGetConvolutionNdForwardOutputDim(convolution, of_bias, of_w, 4, size) == CUDNN_STATUS_BAD_PARAM);
    OK(cudnnGetConvolution2dForwardOutputDim(convolution, of_x, of_w, size, size + 1, size + 2, size + 3));
    auto of_y = images(size[0], size[1], size[2], size[3]);
    cudnnConvolutionFwdAlgoPerf_t tried[8];
    OK(cudnnFindConvolutionForwardAlgorithm(dnn, of_x, of_w, convolution, of_y, 8, &found, tried));
    size_t room;
    OK(cudnnGetConvolutionForwardWorkspaceSize(dnn, of_x, of_w, convolution, of_y, tried->algo, &room));
    EXPECT(room == tried->memory && tried[found - 1].status == 0 && tried[found - 1].time > 0);
    float *work = buffer(room), *bias = buffer(128), *z = buffer(), *gradients = buffer(256);
    OK(cudnnConvolutionForward(dnn, &one, of_x, x, of_w, w, convolution, tried->algo, work, room, &zero, of_y, y));
    OK(cudnnAddTensor(dnn, &one, of_bias, bias, &one, of_y, y));
    OK(cudnnDeriveBNTensorDescriptor(of_bias, of_y, CUDNN_BATCHNORM_SPATIAL));
    OK(cudnnBatchNormalizationForwardTraining(dnn, CUDNN_BATCHNORM_SPATIAL, &one, &zero, of_y, y, of_y, z, of_bias,
                                              bias, bias, 0.1, nullptr, nullptr, 1e-5, gradients, gradients + 128));
    OK(cudnnCreateActivationDescriptor(&relu));
    OK(cudnnSetActivationDescriptor(relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));
    OK(cudnnActivationForward(dnn, relu, &one, of_y, z, &zero, of_y, z));
    OK(cudnnCreatePoolingDescriptor(&pooling));
    OK(cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 3, 3, 1, 1, 2, 2));
    OK(cudnnGetPoolingNdForwardOutputDim(pooling, of_y, 4, size));
    auto of_pooled = images(size[0], size[1], size[2], size[3]);
    OK(cudnnPoolingForward(dnn, pooling, &one, of_y, z, &zero, of_pooled, y));
    OK(cudnnSoftmaxForward(dnn, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_INSTANCE, &one, of_pooled, y, &zero,
                           of_pooled, z));
    OK(cudnnSetConvolutionMathType(convolution, CUDNN_FMA_MATH));
    OK(cudnnConvolutionBackwardBias(dnn, &one, of_y, y, &zero, of_bias, bias));
    OK(cudnnConvolutionBackwardFilter(dnn, &one, of_x, x, of_y, y, convolution, {}, work, room, &zero, of_w, w));
    OK(cudnnConvolutionBackwardData(dnn, &one, of_w, w, of_y, y, convolution, {}, work, room, &zero, of_x, x));
}

int main(int count, char** words) {
    auto is = [&](const char* scene) { return count > 1 && !strcmp(words[1], scene); };
    float *a = buffer(), *b = buffer(), *c = buffer();
    cublasHandle_t blas;
    OK(cublasCreate(&blas));
    if (is("products")) products(blas, a, b, c);
    if (is("vectors")) vectors(blas, a, b, c);
    if (is("odd")) odd(blas, a, b, c);
    if (is("graph")) graph(blas, a);
    if (is("steps")) steps(blas, a);
    if (is("large")) large(a, atoi(words[2]));
    if (is("light")) light(a, b, c);
    if (is("network")) network(a, b, c);
}

/* What the programs here share. Each exits with 1 while its fault is there, with 0 once it is gone, and
 * with 2 if it cannot run. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cudnn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define MUST(call)                                        \
    do {                                                  \
        if (int status = (int)(call)) {                   \
            printf("%s gave status %d\n", #call, status); \
            exit(2);                                      \
        }                                                 \
    } while (0)

const float one = 1, zero = 0;

inline cudnnHandle_t handle() {
    static cudnnHandle_t made;
    if (!made) MUST(cudnnCreate(&made));
    return made;
}

/* Packed NCHW, with each stride multiplied by `step`. */
inline cudnnTensorDescriptor_t describe(cudnnDataType_t type, int n, int c, int h, int w, int step = 1) {
    cudnnTensorDescriptor_t d;
    MUST(cudnnCreateTensorDescriptor(&d));
    MUST(cudnnSetTensor4dDescriptorEx(d, type, n, c, h, w, c * h * w * step, h * w * step, w * step, step));
    return d;
}

template <class T> T *upload(const std::vector<T> &values) {
    T *data;
    MUST(cudaMalloc(&data, values.size() * sizeof(T)));
    MUST(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return data;
}

template <class T = float> T *filled(size_t count, float value) {
    return upload(std::vector<T>(count, T(value)));
}

template <class T> float element(const T *data, size_t i) {
    T value;
    MUST(cudaMemcpy(&value, data + i, sizeof value, cudaMemcpyDeviceToHost));
    return (float)value;
}

inline int expect(const char *name, float got, double right, double tolerance = 0) {
    printf("cuDNN %zu: %s is %.9g, expected %.9g\n", cudnnGetVersion(), name, got, right);
    return !(got == right || fabs(got - right) <= tolerance);
}

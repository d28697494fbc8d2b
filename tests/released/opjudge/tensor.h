/* Tensors as opjudge hands them to a backend: DLPack's DLTensor, and helpers to read one.
 *
 * `strides` is never null and counts elements. `byte_offset` is always 0. */
#ifndef OPJUDGE_TENSOR_H
#define OPJUDGE_TENSOR_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OJ_MAX_RANK 8

typedef enum oj_dtype {
    OJ_F32,
    OJ_F64,
    OJ_F16,
    OJ_BF16,
    OJ_I32,
    OJ_I64,
    OJ_U8,
    OJ_BOOL,
    OJ_DTYPE_COUNT
} oj_dtype;

/* The bit of a dtype, or of a position, in a mask. */
#define OJ_BIT(n) (1U << (unsigned)(n))

/* DLPack's type code for bool, which its headers before 0.8 lack. */
#define OJ_DL_BOOL 6

static inline oj_dtype oj_tensor_dtype(const DLTensor *t) {
    int bits = t->dtype.bits;
    switch (t->dtype.code) {
    case kDLFloat: return bits == 64 ? OJ_F64 : bits == 32 ? OJ_F32 : OJ_F16;
    case kDLBfloat: return OJ_BF16;
    case kDLInt: return bits == 64 ? OJ_I64 : OJ_I32;
    case kDLUInt: return OJ_U8;
    default: return OJ_BOOL;
    }
}

/* The number of elements. */
static inline int64_t oj_tensor_count(const DLTensor *t) {
    int64_t count = 1;
    for (int axis = 0; axis < t->ndim; axis++) count *= t->shape[axis];
    return count;
}

/* Whether the elements lie in row-major order without gaps. */
static inline bool oj_tensor_is_contiguous(const DLTensor *t) {
    int64_t expected = 1;
    bool contiguous = true;
    for (int axis = t->ndim - 1; axis >= 0; axis--) {
        if (t->shape[axis] != 1 && t->strides[axis] != expected) contiguous = false;
        expected *= t->shape[axis];
    }
    return contiguous || expected == 0;
}

/* How many elements past `data` the i-th element in row-major order lies. */
static inline int64_t oj_tensor_offset(const DLTensor *t, int64_t i) {
    int64_t offset = 0;
    for (int axis = t->ndim - 1; axis >= 0; axis--) {
        offset += i % t->shape[axis] * t->strides[axis];
        i /= t->shape[axis];
    }
    return offset;
}

#ifdef __cplusplus
}
#endif
#endif

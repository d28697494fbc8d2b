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
    /* A backend gets the rest only if it names them in `dtypes`. */
    OJ_I8,
    OJ_E4M3FN,
    OJ_E5M2,
    OJ_E8M0,
    /* An element of these is a byte with two values, the first in its low half. Shapes and strides count
     * bytes, so the last axis has twice as many values. */
    OJ_E2M1X2,
    OJ_I4X2,
    OJ_U4X2,
    OJ_DTYPE_COUNT
} oj_dtype;

/* The bit of a dtype, or of a position, in a mask. */
#define OJ_BIT(n) (1U << (unsigned)(n))

#define OJ_ALL_DTYPES (OJ_BIT(OJ_DTYPE_COUNT) - 1)

/* DLPack's type codes that its older headers lack. */
#define OJ_DL_BOOL 6
#define OJ_DL_E4M3FN 10
#define OJ_DL_E5M2 12
#define OJ_DL_E8M0 14
#define OJ_DL_E2M1 17

static inline oj_dtype oj_tensor_dtype(const DLTensor *t) {
    int bits = t->dtype.bits;
    switch (t->dtype.code) {
    case kDLFloat: return bits == 64 ? OJ_F64 : bits == 32 ? OJ_F32 : OJ_F16;
    case kDLBfloat: return OJ_BF16;
    case kDLInt: return bits == 64 ? OJ_I64 : bits == 32 ? OJ_I32 : bits == 8 ? OJ_I8 : OJ_I4X2;
    case kDLUInt: return bits == 8 ? OJ_U8 : OJ_U4X2;
    case OJ_DL_E4M3FN: return OJ_E4M3FN;
    case OJ_DL_E5M2: return OJ_E5M2;
    case OJ_DL_E8M0: return OJ_E8M0;
    case OJ_DL_E2M1: return OJ_E2M1X2;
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

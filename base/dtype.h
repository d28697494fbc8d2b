/* The element types: names, sizes, and conversion to and from double. */
#ifndef OJ_BASE_DTYPE_H
#define OJ_BASE_DTYPE_H

#include "base/rule.h"

#include <opjudge/tensor.h>

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

typedef enum oj_dtype_kind {
    OJ_FLOATING, /* what operators compute on and differentiate */
    OJ_NARROW,   /* a floating format that is only stored: converted, moved, or multiplied with its scales */
    OJ_INTEGER,
    OJ_TRUTH,
    OJ_PACKED, /* a byte from 0 to 255, which holds two values */
} oj_dtype_kind;

typedef struct oj_dtype_info {
    const char *name;
    oj_dtype_kind kind;
    size_t bytes;
    DLDataType dl;
    int digits;       /* significant bits, the implicit one included */
    int min_exponent; /* of the smallest normal number */
    double lowest, highest;
    bool has_infinity, has_nan;
    const struct oj_dtype_info *packs; /* the format of each half of a packed byte */
} oj_dtype_info;

extern const oj_dtype_info oj_dtypes[OJ_DTYPE_COUNT];

/* A GPU cannot read that table, so the engine has a copy there. */
#if defined(OJ_IN_ENGINE) && defined(__CUDACC__)
#define OJ_PACKS(format) NULL
static __constant__ const oj_dtype_info oj_dtypes_on_gpu[OJ_DTYPE_COUNT] = {
#include "base/dtype_rows.h"
};
#ifdef __CUDA_ARCH__
#define oj_dtypes oj_dtypes_on_gpu
#endif
#endif

/* The names in the order of oj_dtype, ending with null. */
extern const char *const oj_dtype_names[OJ_DTYPE_COUNT + 1];

OJ_INLINE_RULE bool oj_is_floating(oj_dtype dtype) {
    return dtype <= OJ_BF16;
}

OJ_INLINE_RULE bool oj_is_narrow(oj_dtype dtype) {
    return oj_dtypes[dtype].kind == OJ_NARROW;
}

OJ_INLINE_RULE bool oj_is_packed(oj_dtype dtype) {
    return oj_dtypes[dtype].kind == OJ_PACKED;
}

/* Whether an element may have a fraction. */
OJ_INLINE_RULE bool oj_is_real(oj_dtype dtype) {
    return oj_is_floating(dtype) || oj_is_narrow(dtype);
}

/* Whether no arithmetic takes the dtype as it is. */
OJ_INLINE_RULE bool oj_is_coded(oj_dtype dtype) {
    return oj_is_narrow(dtype) || oj_is_packed(dtype);
}

/* The format of one value. */
static inline const oj_dtype_info *oj_format_of(oj_dtype dtype) {
    return oj_dtypes[dtype].packs ? oj_dtypes[dtype].packs : &oj_dtypes[dtype];
}

OJ_INLINE_RULE bool oj_is_half(oj_dtype dtype) {
    return dtype == OJ_F16 || dtype == OJ_BF16;
}

/* The type in which a kernel computes on `dtype`. */
OJ_INLINE_RULE oj_dtype oj_compute_dtype(oj_dtype dtype) {
    return oj_is_half(dtype) ? OJ_F32 : dtype;
}

OJ_INLINE_RULE uint64_t oj_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

OJ_INLINE_RULE double oj_bits_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

OJ_INLINE_RULE float oj_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

OJ_INLINE_RULE double oj_f16_value(uint16_t bits) {
    uint32_t magnitude = bits & 0x7fffU, sign = (bits & 0x8000U) << 16;
    if (magnitude >= 0x7c00) return oj_bits_float(sign | 0x7f800000 | magnitude << 13);
    if (magnitude >= 0x400) return oj_bits_float(sign | ((magnitude << 13) + 0x38000000));
    return (sign ? -0x1p-24 : 0x1p-24) * magnitude;
}

/* The value of a code, in a format of at most 8 bits. */
OJ_RULE double oj_code_value(const oj_dtype_info *format, unsigned code);

/* The code of a value that the format has. */
OJ_RULE unsigned oj_value_code(const oj_dtype_info *format, double value);

/* The nearest value of a narrow format, ties to even. Beyond the largest there is the infinity, or else
 * NaN, or else the largest. In e8m0 a tie goes up, and a negative value is NaN. */
OJ_RULE double oj_nearest_narrow(const oj_dtype_info *format, double value);

/* Element i of contiguous storage. An i64 beyond 2^53 is rounded: oj_load_int keeps it. */
OJ_INLINE_RULE double oj_load(const void *data, oj_dtype dtype, int64_t i) {
    if (dtype == OJ_F32) return ((const float *)data)[i];
    switch (dtype) {
    case OJ_F64: return ((const double *)data)[i];
    case OJ_F16: return oj_f16_value(((const uint16_t *)data)[i]);
    case OJ_BF16: return oj_bits_float((uint32_t)((const uint16_t *)data)[i] << 16);
    case OJ_I32: return ((const int32_t *)data)[i];
    case OJ_I64: return (double)((const int64_t *)data)[i];
    case OJ_I8: return ((const int8_t *)data)[i];
    default: break;
    }
    uint8_t byte = ((const uint8_t *)data)[i];
    return oj_is_narrow(dtype) ? oj_code_value(&oj_dtypes[dtype], byte) : byte;
}

/* Element i of contiguous storage of an integer or bool dtype; of a coded one, the byte. */
OJ_INLINE_RULE int64_t oj_load_int(const void *data, oj_dtype dtype, int64_t i) {
    if (dtype == OJ_I64) return ((const int64_t *)data)[i];
    if (dtype == OJ_I8) return ((const int8_t *)data)[i];
    return dtype == OJ_I32 ? ((const int32_t *)data)[i] : ((const uint8_t *)data)[i];
}

/* The nearest value of a floating dtype, ties to even, in one rounding. Other dtypes: unchanged. */
OJ_RULE double oj_round_to(oj_dtype dtype, double value);

/* The distance from |value| to the next larger number of a floating dtype. Other dtypes: 0. */
OJ_RULE double oj_ulp(oj_dtype dtype, double value);

/* Rounds to a floating or a narrow dtype; truncates and saturates to an integer one. */
OJ_RULE void oj_store(void *data, oj_dtype dtype, int64_t i, double value);

#endif

#include "base/dtype.h"

#include <float.h>

const oj_dtype_info oj_dtypes[OJ_DTYPE_COUNT] = {
    [OJ_F32] = {"f32", 4, {kDLFloat, 32, 1}, 24, -126, -FLT_MAX, FLT_MAX},
    [OJ_F64] = {"f64", 8, {kDLFloat, 64, 1}, 53, -1022, -DBL_MAX, DBL_MAX},
    [OJ_F16] = {"f16", 2, {kDLFloat, 16, 1}, 11, -14, -65504, 65504},
    [OJ_BF16] = {"bf16", 2, {kDLBfloat, 16, 1}, 8, -126, -0x1.fep127, 0x1.fep127},
    [OJ_I32] = {"i32", 4, {kDLInt, 32, 1}, 31, 0, INT32_MIN, INT32_MAX},
    [OJ_I64] = {"i64", 8, {kDLInt, 64, 1}, 63, 0, -0x1p63, 0x1.fffffffffffffp62},
    [OJ_U8] = {"u8", 1, {kDLUInt, 8, 1}, 8, 0, 0, UINT8_MAX},
    [OJ_BOOL] = {"bool", 1, {OJ_DL_BOOL, 8, 1}, 1, 0, 0, 1},
};

const char *const oj_dtype_names[] = {"f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool", NULL};

static double power_of_two(int exponent) {
    return exponent >= -1022 ? oj_bits_double((uint64_t)(exponent + 1023) << 52) : ldexp(1, exponent);
}

static int exponent_in(const oj_dtype_info *info, double value) {
    int exponent = (int)(oj_double_bits(value) >> 52 & 0x7ff) - 1023;
    return exponent < info->min_exponent ? info->min_exponent : exponent;
}

double oj_ulp(oj_dtype dtype, double value) {
    const oj_dtype_info *info = &oj_dtypes[dtype];
    return oj_is_floating(dtype) ? power_of_two(exponent_in(info, value) - info->digits + 1) : 0;
}

double oj_round_to(oj_dtype dtype, double value) {
    if (dtype == OJ_F32) return (float)value;
    if (!oj_is_half(dtype) || isnan(value)) return value;
    if (fabs(value) >= 0x1p128) return copysign(INFINITY, value);
    /* Adding a number whose own ulp is the target's makes the hardware do the rounding. */
    double shift = oj_ulp(dtype, value) * 0x1p52, rounded = (fabs(value) + shift) - shift;
    return copysign(rounded > oj_dtypes[dtype].highest ? INFINITY : rounded, value);
}

static uint16_t half_bits(oj_dtype dtype, double value) {
    unsigned sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value)) return (uint16_t)(sign | (dtype == OJ_F16 ? 0x7e00 : 0x7fc0));
    float magnitude = (float)fabs(oj_round_to(dtype, value));
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    if (dtype == OJ_BF16) return (uint16_t)(sign | bits >> 16);
    if (isinf(magnitude)) return (uint16_t)(sign | 0x7c00);
    return (uint16_t)(sign |
                      (magnitude < 0x1p-14F ? (uint32_t)(magnitude * 0x1p24F) : (bits - 0x38000000) >> 13));
}

static int64_t saturate(oj_dtype dtype, double value) {
    if (value >= 0x1p63 && dtype == OJ_I64) return INT64_MAX;
    return isnan(value) ? 0 : (int64_t)fmin(fmax(value, oj_dtypes[dtype].lowest), oj_dtypes[dtype].highest);
}

void oj_store(void *data, oj_dtype dtype, int64_t i, double value) {
    switch (dtype) {
    case OJ_F32: ((float *)data)[i] = (float)value; break;
    case OJ_F64: ((double *)data)[i] = value; break;
    case OJ_F16:
    case OJ_BF16: ((uint16_t *)data)[i] = half_bits(dtype, value); break;
    case OJ_I32: ((int32_t *)data)[i] = (int32_t)saturate(dtype, value); break;
    case OJ_I64: ((int64_t *)data)[i] = saturate(dtype, value); break;
    case OJ_U8: ((uint8_t *)data)[i] = (uint8_t)saturate(dtype, value); break;
    default: ((uint8_t *)data)[i] = value != 0; break;
    }
}

/* To and from double: the functions of base/dtype.h. */
#include "base/dtype.h"

OJ_RULE static double power_of_two(int exponent) {
    return exponent >= -1022 ? oj_bits_double((uint64_t)(exponent + 1023) << 52) : ldexp(1, exponent);
}

OJ_RULE static int exponent_in(const oj_dtype_info *info, double value) {
    int exponent = (int)(oj_double_bits(value) >> 52 & 0x7ff) - 1023;
    return exponent < info->min_exponent ? info->min_exponent : exponent;
}

OJ_RULE double oj_ulp(oj_dtype dtype, double value) {
    const oj_dtype_info *info = &oj_dtypes[dtype];
    return oj_is_floating(dtype) ? power_of_two(exponent_in(info, value) - info->digits + 1) : 0;
}

OJ_RULE double oj_round_to(oj_dtype dtype, double value) {
    if (dtype == OJ_F32) return (float)value;
    if (!oj_is_half(dtype) || isnan(value)) return value;
    if (fabs(value) >= 0x1p128) return copysign(INFINITY, value);
    /* Adding a number whose own ulp is the target's makes the hardware do the rounding. */
    double shift = oj_ulp(dtype, value) * 0x1p52, rounded = (fabs(value) + shift) - shift;
    return copysign(rounded > oj_dtypes[dtype].highest ? INFINITY : rounded, value);
}

/* A format without a sign has no zero and no subnormals either. */
OJ_RULE static bool is_power_of_two_format(const oj_dtype_info *format) {
    return format->lowest > 0;
}

OJ_RULE double oj_code_value(const oj_dtype_info *format, unsigned code) {
    int sign = 1 << (format->dl.bits - 1), one = 1 << (format->digits - 1),
        magnitude = (int)code & (sign - 1);
    if (format->kind != OJ_NARROW) return format->lowest < 0 ? magnitude - ((int)code & sign) : (int)code;
    if (is_power_of_two_format(format))
        return code == UINT8_MAX ? NAN : power_of_two((int)code + format->min_exponent);
    int binade = magnitude < one ? 0 : magnitude / one - 1;
    double value =
        (magnitude - binade * one) * power_of_two(binade + format->min_exponent - format->digits + 1);
    if (value > format->highest) value = format->has_infinity && magnitude % one == 0 ? INFINITY : NAN;
    return (int)code & sign ? -value : value;
}

OJ_RULE unsigned oj_value_code(const oj_dtype_info *format, double value) {
    unsigned all = (1U << format->dl.bits) - 1;
    if (format->kind != OJ_NARROW) return (unsigned)(int)value & all;
    if (is_power_of_two_format(format))
        return isnan(value) ? all : (unsigned)(ilogb(value) - format->min_exponent);
    unsigned sign = signbit(value) ? all / 2 + 1 : 0;
    if (isnan(value)) return sign | all / 2;
    if (isinf(value)) return sign | (oj_value_code(format, format->highest) + 1);
    int exponent = exponent_in(format, value), fraction_bits = format->digits - 1;
    return sign | (unsigned)(((exponent - format->min_exponent) << fraction_bits) +
                             (int)(fabs(value) * power_of_two(fraction_bits - exponent)));
}

OJ_RULE double oj_nearest_narrow(const oj_dtype_info *format, double value) {
    if (isnan(value)) return value;
    if (is_power_of_two_format(format) && value < 0) return NAN;
    double size = fmin(fmax(fabs(value), format->lowest), 2 * format->highest);
    double step = power_of_two(exponent_in(format, size) - format->digits + 1);
    size = rint(size / step) * step;
    if (size > format->highest)
        size = format->has_infinity ? INFINITY : format->has_nan ? NAN : format->highest;
    return is_power_of_two_format(format) ? size : copysign(size, value);
}

OJ_RULE static uint16_t half_bits(oj_dtype dtype, double value) {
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

OJ_RULE static int64_t saturate(oj_dtype dtype, double value) {
    if (value >= 0x1p63 && dtype == OJ_I64) return INT64_MAX;
    return isnan(value) ? 0 : (int64_t)fmin(fmax(value, oj_dtypes[dtype].lowest), oj_dtypes[dtype].highest);
}

OJ_RULE static uint8_t byte_of(oj_dtype dtype, double value) {
    const oj_dtype_info *info = &oj_dtypes[dtype];
    return (uint8_t)(oj_is_narrow(dtype) ? oj_value_code(info, oj_nearest_narrow(info, value))
                                         : saturate(dtype, value));
}

OJ_RULE void oj_store(void *data, oj_dtype dtype, int64_t i, double value) {
    switch (dtype) {
    case OJ_F32: ((float *)data)[i] = (float)value; break;
    case OJ_F64: ((double *)data)[i] = value; break;
    case OJ_F16:
    case OJ_BF16: ((uint16_t *)data)[i] = half_bits(dtype, value); break;
    case OJ_I32: ((int32_t *)data)[i] = (int32_t)saturate(dtype, value); break;
    case OJ_I64: ((int64_t *)data)[i] = saturate(dtype, value); break;
    case OJ_BOOL: ((uint8_t *)data)[i] = value != 0; break;
    default: ((uint8_t *)data)[i] = byte_of(dtype, value); break;
    }
}

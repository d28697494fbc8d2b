/* Reading and writing values of any dtype one at a time, as the kernels for narrow and packed ones do. */
#ifndef OJ_KERNELS_CODES_H
#define OJ_KERNELS_CODES_H

#include "kernels/kernel.h"
#include "kernels/portable.h"
#include "ops/scaling.h"

/* A contiguous tensor, with what a device needs to know of its dtype. */
typedef struct oj_codes {
    void *data;
    int bits, fraction_bits, min_exponent;
    bool is_integer, is_bool, has_infinity, has_nan;
    double lowest, highest;
} oj_codes;

oj_codes oj_codes_of(const void *data, oj_dtype dtype);

/* Values with their scales and zero points. Either has null data where there is none. */
typedef struct oj_scaled {
    oj_codes x, scale, zero_point;
    oj_scaling scaling;
} oj_scaled;

/* Dequantizes, quantizes, or without a scale casts. */
typedef struct oj_conversion {
    oj_scaled from;
    oj_codes to;
    int64_t count; /* of the target's elements */
    bool quantizes, saturates;
} oj_conversion;

/* Whether a cast needs this path. */
bool oj_cast_is_coded(const oj_problem *p);
oj_conversion oj_coded_cast(const oj_args *args);

/* A call of quantize or dequantize. */
oj_conversion oj_scaled_conversion(const oj_args *args);

/* The operands of either product. */
oj_scaled oj_scaled_factor(const oj_args *args, int factor);
oj_codes oj_scaled_bias(const oj_args *args);

OJ_PORTABLE double oj_two_to(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

OJ_PORTABLE double oj_decode_float(const oj_codes *c, unsigned code) {
    if (c->lowest > 0) return code == UINT8_MAX ? NAN : oj_two_to((int)code + c->min_exponent);
    unsigned sign = 1U << (c->bits - 1), one = 1U << c->fraction_bits, fraction = code & (one - 1);
    int field = (int)((code & (sign - 1)) >> c->fraction_bits);
    double size =
        (field ? one + fraction : 2 * fraction) * oj_two_to(field + c->min_exponent - 1 - c->fraction_bits);
    if (size > c->highest) size = c->has_infinity && fraction == 0 ? INFINITY : NAN;
    return code & sign ? -size : size;
}

/* Value i. */
OJ_PORTABLE double oj_decode(const oj_codes *c, int64_t i) {
    if (c->bits == 64)
        return c->is_integer ? (double)((const int64_t *)c->data)[i] : ((const double *)c->data)[i];
    if (c->bits == 32)
        return c->is_integer ? (double)((const int32_t *)c->data)[i] : (double)((const float *)c->data)[i];
    const uint8_t *bytes = (const uint8_t *)c->data;
    unsigned code = c->bits == 16  ? ((const uint16_t *)c->data)[i]
                    : c->bits == 8 ? bytes[i]
                                   : bytes[i / 2] >> (i % 2 * 4) & 15;
    if (!c->is_integer) return oj_decode_float(c, code);
    return code > c->highest && !c->is_bool ? (int)code - (1 << c->bits) : (int)code;
}

/* The code of the nearest magnitude, counted on past the largest. Consecutive codes are neighbours. */
OJ_PORTABLE unsigned oj_magnitude_code(const oj_codes *c, double size) {
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    int exponent = (int)(bits >> 52) - 1023,
        below = exponent < c->min_exponent ? c->min_exponent - exponent : 0;
    int dropped = 52 - c->fraction_bits + below;
    if (dropped > 53) return 0;
    uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    significand += (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
    return (unsigned)(((exponent + below - c->min_exponent) << c->fraction_bits) +
                      (int)(significand >> dropped));
}

OJ_PORTABLE unsigned oj_encode_float(const oj_codes *c, double value, bool saturates) {
    const unsigned sign = 1U << (c->bits - 1), last = oj_magnitude_code(c, c->highest);
    if (value != value) return c->lowest > 0 ? UINT8_MAX : sign - 1;
    unsigned code = oj_magnitude_code(c, fmax(fabs(value), c->lowest));
    if (code > last) code = saturates || !c->has_nan ? last : last + 1;
    return c->lowest > 0 ? code - 1 : code | (copysign(1.0, value) < 0 ? sign : 0);
}

/* An integer is rounded toward zero, and kept within its range. */
OJ_PORTABLE int64_t oj_encode(const oj_codes *c, double value, bool saturates) {
    if (c->is_bool) return value != 0;
    return c->is_integer ? (int64_t)fmin(fmax(value, c->lowest), c->highest)
                         : oj_encode_float(c, value, saturates);
}

/* Stores element i, of a dtype that is not packed. */
OJ_PORTABLE void oj_put_encoded(const oj_codes *c, int64_t i, double value, bool saturates) {
    if (c->bits == 64 && !c->is_integer)
        ((double *)c->data)[i] = value;
    else if (c->bits == 32 && !c->is_integer)
        ((float *)c->data)[i] = (float)value;
    else if (c->bits == 64)
        ((int64_t *)c->data)[i] = oj_encode(c, value, saturates);
    else if (c->bits == 32)
        ((int32_t *)c->data)[i] = (int32_t)oj_encode(c, value, saturates);
    else if (c->bits == 16)
        ((uint16_t *)c->data)[i] = (uint16_t)oj_encode(c, value, saturates);
    else
        ((uint8_t *)c->data)[i] = (uint8_t)oj_encode(c, value, saturates);
}

/* The block of value i. */
OJ_PORTABLE int64_t oj_block_of(const oj_scaling *s, int64_t i) {
    int64_t block = 0, stride = 1;
    for (int axis = s->values.rank - 1; axis >= 0; i /= s->values.shape[axis--]) {
        if (s->counts[axis] > 1) block += i % s->values.shape[axis] / s->block[axis] * stride;
        stride *= s->counts[axis];
    }
    return block;
}

/* Value i, dequantized or ready to be stored as a code. */
OJ_PORTABLE double oj_scaled_value(const oj_scaled *s, int64_t i, const oj_codes *quantized_to) {
    double x = oj_decode(&s->x, i);
    if (!s->scale.data) return x;
    int64_t block = oj_block_of(&s->scaling, i);
    double scale = oj_decode(&s->scale, block),
           zero = s->zero_point.data ? oj_decode(&s->zero_point, block) : 0;
    if (!quantized_to) return (x - zero) * scale;
    return quantized_to->is_integer ? rint(x / scale) + zero : x / scale;
}

/* Writes element i of the target. */
OJ_PORTABLE void oj_convert(const oj_conversion *c, int64_t i) {
    const oj_codes *quantized_to = c->quantizes ? &c->to : NULL;
    if (c->to.bits > 4) {
        oj_put_encoded(&c->to, i, oj_scaled_value(&c->from, i, quantized_to), c->saturates);
        return;
    }
    unsigned byte = 0;
    for (int half = 0; half < 2; half++)
        byte |=
            (unsigned)(oj_encode(&c->to, oj_scaled_value(&c->from, 2 * i + half, quantized_to), true) & 15)
            << (4 * half);
    ((uint8_t *)c->to.data)[i] = (uint8_t)byte;
}

#endif

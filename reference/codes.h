/* Values of narrow and packed dtypes. Rounding to one is a staircase: where a ball lies across a step, the
 * code on either side is right. */
#ifndef OJ_REFERENCE_CODES_H
#define OJ_REFERENCE_CODES_H

#include "reference/piecewise.h"

enum { OJ_NIBBLES = 16 };

/* What later steps get of a packed byte that is in doubt: `v` and `v + e` are the bytes with the least and
 * the largest values of both halves. No arithmetic takes a packed dtype, so nothing else has this radius. */
enum { OJ_DOUBTFUL_BYTE = OJ_NIBBLES * OJ_NIBBLES };

OJ_INLINE_RULE double oj_nibble_value(const oj_dtype_info *format, double byte, int64_t half) {
    return oj_code_value(format, (unsigned)byte >> (4 * half) & (OJ_NIBBLES - 1));
}

/* Value i of a packed tensor, which is half of element i / 2. */
OJ_INLINE_RULE oj_ball oj_packed_value(const oj_dtype_info *format, const oj_balls *x, int64_t i) {
    oj_ball byte = oj_read(x, i / 2);
    if (byte.r > 0 && byte.r != OJ_DOUBTFUL_BYTE) return oj_unspecified();
    double low = oj_nibble_value(format, byte.v, i % 2),
           high = oj_nibble_value(format, byte.v + byte.e, i % 2);
    return low == high ? oj_exact(low) : oj_hull(oj_exact(low), oj_exact(high));
}

static inline oj_ball oj_value_of(const oj_balls *x, int64_t i) {
    return oj_is_packed(x->desc.dtype) ? oj_packed_value(oj_format_of(x->desc.dtype), x, i) : oj_read(x, i);
}

typedef struct oj_coding {
    const oj_dtype_info *format; /* narrow, or a small integer */
    bool saturates;
    double (*to_whole)(double); /* for an integer */
    double zero_point;
} oj_coding;

OJ_INLINE_RULE double oj_coded_value(const void *context, double x) {
    const oj_coding *coding = (const oj_coding *)context;
    const oj_dtype_info *format = coding->format;
    if (format->kind == OJ_INTEGER) x = coding->to_whole(x) + coding->zero_point;
    if (coding->saturates && !isnan(x)) x = fmin(fmax(x, format->lowest), format->highest);
    return format->kind == OJ_INTEGER ? x : oj_nearest_narrow(format, x);
}

OJ_INLINE_RULE bool oj_has_code(const oj_coding *coding, oj_ball x) {
    const oj_dtype_info *format = coding->format;
    if (isnan(x.v)) return format->has_nan;
    if (format->kind == OJ_NARROW) return format->lowest < 0 || x.v - x.r >= 0;
    return oj_coded_value(coding, x.v - x.r) >= format->lowest &&
           oj_coded_value(coding, x.v + x.r) <= format->highest;
}

/* The values that x may get in the format. */
OJ_INLINE_RULE oj_sides oj_coded(const oj_coding *coding, oj_ball x) {
    if (!oj_has_code(coding, x)) return oj_just(oj_unspecified());
    /* e8m0's least value is subnormal in f32, where kernels round the bits and not the value. */
    double least = coding->format->lowest;
    if (least > 0 && x.r == 0 && x.v > least && x.v < 2 * least)
        return oj_either(oj_exact(least), oj_exact(2 * least));
    return oj_stepped((oj_stairs){oj_coded_value, coding}, x);
}

/* Puts elements [begin, end) of y from its values, of which a packed element takes two. */
void oj_put_values(oj_ref *ref, int64_t begin, int64_t end, oj_sides (*value)(const oj_ref *ref, int64_t i));

#endif

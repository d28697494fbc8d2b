#include "reference/codes.h"

enum { NIBBLES = 16 };

/* What later steps get of a packed byte that is in doubt: `v` and `v + e` are the bytes with the least and
 * the largest values of both halves. No arithmetic takes a packed dtype, so nothing else has this radius. */
static const double DOUBTFUL_BYTE = NIBBLES * NIBBLES;

static double nibble_value(const oj_dtype_info *format, double byte, int64_t half) {
    return oj_code_value(format, (unsigned)byte >> (4 * half) & (NIBBLES - 1));
}

oj_ball oj_value_of(const oj_balls *x, int64_t i) {
    const oj_dtype_info *format = oj_dtypes[x->desc.dtype].packs;
    if (!format) return oj_read(x, i);
    oj_ball byte = oj_read(x, i / 2);
    if (byte.r > 0 && byte.r != DOUBTFUL_BYTE) return oj_unspecified();
    double low = nibble_value(format, byte.v, i % 2), high = nibble_value(format, byte.v + byte.e, i % 2);
    return low == high ? oj_exact(low) : oj_hull(oj_exact(low), oj_exact(high));
}

static double step_at(const void *context, double x) {
    const oj_coding *coding = context;
    const oj_dtype_info *format = coding->format;
    if (format->kind == OJ_INTEGER) x = coding->to_whole(x) + coding->zero_point;
    if (coding->saturates && !isnan(x)) x = fmin(fmax(x, format->lowest), format->highest);
    return format->kind == OJ_INTEGER ? x : oj_nearest_narrow(format, x);
}

static bool is_specified(const oj_coding *coding, oj_ball x) {
    const oj_dtype_info *format = coding->format;
    if (isnan(x.v)) return format->has_nan;
    if (format->kind == OJ_NARROW) return format->lowest < 0 || x.v - x.r >= 0;
    return step_at(coding, x.v - x.r) >= format->lowest && step_at(coding, x.v + x.r) <= format->highest;
}

oj_sides oj_coded(const oj_coding *coding, oj_ball x) {
    if (!is_specified(coding, x)) return oj_just(oj_unspecified());
    /* e8m0's least value is subnormal in f32, where kernels round the bits and not the value. */
    double least = coding->format->lowest;
    if (least > 0 && x.r == 0 && x.v > least && x.v < 2 * least)
        return oj_either(oj_exact(least), oj_exact(2 * least));
    return oj_stepped((oj_stairs){step_at, coding}, x);
}

/* The codes that one half of a byte may have. Both zeros are among them if either is. */
typedef struct nibbles {
    unsigned codes[NIBBLES], least, largest;
    int count;
} nibbles;

static nibbles nibbles_of(const oj_dtype_info *format, oj_sides sides) {
    double first = sides.at[0].v, last = sides.at[sides.count - 1].v;
    if (oj_is_unspecified(sides.at[0])) first = format->lowest, last = format->highest;
    double low = first <= last ? first : last, high = first <= last ? last : first;
    nibbles n = {{oj_value_code(format, first)}, oj_value_code(format, low), oj_value_code(format, high), 1};
    for (unsigned code = 0; code < NIBBLES && (low < high || low == 0); code++) {
        double value = oj_code_value(format, code);
        if (code != n.codes[0] && value >= low && value <= high) n.codes[n.count++] = code;
    }
    return n;
}

static void put_packed(oj_ref *ref, int64_t i, oj_sides first, oj_sides second) {
    const oj_dtype_info *format = oj_format_of(ref->p->out[0].dtype);
    const nibbles low = nibbles_of(format, first), high = nibbles_of(format, second);
    oj_ball bytes[NIBBLES * NIBBLES];
    int count = 0;
    for (int h = 0; h < high.count; h++)
        for (int l = 0; l < low.count; l++) bytes[count++] = oj_exact(high.codes[h] * NIBBLES + low.codes[l]);
    double least = high.least * NIBBLES + low.least, largest = high.largest * NIBBLES + low.largest;
    oj_ball doubt = {least, DOUBTFUL_BYTE, DOUBTFUL_BYTE * DOUBTFUL_BYTE, largest - least};
    if (count == 1)
        oj_put(ref, 0, i, bytes[0]);
    else
        oj_put_jump(ref, 0, i, &(oj_jump){bytes, count, false, doubt});
}

void oj_put_values(oj_ref *ref, int64_t begin, int64_t end, oj_sides (*value)(const oj_ref *ref, int64_t i)) {
    for (int64_t i = begin; i < end; i++) {
        if (oj_is_packed(ref->p->out[0].dtype)) {
            put_packed(ref, i, value(ref, 2 * i), value(ref, 2 * i + 1));
        } else {
            oj_sides sides = value(ref, i);
            oj_put_sides(ref, 0, i, &sides);
        }
    }
}

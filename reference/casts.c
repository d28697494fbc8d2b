#include "reference/casts.h"

#include "reference/codes.h"

/* Rounds to odd: the last bit records that something was lost, so a second rounding, to fewer digits,
 * gives what a single one would. */
OJ_RULE static double sticky_double(int64_t value) {
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    const uint64_t low_bits = 0x7ff;
    if (magnitude >> 53 && (magnitude & low_bits)) magnitude = (magnitude & ~low_bits) | (low_bits + 1);
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

OJ_RULE oj_sides oj_cast_to_floating(oj_dtype from, oj_dtype to, oj_ball x) {
    bool by_f32 = oj_is_half(to) && oj_dtypes[from].digits > oj_dtypes[OJ_F32].digits;
    if (by_f32 && x.r > 0) x = oj_widen(x, oj_half_ulp(OJ_F32, oj_reach(x)));
    double reach = oj_round_to(by_f32 ? OJ_F32 : to, oj_reach(x));
    if (isinf(oj_round_to(to, reach))) return oj_just(oj_unspecified());
    if (!by_f32 || x.r > 0 || isnan(x.v)) return oj_just(x);
    double direct = oj_round_to(to, x.v), twice = oj_round_to(to, oj_round_to(OJ_F32, x.v));
    return direct == twice ? oj_just(x) : oj_either(oj_exact(direct), oj_exact(twice));
}

OJ_RULE static oj_sides truncated(oj_dtype from, oj_dtype to, oj_ball x) {
    if (to == OJ_BOOL) return oj_truth(x.v != 0, !(fabs(x.v) <= x.r) || x.r == 0);
    if (from == to) return oj_just(x);
    bool fits = trunc(x.v - x.r) >= oj_dtypes[to].lowest && trunc(x.v + x.r) <= oj_dtypes[to].highest;
    if (!fits) return oj_just(oj_unspecified());
    return x.r == 0 ? oj_just(oj_exact_integer((int64_t)x.v)) : oj_staircase(trunc, x);
}

OJ_RULE oj_sides oj_converted(oj_dtype from, oj_dtype to, oj_ball x) {
    return oj_is_floating(to) ? oj_cast_to_floating(from, to, x) : truncated(from, to, x);
}

/* To a dtype of 8 bits or fewer. */
OJ_RULE static oj_sides coded(const oj_cast *cast, oj_ball x) {
    oj_coding coding = {&cast->format, cast->saturates, trunc};
    if (coding.format->kind == OJ_NARROW && oj_dtypes[cast->from].digits > oj_dtypes[OJ_F32].digits &&
        oj_reach(x) < FLT_MAX)
        x = oj_widen(x, x.r > 0 ? oj_half_ulp(OJ_F32, oj_reach(x)) : fabs((float)x.v - x.v));
    return oj_coded(&coding, x);
}

OJ_RULE oj_sides oj_cast_value(const oj_cast *cast, oj_ball x) {
    if (cast->from == OJ_I64 && oj_is_real(cast->to) && oj_is_certain(x))
        x = oj_exact(cast->to == OJ_F64 ? x.v : sticky_double(oj_integer_of(x)));
    return oj_is_coded(cast->to) || cast->saturates ? coded(cast, x) : oj_converted(cast->from, cast->to, x);
}

OJ_RULE static oj_ball same_bits(oj_dtype from, oj_dtype to, oj_ball x) {
    int64_t bits = 0;
    if (from == OJ_I64)
        bits = oj_integer_of(x);
    else
        oj_store(&bits, from, 0, x.v);
    return to == OJ_I64 ? oj_exact_integer(bits) : oj_exact(oj_load(&bits, to, 0));
}

/* While the highest bit stays, the bits only rise or only fall with the value, in every dtype. */
OJ_RULE static oj_sides bits_between(oj_dtype from, oj_dtype to, oj_ball x) {
    double low = x.v - x.r, high = x.v + x.r;
    if (!oj_is_real(from)) low = ceil(low) + 0, high = floor(high); /* the sum turns -0 into 0 */
    low = fmax(low, oj_dtypes[from].lowest), high = fmin(high, oj_dtypes[from].highest);
    oj_ball first = same_bits(from, to, oj_exact(low)), last = same_bits(from, to, oj_exact(high));
    bool turns = signbit(low) != signbit(high) || signbit(first.v) != signbit(last.v);
    if (turns || first.r + last.r > 0 || oj_is_packed(to)) return oj_just(oj_unspecified());
    return first.v == last.v ? oj_just(first) : oj_between(first, last);
}

OJ_RULE oj_sides oj_reinterpreted(const oj_balls *array, oj_dtype to, oj_ball x) {
    const oj_dtype from = array->desc.dtype;
    if (isnan(x.v) || oj_is_unspecified(x)) return oj_just(oj_unspecified());
    if (oj_is_narrow(from) && !array->data && x.v == 0 && x.r == 0) /* a rounded zero may have either sign */
        return oj_either(same_bits(from, to, x), same_bits(from, to, oj_neg(x)));
    return oj_is_certain(x) ? oj_just(same_bits(from, to, x)) : bits_between(from, to, x);
}

#include "reference/integers.h"

#include "ops/logic.h"

typedef __int128 wide;

/* A doubtful operand is tried at each of its values, up to this many pairs. */
enum { MOST_TRIED = 1024 };

OJ_RULE static int width_of(oj_dtype dtype) {
    return oj_dtypes[dtype].digits + (oj_dtypes[dtype].lowest < 0);
}

OJ_RULE static int64_t wrapped(oj_dtype dtype, wide value) {
    wide modulus = (wide)1 << width_of(dtype), lowest = (int64_t)oj_dtypes[dtype].lowest;
    return (int64_t)(((value - lowest) & (modulus - 1)) + lowest);
}

OJ_RULE static wide floor_quotient(wide a, wide b) {
    if (b == 0) return 0;
    wide size = b < 0 ? -b : b, dividend = b < 0 ? -a : a;
    return dividend >= 0 ? dividend / size : -((size - 1 - dividend) / size);
}

OJ_RULE static bool is_specified(const oj_integer_function *f, int64_t a, int64_t b) {
    oj_dtype dtype = f->from;
    switch (f->tag) {
    case OJ_LEFT_SHIFT:
    case OJ_RIGHT_SHIFT: return b >= 0 && b < width_of(dtype);
    case OJ_FLOOR_DIVIDE:
    case OJ_TRUNC_DIVIDE:
    case OJ_REMAINDER: return b != 0 && (b != -1 || a != (int64_t)oj_dtypes[dtype].lowest);
    default: return true;
    }
}

OJ_RULE static wide value(const oj_integer_function *f, wide a, wide b) {
    switch (f->tag) {
    case OJ_ADD: return a + f->alpha * b;
    case OJ_SUB: return a - f->alpha * b;
    case OJ_MUL: return a * b;
    case OJ_MAXIMUM: return a < b ? b : a;
    case OJ_MINIMUM: return a < b ? a : b;
    case OJ_NEG: return -a;
    case OJ_ABS: return a < 0 ? -a : a;
    case OJ_SIGN: return a < 0 ? -1 : a != 0;
    case OJ_CLAMP: return oj_min(oj_max((int64_t)a, f->least), f->most);
    case OJ_EQ: return a == b;
    case OJ_NE: return a != b;
    case OJ_LT: return a < b;
    case OJ_LE: return a <= b;
    case OJ_GT: return a > b;
    case OJ_GE: return a >= b;
    case OJ_AND: return a & b;
    case OJ_OR: return a | b;
    case OJ_XOR: return a ^ b;
    case OJ_NOT: return -1 - a;
    case OJ_LEFT_SHIFT: return a * ((wide)1 << b);
    case OJ_RIGHT_SHIFT: return floor_quotient(a, (wide)1 << b);
    case OJ_FLOOR_DIVIDE: return floor_quotient(a, b);
    case OJ_TRUNC_DIVIDE: return (a < 0) == (b < 0) ? floor_quotient(a, b) : -floor_quotient(-a, b);
    default: return a - b * floor_quotient(a, b);
    }
}

typedef struct span {
    int64_t low, high, nominal, run;
    double chance; /* that it is not the nominal one; 1 where that is not known */
} span;

/* The values that an element may have. False where they are too many. */
OJ_RULE static bool span_of(const oj_balls *x, int64_t i, span *s) {
    oj_ball ball = oj_read(x, i);
    if (oj_is_certain(ball)) {
        int64_t only = oj_index_at(x, i);
        *s = (span){only, only, only, only};
        return true;
    }
    double low = fmax(ceil(ball.v - ball.r), oj_dtypes[x->desc.dtype].lowest);
    double high = fmin(floor(ball.v + ball.r), oj_dtypes[x->desc.dtype].highest);
    if (!(low <= high && high - low < MOST_TRIED && fmax(-low, high) < 0x1p53)) return false;
    *s = (span){(int64_t)low, (int64_t)high, (int64_t)fmin(fmax(floor(ball.v), low), high),
                (int64_t)fmin(fmax(rint(ball.v + ball.e), low), high), fmin(ball.s2 / ball.r / ball.r, 1)};
    return true;
}

OJ_RULE static oj_sides anything(oj_dtype dtype) {
    return dtype == OJ_BOOL ? oj_truth(false, false) : oj_just(oj_unspecified());
}

OJ_RULE oj_sides oj_integer_value(const oj_integer_function *f, const oj_balls *in, const oj_elements *at) {
    oj_dtype dtype = f->to;
    span a, b = {0}, y = {INT64_MAX, INT64_MIN};
    if (!span_of(&in[0], at->in[0], &a) || (f->inputs > 1 && !span_of(&in[1], at->in[1], &b)) ||
        (a.high - a.low + 1) * (b.high - b.low + 1) > MOST_TRIED)
        return anything(dtype);
    for (int64_t m = 0; m <= a.high - a.low; m++)
        for (int64_t n = 0; n <= b.high - b.low; n++) {
            if (!is_specified(f, a.low + m, b.low + n)) return anything(dtype);
            int64_t each = wrapped(dtype, value(f, a.low + m, b.low + n));
            y = (span){oj_min(y.low, each), oj_max(y.high, each)};
        }
    if (y.low == y.high) return oj_just(oj_exact_integer(y.low));
    if (fmax(-(double)y.low, (double)y.high) >= 0x1p53) return anything(dtype);
    oj_sides sides = oj_between(oj_exact((double)y.low), oj_exact((double)y.high));
    double v = (double)wrapped(dtype, value(f, a.nominal, b.nominal)),
           r = fmax((double)y.high - v, v - (double)y.low);
    sides.blurred = (oj_ball){v, r, fmin(a.chance + b.chance, 1) * r * r,
                              (double)wrapped(dtype, value(f, a.run, b.run)) - v};
    return sides;
}

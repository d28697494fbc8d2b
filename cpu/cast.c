/* A piece goes through f32 if that or a half type is the target, and else through f64: either holds
 * what the target can, so only one step rounds. The half types round through f32, as they may. */
#include "ops/cast.h"
#include "cpu/family.h"
#include "cpu/half.h"

enum { PIECE = 2048 };

/* to[i] = the expression, in which x is from[i]. NOLINTBEGIN(bugprone-macro-parentheses) */
#define CONVERT(To, From, expression)                         \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) { \
        From x = ((const From *)from)[i];                     \
        ((To *)to)[i] = (To)(expression);                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static void to_floats(float *to, const void *from, oj_dtype dtype, int64_t count) {
    switch (dtype) {
    case OJ_F64: CONVERT(float, double, x); break;
    case OJ_F16:
    case OJ_BF16: oj_widen_halves(to, from, dtype, count); break;
    case OJ_I32: CONVERT(float, int32_t, x); break;
    case OJ_I64: CONVERT(float, int64_t, x); break;
    default: CONVERT(float, uint8_t, x); break;
    }
}

static void to_doubles(double *to, const void *from, oj_dtype dtype, int64_t count) {
    _Alignas(64) float floats[PIECE];
    if (dtype == OJ_I32) {
        CONVERT(double, int32_t, x);
    } else if (dtype == OJ_I64) {
        CONVERT(double, int64_t, x);
    } else {
        if (dtype != OJ_F32) {
            to_floats(floats, from, dtype, count);
            from = floats;
        }
        CONVERT(double, float, x);
    }
}

/* A value out of range is unspecified, but converting it would be undefined. */
static void to_integers(void *to, oj_dtype dtype, const double *from, int64_t count) {
    switch (dtype) {
    case OJ_I32: CONVERT(int32_t, double, fabs(x) < 0x1p31 ? x : -0x1p31); break;
    case OJ_I64: CONVERT(int64_t, double, fabs(x) < 0x1p63 ? x : -0x1p63); break;
    case OJ_U8: CONVERT(uint8_t, double, (int32_t)(fabs(x) < 256 ? x : 0)); break;
    default: CONVERT(uint8_t, double, x != 0); break;
    }
}

static void OJ_TYPED(cast_piece)(void *to, oj_dtype target, const void *from, oj_dtype source,
                                 int64_t count) {
    _Alignas(64) union {
        float floats[PIECE];
        double doubles[PIECE];
    } between;
    if (target == source) {
        memcpy(to, from, (size_t)count * oj_dtypes[target].bytes);
    } else if (target == OJ_F32) {
        to_floats(to, from, source, count);
    } else if (target == OJ_F64) {
        to_doubles(to, from, source, count);
    } else if (oj_is_half(target)) {
        if (source != OJ_F32) to_floats(between.floats, from, source, count);
        oj_narrow_to_halves(to, source == OJ_F32 ? from : between.floats, target, count);
    } else {
        if (source != OJ_F64) to_doubles(between.doubles, from, source, count);
        to_integers(to, target, source == OJ_F64 ? from : between.doubles, count);
    }
}

static oj_status cast(char *to, const oj_desc *target, const char *from, const oj_desc *source) {
    const int64_t count = oj_count(target);
    const size_t to_bytes = oj_dtypes[target->dtype].bytes, from_bytes = oj_dtypes[source->dtype].bytes;
    OJ_PARALLEL_FOR(2 * count)
    for (int64_t i = 0; i < count; i += PIECE) OJ_TYPED(cast_piece)
    (to + i * to_bytes, target->dtype, from + i * from_bytes, source->dtype, oj_min(PIECE, count - i));
    return OJ_OK;
}

static oj_status OJ_TYPED(cast_forward)(const oj_args *args) {
    return cast(args->out[0], &args->p->out[0], args->in[OJ_CAST_X], &args->p->in[OJ_CAST_X]);
}

static oj_status OJ_TYPED(cast_backward)(const oj_args *args) {
    return cast(args->grad[OJ_CAST_X], &args->p->in[OJ_CAST_X], args->grad_y, &args->p->out[0]);
}

/* A vector of the rounded value, stored again and again. */
static oj_status OJ_TYPED(fill)(const oj_args *args) {
    const oj_desc *y = &args->p->out[0];
    const int64_t bytes = (int64_t)oj_bytes(y), piece = 16 * (int64_t)PIECE;
    const int lanes = V_BYTES / (int)oj_dtypes[y->dtype].bytes;
    double values[V_BYTES / 2];
    vreal pattern;
    for (int i = 0; i < lanes; i++) values[i] = oj_float(args->p, OJ_FILL_VALUE);
    OJ_TYPED(cast_piece)(&pattern, y->dtype, values, OJ_F64, lanes);
    OJ_PARALLEL_FOR(oj_count(y))
    for (int64_t begin = 0; begin < bytes; begin += piece) {
        const vreal held = pattern;
        char *to = (char *)args->out[0] + begin, *end = to + oj_min(piece, bytes - begin);
        for (; end - to >= V_BYTES; to += V_BYTES) memcpy(to, &held, V_BYTES);
        memcpy(to, &pattern, (size_t)(end - to));
    }
    return OJ_OK;
}

OJ_CPU_KERNELS(cast) = {
    {"cast", OJ_TYPED(cast_forward), OJ_TYPED(cast_backward), .staging = OJ_AS_STORED},
    {"fill", OJ_TYPED(fill), .staging = OJ_AS_STORED},
    {0},
};

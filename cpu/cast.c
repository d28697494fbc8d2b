/* A piece goes through f32 if that or a half type is the target, and else through f64: either holds
 * what the target can, so only one step rounds. The half types round through f32, as they may. */
#include "ops/cast.h"
#include "cpu/codes.h"
#include "cpu/family.h"
#include "cpu/half.h"
#include "cpu/stream.h"

/* Short enough that the reads of one piece overlap the writes of the last. */
enum { PIECE = 256, PIECES_A_TASK = 64 };

/* A conversion does so little that it gains more from the shared cache than from streaming, while it fits. */
enum { USUAL_SHARED_CACHE = 32 << 20 };

/* Defines a loop that sets to[i] to the expression, in which x is from[i]. */
#define CONVERTER(name, To, From, expression)                     \
    static void name(void *to, const void *from, int64_t count) { \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) { \
            const From x = ((const From *)from)[i];               \
            ((To *)to)[i] = (To)(expression);                     \
        }                                                         \
    }

CONVERTER(f64_to_f32, float, double, x)
CONVERTER(i32_to_f32, float, int32_t, x)
CONVERTER(i64_to_f32, float, int64_t, x)
CONVERTER(u8_to_f32, float, uint8_t, x)
CONVERTER(f32_to_f64, double, float, x)
CONVERTER(i32_to_f64, double, int32_t, x)
CONVERTER(i64_to_f64, double, int64_t, x)
/* A value out of range is unspecified, but converting it would be undefined. */
CONVERTER(f32_to_i32, int32_t, float, fabsf(x) < 0x1p31F ? x : -0x1p31F)
CONVERTER(f64_to_i32, int32_t, double, fabs(x) < 0x1p31 ? x : -0x1p31)
CONVERTER(f64_to_i64, int64_t, double, fabs(x) < 0x1p63 ? x : -0x1p63)
CONVERTER(f64_to_u8, uint8_t, double, (int32_t)(fabs(x) < 256 ? x : 0))
CONVERTER(f64_to_bool, uint8_t, double, x != 0)

typedef void (*converter)(void *to, const void *from, int64_t count);

static const converter to_f32[] = {[OJ_F64] = f64_to_f32,
                                   [OJ_I32] = i32_to_f32,
                                   [OJ_I64] = i64_to_f32,
                                   [OJ_U8] = u8_to_f32,
                                   [OJ_BOOL] = u8_to_f32};
static const converter to_f64[OJ_DTYPE_COUNT] = {
    [OJ_F32] = f32_to_f64, [OJ_I32] = i32_to_f64, [OJ_I64] = i64_to_f64};
static const converter from_f64[] = {[OJ_I32] = f64_to_i32,
                                     [OJ_I64] = f64_to_i64,
                                     [OJ_U8] = f64_to_u8,
                                     [OJ_I8] = f64_to_u8,
                                     [OJ_BOOL] = f64_to_bool};

static void to_floats(float *to, const void *from, oj_dtype dtype, int64_t count) {
    if (oj_is_half(dtype))
        oj_widen_halves(to, from, dtype, count);
    else
        to_f32[dtype](to, from, count);
}

static void to_doubles(double *to, const void *from, oj_dtype dtype, int64_t count) {
    _Alignas(64) float floats[PIECE];
    if (to_f64[dtype]) {
        to_f64[dtype](to, from, count);
    } else {
        to_floats(floats, from, dtype, count);
        f32_to_f64(to, floats, count);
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
    } else if (target == OJ_I32 && source == OJ_F32) {
        f32_to_i32(to, from, count);
    } else if (oj_is_half(target)) {
        if (source != OJ_F32) to_floats(between.floats, from, source, count);
        oj_narrow_to_halves(to, source == OJ_F32 ? from : between.floats, target, count);
    } else {
        if (source != OJ_F64) to_doubles(between.doubles, from, source, count);
        from_f64[target](to, source == OJ_F64 ? from : between.doubles, count);
    }
}

/* `from` may be one piece, which then repeats. */
typedef struct conversion {
    char *to;
    const char *from;
    oj_dtype target, source;
    bool repeats;
} conversion;

static void convert_range(conversion c, int64_t begin, int64_t end, bool streams) {
    const size_t to_bytes = oj_dtypes[c.target].bytes, from_bytes = oj_dtypes[c.source].bytes;
    _Alignas(64) char converted[PIECE * sizeof(double)];
    for (int64_t i = begin; i < end; i += PIECE) {
        const size_t count = (size_t)oj_min(PIECE, end - i);
        const char *from = c.repeats ? c.from : c.from + i * from_bytes;
        char *to = c.to + i * to_bytes;
        for (size_t byte = 0; byte < count * from_bytes && !c.repeats; byte += 64) v_look_ahead(from + byte);
        bool direct = streams && c.target == c.source;
        if (!direct) OJ_TYPED(cast_piece)(streams ? converted : to, c.target, from, c.source, count);
        if (streams) oj_stream_bytes(to, direct ? from : converted, count * to_bytes);
    }
    if (streams) v_finish_streams();
}

static oj_status convert(conversion c, int64_t count) {
    const int64_t task = (int64_t)PIECE * PIECES_A_TASK;
    const size_t written = (size_t)count * oj_dtypes[c.target].bytes;
    const size_t read = c.repeats ? 0 : (size_t)count * oj_dtypes[c.source].bytes;
    const bool streams = oj_should_stream(written) && read + written >= USUAL_SHARED_CACHE;
    OJ_PARALLEL_FOR(2 * count)
    for (int64_t i = 0; i < count; i += task) convert_range(c, i, oj_min(i + task, count), streams);
    return OJ_OK;
}

static oj_status cast(char *to, const oj_desc *target, const char *from, const oj_desc *source) {
    return convert((conversion){to, from, target->dtype, source->dtype}, oj_count(target));
}

static oj_status OJ_TYPED(cast_forward)(const oj_args *args) {
    if (oj_cast_is_coded(args->p)) return oj_cpu_convert(oj_coded_cast(args));
    return cast(args->out[0], &args->p->out[0], args->in[OJ_CAST_X], &args->p->in[OJ_CAST_X]);
}

static oj_status OJ_TYPED(cast_backward)(const oj_args *args) {
    return cast(args->grad[OJ_CAST_X], &args->p->in[OJ_CAST_X], args->grad_y, &args->p->out[0]);
}

static oj_status OJ_TYPED(bitcast)(const oj_args *args) {
    return cast(args->out[0], args->p->out, args->in[OJ_CAST_X], args->p->out);
}

static oj_status OJ_TYPED(fill)(const oj_args *args) {
    const oj_desc *y = &args->p->out[0];
    double values[PIECE];
    _Alignas(64) char rounded[PIECE * sizeof(double)];
    for (int i = 0; i < PIECE; i++) values[i] = oj_float(args->p, OJ_FILL_VALUE);
    OJ_TYPED(cast_piece)(rounded, y->dtype, values, OJ_F64, PIECE);
    return convert((conversion){args->out[0], rounded, y->dtype, y->dtype, .repeats = true}, oj_count(y));
}

OJ_CPU_KERNELS(cast) = {
    {"cast", OJ_TYPED(cast_forward), OJ_TYPED(cast_backward), .staging = OJ_AS_STORED},
    {"bitcast", OJ_TYPED(bitcast), .staging = OJ_AS_STORED},
    {"fill", OJ_TYPED(fill), .staging = OJ_AS_STORED},
    {0},
};

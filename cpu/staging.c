/* The staging copy goes a run at a time: a piece of the innermost axis, after neighbouring axes have
 * been merged. A strided side passes through a small buffer, so the conversions see only dense runs. */
#include "cpu/staging.h"

#include "cpu/family.h"
#include "cpu/half.h"

enum { RUN = 1024 };

typedef uint16_t vhalf __attribute__((vector_size(V_LANES * 2)));
typedef uint32_t vbits __attribute__((vector_size(V_BYTES)));

#if defined(OJ_AVX512)
OJ_INLINE vreal from_f16(vhalf v) {
    return _mm512_cvtph_ps((__m256i)v);
}

OJ_INLINE vhalf to_f16(vreal v) {
    return (vhalf)_mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT);
}
#elif defined(OJ_AVX2)
OJ_INLINE vreal from_f16(vhalf v) {
    return _mm256_cvtph_ps((__m128i)v);
}

OJ_INLINE vhalf to_f16(vreal v) {
    return (vhalf)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}
#else
/* The exponents' biases differ by 112; a subnormal f16 counts units of 2^-24. */
OJ_INLINE vreal from_f16(vhalf v) {
    vbits bits = __builtin_convertvector(v, vbits);
    vint magnitude = (vint)bits & 0x7fff;
    vreal normal = (vreal)(((magnitude << 13) + (112 << 23)) | ((magnitude >= 0x7c00) & 0x7f800000));
    return v_copysign(v_select(magnitude < 0x400, v_from_int(magnitude) * 0x1p-24F, normal),
                      (vreal)(bits << 16));
}

/* Adding 0.5, whose last place is 2^-24, rounds to a subnormal f16. */
OJ_INLINE vhalf to_f16(vreal v) {
    vreal size = v_min(v_abs(v), v_set(0x1p16F));
    vint bits = (vint)size, normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    vint magnitude = vi_select(size < 0x1p-14F, (vint)(size + 0.5F) & 0x7ff, normal);
    return __builtin_convertvector(magnitude | (v_is_nan(v) & 0x200) | ((vint)v >> 16 & 0x8000), vhalf);
}
#endif

OJ_INLINE vreal from_bf16(vhalf v) {
    return (vreal)(__builtin_convertvector(v, vbits) << 16);
}

OJ_INLINE vhalf to_bf16(vreal v) {
    vbits bits = (vbits)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return __builtin_convertvector((vbits)v_select(v_is_nan(v), v_set(NAN), (vreal)rounded) >> 16, vhalf);
}

OJ_INLINE void widen_lanes(float *to, const uint16_t *from, oj_dtype dtype, int64_t count) {
    vhalf v = {0};
    memcpy(&v, from, (size_t)count * sizeof *from);
    v_store_part(to, dtype == OJ_F16 ? from_f16(v) : from_bf16(v), count);
}

OJ_INLINE void narrow_lanes(uint16_t *to, const float *from, oj_dtype dtype, int64_t count) {
    vreal wide = v_load_part(from, count);
    vhalf v = dtype == OJ_F16 ? to_f16(wide) : to_bf16(wide);
    memcpy(to, &v, (size_t)count * sizeof *to);
}

void oj_widen_halves(float *to, const uint16_t *from, oj_dtype dtype, int64_t count) {
    int64_t i = 0;
    for (; i + V_LANES <= count; i += V_LANES) widen_lanes(to + i, from + i, dtype, V_LANES);
    if (i < count) widen_lanes(to + i, from + i, dtype, count - i);
}

void oj_narrow_to_halves(uint16_t *to, const float *from, oj_dtype dtype, int64_t count) {
    int64_t i = 0;
    /* With one loop the compiler converts to f16 whatever the dtype. */
    for (; i + V_LANES <= count && dtype == OJ_F16; i += V_LANES)
        narrow_lanes(to + i, from + i, OJ_F16, V_LANES);
    for (; i + V_LANES <= count; i += V_LANES) narrow_lanes(to + i, from + i, OJ_BF16, V_LANES);
    if (i < count) narrow_lanes(to + i, from + i, dtype, count - i);
}

static void narrow_integers(void *to, oj_dtype dtype, const int64_t *from, int64_t count) {
    if (dtype == OJ_I32)
        for (int64_t i = 0; i < count; i++) ((int32_t *)to)[i] = (int32_t)from[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)to)[i] = dtype == OJ_BOOL ? from[i] != 0 : (uint8_t)from[i];
}

static void convert_run(void *to, oj_dtype to_dtype, const void *from, oj_dtype from_dtype, int64_t count) {
    if (to_dtype == from_dtype)
        memcpy(to, from, (size_t)count * oj_dtypes[to_dtype].bytes);
    else if (oj_is_half(from_dtype))
        oj_widen_halves(to, from, from_dtype, count);
    else if (oj_is_half(to_dtype))
        oj_narrow_to_halves(to, from, to_dtype, count);
    else if (to_dtype == OJ_I64)
        for (int64_t i = 0; i < count; i++) ((int64_t *)to)[i] = oj_load_int(from, from_dtype, i);
    else
        narrow_integers(to, to_dtype, from, count);
}

OJ_INLINE void move_each(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                         int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * bytes, from + i * from_step * bytes, (size_t)bytes);
}

static void move_run(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count,
                     oj_dtype dtype) {
    switch (oj_dtypes[dtype].bytes) {
    case 1: move_each(to, to_step, from, from_step, count, 1); break;
    case 2: move_each(to, to_step, from, from_step, count, 2); break;
    case 4: move_each(to, to_step, from, from_step, count, 4); break;
    default: move_each(to, to_step, from, from_step, count, 8); break;
    }
}

typedef struct copy_side {
    char *data;
    oj_dtype dtype;
    int64_t strides[OJ_MAX_RANK]; /* the innermost axis first */
} copy_side;

typedef struct copy_plan {
    copy_side to, from;
    int rank;
    int64_t shape[OJ_MAX_RANK];
} copy_plan;

static copy_plan plan_copy(const DLTensor *to, const DLTensor *from) {
    copy_plan c = {{to->data, oj_tensor_dtype(to), {1}}, {from->data, oj_tensor_dtype(from), {1}}, 0, {1}};
    for (int axis = to->ndim - 1; axis >= 0; axis--) {
        if (to->shape[axis] == 1) continue;
        int last = c.rank - 1;
        if (last >= 0 && to->strides[axis] == c.to.strides[last] * c.shape[last] &&
            from->strides[axis] == c.from.strides[last] * c.shape[last]) {
            c.shape[last] *= to->shape[axis];
            continue;
        }
        c.to.strides[c.rank] = to->strides[axis];
        c.from.strides[c.rank] = from->strides[axis];
        c.shape[c.rank++] = to->shape[axis];
    }
    return c;
}

static void copy_run(const copy_plan *c, int64_t to_offset, int64_t from_offset, int64_t count) {
    char *to = c->to.data + to_offset * (int64_t)oj_dtypes[c->to.dtype].bytes;
    const char *from = c->from.data + from_offset * (int64_t)oj_dtypes[c->from.dtype].bytes;
    int64_t to_step = c->to.strides[0], from_step = c->from.strides[0];
    _Alignas(64) char gathered[RUN * 8], converted[RUN * 8];
    if (from_step != 1) {
        move_run(gathered, 1, from, from_step, count, c->from.dtype);
        from = gathered;
    }
    convert_run(to_step == 1 ? to : converted, c->to.dtype, from, c->from.dtype, count);
    if (to_step != 1) move_run(to, to_step, converted, 1, count, c->to.dtype);
}

/* Elements [begin, end) in row-major order. */
static void copy_range(const copy_plan *c, int64_t begin, int64_t end) {
    int64_t index[OJ_MAX_RANK + 1] = {0};
    for (int64_t axis = 0, rest = begin; axis < c->rank; rest /= c->shape[axis++])
        index[axis] = rest % c->shape[axis];
    while (begin < end) {
        int64_t to = 0, from = 0, count = oj_min(oj_min(RUN, end - begin), c->shape[0] - index[0]);
        for (int axis = 0; axis < c->rank; axis++) {
            to += index[axis] * c->to.strides[axis];
            from += index[axis] * c->from.strides[axis];
        }
        copy_run(c, to, from, count);
        begin += count;
        index[0] += count;
        for (int axis = 0; axis < c->rank && index[axis] == c->shape[axis]; axis++) {
            index[axis] = 0;
            index[axis + 1]++;
        }
    }
}

static oj_status OJ_TYPED(copy)(const oj_call *call, const DLTensor *to, const DLTensor *from) {
    (void)call;
    const int64_t count = oj_tensor_count(to), piece = 16 * (int64_t)RUN;
    const copy_plan c = plan_copy(to, from);
    OJ_PARALLEL_FOR(2 * count)
    for (int64_t begin = 0; begin < count; begin += piece)
        copy_range(&c, begin, oj_min(begin + piece, count));
    return OJ_OK;
}

static bool all_in_range(const int64_t *values, int64_t count, oj_index_range range) {
    const int64_t exempt = range.has_exempt ? range.exempt : 0;
    int64_t outside = 0;
#pragma omp parallel for simd reduction(| : outside) num_threads(oj_cpu_threads_for((double)count))
    for (int64_t i = 0; i < count; i++)
        outside |= ((values[i] < range.lowest) | (values[i] >= range.limit)) & (values[i] != exempt);
    return !outside;
}

static oj_status OJ_TYPED(check_indices)(const oj_args *args) {
    const oj_problem *p = args->p;
    for (int i = 0; p->op->inputs[i].name; i++) {
        if (!(p->op->inputs[i].flags & OJ_INDEX) || !args->in[i]) continue;
        oj_array values = {p->in[i], (void *)args->in[i]};
        values.desc.dtype = OJ_I64;
        oj_error error;
        if (!all_in_range(values.data, oj_count(&values.desc), p->op->index_range(p, i)) &&
            !oj_check_indices(p, i, &values, &error))
            return oj_refuse(args->call, OJ_INVALID, "%s", error.text);
    }
    return OJ_OK;
}

const oj_cpu_staging OJ_JOIN(oj_cpu_staging_, OJ_ISA) = {OJ_TYPED(copy), OJ_TYPED(check_indices)};

#include "ops/cast.h"
#include "reference/reference.h"

/* Rounds to odd: the last bit records that something was lost, so a second rounding, to fewer digits,
 * gives what a single one would. */
static double sticky_double(int64_t value) {
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    const uint64_t low_bits = 0x7ff;
    if (magnitude >> 53 && (magnitude & low_bits)) magnitude = (magnitude & ~low_bits) | (low_bits + 1);
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

static void put_rounded(oj_ref *ref, int result, int64_t i, double value) {
    oj_dtype to = oj_result_desc(ref->p, result)->dtype;
    double direct = oj_round_to(to, value);
    double through_f32 = oj_is_half(to) ? oj_round_to(to, oj_round_to(OJ_F32, value)) : direct;
    if (isfinite(value) && isinf(through_f32))
        oj_put(ref, result, i, oj_unspecified());
    else if (direct == through_f32 || isnan(value))
        oj_put(ref, result, i, oj_exact(value));
    else
        oj_put_any(ref, result, i, (oj_ball[]){oj_exact(direct), oj_exact(through_f32)}, 2);
}

static oj_ball truncated(oj_dtype to, double value) {
    if (to == OJ_BOOL) return oj_exact(value != 0);
    double whole = trunc(value);
    bool fits = whole >= oj_dtypes[to].lowest && whole <= oj_dtypes[to].highest;
    return fits ? oj_exact_integer((int64_t)whole) : oj_unspecified();
}

static void cast(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_balls *x = &ref->in[OJ_CAST_X];
    oj_dtype from = x->desc.dtype, to = ref->p->out[0].dtype;
    for (int64_t i = begin; i < end; i++) {
        if (!oj_is_floating(to))
            oj_put(ref, 0, i, from == to ? oj_read(x, i) : truncated(to, oj_value_at(x, i)));
        else
            put_rounded(ref, 0, i,
                        from == OJ_I64 && to != OJ_F64 ? sticky_double(oj_index_at(x, i))
                                                       : oj_value_at(x, i));
    }
}

static void cast_back(oj_ref *ref, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++)
        put_rounded(ref, OJ_GRAD(OJ_CAST_X), i, oj_value_at(ref->upstream, i));
}

static void fill(oj_ref *ref, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) put_rounded(ref, 0, i, oj_float(ref->p, OJ_FILL_VALUE));
}

static int64_t elements(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

const oj_reference oj_references_cast[] = {
    {"cast", {{OJ_FORWARD_RESULTS, elements, cast}, {OJ_BACKWARD_RESULTS, elements, cast_back}}},
    {"fill", {{OJ_FORWARD_RESULTS, elements, fill}}},
    {0},
};

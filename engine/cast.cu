/* The conversions of reference/cast.c. */
#include "engine/calls.cuh"
#include "engine/family.cuh"

extern "C" {
#include "reference/casts.c"
}

namespace {

/* Whether it has one rounding, and so leaves a ball as it is unless that may overflow. */
bool is_plain(const oj_cast &c) {
    return oj_is_floating(c.from) && oj_is_floating(c.to) && c.from != OJ_F64 && !c.saturates;
}

/* A packed byte may have more sides than a tile holds, so such a result is left to the host. */
void cast(oj_ref *ref) {
    const oj_cast c = oj_cast_of(ref->p);
    const oj_dtype_info format = *oj_format_of(c.from);
    const oj_balls x = ref->in[OJ_CAST_X];
    if (is_plain(c)) {
        const double highest = oj_dtypes[c.to].highest;
        oj_put_all(ref, 0, [=] __device__(int64_t i) {
            const oj_ball ball = oj_read(&x, i);
            return oj_reach(ball) <= highest ? ball : oj_cast_value(&c, ball).at[0];
        });
    } else if (!oj_is_packed(c.to)) {
        oj_put_all(
            ref, 0,
            [=] __device__(int64_t i) {
                return oj_cast_value(&c,
                                     oj_is_packed(c.from) ? oj_packed_value(&format, &x, i) : oj_read(&x, i));
            },
            true);
    }
    if (!oj_wants(ref, OJ_GRAD(OJ_CAST_X))) return;
    const oj_balls upstream = ref->upstream[0];
    oj_put_all(
        ref, OJ_GRAD(OJ_CAST_X),
        [=] __device__(int64_t i) { return oj_cast_to_floating(c.to, c.from, oj_read(&upstream, i)); }, true);
}

void bitcast(oj_ref *ref) {
    const oj_balls x = ref->in[OJ_CAST_X];
    const oj_dtype to = ref->p->out[0].dtype;
    oj_put_all(
        ref, 0, [=] __device__(int64_t i) { return oj_reinterpreted(&x, to, oj_read(&x, i)); }, true);
}

void fill(oj_ref *ref) {
    const oj_sides y = oj_converted(OJ_F64, ref->p->out[0].dtype, oj_exact(oj_float(ref->p, OJ_FILL_VALUE)));
    oj_put_all(
        ref, 0, [=] __device__(int64_t) { return y; }, y.count > 1);
}

} // namespace

extern "C" const oj_engine_reference oj_engine_cast[] = {
    {"cast", cast}, {"bitcast", bitcast}, {"fill", fill}, {}};

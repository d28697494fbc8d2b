#include "reference/intermediate.h"

#include "base/parallel.h"
#include "reference/deviation.h"

/* Rounding a ball costs about as much as this many plain operations. */
static const double ROUNDING_COST = 16;

enum { SAMPLES = 16 };

void oj_intermediate_init(oj_intermediate *x, const oj_desc *desc, oj_dtype held) {
    *x = (oj_intermediate){.balls.desc = *desc, .held = held};
    x->balls.planes = oj_planes_new(&x->memory, oj_count(desc));
}

void oj_intermediate_free(oj_intermediate *x) {
    oj_arena_free(&x->memory);
    *x = (oj_intermediate){.balls.desc = x->balls.desc, .held = x->held};
}

oj_dtype oj_narrower(oj_dtype a, oj_dtype b) {
    return oj_dtypes[b].digits < oj_dtypes[a].digits ? b : a;
}

oj_holding oj_holding_for(oj_dtype own, oj_dtype narrow) {
    return (oj_holding){oj_rounding_for(oj_compute_dtype(own), 0, false, false),
                        oj_rounding_for(own, 0, false, false),
                        oj_rounding_for(oj_narrower(own, narrow), 0, false, false)};
}

/* A kernel may apply a factor before a rounding or after it, so the step is relative to the value. */
oj_ball oj_held(const oj_holding *holding, oj_ball a) {
    if (oj_is_half(holding->narrow.storage)) a = oj_stored(&holding->compute, a);
    if (oj_are_two_halves(holding->own.storage, holding->narrow.storage))
        a = oj_stored_scaled(&holding->own, a);
    oj_ball narrow = oj_stored_scaled(&holding->narrow, a);
    return oj_is_unspecified(narrow) ? oj_stored_scaled(&holding->own, a) : narrow;
}

void oj_intermediate_tighten(const oj_intermediate *x) {
    if (!x->balls.planes.v || !oj_is_floating(x->balls.desc.dtype)) return;
    oj_rounding typical = oj_rounding_for(x->held, 0, false, false);
    oj_tighten(&typical, &x->balls.planes, oj_count(&x->balls.desc));
}

typedef struct rounding_job {
    const oj_balls *from;
    oj_planes to;
    oj_holding holding;
} rounding_job;

static void round_range(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const rounding_job *job = context;
    for (int64_t i = begin; i < end; i++)
        oj_planes_set(&job->to, i, oj_held(&job->holding, oj_read(job->from, i)));
}

oj_balls oj_intermediate_rounded(const oj_intermediate *x, oj_dtype narrow, oj_arena *arena) {
    const oj_desc *desc = &x->balls.desc;
    bool rounds = x->balls.planes.v || (x->balls.data && oj_narrower(x->held, narrow) != x->held);
    if (!rounds || !oj_is_floating(desc->dtype)) return x->balls;
    rounding_job job = {&x->balls, oj_planes_new(arena, oj_count(desc)), oj_holding_for(x->held, narrow)};
    oj_parallel_for(oj_count(desc), ROUNDING_COST * (double)oj_count(desc), round_range, &job);
    return (oj_balls){*desc, .planes = job.to};
}

oj_balls oj_scaled_and_rounded(const oj_balls *x, oj_dtype dtype, oj_arena *arena) {
    oj_holding holding = oj_holding_for(dtype, dtype);
    oj_planes planes = oj_planes_new(arena, oj_count(&x->desc));
    for (int64_t i = 0; i < oj_count(&x->desc); i++)
        oj_planes_set(&planes, i, oj_held(&holding, oj_mul(&holding.compute, oj_read(x, i), oj_exact(1))));
    return (oj_balls){x->desc, .planes = planes};
}

void oj_share_errors(const oj_balls *rounded) {
    for (int64_t i = 0; rounded->planes.v && i < oj_count(&rounded->desc); i++) {
        oj_ball ball = oj_read(rounded, i);
        oj_planes_set(&rounded->planes, i,
                      ball.v < 0 ? oj_neg(oj_shared(oj_neg(ball), 1)) : oj_shared(ball, 1));
    }
}

bool oj_is_one_value(const oj_balls *x) {
    int64_t count = oj_count(&x->desc), seen = 0;
    double size = 0;
    for (int64_t i = 0; i < count; i += count / SAMPLES | 1) {
        double own = fabs(oj_value_at(x, i));
        if (own == 0) continue;
        if (seen++ > 0 && own != size) return false;
        size = own;
    }
    return seen > 1;
}

static bool is_zero(oj_ball a) {
    return a.v == 0 && a.r == 0;
}

typedef struct addition {
    const oj_intermediate *sum, *term;
    oj_holding holding;
    const oj_slice *slice; /* of the sum; null for all of it */
} addition;

static int64_t place_in_sum(const addition *job, int64_t k) {
    const oj_slice *slice = job->slice;
    if (!slice) return k;
    const oj_desc *whole = &job->sum->balls.desc;
    int64_t inner = oj_span(whole, slice->axis + 1, whole->rank), line = k / inner;
    int64_t position = slice->start + line % slice->count * slice->step;
    return (line / slice->count * whole->shape[slice->axis] + position) * inner + k % inner;
}

/* The first term of an element is not rounded until there is a second. */
static void add_range(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const addition *job = context;
    const oj_intermediate *sum = job->sum;
    for (int64_t k = begin; k < end; k++) {
        oj_ball term = oj_read(&job->term->balls, k);
        if (is_zero(term)) continue;
        int64_t i = place_in_sum(job, k);
        sum->magnitudes[i] += oj_reach(term);
        if (sum->terms[i]++ > 0)
            term = oj_add(&job->holding.compute, oj_held(&job->holding, oj_read(&sum->balls, i)),
                          oj_held(&job->holding, term));
        oj_planes_set(&sum->balls.planes, i, term);
    }
}

static void add_term(oj_intermediate *sum, oj_intermediate *term, const oj_slice *slice, oj_dtype narrow) {
    int64_t count = oj_count(&term->balls.desc);
    sum->held = oj_narrower(sum->held, term->held);
    oj_parallel_for(count, 2 * ROUNDING_COST * (double)count, add_range,
                    &(addition){sum, term, oj_holding_for(sum->held, narrow), slice});
    oj_intermediate_free(term);
}

void oj_intermediate_add_slice(oj_intermediate *sum, oj_intermediate *term, const oj_slice *slice,
                               oj_dtype narrow) {
    if (!sum->terms) {
        oj_intermediate first = *sum;
        int64_t count = oj_count(&first.balls.desc);
        oj_intermediate_init(sum, &first.balls.desc, first.held);
        sum->terms = OJ_NEW(&sum->memory, float, count);
        sum->magnitudes = OJ_NEW(&sum->memory, double, count);
        for (int64_t i = 0; i < count; i++) oj_planes_set(&sum->balls.planes, i, oj_exact(0));
        add_term(sum, &first, NULL, narrow);
    }
    add_term(sum, term, slice, narrow);
}

void oj_intermediate_add(oj_intermediate *sum, oj_intermediate *term, oj_dtype narrow) {
    if (sum->balls.data || sum->balls.planes.v) {
        oj_intermediate_add_slice(sum, term, NULL, narrow);
        return;
    }
    *sum = *term;
    *term = (oj_intermediate){0};
}

void oj_intermediate_total(oj_intermediate *sum, oj_dtype narrow) {
    oj_holding holding = oj_holding_for(sum->held, narrow);
    double u = oj_ulp(oj_narrower(sum->held, narrow), 1) / 2;
    for (int64_t i = 0; sum->terms && i < oj_count(&sum->balls.desc); i++) {
        if (sum->terms[i] < 2) continue;
        oj_ball total = oj_held(&holding, oj_read(&sum->balls, i));
        if (sum->terms[i] > 2) total = oj_widen(total, (sum->terms[i] - 2) * u * sum->magnitudes[i]);
        oj_planes_set(&sum->balls.planes, i, total);
    }
}

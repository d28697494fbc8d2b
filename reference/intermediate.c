#include "reference/intermediate.h"

#include "base/parallel.h"
#include "reference/vector_sweeps.h"

/* Later steps see the tightened radius as certain, so it has some room beyond the judge's. */
static const double TIGHTENING_MARGIN = 1.25;

enum { SAMPLES = 16, PART = 4096 };

void oj_intermediate_init(oj_intermediate *x, const oj_desc *desc, oj_dtype held, bool on_gpu) {
    *x = (oj_intermediate){.balls = {*desc, .on_gpu = on_gpu}, .held = held};
    x->balls.planes = oj_planes_on(on_gpu, &x->memory, oj_count(desc));
}

void oj_intermediate_free(oj_intermediate *x) {
    oj_arena_free(&x->memory);
    *x = (oj_intermediate){.balls = {x->balls.desc, .on_gpu = x->balls.on_gpu}, .held = x->held};
}

void oj_intermediate_upload(oj_intermediate *x) {
    if (x->balls.on_gpu) return;
    oj_intermediate old = *x;
    x->memory = (oj_arena){0};
    x->balls = oj_balls_on(true, &x->memory, &old.balls);
    oj_arena_free(&old.memory);
}

typedef struct cohering {
    const oj_balls *x;
    oj_coherence_sums *parts;
} cohering;

static void cohere_parts(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const cohering *c = context;
    const int64_t count = oj_count(&c->x->desc);
    for (int64_t k = begin; k < end; k++)
        c->parts[k] = oj_cohere_on_vectors(&c->x->planes, k * PART, oj_min((k + 1) * PART, count));
}

static oj_coherence_sums cohere_on_host(const oj_balls *x) {
    const int64_t count = oj_count(&x->desc), parts = oj_ceil_div(count, PART);
    oj_arena scratch = {0};
    cohering c = {x, OJ_NEW(&scratch, oj_coherence_sums, parts)};
    oj_parallel_for(parts, 4 * (double)count, cohere_parts, &c);
    oj_coherence_sums all = {0};
    for (int64_t k = 0; k < parts; k++) all.squares += c.parts[k].squares, all.counted += c.parts[k].counted;
    oj_arena_free(&scratch);
    return all;
}

static double coherence_of(const oj_balls *x) {
    const oj_coherence_sums all =
        x->on_gpu ? OJ_ENGINE(oj_engine_cohere)(&x->planes, oj_count(&x->desc)) : cohere_on_host(x);
    return fmax(sqrt(all.squares / all.counted), 1);
}

void oj_intermediate_tighten(const oj_intermediate *x) {
    if (!x->balls.planes.v || !oj_is_floating(x->balls.desc.dtype)) return;
    oj_tighten(x->balls.on_gpu, oj_count(&x->balls.desc),
               &(oj_tighten_job){x->balls.planes, oj_rounding_for(x->held, 0, false, false),
                                 TIGHTENING_MARGIN * coherence_of(&x->balls)});
}

static oj_balls held(const oj_balls *x, oj_holding holding, bool scaled, oj_arena *arena) {
    oj_hold_job job = {*x, oj_planes_on(x->on_gpu, arena, oj_count(&x->desc)), holding, scaled};
    oj_hold(x->on_gpu, oj_count(&x->desc), &job);
    return (oj_balls){x->desc, NULL, job.to, x->on_gpu};
}

oj_balls oj_intermediate_rounded(const oj_intermediate *x, oj_dtype narrow, oj_arena *arena) {
    bool rounds = x->balls.planes.v || (x->balls.data && oj_narrower(x->held, narrow) != x->held);
    if (!rounds || !oj_is_floating(x->balls.desc.dtype)) return x->balls;
    return held(&x->balls, oj_holding_for(x->held, narrow), false, arena);
}

oj_balls oj_scaled_and_rounded(const oj_balls *x, oj_dtype dtype, oj_arena *arena) {
    return held(x, oj_holding_for(dtype, dtype), true, arena);
}

bool oj_is_one_value(const oj_balls *x) {
    const int64_t step = oj_count(&x->desc) / SAMPLES | 1, count = oj_ceil_div(oj_count(&x->desc), step);
    oj_arena scratch = {0};
    oj_pick_job job = {*x, oj_planes_on(x->on_gpu, &scratch, count), 0, step};
    oj_pick(x->on_gpu, count, &job);
    const double *values =
        x->on_gpu ? oj_copy_on(false, &scratch, job.to.v, (size_t)count * sizeof(double)) : job.to.v;
    int64_t seen = 0, alike = 0;
    double size = 0;
    for (int64_t k = 0; k < count; k++) {
        if (values[k] == 0) continue;
        alike += seen++ == 0 || fabs(values[k]) == size;
        size = fabs(values[k]);
    }
    oj_arena_free(&scratch);
    return seen > 1 && alike == seen;
}

static void add_term(oj_intermediate *sum, oj_intermediate *term, const oj_slice *slice, oj_dtype narrow) {
    const oj_desc *whole = &sum->balls.desc;
    sum->held = oj_narrower(sum->held, term->held);
    oj_add_term_job job = {sum->sums, term->balls, oj_holding_for(sum->held, narrow)};
    if (slice)
        job = (oj_add_term_job){job.sums,
                                job.term,
                                job.holding,
                                oj_span(whole, slice->axis + 1, whole->rank),
                                whole->shape[slice->axis],
                                slice->start,
                                slice->step,
                                slice->count};
    oj_add_term(sum->balls.on_gpu, oj_count(&term->balls.desc), &job);
    oj_intermediate_free(term);
}

void oj_intermediate_add_slice(oj_intermediate *sum, oj_intermediate *term, const oj_slice *slice,
                               oj_dtype narrow) {
    if (!sum->sums.terms) {
        oj_intermediate first = *sum;
        const bool on_gpu = first.balls.on_gpu;
        const size_t count = (size_t)oj_count(&first.balls.desc);
        *sum = (oj_intermediate){.balls = {first.balls.desc, .on_gpu = on_gpu}, .held = first.held};
        sum->balls.planes =
            oj_planes_over(oj_zeros_on(on_gpu, &sum->memory, count * sizeof(oj_ball)), (int64_t)count);
        sum->sums =
            (oj_running_sums){sum->balls.planes, oj_zeros_on(on_gpu, &sum->memory, count * sizeof(float)),
                              oj_zeros_on(on_gpu, &sum->memory, count * sizeof(double))};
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
    if (sum->sums.terms)
        oj_end_sum(sum->balls.on_gpu, oj_count(&sum->balls.desc),
                   &(oj_end_sum_job){sum->sums, oj_holding_for(sum->held, narrow)});
}

/* What a chain does to whole tensors between its steps, an element at a time. Sweep NAME is a job
 * oj_NAME_job and a rule oj_NAME_at, which oj_NAME runs for each k below a count, on the host or the GPU. */
#ifndef OJ_REFERENCE_SWEEPS_H
#define OJ_REFERENCE_SWEEPS_H

#include "reference/deviation.h"
#include "reference/receipt.h"

/* Rounds the balls. Exact ones may be `scaled` before it. */
typedef struct oj_hold_job {
    oj_balls from;
    oj_planes to;
    oj_holding holding;
    bool scaled;
} oj_hold_job;

OJ_INLINE_RULE void oj_hold_at(const oj_hold_job *job, int64_t k) {
    oj_ball ball = oj_read(&job->from, k);
    if (job->scaled) ball = oj_mul(&job->holding.compute, ball, oj_exact(1));
    oj_planes_set(&job->to, k, oj_held(&job->holding, ball));
}

/* Takes every `step`th ball from `first` on. */
typedef struct oj_pick_job {
    oj_balls from;
    oj_planes to;
    int64_t first, step;
} oj_pick_job;

OJ_INLINE_RULE void oj_pick_at(const oj_pick_job *job, int64_t k) {
    oj_planes_set(&job->to, k, oj_read(&job->from, job->first + k * job->step));
}

typedef struct oj_tighten_job {
    oj_planes planes;
    oj_rounding how;
    double coherence;
} oj_tighten_job;

OJ_INLINE_RULE void oj_tighten_at(const oj_tighten_job *job, int64_t k) {
    job->planes.r[k] = oj_tightened(&job->how, oj_planes_at(&job->planes, k), job->coherence).r;
}

/* See oj_shared. The errors all lead away from 0. */
typedef oj_planes oj_share_errors_job;

OJ_INLINE_RULE void oj_share_errors_at(const oj_planes *planes, int64_t k) {
    oj_ball ball = oj_planes_at(planes, k);
    oj_planes_set(planes, k, ball.v < 0 ? oj_neg(oj_shared(oj_neg(ball), 1)) : oj_shared(ball, 1));
}

/* No result depends on which value the kernel took, so its error is not carried on. */
typedef struct oj_forget_errors_job {
    oj_planes planes;
    oj_dtype held;
} oj_forget_errors_job;

OJ_INLINE_RULE void oj_forget_errors_at(const oj_forget_errors_job *job, int64_t k) {
    oj_ball ball = oj_planes_at(&job->planes, k);
    if (oj_is_finite(ball)) oj_planes_set(&job->planes, k, oj_exact(oj_round_to(job->held, ball.v)));
}

/* An accumulator that starts from x rounds by the size of x at every term. */
typedef struct oj_start_sum_job {
    oj_balls x;
    oj_planes to;
    oj_rounding how;
    double terms;
} oj_start_sum_job;

OJ_INLINE_RULE void oj_start_sum_at(const oj_start_sum_job *job, int64_t k) {
    oj_ball first = oj_read(&job->x, k);
    double step = job->how.sum_u * oj_reach(first);
    double r = fmin(job->terms * step, job->how.sum_loss * oj_reach(first));
    oj_planes_set(&job->to, k,
                  oj_disturbed(first, (oj_ball){0, r, fmin(job->terms * step * step / 3, r * r)}));
}

/* With y = P v, the gradient of the softmax needs sum(P dP) in each row. Fused kernels take sum(g y), from
 * the y that they stored, which differs by the errors of y. */
typedef struct oj_row_errors_job {
    oj_balls y, upstream;
    oj_planes to;
    oj_rounding how;
    int64_t length;
} oj_row_errors_job;

OJ_INLINE_RULE void oj_row_errors_at(const oj_row_errors_job *job, int64_t row) {
    oj_sum sum = {0};
    for (int64_t i = row * job->length; i < (row + 1) * job->length; i++) {
        oj_ball stored = oj_read(&job->y, i);
        if (oj_is_finite(stored))
            oj_sum_add(&job->how, &sum,
                       oj_mul(&job->how, oj_read(&job->upstream, i), oj_shifted(stored, -stored.v)));
    }
    oj_planes_set(&job->to, row, oj_sum_total(&job->how, &sum));
}

/* Takes those errors, times the probabilities, from the softmax's gradient. */
typedef struct oj_add_row_errors_job {
    oj_balls p, errors;
    oj_planes gradient;
    oj_rounding how;
    int64_t length;
} oj_add_row_errors_job;

OJ_INLINE_RULE void oj_add_row_errors_at(const oj_add_row_errors_job *job, int64_t k) {
    oj_ball error = oj_mul(&job->how, oj_read(&job->p, k), oj_read(&job->errors, k / job->length));
    oj_planes_set(&job->gradient, k, oj_sub(&job->how, oj_planes_at(&job->gradient, k), error));
}

/* A tensor of sums. By element: how many terms were not 0, and their magnitudes added up. */
typedef struct oj_running_sums {
    oj_planes planes;
    float *terms;
    double *magnitudes;
} oj_running_sums;

/* Adds a tensor to the sums, or to `count` of each `size` lines of `inner` of them: those from `start` on,
 * `step` apart. */
typedef struct oj_add_term_job {
    oj_running_sums sums;
    oj_balls term;
    oj_holding holding;
    int64_t inner, size, start, step, count; /* `inner` is 0 for all of them */
} oj_add_term_job;

/* The first term of an element is not rounded until there is a second. */
OJ_INLINE_RULE void oj_add_term_at(const oj_add_term_job *job, int64_t k) {
    oj_ball term = oj_read(&job->term, k);
    if (term.v == 0 && term.r == 0) return;
    int64_t i = k;
    if (job->inner) {
        int64_t line = k / job->inner, position = job->start + line % job->count * job->step;
        i = (line / job->count * job->size + position) * job->inner + k % job->inner;
    }
    job->sums.magnitudes[i] += oj_reach(term);
    if (job->sums.terms[i]++ > 0)
        term = oj_add(&job->holding.compute, oj_held(&job->holding, oj_planes_at(&job->sums.planes, i)),
                      oj_held(&job->holding, term));
    oj_planes_set(&job->sums.planes, i, term);
}

/* See oj_intermediate_total. */
typedef struct oj_end_sum_job {
    oj_running_sums sums;
    oj_holding holding;
} oj_end_sum_job;

OJ_INLINE_RULE void oj_end_sum_at(const oj_end_sum_job *job, int64_t k) {
    double terms = job->sums.terms[k], u = oj_half_ulp(job->holding.narrow.storage, 1);
    if (terms < 2) return;
    oj_ball total = oj_held(&job->holding, oj_planes_at(&job->sums.planes, k));
    if (terms > 2) total = oj_widen(total, (terms - 2) * u * job->sums.magnitudes[k]);
    oj_planes_set(&job->sums.planes, k, total);
}

/* The tile is left as the judge is to see it. */
typedef struct oj_receive_tile_job {
    oj_receipt receipt;
    oj_gpu_tile tile;
} oj_receive_tile_job;

OJ_INLINE_RULE void oj_receive_tile_at(const oj_receive_tile_job *job, int64_t k) {
    const oj_receipt *r = &job->receipt;
    if (!r->tensor.v && !r->is_widened && isfinite(job->tile.planes.v[k])) return;
    oj_ball ball = oj_planes_at(&job->tile.planes, k);
    if (oj_is_jump_mark(ball)) {
        oj_jump jump = oj_jump_of(&job->tile.jumps[k]);
        ball = oj_receive_jump(r, job->tile.first + k, &jump);
    } else {
        ball = oj_receive(r, job->tile.first + k, ball);
    }
    if (r->is_judged) oj_planes_set(&job->tile.planes, k, ball);
}

typedef struct oj_store_tile_job {
    oj_array stored;
    oj_gpu_tile tile;
    bool *inexact;
} oj_store_tile_job;

OJ_INLINE_RULE void oj_store_tile_at(const oj_store_tile_job *job, int64_t k) {
    if (!oj_store_exactly(&job->stored, job->tile.first + k, oj_planes_at(&job->tile.planes, k)))
        *job->inexact = true;
}

/* With the plain operations that each k costs. */
#define OJ_SWEEPS(X)                \
    X(hold, 16)                     \
    X(pick, 4)                      \
    X(tighten, 4)                   \
    X(share_errors, 8)              \
    X(forget_errors, 4)             \
    X(start_sum, 8)                 \
    X(row_errors, 16 * job->length) \
    X(add_row_errors, 16)           \
    X(add_term, 32)                 \
    X(end_sum, 16)                  \
    X(receive_tile, 4)              \
    X(store_tile, 4)

#define OJ_DECLARE_SWEEP(name, cost)                                        \
    void oj_##name(bool on_gpu, int64_t count, const oj_##name##_job *job); \
    OJ_ENGINE_EXPORT void oj_engine_##name(int64_t count, const oj_##name##_job *job);
OJ_SWEEPS(OJ_DECLARE_SWEEP)

/* The sum of (e / s)^2, and how many balls that has. */
typedef struct oj_coherence_sums {
    double squares, counted;
} oj_coherence_sums;

OJ_INLINE_RULE oj_coherence_sums oj_cohere(const oj_planes *planes, int64_t first, int64_t end,
                                           int64_t step) {
    oj_coherence_sums sums = {0};
    for (int64_t i = first; i < end; i += step) {
        double s2 = planes->s2[i], r = planes->r[i], e = planes->e[i];
        if (!(s2 > 0 && r < INFINITY)) continue;
        sums.squares += e * e / s2;
        sums.counted++;
    }
    return sums;
}

OJ_ENGINE_EXPORT oj_coherence_sums oj_engine_cohere(const oj_planes *planes, int64_t count);

#endif

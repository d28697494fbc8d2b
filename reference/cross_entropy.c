/* The loss is (1 - s) times the target's term plus s / C times the sum of all classes' terms. Frameworks
 * build it from log_softmax and the likelihood loss, so each of those pieces is a stage. */
#include "ops/cross_entropy.h"
#include "reference/deviation.h"
#include "reference/logits.h"

typedef struct terms {
    oj_ball picked, spread; /* -weight[t] l[t], and -sum(weight l) */
} terms;

/* What all positions share. */
typedef struct batch {
    double common;   /* see oj_shared: of the logarithms of the lines' sums */
    oj_ball divisor; /* of the mean */
} batch;

static oj_logits logits_of(const oj_ref *ref) {
    const batch *b = ref->shared;
    return oj_logits_of(ref, &ref->in[OJ_LOSS_X], oj_loss_lines(ref->p), b->common);
}

static bool is_in_doubt(const oj_ref *ref, int64_t position) {
    return !oj_is_certain(oj_read(&ref->in[OJ_LOSS_TARGET], position));
}

static bool smoothed(const oj_problem *p) {
    return oj_float(p, OJ_LOSS_SMOOTHING) > 0;
}

static oj_ball picked_share(const oj_rounding *how, const oj_problem *p) {
    return oj_sub(how, oj_exact(1), oj_const(how, oj_float(p, OJ_LOSS_SMOOTHING)));
}

static oj_ball spread_share(const oj_rounding *how, const oj_problem *p) {
    return oj_div(how, oj_const(how, oj_float(p, OJ_LOSS_SMOOTHING)),
                  oj_const(how, (double)oj_loss_lines(p).length));
}

/* The target, or -1 at an ignored position. */
static int64_t label_at(const oj_ref *ref, int64_t position) {
    int64_t target = oj_index_at(&ref->in[OJ_LOSS_TARGET], position);
    return target == oj_int(ref->p, OJ_LOSS_IGNORE_INDEX) ? -1 : target;
}

static oj_ball weighted(const oj_ref *ref, int64_t label, oj_ball a) {
    const oj_rounding *how = ref->how;
    if (!ref->p->in[OJ_LOSS_WEIGHT].present) return a;
    return oj_stage(how, oj_mul(how, oj_get(how, &ref->in[OJ_LOSS_WEIGHT], label), a));
}

static int64_t position_count(const oj_problem *p) {
    return oj_count(&p->in[OJ_LOSS_TARGET]);
}

static oj_ball total_weight(const oj_ref *ref) {
    const oj_rounding *how = ref->how;
    oj_sum sum = {0};
    for (int64_t position = 0; position < position_count(ref->p); position++) {
        int64_t label = label_at(ref, position);
        if (is_in_doubt(ref, position)) return oj_unspecified();
        if (label < 0) continue;
        bool has_weight = ref->p->in[OJ_LOSS_WEIGHT].present;
        oj_sum_add(how, &sum, has_weight ? oj_get(how, &ref->in[OJ_LOSS_WEIGHT], label) : oj_exact(1));
    }
    return oj_definite_stage(how, oj_sum_total(how, &sum));
}

static double log_sum(const oj_ref *ref, int64_t position) {
    return log(oj_sum_of_powers(&ref->in[OJ_LOSS_X], oj_loss_lines(ref->p), position));
}

static bool is_mean(const oj_problem *p) {
    return oj_int(p, OJ_LOSS_REDUCTION) == OJ_LOSS_MEAN;
}

static const void *prepare(oj_ref *ref) {
    batch *b = OJ_NEW(ref->scratch, batch, 1);
    b->common = oj_common_share(ref, position_count(ref->p), log_sum);
    if (is_mean(ref->p)) b->divisor = total_weight(ref);
    return b;
}

/* `l` is scratch for one line. */
static terms terms_at(const oj_ref *ref, const oj_logits *logits, int64_t position, oj_ball *l) {
    const oj_rounding *how = ref->how;
    int64_t label = label_at(ref, position);
    if (is_in_doubt(ref, position)) return (terms){oj_unspecified(), oj_unspecified()};
    if (label < 0) return (terms){0};
    oj_log_softmax_line(logits, position, l);
    oj_sum all = {0};
    for (int64_t c = 0; c < logits->lines.length && smoothed(ref->p); c++)
        oj_sum_add(how, &all, weighted(ref, c, oj_stage(how, l[c])));
    return (terms){oj_neg(weighted(ref, label, oj_stage(how, l[label]))),
                   oj_neg(oj_stage(how, oj_sum_total(how, &all)))};
}

static oj_ball loss_of(const oj_rounding *how, const oj_problem *p, terms t) {
    if (!smoothed(p)) return t.picked;
    if (isinf(t.picked.v) && oj_float(p, OJ_LOSS_SMOOTHING) == 1) return oj_unspecified();
    return oj_add(how, oj_stage(how, oj_mul(how, picked_share(how, p), oj_stage(how, t.picked))),
                  oj_stage(how, oj_mul(how, spread_share(how, p), oj_stage(how, t.spread))));
}

static terms reduce(const oj_ref *ref, const oj_logits *logits, oj_ball *l) {
    const oj_rounding *how = ref->how;
    oj_sum picked = {0}, spread = {0};
    for (int64_t position = 0; position < position_count(ref->p); position++) {
        terms t = terms_at(ref, logits, position, l);
        oj_sum_add(how, &picked, t.picked);
        oj_sum_add(how, &spread, t.spread);
    }
    /* The positions' roundings average out, and the few that follow can then be taken at their worst. */
    terms sums = {oj_tightened(how, oj_sum_total(how, &picked), 1),
                  oj_tightened(how, oj_sum_total(how, &spread), 1)};
    if (oj_int(ref->p, OJ_LOSS_REDUCTION) == OJ_LOSS_SUM) return sums;
    oj_ball divisor = ((const batch *)ref->shared)->divisor;
    /* Term by term this is 0 / 0 plus an infinity, and as a whole just the infinity. */
    if (divisor.v == 0 && sums.spread.v != 0) divisor = oj_unspecified();
    return (terms){oj_div(how, oj_stage(how, sums.picked), divisor),
                   oj_div(how, oj_stage(how, sums.spread), divisor)};
}

static int64_t loss_count(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_logits logits = logits_of(ref);
    oj_lines lines = logits.lines;
    bool reduced = oj_int(ref->p, OJ_LOSS_REDUCTION) != OJ_LOSS_NONE;
    oj_ball *l = OJ_NEW(ref->scratch, oj_ball, lines.length);
    for (int64_t i = begin; i < end; i++) {
        /* Without a position there may be no class to divide by. */
        terms t = reduced ? reduce(ref, &logits, l) : terms_at(ref, &logits, i, l);
        oj_put(ref, 0, i, lines.length == 0 ? t.picked : loss_of(ref->how, ref->p, t));
    }
}

/* The gradient of a position's loss, times a term's share of it. */
static oj_ball upstream_share(const oj_ref *ref, int64_t position, oj_ball share) {
    const oj_rounding *how = ref->how;
    oj_ball divisor = ((const batch *)ref->shared)->divisor;
    oj_ball g = oj_get(how, ref->upstream, oj_int(ref->p, OJ_LOSS_REDUCTION) == OJ_LOSS_NONE ? position : 0);
    oj_ball part = smoothed(ref->p) ? oj_stage(how, oj_mul(how, g, share)) : g;
    if (!is_mean(ref->p)) return oj_shared(part, 1);
    if (divisor.v == 0) divisor = oj_unspecified();
    return oj_shared(
        oj_regrouped(how, oj_stage(how, oj_div(how, part, divisor)), oj_reach(oj_div(how, g, divisor))), 1);
}

/* Puts a, the gradient of -l, and returns its sum. */
static oj_ball class_gradients(const oj_ref *ref, int64_t classes, int64_t position, oj_ball *a) {
    const oj_rounding *how = ref->how;
    int64_t label = label_at(ref, position);
    if (label < 0) {
        memset(a, 0, (size_t)classes * sizeof *a);
        return oj_exact(0);
    }
    oj_ball picked = weighted(ref, label, upstream_share(ref, position, picked_share(how, ref->p)));
    oj_ball spread = upstream_share(ref, position, spread_share(how, ref->p));
    /* An infinity times the weights' sum is not the sum of its products, where one is 0 or negative. */
    if (isinf(spread.v) && ref->p->in[OJ_LOSS_WEIGHT].present) spread = oj_unspecified();
    for (int64_t c = 0; c < classes; c++) a[c] = smoothed(ref->p) ? weighted(ref, c, spread) : oj_exact(0);
    a[label] = smoothed(ref->p) ? oj_stage(how, oj_add(how, a[label], picked)) : picked;
    if (!smoothed(ref->p)) return picked;
    oj_sum sum = {0};
    double weights = 0; /* kernels add these up once, and multiply afterwards */
    for (int64_t c = 0; c < classes; c++) {
        oj_sum_add(how, &sum, a[c]);
        weights += oj_reach(weighted(ref, c, oj_exact(1)));
    }
    return oj_regrouped(how, oj_sum_total(how, &sum), weights);
}

/* grad.x = exp(l) sum(a) - a. */
static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_logits logits = logits_of(ref);
    oj_lines lines = logits.lines;
    oj_ball *l = OJ_NEW(ref->scratch, oj_ball, lines.length),
            *a = OJ_NEW(ref->scratch, oj_ball, lines.length);
    for (int64_t position = begin; position < end; position++) {
        int64_t start = oj_line_start(&lines, position);
        bool defined = oj_log_softmax_line(&logits, position, l) && !is_in_doubt(ref, position);
        oj_ball total = class_gradients(ref, lines.length, position, a);
        for (int64_t c = 0; c < lines.length; c++)
            oj_put(ref, OJ_GRAD(OJ_LOSS_X), start + c * lines.inner,
                   defined ? oj_sub(how, oj_mul(how, oj_exp(how, oj_stage(how, l[c])), total), a[c])
                           : oj_unspecified());
    }
}

const oj_reference oj_references_cross_entropy[] = {
    {"cross_entropy",
     {{OJ_FORWARD_RESULTS, loss_count, forward, prepare},
      {OJ_BACKWARD_RESULTS, position_count, backward, prepare}}},
    {0},
};

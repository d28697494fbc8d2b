/* The log-probabilities are never stored: forward saves two numbers for each position, from which
 * backward makes them again. */
#include "ops/cross_entropy.h"
#include "cpu/logits.h"

typedef struct loss {
    oj_lines lines;
    int64_t positions, ignored, reduction;
    real picked_share, spread_share;
    const real *x, *weight;
    const int64_t *target;
    real *saved; /* the maxima, then the logarithms: log_softmax is x - maximum - logarithm */
} loss;

static loss loss_of(const oj_args *args) {
    const oj_problem *p = args->p;
    oj_lines lines = oj_loss_lines(p);
    double smoothing = oj_float(p, OJ_LOSS_SMOOTHING);
    return (loss){.lines = lines,
                  .positions = oj_count(&p->in[OJ_LOSS_TARGET]),
                  .ignored = oj_int(p, OJ_LOSS_IGNORE_INDEX),
                  .reduction = oj_int(p, OJ_LOSS_REDUCTION),
                  .picked_share = (real)(1 - smoothing),
                  .spread_share = (real)(smoothing / (double)oj_max(lines.length, 1)),
                  .x = args->in[OJ_LOSS_X],
                  .weight = args->in[OJ_LOSS_WEIGHT],
                  .target = args->in[OJ_LOSS_TARGET],
                  .saved = args->saved};
}

static real weight_of(const loss *l, int64_t label) {
    return l->weight ? l->weight[label] : 1;
}

/* The weights of a strip's step, 0 past the line's end. */
OJ_INLINE vreal weights_at(const loss *l, oj_strip strip, int64_t k, int64_t n) {
    if (strip.stride != 1) return v_set(weight_of(l, k));
    return l->weight ? v_load_part(l->weight + k, n) : v_keep(v_first(n), v_set(1));
}

static double divisor_of(const loss *l) {
    if (l->reduction != OJ_LOSS_MEAN) return 1;
    double total = 0;
    for (int64_t i = 0; i < l->positions; i++)
        if (l->target[i] != l->ignored) total += weight_of(l, l->target[i]);
    return total;
}

static void OJ_TYPED(strip_losses)(const loss *l, oj_strip strip, real *losses) {
    vreal maximum = oj_strip_maximum(strip, l->x), spread = {0};
    vreal logarithm = v_log(oj_strip_exponentials(strip, l->x, maximum, NULL, NULL));
    if (l->spread_share > 0) {
        OJ_EACH_STEP(strip, k, at, n, {
            vreal surprise = logarithm - (v_load_part(l->x + at, n) - maximum);
            spread = v_fma(weights_at(l, strip, k, n), surprise, spread);
        });
        spread = oj_strip_total(strip, spread) * l->spread_share;
    }
    v_store_part(l->saved + strip.first_line, maximum, strip.line_count);
    v_store_part(l->saved + l->positions + strip.first_line, logarithm, strip.line_count);
    for (int64_t lane = 0; lane < strip.line_count; lane++) {
        int64_t position = strip.first_line + lane, label = l->target[position];
        losses[position] = 0;
        if (label == l->ignored) continue;
        real surprise = logarithm[lane] - (l->x[strip.start + label * strip.stride + lane] - maximum[lane]);
        losses[position] = l->picked_share * weight_of(l, label) * surprise + spread[lane];
    }
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    loss l = loss_of(args);
    real *y = args->out[0], *losses = l.reduction == OJ_LOSS_NONE ? y : args->workspace;
    int64_t strips = oj_strip_count(&l.lines);
    OJ_PARALLEL_FOR(3 * l.positions * l.lines.length)
    for (int64_t strip = 0; strip < strips; strip++)
        OJ_TYPED(strip_losses)(&l, oj_strip_at(&l.lines, strip), losses);
    if (l.reduction == OJ_LOSS_NONE) return OJ_OK;
    double total = 0;
    for (int64_t i = 0; i < l.positions; i++) total += losses[i];
    *y = (real)(total / divisor_of(&l));
    return OJ_OK;
}

typedef struct upstream {
    const real *values;
    real divisor, all_weights;
} upstream;

/* grad.x = softmax(x) (picked + spread sum(weight)) - spread weight, less `picked` at the target. */
static void OJ_TYPED(strip_gradients)(const loss *l, oj_strip strip, const upstream *u, real *grad) {
    vreal picked = {0}, spread = {0}, counted = {0};
    for (int64_t lane = 0; lane < strip.line_count; lane++) {
        int64_t position = strip.first_line + lane, label = l->target[position];
        if (label == l->ignored) continue;
        counted[lane] = 1;
        real g = u->values[l->reduction == OJ_LOSS_NONE ? position : 0] / u->divisor;
        picked[lane] = g * l->picked_share * weight_of(l, label);
        spread[lane] = l->spread_share > 0 ? g * l->spread_share : 0;
    }
    vreal maximum = v_load_part(l->saved + strip.first_line, strip.line_count);
    vreal logarithm = v_load_part(l->saved + l->positions + strip.first_line, strip.line_count);
    if (strip.stride == 1) {
        picked = v_set(picked[0]);
        spread = v_set(spread[0]);
        counted = v_set(counted[0]);
        maximum = v_set(maximum[0]);
        logarithm = v_set(logarithm[0]);
    }
    /* An ignored position has gradient 0 even beside a weight that is not finite. */
    vmask counts = counted > 0;
    vreal total = picked + v_keep(counts, spread * u->all_weights);
    OJ_EACH_STEP(strip, k, at, n, {
        oj_fetch_next(strip, l->x + at);
        oj_fetch_next(strip, grad + at);
        vreal gradient = v_exp(v_load_part(l->x + at, n) - maximum - logarithm) * total;
        if (l->spread_share > 0) gradient -= v_keep(counts, spread * weights_at(l, strip, k, n));
        v_store_part(grad + at, gradient, n);
    });
    for (int64_t lane = 0; lane < strip.line_count; lane++) {
        int64_t label = l->target[strip.first_line + lane];
        if (label != l->ignored) grad[strip.start + label * strip.stride + lane] -= picked[lane];
    }
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    loss l = loss_of(args);
    double all_weights = 0;
    for (int64_t label = 0; label < l.lines.length && l.spread_share > 0; label++)
        all_weights += weight_of(&l, label);
    upstream u = {args->grad_y, (real)divisor_of(&l), (real)all_weights};
    int64_t strips = oj_strip_count(&l.lines);
    OJ_PARALLEL_FOR(3 * l.positions * l.lines.length)
    for (int64_t strip = 0; strip < strips; strip++)
        OJ_TYPED(strip_gradients)(&l, oj_strip_at(&l.lines, strip), &u, args->grad[OJ_LOSS_X]);
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    size_t bytes = (size_t)oj_count(&args->p->in[OJ_LOSS_TARGET]) * sizeof(real);
    support->saved_bytes = 2 * bytes;
    if (args->call->phase == OJ_FORWARD) support->workspace_bytes = bytes;
    return OJ_OK;
}

OJ_CPU_KERNELS(cross_entropy) = {{"cross_entropy", OJ_TYPED(forward), OJ_TYPED(backward), plan}, {0}};
